/* Numbers, and the geometry of problem/form.h. */
#pragma once

#include "arguments.h"

#include <ptx.cuh>

#define UNROLLED(i, count) _Pragma("unroll") for (int i = 0; i < (count); i++)
#define ROLLED _Pragma("unroll 1")

constexpr uint32_t ALL_LANES = 0xffffffff;

/* The same in all lanes, in a way that the compiler can see: it then uses uniform registers, and expects no divergence.
 */
DEVICE uint32_t uniform(uint32_t value) { return __shfl_sync(ALL_LANES, value, 0); }

DEVICE uint32_t quotient(uint32_t number, const divisor &by) {
    return (__umulhi(number, by.multiplier) + number) >> by.shift;
}

/* Removes the lowest digit from a number in mixed radix. */
DEVICE uint32_t take(uint32_t &number, const divisor &radix) {
    const uint32_t whole = number;
    number = quotient(whole, radix);
    return whole - number * radix.value;
}

/* ---- Numbers ---- */

DEVICE int bytes_of(int type) { return type == LATHE_F32 ? 4 : 2; }

DEVICE uint32_t load_bits(int type, uint64_t address) {
    return type == LATHE_F32 ? global<uint32_t>(address) : global<uint16_t>(address);
}

/* A 16-bit type is in the low half. */
DEVICE float narrow_number_of(int type, uint32_t bits) {
    return type == LATHE_F16 ? from_f16(bits) : __uint_as_float(bits << 16);
}

DEVICE float number_of(int type, uint32_t bits) {
    return type == LATHE_F32 ? __uint_as_float(bits) : narrow_number_of(type, bits);
}

DEVICE uint32_t pair_of(int type, float low, float high) {
    const uint32_t as_f16 = to_f16_pair(low, high), as_bf16 = to_bf16_pair(low, high); /* cheaper than a branch */
    return type == LATHE_F16 ? as_f16 : as_bf16;
}

DEVICE void store_number(int type, uint64_t address, float value) {
    if (type == LATHE_F32)
        global<float>(address) = value;
    else
        global<uint16_t>(address) = pair_of(type, value, 0);
}

/* The bits of a cell. Loading and decoding are apart, so that many loads can be in flight. */
struct Cell {
    uint32_t word[CELL];
};

DEVICE void load_four(uint64_t address, uint32_t *word) {
    const uint4 four = global<uint4>(address);
    word[0] = four.x, word[1] = four.y, word[2] = four.z, word[3] = four.w;
}

/* The first `count` of eight values, and then zeros. If they are `wide`, they are adjacent and come all or none. */
DEVICE Cell load_cell(int type, bool wide, uint64_t address, int64_t stride, int count) {
    Cell cell = {};
    if (!wide) {
        UNROLLED (j, CELL)
            if (j < count) cell.word[j] = load_bits(type, address + j * stride);
    } else if (count > 0) {
        load_four(address, cell.word);
        if (type == LATHE_F32) load_four(address + 16, cell.word + 4);
    }
    return cell;
}

struct Values {
    float of[CELL];
};

DEVICE Values values_of(int type, bool wide, const Cell &cell) {
    Values values;
    if (type == LATHE_F32)
        UNROLLED (j, CELL) values.of[j] = __uint_as_float(cell.word[j]);
    else
        UNROLLED (j, CELL) values.of[j] = number_of(type, wide ? cell.word[j / 2] >> j % 2 * 16 : cell.word[j]);
    return values;
}

DEVICE uint4 f16_cell(const Values &v) {
    return {to_f16_pair(v.of[0], v.of[1]), to_f16_pair(v.of[2], v.of[3]), to_f16_pair(v.of[4], v.of[5]),
            to_f16_pair(v.of[6], v.of[7])};
}

/* It passes over NaNs, which survive any scale. */
DEVICE float largest_of(const Values &values, float largest) {
    UNROLLED (j, CELL) largest = fmaxf(largest, fabsf(values.of[j]));
    return largest;
}

/* The exponent that brings a magnitude to between 2^14 and 2^15, as lt_row_gain does. */
DEVICE int shift_for(float largest) {
    const int exponent = __float_as_uint(largest) >> 23;
    return exponent == 255 ? 0 : min(127 + 14 - exponent, 126);
}

DEVICE float power_of_two(int exponent) { return __uint_as_float((127 + exponent) << 23); }

/* ---- Reading x ---- */

struct Point {
    int z, y, x;
};

/* Wide enough for a tile that overhangs an axis of 2^31 - 1: what wraps around is outside. */
DEVICE int input_coordinate(const source &x, int axis, int position, int tap) {
    return (uint32_t)position * x.stride[axis] + (uint32_t)tap * x.dilation[axis] - x.pad[axis];
}

DEVICE Point input_point(const source &x, Point position, Point tap) {
    return {input_coordinate(x, 0, position.z, tap.z), input_coordinate(x, 1, position.y, tap.y),
            input_coordinate(x, 2, position.x, tap.x)};
}

DEVICE int folded_back(int mode, int at, int size) {
    const int before = mode == LATHE_PAD_REFLECT ? -at : mode == LATHE_PAD_REPLICATE ? 0 : at + size;
    const int after = mode == LATHE_PAD_REFLECT     ? size - 2 - (at - size)
                      : mode == LATHE_PAD_REPLICATE ? size - 1
                                                    : at - size;
    return at < 0 ? before : at >= size ? after : at;
}

DEVICE bool within(Point at, const int32_t *size) {
    return (uint32_t)at.z < (uint32_t)size[0] && (uint32_t)at.y < (uint32_t)size[1] &&
           (uint32_t)at.x < (uint32_t)size[2];
}

DEVICE int flatten(Point at, const int32_t *size) {
    return within(at, size) ? (at.z * size[1] + at.y) * size[2] + at.x : -1;
}

DEVICE Point unflatten(uint32_t index, const divisor &height, const divisor &width) {
    const int x = take(index, width), y = take(index, height);
    return {(int)index, y, x};
}

/* The pixel that a point of the padded input reads, or -1 for a zero. */
DEVICE int pixel_at(const source &x, Point at, int mode) {
    if (mode != LATHE_PAD_ZEROS)
        at = {folded_back(mode, at.z, x.size[0]), folded_back(mode, at.y, x.size[1]),
              folded_back(mode, at.x, x.size[2])};
    return flatten(at, x.size);
}

DEVICE uint64_t first_channel(const source &x, uint32_t image, uint32_t group) {
    return x.address + image * x.image + group * x.group;
}

/* ---- Writing y ---- */

/* The element of one image and group that a row writes from a position, if it writes one. */
DEVICE bool find_output(const target &y, uint32_t row, Point at, int64_t &element) {
    const bool exists = row < (uint32_t)y.rows && within(at, y.out);
    if (y.transposed) {
        at.x = at.x * y.phases[2].value + take(row, y.phases[2]) - y.crop[2];
        at.y = at.y * y.phases[1].value + take(row, y.phases[1]) - y.crop[1];
        at.z = at.z * y.phases[0].value + take(row, y.phases[0]) - y.crop[0];
    }
    const int pixel = flatten(at, y.extent);
    element = row * y.filter + (uint32_t)pixel * y.pixel;
    return exists && pixel >= 0;
}

template <int COUNT> DEVICE void rectify(const target &y, float *v) {
    if (y.activation == LATHE_RELU)
        UNROLLED (i, COUNT) v[i] = v[i] < 0 ? 0 : v[i];
    else
        UNROLLED (i, COUNT) v[i] = v[i] < 0 ? v[i] * y.slope : v[i];
}

template <int COUNT> DEVICE void smooth(const target &y, float *v) {
    if (y.activation == LATHE_SILU)
        UNROLLED (i, COUNT) v[i] = __fdividef(v[i], 1 + __expf(-v[i]));
    else if (y.activation == LATHE_GELU)
        UNROLLED (i, COUNT) v[i] = 0.5F * v[i] * (1 + erff(v[i] * 0.70710678F));
    else
        UNROLLED (i, COUNT) v[i] = tanhf(v[i]);
}

template <int COUNT> DEVICE void activate(const target &y, float *v) {
    if (y.activation > LATHE_LEAKY_RELU)
        smooth<COUNT>(y, v);
    else if (y.activation != LATHE_NO_ACTIVATION)
        rectify<COUNT>(y, v);
}

/* Adds the residual to a sum, activates it and stores it. */
DEVICE void write_one(const target &y, int64_t element, float value) {
    const int64_t offset = element * bytes_of(y.type);
    if (y.residual) value += number_of(y.type, load_bits(y.type, y.residual + offset));
    activate<1>(y, &value);
    store_number(y.type, y.address + offset, value);
}

/* The same for the first `count` of RUN sums, which are `pitch` elements apart. */
template <int RUN> DEVICE void write_run(const target &y, int64_t element, uint32_t pitch, int count, float *sums) {
    const auto bytes = [&](int r) { return (element + (int64_t)r * pitch) * bytes_of(y.type); };
    if (y.residual) {
        uint32_t bits[RUN] = {};
        UNROLLED (r, RUN)
            if (r < count) bits[r] = load_bits(y.type, y.residual + bytes(r));
        UNROLLED (r, RUN) sums[r] += number_of(y.type, bits[r]);
    }
    activate<RUN>(y, sums);
    if (y.type == LATHE_F32)
        UNROLLED (r, RUN) store_unless(r >= count, y.address + bytes(r), sums[r]);
    else
        UNROLLED (r, RUN) store_unless(r >= count, y.address + bytes(r), (uint16_t)pair_of(y.type, sums[r], 0));
}

/* ---- Tiles ---- */

struct Tile {
    uint32_t image, group;
    Point corner;
};

DEVICE Tile tile_of(const tile_grid &grid, uint32_t index) {
    index += grid.first;
    const int x = take(index, grid.across) * grid.width, y = take(index, grid.down) * grid.height;
    const int z = take(index, grid.depth);
    const uint32_t group = take(index, grid.groups);
    return {index, group, {z, y, x}};
}
