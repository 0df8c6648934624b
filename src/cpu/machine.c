/* Finds out what the processor has, and picks the kernels to match. */
#include "cpu/machine.h"

#include "base/arith.h"

#include <omp.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static void use(struct machine *machine, uint32_t features, const struct kernels *kernels,
                multiply_rows_kernel *multiply_quantised) {
    machine->device.info.features |= features;
    machine->kernels = kernels;
    machine->multiply_quantised = multiply_quantised;
}

#if defined(HAS_X86_KERNELS)
#include <cpuid.h>
#include <sys/syscall.h>

struct cpuid {
    uint32_t eax, ebx, ecx, edx;
};

static struct cpuid cpuid(uint32_t leaf, uint32_t subleaf) {
    struct cpuid answer = {0};
    (void)__get_cpuid_count(leaf, subleaf, &answer.eax, &answer.ebx, &answer.ecx, &answer.edx);
    return answer;
}

static bool has_all(uint32_t word, uint32_t bits) { return (word & bits) == bits; }

/* Which registers the operating system saves. */
static uint32_t saved_state(void) {
    uint32_t low = 0, high = 0;
    if (cpuid(1, 0).ecx & bit_OSXSAVE) __asm__("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
    return low;
}

/* Linux saves the tile registers only for a process that has asked. */
static bool may_use_tiles(void) {
#ifdef SYS_arch_prctl
    enum { REQUEST_PERMISSION = 0x1023, TILE_DATA = 18 };
    return syscall(SYS_arch_prctl, REQUEST_PERMISSION, TILE_DATA) == 0;
#else
    return false;
#endif
}

static void choose_kernels(uint32_t without, struct machine *machine) {
    enum { SAVES_YMM = 0x6, SAVES_ZMM = 0xe6, SAVES_TILES = 0x60000, AMX_TILES_OF_BF16 = 1 << 24 | 1 << 22 };
    const struct cpuid extended = cpuid(7, 0);
    const bool wants_dot = !(without & LATHE_FEATURE_DOT);
    if (cpuid(0, 0).ebx == signature_INTEL_ebx && extended.ebx & bit_AVX512F) machine->rates = &lt_cpu_mesh_rates;
    if (without & LATHE_FEATURE_AVX2 || !has_all(saved_state(), SAVES_YMM) || !(extended.ebx & bit_AVX2) ||
        !has_all(cpuid(1, 0).ecx, bit_FMA | bit_F16C))
        return;
    if (without & LATHE_FEATURE_AVX512 || !has_all(saved_state(), SAVES_ZMM) ||
        !has_all(extended.ebx, bit_AVX512F | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL)) {
        use(machine, LATHE_FEATURE_AVX2, &lt_cpu_kernels_avx2, lt_cpu_multiply_quantised_avx2);
        if (wants_dot && cpuid(7, 1).eax & bit_AVXVNNI)
            use(machine, LATHE_FEATURE_DOT, &lt_cpu_kernels_avx2, lt_cpu_multiply_quantised_avx2_vnni);
        return;
    }
    use(machine, LATHE_FEATURE_AVX2 | LATHE_FEATURE_AVX512, &lt_cpu_kernels_avx512, lt_cpu_multiply_quantised_avx512);
    if (wants_dot && extended.ecx & bit_AVX512VNNI)
        use(machine, LATHE_FEATURE_DOT, &lt_cpu_kernels_avx512, lt_cpu_multiply_quantised_avx512_vnni);
    static const struct pair_kernels pairs = {lt_cpu_load_blocked_avx512_bf16, lt_cpu_multiply_blocked_avx512_bf16};
    if (wants_dot && cpuid(7, 1).eax & bit_AVX512BF16) machine->pairs = &pairs;
    if (!(without & LATHE_FEATURE_AMX) && has_all(extended.edx, AMX_TILES_OF_BF16) &&
        has_all(saved_state(), SAVES_TILES) && may_use_tiles()) {
        machine->device.info.features |= LATHE_FEATURE_AMX;
        machine->amx = &lt_cpu_amx_kernels;
    }
}

static void name_processor(char *name, size_t size) {
    const struct cpuid brand[4] = {cpuid(0x80000002, 0), cpuid(0x80000003, 0), cpuid(0x80000004, 0)};
    const char *text = (const char *)brand;
    text += strspn(text, " ");
    size_t length = strlen(text);
    while (length && text[length - 1] == ' ') length--;
    (void)snprintf(name, size, "%.*s", (int)length, text);
}

#elif defined(HAS_ARM_KERNELS)
#include <sys/auxv.h>

static void choose_kernels(uint32_t without, struct machine *machine) {
    if (without & LATHE_FEATURE_NEON) return;
    use(machine, LATHE_FEATURE_NEON, &lt_cpu_kernels_neon, lt_cpu_multiply_quantised_neon);
    if (!(without & LATHE_FEATURE_DOT) && getauxval(AT_HWCAP) & HWCAP_ASIMDDP)
        use(machine, LATHE_FEATURE_DOT, &lt_cpu_kernels_neon, lt_cpu_multiply_quantised_neon_dot);
}

static void name_processor(char *name, size_t size) { (void)snprintf(name, size, "64-bit Arm processor"); }

#else

static void choose_kernels(uint32_t without, struct machine *machine) { (void)without, (void)machine; }
static void name_processor(char *name, size_t size) { (void)snprintf(name, size, "processor"); }

#endif

static void size_caches(struct machine *machine) {
    /* Modest sizes stand in where the C library cannot tell. */
    int64_t bytes[] = {32 << 10, 512 << 10, 8 << 20};
#ifdef _SC_LEVEL1_DCACHE_SIZE
    const int names[] = {_SC_LEVEL1_DCACHE_SIZE, _SC_LEVEL2_CACHE_SIZE, _SC_LEVEL3_CACHE_SIZE};
    for (size_t level = 0; level < COUNT_OF(names); level++)
        if (sysconf(names[level]) > 0) bytes[level] = sysconf(names[level]);
#endif
    machine->l1_bytes = bytes[0];
    machine->l2_bytes = bytes[1];
    machine->l3_bytes = bytes[2];
}

void lt_cpu_describe(const struct lathe_device_options *options, struct machine *machine) {
    struct lathe_device_info *info = &machine->device.info;
    *info = (struct lathe_device_info){.name = "cpu"};
    machine->rates = &lt_cpu_cluster_rates;
    use(machine, 0, &lt_cpu_kernels_portable, lt_cpu_multiply_quantised_portable);
    choose_kernels(options->without, machine);
    size_caches(machine);
    machine->threads = options->threads ? (int64_t)options->threads : omp_get_max_threads();
    machine->device.cache_bytes = machine->l3_bytes + machine->threads * machine->l2_bytes;

    name_processor(info->description, sizeof info->description);
    (void)snprintf(info->driver, sizeof info->driver, "OpenMP %d", _OPENMP);
    info->cores = (uint32_t)machine->threads;
    info->subgroup_size = (uint32_t)machine->kernels->lanes;
    info->memory_bytes = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
}
