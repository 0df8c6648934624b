// Memory by device address. Kernels that need no optional feature use only the functions, which bindings.glsl has too.
#define REFERENCE(Name, type, size, access) \
    layout(buffer_reference, buffer_reference_align = size) restrict access buffer Name { type value; };
REFERENCE(In16, uint16_t, 2, readonly)
REFERENCE(In32, uint, 4, readonly)
REFERENCE(In64, uvec2, 8, readonly)
REFERENCE(In128, uvec4, 16, readonly)
REFERENCE(Out16, uint16_t, 2, writeonly)
REFERENCE(Out32, uint, 4, writeonly)
REFERENCE(Out64, uvec2, 8, writeonly)
REFERENCE(Out128, uvec4, 16, writeonly)

#define ARRAY(Name, type, size) \
    layout(buffer_reference, buffer_reference_align = size) restrict readonly buffer Name { type at[]; };

// An address that all threads share and an index of each one's own go into a load as they are, with no arithmetic and no
// registers for the sum. The index must stay under 2^31 bytes.
ARRAY(Array16, uint16_t, 2)
ARRAY(Array32, uint, 4)
ARRAY(Array128, uvec4, 16)

uint load16(uint64_t address) { return uint(In16(address).value); }
uint load32(uint64_t address) { return In32(address).value; }
uvec2 load64(uint64_t address) { return In64(address).value; }
uvec4 load128(uint64_t address) { return In128(address).value; }

uint element16(uint64_t array, uint index) { return uint(Array16(array).at[index]); }
uint element32(uint64_t array, uint index) { return Array32(array).at[index]; }
uvec4 element128(uint64_t array, uint index) { return Array128(array).at[index]; }

void store16(uint64_t address, uint bits) { Out16(address).value = uint16_t(bits); }
void store32(uint64_t address, uint bits) { Out32(address).value = bits; }
void store64(uint64_t address, uvec2 bits) { Out64(address).value = bits; }
void store128(uint64_t address, uvec4 bits) { Out128(address).value = bits; }
