/* Every CPU solver on every instruction set that this machine has, with each tensor against a page that faults.
 *
 * The verifier shows that a configuration is right, and that it writes nowhere else. This shows that it does not even
 * read elsewhere: it runs once with every tensor starting at a guard page and once with every tensor ending at one,
 * and both runs must give the same bits. It links only the C library, so that it can be cross-compiled.
 *
 * usage: cpu_guard_pages [RANDOM_PROBLEMS [PROBLEM]...] */
#include "base/arith.h"
#include "fatal.h"
#include "plan/solver.h"
#include "random_problem.h"

#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { CANDIDATES = 2, RANDOM_PROBLEMS = 60, SEED = 5, QUANTISED_ALIGNMENT = 16 };

/* Chosen to end inside a vector, a block, a square or a tile in each of the kernels. */
static const char *const awkward[] = {
    "conv c=17 k=19 in=9x33 kernel=3 pad=1 bias=1",
    "conv c=16 k=16 in=5x63 kernel=3 stride=2",
    "conv c=3 k=5 in=8x125 kernel=1x5 stride=4",
    "conv c=2 k=17 in=3x70 kernel=1x19 stride=1x17 pad=0x9 pad_end=0",
    "conv c=18 k=70 in=200 kernel=11 dilation=3 pad=15 x=f16 y=bf16 residual=1",
    "conv c=20 k=33 in=9x30 kernel=1x2 pad=3x7 stride=2",
    "conv n=2 c=10 k=14 groups=2 in=8x6 kernel=1 bias=1",
    "conv c=19 k=19 groups=19 in=7x21 kernel=5 pad=2 bias=1",
    "conv c=19 k=19 groups=19 in=7x21 kernel=3 layout=channels_last x=bf16 bias=1",
    "conv c=20 k=30 groups=5 in=5x37 kernel=3 pad=1 layout=channels_last bias=1",
    "conv c=37 k=18 in=5x19 kernel=3 stride=1x2 pad=1 pad_mode=reflect x=bf16 w=bf16 y=bf16 residual=1",
    "conv c=38 k=10 groups=2 in=4x7 kernel=3 pad=1 layout=channels_last x=bf16 w=bf16 y=f16 act=relu",
    "conv c=3 k=37 in=9x30 kernel=3x7 stride=2 pad=3 pad_mode=circular layout=channels_last residual=1",
    "conv c=70 k=70 groups=70 in=45 kernel=7 stride=2 pad=3 layout=channels_last act=silu residual=1",
    "conv c=3 k=5 in=125 kernel=5 stride=4 x=f16",
    "conv_transpose c=17 k=18 in=35 kernel=10 stride=5 pad=3 bias=1",
    "conv_transpose c=21 k=21 groups=21 in=5x9 kernel=4 stride=2 pad=1",
    "matmul m=35 n=29 k=1100 packed=0 w=f16 bias=1",
    "matmul m=35 n=29 k=614 packed=0 x=bf16 w=bf16",
    "matmul m=35 n=3 k=77 packed=0 bias=1",
    "matmul m=33 n=7 k=288 packed=0 w=q4_0",
    "matmul m=32 n=1 k=96 packed=0 w=q5_0",
    "matmul m=16 n=19 k=32 packed=0 w=q8_0",
    "matmul m=32 n=2 k=512 packed=0 w=q4_K batch=2",
    "matmul m=32 n=9 k=256 packed=0 w=q6_K",
    "matmul m=19 n=5 k=256 packed=0 w=q4_K precision=exact",
    "matmul m=24 n=1 k=64 packed=0 w=int4 nibbles=m",
    "matmul m=24 n=4 k=64 packed=0 w=int4 nibbles=k",
    "elementwise n=2 c=19 in=1 gain=channel bias=1 w=f16 act=silu",
    "elementwise in=67 gain=element residual=1 x=f16 y=bf16",
    "copy c=2 in=19x21 c_step=400 step=1x19",
    "upscale c=2 in=3x11 factor=2x3",
    "upscale c=2 in=3x11 factor=2 x=f16",
    "group_norm c=6 groups=3 in=21 gain=channel bias=1",
    "softmax n=2 in=37 x=bf16",
};

struct fenced {
    char *mapping, *data;
    size_t length;
};

enum side { AT_START, AT_END };

/* At the end it is as close to the guard as its alignment lets it be. */
static struct fenced fence(size_t size, size_t alignment, enum side side) {
    const size_t page = sysconf(_SC_PAGESIZE), inside = round_up((int64_t)size, (int64_t)page);
    char *mapping = mmap(NULL, inside + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED || (inside && mprotect(mapping + page, inside, PROT_READ | PROT_WRITE)))
        err(EXIT_FAILURE, "mmap");
    /* What is left unwritten, or is read before it is written, then differs between the two runs. */
    memset(mapping + page, side == AT_START ? 0xff : 0x3c, inside);
    const size_t gap = side == AT_START ? 0 : (inside - size) / alignment * alignment;
    return (struct fenced){mapping, size ? mapping + page + gap : NULL, inside + 2 * page};
}

static size_t alignment_of(enum lathe_type type) {
    return type == LATHE_F32 ? sizeof(float) : type < LATHE_Q4_0 ? sizeof(uint16_t) : QUANTISED_ALIGNMENT;
}

/* Returns y, for the caller to unmap. */
static struct fenced run_fenced(const struct lathe_plan *plan, struct lathe_stream *stream, enum side side) {
    enum { PACKED = LATHE_TENSOR_RESIDUAL + 1, SCRATCH, Y };
    const struct lathe_problem *p = &plan->task.problem;
    const struct lathe_shape *shape = &plan->task.shape;
    const struct packing *packing = &plan->offer.packing;
    const size_t sizes[] = {shape->x_bytes,    shape->w_bytes,
                            shape->bias_bytes, p->residual ? shape->y_bytes : 0,
                            packing->bytes,    plan->offer.scratch_bytes,
                            shape->y_bytes};
    const size_t alignments[] = {alignment_of(p->x_type), alignment_of(p->w_type), sizeof(float),
                                 alignment_of(p->y_type), BUFFER_ALIGNMENT,        QUANTISED_ALIGNMENT,
                                 alignment_of(p->y_type)};
    struct fenced t[Y + 1];
    for (int i = 0; i <= Y; i++) t[i] = fence(sizes[i], alignments[i], side);
    for (int i = 0; i < PACKED; i++) must(lathe_fill_random(p, i, SEED, t[i].data, sizes[i]));
    const void *w = t[LATHE_TENSOR_W].data, *bias = t[LATHE_TENSOR_BIAS].data;
    if (packing->pack) must(packing->pack(&plan->task, packing, w, bias, t[PACKED].data));
    const struct operands operands = {.x = (uintptr_t)t[LATHE_TENSOR_X].data,
                                      .w = (uintptr_t)(packing->pack ? t[PACKED].data : w),
                                      .bias = (uintptr_t)(packing->pack ? NULL : bias),
                                      .residual = (uintptr_t)t[LATHE_TENSOR_RESIDUAL].data,
                                      .y = (uintptr_t)t[Y].data,
                                      .scratch = (uintptr_t)t[SCRATCH].data};
    must(plan->solver->enqueue(stream, plan, &operands));
    for (int i = 0; i < Y; i++) munmap(t[i].mapping, t[i].length);
    return t[Y];
}

/* Returns how many configurations passed, which is never none. */
static size_t check_case(struct lathe_device *device, struct lathe_stream *stream, const struct suite_case *item) {
    struct lathe_survey_options options = lathe_survey_defaults();
    options.timed = false;
    options.plan.candidates = CANDIDATES;
    struct lathe_survey *survey;
    must(lathe_survey_create(device, &item->problem, &options, &survey));
    size_t passed = 0;
    const struct lathe_trial *trial;
    for (size_t i = 0; (trial = lathe_survey_trial(survey, i)); i++) {
        if (trial->verdict == LATHE_VERDICT_UNSUPPORTED) continue;
        const char *solver = trial->plan.solver, *config = trial->plan.config;
        if (trial->verdict != LATHE_VERDICT_OK)
            errx(EXIT_FAILURE, "%s: %s %s: %s", item->text, solver, config, trial->note);
        const struct fenced first = run_fenced(lathe_survey_plan(survey, i), stream, AT_START);
        const struct fenced second = run_fenced(lathe_survey_plan(survey, i), stream, AT_END);
        if (memcmp(first.data, second.data, item->shape.y_bytes) != 0)
            errx(EXIT_FAILURE, "%s: %s %s: two runs differ", item->text, solver, config);
        munmap(first.mapping, first.length);
        munmap(second.mapping, second.length);
        passed++;
    }
    lathe_survey_destroy(survey);
    if (!passed) errx(EXIT_FAILURE, "%s: no solver runs it", item->text);
    return passed;
}

static void check_suite(struct lathe_device *device, const struct suite *suite) {
    struct lathe_stream *stream;
    must(lathe_stream_create(device, &stream));
    size_t passed = 0;
    for (size_t i = 0; i < suite->size; i++) passed += check_case(device, stream, &suite->cases[i]);
    lathe_stream_destroy(stream);
    printf("%zu configurations passed with: portable", passed);
    for (uint32_t feature = 1; lathe_feature_name(feature); feature <<= 1)
        if (device->info.features & feature) printf(" %s", lathe_feature_name(feature));
    printf("\n");
    (void)fflush(stdout);
}

static void add_problem(struct suite *suite, const char *text) {
    struct lathe_problem problem;
    char name[32];
    must(lathe_problem_parse(text, &problem));
    (void)snprintf(name, sizeof name, "given_%zu", suite->size);
    suite_add(suite, name, &problem, 1);
}

static void check_device(struct lathe_device *device, int argc, char **argv) {
    const size_t random_problems = argc > 1 ? strtoul(argv[1], NULL, 10) : RANDOM_PROBLEMS;
    struct suite suite = suite_random(random_problems, device->info.features, RANDOM_ANY, NULL);
    for (size_t i = 0; i < COUNT_OF(awkward); i++) add_problem(&suite, awkward[i]);
    for (int i = 2; i < argc; i++) add_problem(&suite, argv[i]);
    check_suite(device, &suite);
    suite_free(&suite);
}

int main(int argc, char **argv) {
    static const uint32_t withouts[] = {0, LATHE_FEATURE_DOT | LATHE_FEATURE_AMX, LATHE_FEATURE_AVX512,
                                        LATHE_FEATURE_AVX512 | LATHE_FEATURE_DOT,
                                        LATHE_FEATURE_AVX2 | LATHE_FEATURE_NEON};
    uint32_t features[COUNT_OF(withouts)];
    for (size_t i = 0; i < COUNT_OF(withouts); i++) {
        struct lathe_device *device;
        must(lathe_device_open("cpu", &(struct lathe_device_options){.without = withouts[i]}, &device));
        /* Switching off what the machine lacks leads back to a set that has been tried. */
        features[i] = device->info.features;
        size_t first = 0;
        while (features[first] != features[i]) first++;
        if (first == i) check_device(device, argc, argv);
        lathe_device_close(device);
    }
    return EXIT_SUCCESS;
}
