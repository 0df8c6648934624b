/* Takes the place of src/cuda/kernels/ptx.cuh and of CUDA C's own words, after NVIDIA's description of PTX. Whatever is
 * asynchronous there happens at once here. HOPPER is given by the build. */
#pragma once

#include "machine.h"

#include <algorithm>
#include <cmath>
#include <cstring>

extern "C" {
#include "base/number.h"
}

using emulator::blockDim, emulator::blockIdx, emulator::gridDim, emulator::threadIdx;

#define DEVICE inline
#define KERNEL extern "C" __attribute__((visibility("default"))) void
#define GIVEN(type) const type &
#define __launch_bounds__(...)

/* ---- CUDA C ---- */

struct alignas(8) uint2 {
    uint32_t x, y;
};
struct alignas(16) uint4 {
    uint32_t x, y, z, w;
};
struct alignas(16) int4 {
    int32_t x, y, z, w;
};
struct alignas(8) float2 {
    float x, y;
};
struct alignas(16) float4 {
    float x, y, z, w;
};

template <class A, class B> std::common_type_t<A, B> min(A a, B b) { return std::min<std::common_type_t<A, B>>(a, b); }
template <class A, class B> std::common_type_t<A, B> max(A a, B b) { return std::max<std::common_type_t<A, B>>(a, b); }

inline uint32_t __float_as_uint(float value) { return f32_bits(value); }
inline float __uint_as_float(uint32_t bits) { return f32_from_bits(bits); }
inline uint32_t __umulhi(uint32_t a, uint32_t b) { return (uint64_t)a * b >> 32; }
inline float __fdividef(float a, float b) { return a / b; }
#define __expf expf

inline int __dp4a(int a, int b, int sum) {
    for (int shift = 0; shift < 32; shift += 8) sum += (int8_t)(a >> shift) * (int8_t)(b >> shift);
    return sum;
}

inline uint32_t __byte_perm(uint32_t low, uint32_t high, uint32_t picks) {
    uint32_t word = 0;
    for (int i = 0; i < 4; i++) word |= (((uint64_t)high << 32 | low) >> 8 * (picks >> 4 * i & 7) & 255) << 8 * i;
    return word;
}

inline void atomicOr(uint32_t *word, uint32_t bits) { *word |= bits; }
inline void __syncthreads() { emulator::meet(0, blockDim.x); }
inline void __syncwarp() { emulator::exchange(0); }

template <class T> T __shfl_sync(uint32_t, T value, uint32_t lane) {
    uint32_t word;
    memcpy(&word, &value, sizeof word);
    memcpy(&value, emulator::exchange(word) + lane, sizeof word);
    return value;
}

template <class T> T __shfl_xor_sync(uint32_t lanes, T value, uint32_t mask) {
    return __shfl_sync(lanes, value, (threadIdx.x % 32) ^ mask);
}

inline uint32_t __reduce_max_sync(uint32_t, uint32_t value) {
    const uint32_t *all = emulator::exchange(value);
    return *std::max_element(all, all + 32);
}

inline bool __all_sync(uint32_t lanes, bool holds) { return !__reduce_max_sync(lanes, !holds); }

/* ---- Memory and numbers ---- */

inline void *checked(uint64_t address, size_t size, size_t alignment) {
    if (address % alignment || size % alignment) emulator::fault("a misaligned access");
    if (!emulator::is_allocated(address, size)) emulator::fault("an access outside every allocation");
    return (void *)address;
}

template <class T> T &global(uint64_t address) { return *(T *)checked(address, sizeof(T), sizeof(T)); }

template <class T> void store_unless(uint32_t flags, uint64_t to, T value) {
    if (!flags) global<T>(to) = value;
}

template <int BYTES> void load_if(bool is_wanted, uint64_t from, uint32_t *words) {
    if (is_wanted) memcpy(words, checked(from, BYTES, BYTES), BYTES);
}

inline char *shared_memory() { return emulator::shared; }
inline uint32_t shared_address(const void *pointer) { return (const char *)pointer - emulator::shared; }

inline char *shared_range(uint32_t address, uint32_t size) {
    if (address % 16 || address + size > emulator::shared_bytes) emulator::fault("a bad address in shared memory");
    return emulator::shared + address;
}

inline float from_f16(uint32_t bits) { return f16_to_f32(bits); }
inline uint32_t to_f16_pair(float low, float high) { return f32_to_f16(low) | (uint32_t)f32_to_f16(high) << 16; }
inline uint32_t to_f16_pair_here(float low, float high) { return to_f16_pair(low, high); }
inline uint32_t to_bf16_pair(float low, float high) { return f32_to_bf16(low) | (uint32_t)f32_to_bf16(high) << 16; }

inline uint32_t fma_f16_pairs(uint32_t a, uint32_t b, uint32_t c) {
    const auto half = [&](int at) { return from_f16(a >> at) * from_f16(b >> at) + from_f16(c >> at); };
    return to_f16_pair(half(0), half(16));
}

inline uint32_t thread_afresh() { return threadIdx.x; }
inline uint32_t afresh(uint32_t value) { return value; }
inline uint32_t copied(uint32_t value, uint32_t zero) { return value ^ zero; }
inline float fma_in_place(float a, float b, float c) { return fmaf(a, b, c); }

/* ---- Order ---- */

struct Phases {
    uint8_t expected, pending;
    uint16_t completed;
    int32_t bytes; /* that copies still owe */
};

inline void barrier_init(uint64_t *barrier, uint8_t arrivals) { *(Phases *)barrier = {arrivals, arrivals}; }

inline void barrier_count(void *barrier, int arrivals, int32_t bytes) {
    Phases &phases = *(Phases *)barrier;
    if (phases.pending < arrivals) emulator::fault("an arrival too many");
    phases.pending -= arrivals;
    phases.bytes += bytes;
    if (!phases.pending && !phases.bytes) phases.pending = phases.expected, phases.completed++;
    emulator::note_progress();
}

inline void barrier_arrive(uint64_t *barrier) { barrier_count(barrier, 1, 0); }

inline void barrier_arrive_if(bool is_wanted, uint64_t *barrier) {
    if (is_wanted) barrier_arrive(barrier);
}

inline bool barrier_test(uint64_t *barrier, uint32_t parity) { return ((Phases *)barrier)->completed % 2 != parity; }

inline void barrier_wait(uint64_t *barrier, uint32_t parity) {
    while (!barrier_test(barrier, parity)) emulator::idle();
}

inline void sync_among(uint32_t name, uint32_t threads) { emulator::meet(name, threads); }
inline void let_next_kernel_start() {}
inline void wait_for_earlier_kernels() {}
inline void publish_shared_stores() {}
template <int REGISTERS> void give_up_registers() {}
template <int REGISTERS> void take_registers() {}

inline void copy_async(char *to, uint64_t from, uint32_t bytes, uint64_t *, uint32_t thread, uint32_t) {
    if (!thread) memcpy(shared_range(shared_address(to), bytes), checked(from, bytes, 16), bytes);
}

/* ---- Boxes ---- */

inline void barrier_expect(uint64_t *barrier, int32_t bytes) { barrier_count(barrier, 1, bytes); }

/* Calls `move` for each value of a box, with its place in the tensor or NULL. Returns the bytes of the box. */
template <class Move> int32_t each_of_box(const char *box, const void *description, int4 corner, Move move) {
    const auto &tensor = *(const emulator::Tensor *)description;
    const int64_t first[] = {corner.x, corner.y, corner.z, corner.w};
    const uint32_t count = tensor.box[0] * tensor.box[1] * tensor.box[2] * tensor.box[3];
    if (shared_address(box) % 1024) emulator::fault("a misaligned box");
    char *start = shared_range(shared_address(box), 2 * count);
    for (uint32_t i = 0; i < count; i++) {
        uint64_t address = tensor.address;
        bool is_inside = true;
        for (uint32_t axis = 0, rest = i; axis < 4; rest /= tensor.box[axis++]) {
            const uint64_t at = first[axis] + rest % tensor.box[axis];
            is_inside &= at < tensor.size[axis];
            address += at * tensor.stride[axis];
        }
        move(*(uint16_t *)(start + (2 * i ^ (2 * i >> 3 & 0x70))), is_inside ? &global<uint16_t>(address) : nullptr);
    }
    return 2 * count;
}

inline void load_box(char *to, const void *tensor, int4 corner, uint64_t *barrier) {
    const auto load = [](uint16_t &own, uint16_t *far) { own = far ? *far : 0; };
    barrier_count(barrier, 0, -each_of_box(to, tensor, corner, load));
}

inline void store_box(const char *from, const void *tensor, int4 corner) {
    each_of_box(from, tensor, corner, [](uint16_t &own, uint16_t *far) {
        if (far) *far = own;
    });
}

inline void prefetch_description(const void *) {}
inline void wait_for_stored_boxes() {}

/* ---- Matrices. Lane l has rows l / 4 and l / 4 + 8 of a warp's sums, and columns 2 (l % 4) and the next ---- */

using Terms = float[16];

inline float sum_of_products(const Terms a, const Terms b) {
    float parts[4] = {};
    for (int k = 0; k < 16; k += 4)
        for (int i = 0; i < 4; i++) parts[i] += a[k + i] * b[k + i];
    return parts[0] + parts[1] + parts[2] + parts[3];
}

/* Eight terms of a line are the words of four lanes. */
inline void gather_half(uint32_t word, std::initializer_list<std::pair<uint32_t, float *>> lines) {
    const uint32_t *words = emulator::exchange(word);
    for (const auto &[line, terms] : lines)
        for (int k = 0; k < 8; k++) terms[k] = emulator::f16_values[words[4 * line + k / 2] >> k % 2 * 16 & 0xffff];
}

inline void gather_rows(uint4 a, Terms *rows) {
    const uint32_t row = threadIdx.x % 32 / 4;
    gather_half(a.x, {{row, rows[0]}});
    gather_half(a.y, {{row, rows[1]}});
    gather_half(a.z, {{row, rows[0] + 8}});
    gather_half(a.w, {{row, rows[1] + 8}});
}

#if HOPPER

struct Operand {
    uint32_t start, eight_pitch;
};

inline Operand operand(uint32_t cell, uint32_t cell_pitch, uint32_t eight_pitch) {
    return {cell | cell_pitch << 16, eight_pitch};
}

inline void read_line(Operand matrix, uint32_t line, Terms terms) {
    if ((matrix.start & 0xc000c000) || matrix.eight_pitch > 0x3fff) emulator::fault("a descriptor's field overflows");
    for (uint32_t half = 0; half < 2; half++) {
        const uint32_t cell =
            (matrix.start & 0xffff) + half * (matrix.start >> 16) + line / 8 * matrix.eight_pitch + line % 8;
        const uint16_t *values = (const uint16_t *)shared_range(16 * cell, 16);
        for (int k = 0; k < 8; k++) terms[8 * half + k] = emulator::f16_values[values[k]];
    }
}

inline void multiply_rows(float *d, const Terms *rows, Operand b, int columns) {
    Terms column;
    for (int i = 0; i < columns / 4; i++) {
        read_line(b, i / 2 * 8 + threadIdx.x % 4 * 2 + i % 2, column);
        for (int h = 0; h < 2; h++) d[i / 2 * 4 + 2 * h + i % 2] += sum_of_products(rows[h], column);
    }
}

template <int N> void team_multiply(float *d, Operand a, Operand b) {
    Terms rows[2];
    for (int h = 0; h < 2; h++) read_line(a, threadIdx.x % 128 / 32 * 16 + threadIdx.x % 32 / 4 + 8 * h, rows[h]);
    multiply_rows(d, rows, b, N);
}

template <int N> void team_multiply_held(float *d, uint4 a, Operand b) {
    Terms rows[2];
    gather_rows(a, rows);
    multiply_rows(d, rows, b, N);
}

inline void team_begin() {}
inline void team_commit() {}
template <int LATEST = 0> void team_wait() { __syncwarp(); }
template <int COUNT> void keep_below(float *) {}

#else

inline uint4 load_matrices(uint32_t row) {
    const uint32_t *rows = emulator::exchange(row), lane = threadIdx.x % 32;
    const auto word = [&](int matrix) {
        return ((const uint32_t *)shared_range(rows[8 * matrix + lane / 4], 16))[lane % 4];
    };
    return {word(0), word(1), word(2), word(3)};
}

inline void warp_multiply(float *d, uint4 a, uint32_t b0, uint32_t b1) {
    const uint32_t column = threadIdx.x % 4 * 2;
    Terms rows[2], columns[2];
    gather_rows(a, rows);
    gather_half(b0, {{column, columns[0]}, {column + 1, columns[1]}});
    gather_half(b1, {{column, columns[0] + 8}, {column + 1, columns[1] + 8}});
    for (int i = 0; i < 4; i++) d[i] += sum_of_products(rows[i / 2], columns[i % 2]);
}

#endif
