/* Every instruction that CUDA C has no word for. Code for Hopper has the second form of some; all other GPUs from
 * Ampere on have the first. */
#pragma once

#include <stdint.h>

#define DEVICE __device__ __forceinline__
#define KERNEL extern "C" __global__ void
#define GIVEN(type) const __grid_constant__ type
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
#define HOPPER 1
#else
#define HOPPER 0
#endif

template <class T> DEVICE T &global(uint64_t address) { return *(T *)__cvta_global_to_generic(address); }

DEVICE char *shared_memory() {
    extern __shared__ __align__(1024) char dynamic_shared[];
    return dynamic_shared;
}

DEVICE uint32_t shared_address(const void *pointer) { return __cvta_generic_to_shared(pointer); }

/* ---- Numbers ---- */

DEVICE float from_f16(uint32_t bits) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"((uint16_t)bits));
    return value;
}

DEVICE uint32_t to_f16_pair(float low, float high) {
    uint32_t bits;
    asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(bits) : "f"(low), "f"(high));
    return bits;
}

/* It stays where it is written. */
DEVICE uint32_t to_f16_pair_here(float low, float high) {
    uint32_t bits;
    asm volatile("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(bits) : "f"(low), "f"(high));
    return bits;
}

DEVICE uint32_t to_bf16_pair(float low, float high) {
    uint32_t bits;
    asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(bits) : "f"(low), "f"(high));
    return bits;
}

/* It stays where it is written. */
DEVICE uint32_t fma_f16_pairs(uint32_t a, uint32_t b, uint32_t c) {
    asm volatile("fma.rn.f16x2 %0, %1, %2, %0;" : "+r"(c) : "r"(a), "r"(b));
    return c;
}

/* ---- Barriers in shared memory, which complete a phase when all whom they expect have arrived ---- */

DEVICE void barrier_init(uint64_t *barrier, uint32_t arrivals) {
    asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(shared_address(barrier)), "r"(arrivals) : "memory");
}

DEVICE void barrier_arrive(uint64_t *barrier) {
    asm volatile("{.reg .b64 state; mbarrier.arrive.shared.b64 state, [%0];}" ::"r"(shared_address(barrier))
                 : "memory");
}

#define TEST_PHASE(how)                                                                                                \
    asm volatile("{.reg .pred p; mbarrier." how ".parity.shared.b64 p, [%1], %2; selp.b32 %0, 1, 0, p;}"               \
                 : "=r"(done)                                                                                          \
                 : "r"(shared_address(barrier)), "r"(parity)                                                           \
                 : "memory")

DEVICE bool barrier_test(uint64_t *barrier, uint32_t parity) {
    uint32_t done;
    TEST_PHASE("test_wait");
    return done;
}

DEVICE void barrier_wait(uint64_t *barrier, uint32_t parity) {
    uint32_t done;
    do
#if HOPPER
        TEST_PHASE("try_wait");
#else
        TEST_PHASE("test_wait");
#endif
    while (!done);
}

/* Like __syncthreads, for some of a block's threads. */
DEVICE void sync_among(uint32_t name, uint32_t threads) {
    asm volatile("bar.sync %0, %1;" ::"r"(name), "r"(threads) : "memory");
}

/* Nothing that follows from it, or from shared memory, can be computed earlier and kept in a register. */
DEVICE uint32_t thread_afresh() {
    uint32_t thread;
    asm volatile("mov.u32 %0, %%tid.x;" : "=r"(thread)::"memory");
    return thread;
}

/* The same for any value. */
DEVICE uint32_t afresh(uint32_t value) {
    asm volatile("" : "+r"(value));
    return value;
}

/* A copy that is made here and no earlier. The compiler must not know that `zero` is, or it would drop the copy. */
DEVICE uint32_t copied(uint32_t value, uint32_t zero) {
    uint32_t copy;
    asm volatile("xor.b32 %0, %1, %2;" : "=r"(copy) : "r"(value), "r"(zero));
    return copy;
}

/* It stays in its branch, where the compiler would merge those of several and copy their operands. */
DEVICE float fma_in_place(float a, float b, float c) {
    asm volatile("fma.rn.f32 %0, %1, %2, %0;" : "+f"(c) : "f"(a), "f"(b));
    return c;
}

/* Stores with no branch around them, which the compiler would make for the sake of the values. */
#define STORE_UNLESS(type, instruction, operands, ...)                                                                 \
    DEVICE void store_unless(uint32_t flags, uint64_t to, type v) {                                                    \
        asm volatile("{.reg .pred p; setp.eq.u32 p, %0, 0; @p st.global." instruction " [%1], " operands               \
                     ";}" ::"r"(flags),                                                                                \
                     "l"(to), __VA_ARGS__);                                                                            \
    }

STORE_UNLESS(uint16_t, "b16", "%2", "h"(v))
STORE_UNLESS(uint32_t, "b32", "%2", "r"(v))
STORE_UNLESS(float, "f32", "%2", "f"(v))
STORE_UNLESS(float2, "v2.f32", "{%2, %3}", "f"(v.x), "f"(v.y))
STORE_UNLESS(uint2, "v2.b32", "{%2, %3}", "r"(v.x), "r"(v.y))
STORE_UNLESS(float4, "v4.f32", "{%2, %3, %4, %5}", "f"(v.x), "f"(v.y), "f"(v.z), "f"(v.w))
STORE_UNLESS(uint4, "v4.b32", "{%2, %3, %4, %5}", "r"(v.x), "r"(v.y), "r"(v.z), "r"(v.w))

/* The same for loads, which leave their words alone if they are not `wanted`. */
#define LOAD_IF(instruction, operands, address, wanted, ...)                                                           \
    asm volatile("{.reg .pred p; setp.ne.u32 p, %" #wanted ", 0; @p ld.global." instruction " " operands               \
                 ", [%" #address "];}"                                                                                 \
                 : __VA_ARGS__                                                                                         \
                 : "l"(from), "r"((uint32_t)is_wanted))

template <int BYTES> DEVICE void load_if(bool is_wanted, uint64_t from, uint32_t *w) {
    if constexpr (BYTES == 2) LOAD_IF("u16", "%0", 1, 2, "+r"(w[0]));
    if constexpr (BYTES == 4) LOAD_IF("b32", "%0", 1, 2, "+r"(w[0]));
    if constexpr (BYTES == 8) LOAD_IF("v2.b32", "{%0, %1}", 2, 3, "+r"(w[0]), "+r"(w[1]));
    if constexpr (BYTES == 16)
        LOAD_IF("v4.b32", "{%0, %1, %2, %3}", 4, 5, "+r"(w[0]), "+r"(w[1]), "+r"(w[2]), "+r"(w[3]));
}

#if !HOPPER

DEVICE void let_next_kernel_start() {}
DEVICE void wait_for_earlier_kernels() {}
DEVICE void publish_shared_stores() {}
template <int REGISTERS> DEVICE void give_up_registers() {}
template <int REGISTERS> DEVICE void take_registers() {}

/* All of `threads` call it. The barrier's phase lasts until the bytes are there, if each thread's arrival is later. */
DEVICE void copy_async(char *to, uint64_t from, uint32_t bytes, uint64_t *barrier, uint32_t thread, uint32_t threads) {
    for (uint32_t at = 16 * thread; at < bytes; at += 16 * threads)
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(shared_address(to + at)), "l"(from + at)
                     : "memory");
    asm volatile("cp.async.mbarrier.arrive.shared.b64 [%0];" ::"r"(shared_address(barrier)) : "memory");
}

/* Each eight lanes name the rows of one 8 x 8 matrix. */
DEVICE uint4 load_matrices(uint32_t row) {
    uint4 m;
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(m.x), "=r"(m.y), "=r"(m.z), "=r"(m.w)
                 : "r"(row)
                 : "memory");
    return m;
}

/* A warp's 16 x 16 times 16 x 8. */
DEVICE void warp_multiply(float *d, uint4 a, uint32_t b0, uint32_t b1) {
    asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
        "{%0, %1, %2, %3};"
        : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
        : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b0), "r"(b1));
}

#else

/* Dependent launch. A kernel may start while those before it run. Until it has waited it must write nothing, and read
 * only packed weights; and it must wait, since that is how the kernel after it knows of those before. */
DEVICE void let_next_kernel_start() { asm volatile("griddepcontrol.launch_dependents;"); }
DEVICE void wait_for_earlier_kernels() { asm volatile("griddepcontrol.wait;" ::: "memory"); }

/* Matrix instructions and the copy engine see ordinary stores only after this. */
DEVICE void publish_shared_stores() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

template <int REGISTERS> DEVICE void give_up_registers() {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(REGISTERS));
}

template <int REGISTERS> DEVICE void take_registers() {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(REGISTERS));
}

DEVICE void copy_async(char *to, uint64_t from, uint32_t bytes, uint64_t *barrier, uint32_t thread, uint32_t) {
    if (thread) return;
    asm volatile("mbarrier.expect_tx.relaxed.cta.shared::cta.b64 [%3], %2;"
                 "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];"
                 :
                 : "r"(shared_address(to)), "l"(from), "r"(bytes), "r"(shared_address(barrier))
                 : "memory");
}

DEVICE void barrier_arrive_if(bool is_wanted, uint64_t *barrier) {
    asm volatile(
        "{.reg .pred p; setp.ne.u32 p, %1, 0; @p mbarrier.arrive.shared.b64 _, [%0];}" ::"r"(shared_address(barrier)),
        "r"((uint32_t)is_wanted)
        : "memory");
}

/* Arrives, and makes the phase last until copies have brought so many bytes. */
DEVICE void barrier_expect(uint64_t *barrier, uint32_t bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(shared_address(barrier)), "r"(bytes)
                 : "memory");
}

/* ---- Boxes of a tensor that the driver has described. What is outside it reads as zero, and is not written ---- */

DEVICE void prefetch_description(const void *tensor) { asm volatile("prefetch.tensormap [%0];" ::"l"(tensor)); }

DEVICE void load_box(char *to, const void *tensor, int4 corner, uint64_t *barrier) {
    asm volatile("cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes"
                 " [%0], [%1, {%2, %3, %4, %5}], [%6];" ::"r"(shared_address(to)),
                 "l"(tensor), "r"(corner.x), "r"(corner.y), "r"(corner.z), "r"(corner.w), "r"(shared_address(barrier))
                 : "memory");
}

DEVICE void store_box(const char *from, const void *tensor, int4 corner) {
    asm volatile("cp.async.bulk.tensor.4d.global.shared::cta.bulk_group [%1, {%2, %3, %4, %5}], [%0];"
                 "cp.async.bulk.commit_group;" ::"r"(shared_address(from)),
                 "l"(tensor), "r"(corner.x), "r"(corner.y), "r"(corner.z), "r"(corner.w)
                 : "memory");
}

/* Until this thread's boxes have left shared memory. */
DEVICE void wait_for_stored_boxes() { asm volatile("cp.async.bulk.wait_group.read 0;" ::: "memory"); }

/* ---- Matrices ---- */

/* An operand in shared memory, as 8 x 8 matrices of 128 bytes, with no swizzle: only then may it start at any cell.
 * All three are counted in cells. Adding to `start` moves it. */
struct Operand {
    uint32_t start, eight_pitch;
};

DEVICE Operand operand(uint32_t cell, uint32_t cell_pitch, uint32_t eight_pitch) {
    return {cell | cell_pitch << 16, eight_pitch};
}

DEVICE void team_begin() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }

DEVICE void team_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

/* For all but the `LATEST` commits. */
template <int LATEST = 0> DEVICE void team_wait() {
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(LATEST) : "memory");
}

/* The compiler may not move a use of the sums above this. */
template <int COUNT> DEVICE void keep_below(float *sums) {
#pragma unroll
    for (int i = 0; i < COUNT; i++) asm volatile("" : "+f"(sums[i]));
}

/* clang-format off */
#define SUMS_4(i) "+f"(d[i]), "+f"(d[i + 1]), "+f"(d[i + 2]), "+f"(d[i + 3])
#define SUMS_16(i) SUMS_4(i), SUMS_4(i + 4), SUMS_4(i + 8), SUMS_4(i + 12)
#define NAMES_16 "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15"
#define NAMES_32 NAMES_16 ", " "%16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define NAMES_64 NAMES_32 ", " "%32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47" \
                          ", " "%48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define WGMMA(n, names, a_start, a_pitch, b_start, b_pitch, ...) \
    asm volatile("{.reg .b64 a, b; mov.b64 a, {%" #a_start ", %" #a_pitch "}; mov.b64 b, {%" #b_start ", %" #b_pitch "};" \
                 "wgmma.mma_async.sync.aligned.m64n" #n "k16.f32.f16.f16 {" names "}, a, b, 1, 1, 1, 0, 0;}" \
                 : __VA_ARGS__ : "r"(a.start), "r"(a.eight_pitch), "r"(b.start), "r"(b.eight_pitch))

/* Starts a team's 64 x 16 times 16 x N. */
template <int N> DEVICE void team_multiply(float *d, Operand a, Operand b) {
    if constexpr (N == 32) WGMMA(32, NAMES_16, 16, 17, 18, 19, SUMS_16(0));
    if constexpr (N == 64) WGMMA(64, NAMES_32, 32, 33, 34, 35, SUMS_16(0), SUMS_16(16));
    if constexpr (N == 128) WGMMA(128, NAMES_64, 64, 65, 66, 67, SUMS_16(0), SUMS_16(16), SUMS_16(32), SUMS_16(48));
}

#define WGMMA_FROM_REGISTERS(n, names, a_names, b_names, ...) \
    asm volatile("{.reg .b64 b; mov.b64 b, {" b_names "};" \
                 "wgmma.mma_async.sync.aligned.m64n" #n "k16.f32.f16.f16 {" names "}, {" a_names "}, b, 1, 1, 1, 0;}" \
                 : __VA_ARGS__ : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.start), "r"(b.eight_pitch))

/* The same, where each warp holds its 16 x 16 as for `mma`, and must leave them alone until it has waited. */
template <int N> DEVICE void team_multiply_held(float *d, uint4 a, Operand b) {
    if constexpr (N == 64) WGMMA_FROM_REGISTERS(64, NAMES_32, "%32, %33, %34, %35", "%36, %37", SUMS_16(0), SUMS_16(16));
    if constexpr (N == 128) WGMMA_FROM_REGISTERS(128, NAMES_64, "%64, %65, %66, %67", "%68, %69",
                                                 SUMS_16(0), SUMS_16(16), SUMS_16(32), SUMS_16(48));
}
/* clang-format on */

#endif
