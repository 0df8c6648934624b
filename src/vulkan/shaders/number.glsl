// The dense number types, and the fused tail. The names follow the enums of lathe.h.
const uint F32 = 0, F16 = 1, BF16 = 2;
const uint RELU = 1, LEAKY_RELU = 2, SILU = 3, GELU = 4, TANH = 5;
const uint X_BYTES = X_TYPE == F32 ? 4 : 2, Y_BYTES = Y_TYPE == F32 ? 4 : 2;

// Loading and converting are apart, so that a kernel can do other work while the load is under way.
uint load_bits(uint type, uint64_t address) { return type == F32 ? load32(address) : load16(address); }

uint load_element(uint type, uint64_t array, uint index) {
    return type == F32 ? element32(array, index) : element16(array, index);
}

float number_of(uint type, uint bits) {
    return type == F32 ? uintBitsToFloat(bits) : type == F16 ? unpackHalf2x16(bits).x : uintBitsToFloat(bits << 16);
}

float load_number(uint type, uint64_t address) { return number_of(type, load_bits(type, address)); }

// Some devices round towards zero, and would never reach infinity.
uint f16_bits(float value) {
    uint bits = floatBitsToUint(value), magnitude = bits & 0x7fffffff;
    return magnitude - 0x477ff000 <= 0x7f800000 - 0x477ff000 ? bits >> 16 & 0x8000 | 0x7c00 : packHalf2x16(vec2(value, 0));
}

uint bf16_bits(float value) {
    uint bits = floatBitsToUint(value);
    return (bits & 0x7fffffff) > 0x7f800000 ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

uint y_bits(float value) { return Y_TYPE == F32 ? floatBitsToUint(value) : Y_TYPE == F16 ? f16_bits(value) : bf16_bits(value); }

void store_y_bits(uint64_t address, uint bits) {
    if (Y_TYPE == F32)
        store32(address, bits);
    else
        store16(address, bits);
}

// `count` neighbours. If they are four, and aligned as one, they may go `at_once`.
vec4 load_numbers(uint type, uint64_t address, uint count, bool at_once) {
    vec4 values = vec4(0);
    if (!at_once) UNROLLED(j, count) values[j] = load_number(type, address + j * (type == F32 ? 4 : 2));
    else if (type == F32) values = uintBitsToFloat(load128(address));
    else UNROLLED(j, 4) values[j] = number_of(type, load64(address)[j / 2] >> j % 2 * 16);
    return values;
}

void store_y_run(uint64_t address, uvec4 bits, uint count, bool at_once) {
    if (!at_once) UNROLLED(j, count) store_y_bits(address + j * Y_BYTES, bits[j]);
    else if (Y_TYPE == F32) store128(address, bits);
    else store64(address, bits.xz | bits.yw << 16);
}

// By the bits, since a compiler may assume that there are no NaNs, and turn a comparison into max().
bool is_negative(float value) { return floatBitsToUint(value) - 0x80000000 <= 0x7f800000; }

// Abramowitz and Stegun 7.1.26: within 1.5e-7 for z >= 0.
float erfc(float z) {
    float t = 1 / (1 + 0.3275911 * z);
    return t * (0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429)))) * exp(-z * z);
}

float activate(float sum) {
    if (ACTIVATION == RELU) return is_negative(sum) ? 0 : sum;
    if (ACTIVATION == LEAKY_RELU) return is_negative(sum) ? sum * args.slope : sum;
    if (ACTIVATION == SILU) {
        float small = exp(-abs(sum));
        return sum * (is_negative(sum) ? small : 1) / (1 + small);
    }
    if (ACTIVATION == GELU) {
        float tail = erfc(min(abs(sum), 20) * 0.70710678) / 2;
        return sum * (is_negative(sum) ? tail : 1 - tail);
    }
    if (ACTIVATION == TANH) {
        float small = exp(-2 * abs(sum));
        return (is_negative(sum) ? small - 1 : 1 - small) / (1 + small);
    }
    return sum;
}

// A sum from matrix cores, with the range guard's two scales undone. Their product may be subnormal, which GPUs flush,
// where the result is far from it.
float unscaled(float sum, float of_weights, float of_x, float bias) {
    precise float partly = sum * of_weights;
    return fma(partly, of_x, bias);
}

float residual_at(uint64_t index) { return RESIDUAL ? load_number(Y_TYPE, args.residual + index * Y_BYTES) : 0; }

// `sum` has the bias and the residual in it.
void write_output(uint64_t index, float sum) { store_y_bits(args.y + index * Y_BYTES, y_bits(activate(sum))); }
