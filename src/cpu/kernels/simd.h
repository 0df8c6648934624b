/* The vector of the instruction set that this file is being built for, and the few operations on it that the
 * compiler's vector extensions cannot express. Everything else in kernels/ is written once, on top of these. */
#ifndef LATHE_CPU_KERNELS_SIMD_H
#define LATHE_CPU_KERNELS_SIMD_H

#include "base/arith.h"
#include "base/number.h"
#include "cpu/kernels/kernels.h"

#define PASTE(name, isa) lt_cpu_##name##_##isa
#define PASTE_EXPANDED(name, isa) PASTE(name, isa)
#define KERNEL(name) PASTE_EXPANDED(name, ISA)

/* Register tiles are loops with constant bounds in functions that are always inlined. Sanitizers would instrument
 * every unrolled copy, which takes minutes to compile and checks nothing more. */
#if defined(__OPTIMIZE__) && !defined(LATHE_SANITIZED)
#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 24")
#else
#define INLINE static inline
#define UNROLLED
#endif

#define LANES_4(f, at) f(at), f((at) + 1), f((at) + 2), f((at) + 3)
#define LANES_8(f, at) LANES_4(f, at), LANES_4(f, (at) + 4)

#if defined(__AVX512F__)
#include <immintrin.h>
#define LANES 16
#define REGISTERS 32
#define EACH_LANE(f) LANES_8(f, 0), LANES_8(f, 8)
#elif defined(__AVX2__)
#include <immintrin.h>
#define LANES 8
#define REGISTERS 16
#define EACH_LANE(f) LANES_8(f, 0)
#elif defined(USE_NEON)
#include <arm_neon.h>
#define LANES 4
#define REGISTERS 32
#define EACH_LANE(f) LANES_4(f, 0)
#else
#define LANES 4
#define REGISTERS 16
#define EACH_LANE(f) LANES_4(f, 0)
#endif

/* Three quarters of the registers hold sums. The rest hold one row of operands. */
enum { SUM_REGISTERS = REGISTERS * 3 / 4, PANEL = SUM_REGISTERS / PLANAR_ROWS };

typedef float vec __attribute__((vector_size(4 * LANES)));
typedef int32_t ivec __attribute__((vector_size(4 * LANES)));
typedef uint32_t uvec __attribute__((vector_size(4 * LANES)));
typedef uint16_t halves __attribute__((vector_size(2 * LANES)));
typedef float unaligned_vec __attribute__((vector_size(4 * LANES), aligned(1), may_alias));

/* Lane i is lane index(i) of a followed by b. */
#ifdef __clang__
#define SHUFFLE(a, b, index) __builtin_shufflevector(a, b, EACH_LANE(index))
#else
#define SHUFFLE(a, b, index) __builtin_shuffle(a, b, (ivec){EACH_LANE(index)})
#endif

#define SAME_LANE(i) (i)
#define EVEN_LANE(i) (2 * (i))

INLINE ivec lane_numbers(void) { return (ivec){EACH_LANE(SAME_LANE)}; }
INLINE vec splat(float value) { return value - (vec){0}; }
INLINE vec load(const float *from) { return *(const unaligned_vec *)from; }
INLINE void store(float *to, vec value) { *(unaligned_vec *)to = value; }
INLINE vec choose(ivec mask, vec yes, vec no) { return (vec)((mask & (ivec)yes) | (~mask & (ivec)no)); }

/* choose(value < limit, yes, no), of which compilers make several instructions. */
INLINE vec if_below(vec value, float limit, vec yes, vec no) {
#if defined(__AVX512F__)
    return _mm512_mask_blend_ps(_mm512_cmp_ps_mask(value, splat(limit), _CMP_LT_OQ), no, yes);
#else
    return choose(value < limit, yes, no);
#endif
}

INLINE vec magnitude(vec value) { return (vec)((ivec)value & INT32_MAX); }
INLINE vec to_floats(ivec value) { return __builtin_convertvector(value, vec); }

#define SWAPPED_1(i) ((i) ^ 1)
#define SWAPPED_2(i) ((i) ^ 2)
#define SWAPPED_4(i) (((i) ^ 4) % LANES)
#define SWAPPED_8(i) (((i) ^ 8) % LANES)

/* Leaves in every lane of `value` what `combine` makes of all of them. */
#define ACROSS_LANES(value, combine)                                                                                   \
    do {                                                                                                               \
        if (LANES > 8) (value) = combine(value, SHUFFLE(value, value, SWAPPED_8));                                     \
        if (LANES > 4) (value) = combine(value, SHUFFLE(value, value, SWAPPED_4));                                     \
        (value) = combine(value, SHUFFLE(value, value, SWAPPED_2));                                                    \
        (value) = combine(value, SHUFFLE(value, value, SWAPPED_1));                                                    \
    } while (0)

INLINE vec add(vec a, vec b) { return a + b; }

/* Keeps a loaded value in a register. Compilers would load it again for each use, and loads are the scarcer unit. */
INLINE vec pinned(vec value) {
#ifdef __AVX2__
    __asm__("" : "+v"(value));
#endif
    return value;
}

INLINE void prefetch_near(const void *address) { __builtin_prefetch(address, 0, 3); }
INLINE void prefetch_far(const void *address) { __builtin_prefetch(address, 0, 2); }

/* These two touch only the first `count` lanes' memory; count is at most LANES. The other lanes load as zero. */
INLINE vec load_first(const float *from, int64_t count) {
#if defined(__AVX512F__)
    return _mm512_maskz_loadu_ps((__mmask16)((1U << count) - 1), from);
#else
    if (count == LANES) return load(from);
#if defined(__AVX2__)
    return _mm256_maskload_ps(from, (__m256i)(lane_numbers() < (int32_t)count));
#else
    return (vec){count > 0 ? from[0] : 0, count > 1 ? from[1] : 0, count > 2 ? from[2] : 0};
#endif
#endif
}

INLINE void store_first(float *to, vec value, int64_t count) {
    if (count == LANES) {
        store(to, value);
        return;
    }
#if defined(__AVX512F__)
    _mm512_mask_storeu_ps(to, (__mmask16)((1U << count) - 1), value);
#elif defined(__AVX2__)
    _mm256_maskstore_ps(to, (__m256i)(lane_numbers() < (int32_t)count), value);
#else
    for (int i = 0; i < count; i++) to[i] = value[i];
#endif
}

INLINE uvec zero_extend(halves bits) {
#if defined(__AVX512F__)
    return (uvec)_mm512_cvtepu16_epi32((__m256i)bits);
#elif defined(__AVX2__)
    return (uvec)_mm256_cvtepu16_epi32((__m128i)bits);
#else
    return __builtin_convertvector(bits, uvec);
#endif
}

/* From f16 or bf16. */
INLINE vec widen(enum lathe_type type, halves bits) {
    if (type == LATHE_BF16) return (vec)(zero_extend(bits) << 16);
#if defined(__AVX512F__)
    return _mm512_cvtph_ps((__m256i)bits);
#elif defined(__AVX2__)
    return _mm256_cvtph_ps((__m128i)bits);
#elif defined(USE_NEON)
    return vcvt_f32_f16(vreinterpret_f16_u16(bits));
#else
    return (vec){f16_to_f32(bits[0]), f16_to_f32(bits[1]), f16_to_f32(bits[2]), f16_to_f32(bits[3])};
#endif
}

/* To f16 or bf16. */
INLINE halves narrow(enum lathe_type type, vec value) {
    if (type == LATHE_BF16) {
        const uvec bits = (uvec)value, rounded = bits + 0x7fff + (bits >> 16 & 1);
        const ivec is_nan = (ivec)magnitude(value) > 0x7f800000;
        return __builtin_convertvector((uvec)choose(is_nan, (vec)(bits | 0x400000), (vec)rounded) >> 16, halves);
    }
#if defined(__AVX512F__)
    return (halves)_mm512_maskz_cvtps_ph(0xffff, value, _MM_FROUND_TO_NEAREST_INT);
#elif defined(__AVX2__)
    return (halves)_mm256_cvtps_ph(value, _MM_FROUND_TO_NEAREST_INT);
#elif defined(USE_NEON)
    return vreinterpret_u16_f16(vcvt_f16_f32(value));
#else
    return (halves){f32_to_f16(value[0]), f32_to_f16(value[1]), f32_to_f16(value[2]), f32_to_f16(value[3])};
#endif
}

INLINE vec load_halves(enum lathe_type type, const void *from) {
    halves bits;
    memcpy(&bits, from, sizeof bits);
    return widen(type, bits);
}

/* As load_first and store_first, for any dense type. */
INLINE vec load_run(enum lathe_type type, const void *data, int64_t index, int64_t count) {
    if (type == LATHE_F32) return load_first((const float *)data + index, count);
    const uint16_t *from = (const uint16_t *)data + index;
#if defined(__AVX512F__)
    return widen(type, (halves)_mm256_maskz_loadu_epi16((__mmask16)((1U << count) - 1), from));
#else
    if (count == LANES) return load_halves(type, from);
#if defined(__AVX2__) /* whose masks take two at a time */
    const halves even = (halves)_mm_maskload_epi32(
        (const void *)from, _mm_cmpgt_epi32(_mm_set1_epi32((int)count / 2), _mm_setr_epi32(0, 1, 2, 3)));
    if (count % 2 == 0) return widen(type, even);
    const halves lanes = {EACH_LANE(SAME_LANE)};
    return widen(type, even | ((halves)(lanes == (uint16_t)(count - 1)) & from[count - 1]));
#else
    return widen(type, (halves){count > 0 ? from[0] : 0, count > 1 ? from[1] : 0, count > 2 ? from[2] : 0});
#endif
#endif
}

INLINE void store_run(enum lathe_type type, void *data, int64_t index, vec value, int64_t count) {
    if (type == LATHE_F32) {
        store_first((float *)data + index, value, count);
        return;
    }
    uint16_t *to = (uint16_t *)data + index;
    const halves bits = narrow(type, value);
    if (count == LANES) {
        memcpy(to, &bits, sizeof bits);
        return;
    }
#if defined(__AVX512F__)
    _mm256_mask_storeu_epi16(to, (__mmask16)((1U << count) - 1), (__m256i)bits);
#else
    for (int i = 0; i < count; i++) to[i] = bits[i];
#endif
}

/* Every other one of `reach` elements, which fill two vectors at most. */
INLINE vec load_evens(enum lathe_type type, const void *data, int64_t index, int64_t reach) {
    const vec low = load_run(type, data, index, min64(reach, LANES));
    const vec high = reach > LANES ? load_run(type, data, index + LANES, reach - LANES) : splat(0);
    return SHUFFLE(low, high, EVEN_LANE);
}

/* Elements `index`, `index + step`... of a tensor of any dense type, into the first `count` lanes. */
INLINE vec load_elements(enum lathe_type type, const void *data, int64_t index, int64_t step, int64_t count) {
    if (step == 1) return load_run(type, data, index, count);
    const int64_t reach = max64(step * (count - 1) + 1, 0);
    if (step == 2) return load_evens(type, data, index, reach);
    if (step == 4) {
        const vec low = load_evens(type, data, index, min64(reach, 2 * LANES));
        const vec high = reach > 2 * LANES ? load_evens(type, data, index + 2 * LANES, reach - 2 * LANES) : splat(0);
        return SHUFFLE(low, high, EVEN_LANE);
    }
    if (type == LATHE_F32) {
        float values[LANES] = {0};
        for (int64_t i = 0; i < count; i++) values[i] = ((const float *)data)[index + i * step];
        return load(values);
    }
    uint16_t bits[LANES] = {0};
    for (int64_t i = 0; i < count; i++) bits[i] = ((const uint16_t *)data)[index + i * step];
    return load_halves(type, bits);
}

/* Calls `body(type)` with the type a constant. */
#define WITH_DENSE_TYPE(type, body)                                                                                    \
    switch (type) {                                                                                                    \
    case LATHE_F16: body(LATHE_F16); break;                                                                            \
    case LATHE_BF16: body(LATHE_BF16); break;                                                                          \
    default: body(LATHE_F32);                                                                                          \
    }

#define ZIP_LOW(i) ((i) / 4 * 4 + (i) % 4 / 2 + (i) % 2 * LANES)
#define ZIP_HIGH(i) (ZIP_LOW(i) + 2)
#define EVEN_QUADS(i) ((i) / 4 * 8 + (i) % 4)
#define ODD_QUADS(i) (EVEN_QUADS(i) + 4)

/* First inside each quad of lanes, then the quads: every shuffle is one instruction that needs no index register. */
INLINE void transpose(vec rows[LANES]) {
    enum { QUADS = LANES / 4 };
    UNROLLED
    for (int i = 0; i < LANES; i += 4) {
        vec *r = rows + i;
        const vec a = SHUFFLE(r[0], r[2], ZIP_LOW), b = SHUFFLE(r[0], r[2], ZIP_HIGH);
        const vec c = SHUFFLE(r[1], r[3], ZIP_LOW), d = SHUFFLE(r[1], r[3], ZIP_HIGH);
        r[0] = SHUFFLE(a, c, ZIP_LOW);
        r[1] = SHUFFLE(a, c, ZIP_HIGH);
        r[2] = SHUFFLE(b, d, ZIP_LOW);
        r[3] = SHUFFLE(b, d, ZIP_HIGH);
    }
    UNROLLED
    for (int i = 0; i < 4; i++) {
        UNROLLED
        for (int round = 0; round < QUADS / 2; round++) {
            vec mixed[QUADS];
            UNROLLED
            for (int q = 0; q < QUADS / 2; q++) {
                mixed[q] = SHUFFLE(rows[8 * q + i], rows[8 * q + 4 + i], EVEN_QUADS);
                mixed[q + QUADS / 2] = SHUFFLE(rows[8 * q + i], rows[8 * q + 4 + i], ODD_QUADS);
            }
            UNROLLED
            for (int q = 0; q < QUADS; q++) rows[4 * q + i] = mixed[q];
        }
    }
}

/* A switch over a small count that calls `body(n)` with n constant, so that each n gets a register tile of its own.
 * Cases above `most` are compiled to nothing. */
#define CONSTANT_CASE(n, most, body)                                                                                   \
    case n:                                                                                                            \
        if ((n) <= (most)) body((n) <= (most) ? (n) : 1);                                                              \
        break;
#define WITH_CONSTANT(count, most, body)                                                                               \
    switch (count) {                                                                                                   \
        CONSTANT_CASE(1, most, body)                                                                                   \
        CONSTANT_CASE(2, most, body)                                                                                   \
        CONSTANT_CASE(3, most, body)                                                                                   \
        CONSTANT_CASE(4, most, body)                                                                                   \
        CONSTANT_CASE(5, most, body)                                                                                   \
        CONSTANT_CASE(6, most, body)                                                                                   \
        CONSTANT_CASE(7, most, body)                                                                                   \
        CONSTANT_CASE(8, most, body)                                                                                   \
        CONSTANT_CASE(9, most, body)                                                                                   \
        CONSTANT_CASE(10, most, body)                                                                                  \
        CONSTANT_CASE(11, most, body)                                                                                  \
        CONSTANT_CASE(12, most, body)                                                                                  \
    default: break;                                                                                                    \
    }

load_blocked_kernel KERNEL(load_blocked);
load_runs_kernel KERNEL(load_runs);
load_planar_kernel KERNEL(load_planar);
store_blocked_kernel KERNEL(store_blocked);
store_planar_kernel KERNEL(store_planar);
pour_pixels_kernel KERNEL(pour_pixels);
multiply_blocked_kernel KERNEL(multiply_blocked);
multiply_planar_kernel KERNEL(multiply_planar);
multiply_depthwise_kernel KERNEL(multiply_depthwise);
multiply_indirect_kernel KERNEL(multiply_indirect);
multiply_rows_kernel KERNEL(multiply_rows), KERNEL(multiply_decoded);
transform_kernel KERNEL(transform_input), KERNEL(transform_output);
transform_weights_kernel KERNEL(transform_weights);
quantise_kernel KERNEL(quantise);
repack_kernel KERNEL(repack);
dequantise_kernel KERNEL(dequantise);
fit_kernel KERNEL(fit);
map_kernel KERNEL(map);
spin_kernel KERNEL(spin);
read_kernel KERNEL(read);

#endif
