// The geometry of problem/form.h. In vectors, x is the depth, y the height and z the width.
const uint PLANAR = 0, CHANNELS_LAST = 1, MATRICES = 2; // the last is a matmul: channels last, but groups first
const uint ZEROS = 0, REFLECT = 1, REPLICATE = 2, CIRCULAR = 3;
const bool IS_PLANAR = LAYOUT == PLANAR;
const uint ALL_TAPS = TAPS_D * TAPS_H * TAPS_W, ALL_PHASES = PHASES_D * PHASES_H * PHASES_W;
SIZED uint ROWS = FILTERS * ALL_PHASES;

#define AXES(name) ivec3(name##_D, name##_H, name##_W)
#define ARGUMENT(name, unused) ivec3(RANK > 2 ? args.name[0] : unused, RANK > 1 ? args.name[1] : unused, args.name[2])

const bool FIXED_SIZE = BATCH > 0;
uint batch_size() { return FIXED_SIZE ? BATCH : args.batch; }
ivec3 in_size() { return FIXED_SIZE ? AXES(IN) : ARGUMENT(in_size, 1); }
ivec3 out_size() { return FIXED_SIZE ? AXES(OUT) : ARGUMENT(out_size, 1); }
ivec3 extent() { return !TRANSPOSED ? out_size() : FIXED_SIZE ? AXES(EXTENT) : ARGUMENT(extent, 1); }
ivec3 padding() { return FIXED_SIZE ? AXES(PAD) : ARGUMENT(pad, 0); }

uint volume(ivec3 size) { return size.x * size.y * size.z; }
uint flatten(ivec3 at, ivec3 size) { return (at.x * size.y + at.y) * size.z + at.z; }
bool within(ivec3 at, ivec3 size) { return all(lessThan(uvec3(at), uvec3(size))); }

ivec3 unflatten(uint index, ivec3 size) {
    uint z = RANK > 1 ? take(index, size.z) : index, y = RANK > 2 ? take(index, size.y) : RANK > 1 ? index : 0;
    return ivec3(RANK > 2 ? index : 0, y, z);
}

// take() for a radix that is known only at run time, where a division would delay a kernel's first load. The estimate
// is at most one too small.
uint take_by(inout uint index, uint radix, uint reciprocal) {
    if (FIXED_SIZE) return take(index, radix);
    uint rest, unused;
    umulExtended(index, reciprocal, rest, unused);
    uint digit = index - rest * radix;
    index = digit < radix ? rest : rest + 1;
    return digit < radix ? digit : digit - radix;
}

// These two are for the grid whose reciprocals are in the arguments.
uint take_grid(inout uint index, ivec3 grid) { return take_by(index, volume(grid), args.reciprocal[0]); }

ivec3 point_of(uint index, ivec3 grid) {
    uint z = RANK > 1 ? take_by(index, grid.z, args.reciprocal[2]) : index;
    uint y = RANK > 2 ? take_by(index, grid.y, args.reciprocal[1]) : RANK > 1 ? index : 0;
    return ivec3(RANK > 2 ? index : 0, y, z);
}

// A point of one image.
struct Spot {
    uint image;
    ivec3 at;
    bool exists;
};

// The index-th of the positions that this pass covers.
Spot nth_position(uint index) {
    uint position = args.first + index, image = 0;
    if (BATCHED) {
        image = position;
        position = take_grid(image, out_size());
    }
    return Spot(image, point_of(position, out_size()), index < args.count);
}

// The same, where only its place in y matters. It leaves in `at.z` what needs no taking apart.
Spot nth_output(uint index) {
    if (TRANSPOSED) return nth_position(index);
    uint image = args.first + index, position = IS_PLANAR && BATCHED ? take_grid(image, out_size()) : image;
    return Spot(IS_PLANAR && BATCHED ? image : 0, ivec3(0, 0, position), index < args.count);
}

// Where a point of the padded input reads x. False for a zero, and then the pixel is the nearest, which is safe to load.
bool find_pixel(ivec3 at, out uint pixel) {
    ivec3 size = in_size();
    if (PAD_MODE == REFLECT) at = size - 1 - abs(size - 1 - abs(at));
    if (PAD_MODE == REPLICATE) at = clamp(at, ivec3(0), size - 1);
    if (PAD_MODE == CIRCULAR) at += size * (ivec3(lessThan(at, ivec3(0))) - ivec3(greaterThanEqual(at, size)));
    pixel = flatten(clamp(at, ivec3(0), size - 1), size);
    return within(at, size);
}

// The same for an output: where a phase of a position writes y.
bool find_output(ivec3 position, uint phase, out uint pixel) {
    ivec3 at = TRANSPOSED ? position * AXES(PHASES) + unflatten(phase, AXES(PHASES)) - AXES(CROP) : position;
    pixel = flatten(at, extent());
    return !TRANSPOSED || within(at, extent());
}

// Where a tap of a phase is in the caller's kernel; false for a hole.
bool find_kernel_index(uint phase, ivec3 tap, out uint index) {
    ivec3 reach = (AXES(TAPS) - (tap + 1)) * AXES(DILATION) * AXES(PHASES) + unflatten(phase, AXES(PHASES));
    ivec3 at = reach / AXES(KERNEL_DILATION);
    index = flatten(at, AXES(KERNEL));
    return at * AXES(KERNEL_DILATION) == reach && within(at, AXES(KERNEL));
}

// The index of channel 0 of a group at a pixel, in a tensor whose groups have `channels` each.
uint64_t element_index(uint image, uint group, uint channels, uint pixel, uint pixels) {
    if (IS_PLANAR) return (uint64_t(image) * (GROUPS * channels) + group * channels) * pixels + pixel;
    if (LAYOUT == MATRICES) return (uint64_t(group) * pixels + pixel) * channels;
    return (uint64_t(image) * pixels + pixel) * (GROUPS * channels) + group * channels;
}

uint64_t x_channel_bytes() { return uint64_t(IS_PLANAR ? volume(in_size()) : 1) * X_BYTES; }

uint64_t x_address(uint image, uint group, uint channel, uint pixel) {
    return args.x + element_index(image, group, CHANNELS, pixel, volume(in_size())) * X_BYTES + channel * x_channel_bytes();
}

uint64_t y_filter_bytes() { return uint64_t(IS_PLANAR ? volume(extent()) : 1) * Y_BYTES; }

uint64_t y_index(uint image, uint group, uint filter_index, uint pixel) {
    uint pixels = volume(extent());
    return element_index(image, group, FILTERS, pixel, pixels) + uint64_t(filter_index) * (IS_PLANAR ? pixels : 1);
}

uint64_t y_elements() { return uint64_t(batch_size()) * (GROUPS * FILTERS) * volume(extent()); }
