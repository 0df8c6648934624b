// addresses.glsl for a device that has no addresses, no 64-bit integers and no 16-bit storage. Each operand is a storage
// buffer, and an address is a tag that names one, above an offset into it. Indexing an array of buffers is optional too,
// so each access branches on the tag.

#define VIEWS(name, slot) \
    layout(binding = slot) buffer Words_##name { uint bound32_##name[]; }; \
    layout(binding = slot) buffer Pairs_##name { uvec2 bound64_##name[]; }; \
    layout(binding = slot) buffer Cells_##name { uvec4 bound128_##name[]; };
VIEWS(x, 0)
VIEWS(w, 1)
VIEWS(y, 2)
VIEWS(residual, 3)
VIEWS(extra, 4)

#define AT(name, bits) bound##bits##_##name[address % (1u << OFFSET_BITS) / (bits / 8)]

#define LOAD(bits) \
    uint tag = address >> OFFSET_BITS; \
    if (tag == TAG_W) return AT(w, bits); \
    if (tag == TAG_X_OR_Y) return AT(x, bits); \
    if (tag == TAG_RESIDUAL) return AT(residual, bits); \
    return AT(extra, bits);

#define STORE(bits, change) \
    uint tag = address >> OFFSET_BITS; \
    if (tag == TAG_X_OR_Y) { change(AT(y, bits)); } \
    else if (tag == TAG_RESIDUAL) { change(AT(residual, bits)); } \
    else { change(AT(extra, bits)); }

uint load32(uint address) { LOAD(32) }
uvec2 load64(uint address) { LOAD(64) }
uvec4 load128(uint address) { LOAD(128) }
uint load16(uint address) { return load32(address) >> (address & 2) * 8 & 0xffff; }

uint element16(uint array, uint index) { return load16(array + index * 2); }
uint element32(uint array, uint index) { return load32(array + index * 4); }
uvec4 element128(uint array, uint index) { return load128(array + index * 16); }

#define WHOLE(place) place = bits
void store32(uint address, uint bits) { STORE(32, WHOLE) }
void store64(uint address, uvec2 bits) { STORE(64, WHOLE) }
void store128(uint address, uvec4 bits) { STORE(128, WHOLE) }

// The other half of the word may be another thread's.
#define HALF(place) atomicAnd(place, ~(0xffffu << shift)); atomicOr(place, (bits & 0xffff) << shift)
void store16(uint address, uint bits) {
    uint shift = (address & 2) * 8;
    STORE(32, HALF)
}
