/* Fields are drawn with little regard for each other, and the library's own validation rejects what cannot be. */
#include "random_problem.h"

#include "fatal.h"

#include <stdio.h>

enum { MAX_DRAWS = 10000 };

/* They keep the f64 reference, and a software GPU, to a moment for each problem. */
static const double max_flops = 1e8;
static const size_t max_tensor_bytes = 4 << 20;

/* POSIX fixes nrand48's arithmetic, so a seed means the same on every machine. */
struct dice {
    unsigned short state[3];
};

static int64_t between(struct dice *dice, int64_t low, int64_t high) {
    return low + (nrand48(dice->state) * (high - low + 1) >> 31);
}

static bool one_in(struct dice *dice, int64_t sides) { return between(dice, 1, sides) == 1; }

/* Every order of magnitude up to 2^bits is as likely as the next, and half the sizes are at a power of two or beside
 * one, where tiles end. */
static int64_t draw_size(struct dice *dice, int bits) {
    const int64_t power = (int64_t)1 << between(dice, 1, bits);
    return one_in(dice, 2) ? power + between(dice, -1, 1) : between(dice, power / 2, power);
}

static enum lathe_type draw_dense_type(struct dice *dice) {
    return one_in(dice, 2) ? LATHE_F32 : (enum lathe_type)between(dice, LATHE_F16, LATHE_BF16);
}

static void draw_channels(struct dice *dice, struct lathe_problem *p) {
    if (one_in(dice, 5)) { /* depthwise */
        p->groups = p->in_channels = draw_size(dice, 7);
        p->out_channels = p->groups * (one_in(dice, 3) ? between(dice, 2, 4) : 1);
        return;
    }
    if (one_in(dice, 5)) p->groups = between(dice, 2, 5);
    const int bits = p->groups > 1 ? 5 : 8;
    p->in_channels = p->groups * draw_size(dice, bits);
    p->out_channels = p->groups * draw_size(dice, bits);
}

static void draw_window(struct dice *dice, struct lathe_problem *p, int axis) {
    p->kernel[axis] = between(dice, 1, p->rank == 1 && one_in(dice, 3) ? 33 : 7);
    if (one_in(dice, p->op == LATHE_CONV ? 3 : 1)) p->stride[axis] = between(dice, 1, p->rank == 1 ? 8 : 4);
    if (one_in(dice, 4)) p->dilation[axis] = between(dice, 2, 5);
    const int64_t reach = p->dilation[axis] * (p->kernel[axis] - 1);
    p->pad[axis] = one_in(dice, 2) ? reach / 2 : between(dice, 0, reach + 1);
    if (one_in(dice, 4)) p->pad_end[axis] = between(dice, 0, reach + 1);
    if (p->op == LATHE_CONV_TRANSPOSE && one_in(dice, 3)) p->output_pad[axis] = between(dice, 1, p->stride[axis]);
}

static struct lathe_problem draw_conv(struct dice *dice) {
    static const int axis_bits[LATHE_MAX_RANK] = {11, 6, 4};
    struct lathe_problem p = lathe_problem_defaults(one_in(dice, 4) ? LATHE_CONV_TRANSPOSE : LATHE_CONV);
    p.rank = one_in(dice, 3) ? 2 : (int32_t)between(dice, 1, LATHE_MAX_RANK);
    if (one_in(dice, 3)) p.batch = between(dice, 2, 5);
    draw_channels(dice, &p);

    /* Plain 1x1 and 3x3 layers have kernels of their own, which free draws would seldom reach. */
    const int64_t plain_kernel = one_in(dice, 3) ? (one_in(dice, 3) ? 1 : 3) : 0;
    for (int axis = 0; axis < p.rank; axis++) {
        p.in[axis] = draw_size(dice, axis_bits[p.rank - 1]);
        p.kernel[axis] = plain_kernel;
        p.pad[axis] = plain_kernel / 2;
        if (!plain_kernel) draw_window(dice, &p, axis);
    }
    if (p.op == LATHE_CONV && one_in(dice, 3))
        p.pad_mode = (enum lathe_pad_mode)between(dice, LATHE_PAD_REFLECT, LATHE_PAD_CIRCULAR);
    if (one_in(dice, 3)) p.layout = LATHE_CHANNELS_LAST;
    p.w_type = draw_dense_type(dice);
    return p;
}

static struct lathe_problem draw_matmul(struct dice *dice) {
    struct lathe_problem p = lathe_problem_defaults(LATHE_MATMUL);
    p.m = draw_size(dice, 9);
    p.n = one_in(dice, 4) ? 1 : draw_size(dice, 8);
    p.k = draw_size(dice, 11);
    if (one_in(dice, 4)) p.batch = between(dice, 2, 5);
    p.packed = !one_in(dice, 4);
    p.w_type = draw_dense_type(dice);
    if (one_in(dice, 2)) return p;

    p.w_type = (enum lathe_type)between(dice, LATHE_Q4_0, LATHE_INT4);
    p.k = p.w_type == LATHE_Q4_K || p.w_type == LATHE_Q6_K ? 256 * draw_size(dice, 3) : 32 * draw_size(dice, 6);
    if (p.w_type == LATHE_INT4 && one_in(dice, 2)) {
        p.nibbles = LATHE_NIBBLES_ALONG_M;
        p.m = 8 * draw_size(dice, 6);
    }
    return p;
}

static struct lathe_problem draw_map(struct dice *dice) {
    static const int axis_bits[LATHE_MAX_RANK] = {14, 7, 4};
    struct lathe_problem p = lathe_problem_defaults((enum lathe_op)between(dice, LATHE_ELEMENTWISE, LATHE_SOFTMAX));
    p.rank = (int32_t)between(dice, 1, LATHE_MAX_RANK);
    if (one_in(dice, 2)) p.batch = draw_size(dice, 5);
    p.groups = draw_size(dice, 3);
    p.in_channels = p.groups * draw_size(dice, 4);
    p.channel_step = draw_size(dice, 10) - 1;
    for (int axis = 0; axis < p.rank; axis++) {
        p.in[axis] = draw_size(dice, axis_bits[p.rank - 1]);
        p.stride[axis] = between(dice, 1, 3);
        p.step[axis] = one_in(dice, 3) ? 1 : draw_size(dice, 8) - 1;
    }
    if (one_in(dice, 2)) p.scale = (float)between(dice, 1, 40) / 10;
    p.gain = (enum lathe_gain)between(dice, LATHE_NO_GAIN, LATHE_GAIN_PER_ELEMENT);
    p.w_type = draw_dense_type(dice);
    return p;
}

static struct lathe_problem draw_problem(struct dice *dice, enum random_family family) {
    if (family == RANDOM_ANY) family = one_in(dice, 4) ? RANDOM_MATMUL : RANDOM_CONV;
    struct lathe_problem p = (family == RANDOM_MAP      ? draw_map
                              : family == RANDOM_MATMUL ? draw_matmul
                                                        : draw_conv)(dice);
    p.bias = one_in(dice, 2);
    p.residual = one_in(dice, 4);
    if (one_in(dice, 2)) p.activation = (enum lathe_activation)between(dice, LATHE_RELU, LATHE_TANH);
    if (one_in(dice, 2)) p.slope = (float)between(dice, 1, 9) / 10;
    if (one_in(dice, 2)) p.x_type = draw_dense_type(dice);
    if (one_in(dice, 2)) p.y_type = draw_dense_type(dice);
    if (one_in(dice, 4)) p.precision = LATHE_EXACT;
    return p;
}

static bool is_small(const struct lathe_problem *problem) {
    struct lathe_shape shape;
    must(lathe_problem_shape(problem, &shape));
    return shape.flops <= max_flops && shape.x_bytes <= max_tensor_bytes && shape.w_bytes <= max_tensor_bytes &&
           shape.y_bytes <= max_tensor_bytes;
}

static struct lathe_problem draw_valid_problem(struct dice *dice, enum random_family family, const char *overrides) {
    lathe_status refusal = {.message = "all of them are too large"};
    for (int draw = 0; draw < MAX_DRAWS; draw++) {
        struct lathe_problem problem = draw_problem(dice, family);
        char text[LATHE_PROBLEM_TEXT_SIZE];
        if (lathe_problem_print(&problem, text).code != LATHE_OK) continue;
        const lathe_status status = lathe_problem_parse_with(text, overrides, &problem);
        if (status.code != LATHE_OK)
            refusal = status;
        else if (is_small(&problem))
            return problem;
    }
    errx(EXIT_BAD_INPUT, "--set suits no random problem: %s", refusal.message);
}

struct suite suite_random(size_t size, uint64_t seed, enum random_family family, const char *overrides) {
    struct suite suite = suite_empty("random");
    const uint64_t spread = seed * 0x9e3779b97f4a7c15U; /* near seeds would start with near draws */
    struct dice dice = {{spread >> 16, spread >> 32, spread >> 48}};
    for (size_t number = 1; number <= size; number++) {
        char name[32];
        (void)snprintf(name, sizeof name, "random_%zu", number);
        const struct lathe_problem problem = draw_valid_problem(&dice, family, overrides);
        suite_add(&suite, name, &problem, 1);
    }
    return suite;
}
