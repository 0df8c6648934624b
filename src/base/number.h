/* The dense number types, one element at a time. Conversions round to nearest even and keep infinities and NaNs.
 * They are plain integer code, which compilers vectorise for any instruction set. */
#ifndef LATHE_BASE_NUMBER_H
#define LATHE_BASE_NUMBER_H

#include <lathe/lathe.h>
#include <string.h>

static inline bool type_is_quantised(enum lathe_type type) { return type >= LATHE_Q4_0; }

/* Of a dense type. */
static inline int64_t type_bytes(enum lathe_type type) { return type == LATHE_F32 ? 4 : 2; }

static inline uint32_t f32_bits(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float f32_from_bits(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline float f16_to_f32(uint16_t half) {
    const uint32_t magnitude = half & 0x7fffU;
    const uint32_t normal = (magnitude << 13) + (magnitude >= 0x7c00 ? 0x70000000U : 0x38000000U);
    const uint32_t subnormal = f32_bits((float)(int32_t)magnitude * 0x1p-24F);
    return f32_from_bits((magnitude < 0x400 ? subnormal : normal) | (uint32_t)(half & 0x8000U) << 16);
}

static inline uint16_t f32_to_f16(float value) {
    const uint32_t bits = f32_bits(value), magnitude = bits & 0x7fffffffU;
    const uint32_t normal = (magnitude - 0x38000000U + 0xfffU + (magnitude >> 13 & 1)) >> 13;
    /* One ulp of 0.5 is the spacing of f16's subnormals, so the addition does the rounding. */
    const uint32_t subnormal = f32_bits(f32_from_bits(magnitude) + 0.5F) - f32_bits(0.5F);
    const uint32_t beyond = magnitude > 0x7f800000U ? 0x7e00 : 0x7c00;
    const uint32_t half = magnitude >= 0x47800000U ? beyond : magnitude < 0x38800000U ? subnormal : normal;
    return (uint16_t)(half | (bits >> 16 & 0x8000U));
}

static inline float bf16_to_f32(uint16_t value) { return f32_from_bits((uint32_t)value << 16); }

static inline uint16_t f32_to_bf16(float value) {
    const uint32_t bits = f32_bits(value);
    const bool is_nan = (bits & 0x7fffffffU) > 0x7f800000U;
    return (uint16_t)(is_nan ? bits >> 16 | 0x40 : (bits + 0x7fffU + (bits >> 16 & 1)) >> 16);
}

static inline float number_load(enum lathe_type type, const void *data, int64_t index) {
    if (type == LATHE_F32) return ((const float *)data)[index];
    const uint16_t bits = ((const uint16_t *)data)[index];
    return type == LATHE_F16 ? f16_to_f32(bits) : bf16_to_f32(bits);
}

static inline void number_store(enum lathe_type type, void *data, int64_t index, float value) {
    if (type == LATHE_F32)
        ((float *)data)[index] = value;
    else
        ((uint16_t *)data)[index] = type == LATHE_F16 ? f32_to_f16(value) : f32_to_bf16(value);
}

#endif
