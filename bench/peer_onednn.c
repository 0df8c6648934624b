/* Times oneDNN on each case of some suites, from the problem's x to its y, with weights packed ahead of time.
 * Prints suite,case,weights,lowering,us. ONEDNN_MAX_CPU_ISA=AVX2 holds it to AVX2.
 *
 * It multiplies in f32. It also tries a narrow type that x and w both have, unless precision=exact, since those
 * instructions take subnormal numbers for zero. Doubts are settled in oneDNN's favour: a
 * time is the least of its samples; the reorders to and from its own layout and type are timed apart, each with the
 * caches to itself; the residual is in y already; and x comes padded if the mode is not zeros. */
#include "fatal.h"
#include "sheet.h"
#include "suite.h"

#include <dnnl.h>
#include <dnnl_debug.h>
#include <getopt.h>
#include <math.h>
#include <omp.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define USAGE "usage: peer_onednn [--threads N] [--set KEY=VALUE]... SUITE..."

enum { MAX_TENSORS = 4, CACHE_LINE = 64, HUGE_PAGE = 2 << 20 };

struct peer {
    dnnl_engine_t engine;
    dnnl_stream_t stream;
    struct sheet sheet;
    const struct suite *suite;
    const struct suite_case *item;
    dnnl_data_type_t type; /* in which it multiplies */
    double best_us;        /* of this case so far */
};

static void check(dnnl_status_t status) {
    if (status != dnnl_success) errx(EXIT_FAILURE, "oneDNN: %s", dnnl_status2str(status));
}

/* On huge pages, as Lathe's buffers are. */
static void *filled(size_t bytes, dnnl_data_type_t type) {
    void *memory = NULL;
    if (posix_memalign(&memory, HUGE_PAGE, bytes)) memory = NULL;
    if (bytes >= HUGE_PAGE) (void)madvise(allocated(memory), bytes, MADV_HUGEPAGE);
    float *floats = allocated(memory);
    uint16_t *halves = memory;
#pragma omp parallel for
    for (size_t i = 0; i < bytes / dnnl_data_type_size(type); i++) {
        const uint32_t bits = i * 2654435761U;
        if (type == dnnl_f32)
            floats[i] = (float)(int32_t)bits * 0x1p-32F;
        else
            halves[i] = 0x3c00 | (bits >> 16 & 0x81ff); /* a modest number in both narrow types */
    }
    return memory;
}

static dnnl_data_type_t type_of(enum lathe_type type) {
    return type == LATHE_F16 ? dnnl_f16 : type == LATHE_BF16 ? dnnl_bf16 : dnnl_f32;
}

struct stopwatch {
    int samples;
    double first, last, least;
};

/* The condition of a loop whose body is to be timed. A long first sample is enough to show what has no chance. */
static bool wants_sample(const struct peer *peer, struct stopwatch *watch) {
    const double now = omp_get_wtime() * 1e6;
    if (watch->samples++ == 0)
        *watch = (struct stopwatch){1, now, now, INFINITY};
    else
        watch->least = fmin(watch->least, now - watch->last);
    watch->last = now;
    if (watch->samples > 1 && watch->least > 1.5 * peer->best_us + 1e4) return false;
    return watch->samples <= 3 || (watch->samples <= 1000 && now - watch->first < 1e5);
}

static void report(struct peer *peer, const char *lowering, double us) {
    peer->best_us = fmin(peer->best_us, us);
    json_t *row = row_new();
    row_text(row, "suite", "%s", peer->suite->name);
    row_text(row, "case", "%s", peer->item->name);
    row_text(row, "weights", "%s", dnnl_dt2str(peer->type));
    row_text(row, "lowering", "%s", lowering);
    row_real(row, "us", us);
    sheet_add(&peer->sheet, row);
}

static const_dnnl_memory_desc_t layout_of(const_dnnl_primitive_desc_t choice, int argument) {
    return dnnl_primitive_desc_query_md(choice, dnnl_query_exec_arg_md, argument);
}

/* Like Lathe's, a mat-vec takes turns through more weights than the caches hold. */
static size_t copies_of_weights(const struct peer *peer, size_t bytes) {
    enum { MOST_COPIES = 1024, CACHE_MULTIPLE = 3 };
    if (!bytes || strcmp(peer->item->shape.family, "matvec") != 0) return 1;
    return (size_t)fmin(ceil(CACHE_MULTIPLE * fmax((double)sysconf(_SC_LEVEL3_CACHE_SIZE), 1) / (double)bytes),
                        MOST_COPIES);
}

static double time_primitive(const struct peer *peer, const_dnnl_primitive_desc_t choice) {
    static const int arguments[MAX_TENSORS] = {DNNL_ARG_WEIGHTS, DNNL_ARG_SRC, DNNL_ARG_DST, DNNL_ARG_BIAS};
    const size_t pitch =
        (dnnl_memory_desc_get_size(layout_of(choice, DNNL_ARG_WEIGHTS)) + CACHE_LINE - 1) / CACHE_LINE * CACHE_LINE;
    const size_t copies = copies_of_weights(peer, pitch);
    dnnl_exec_arg_t tensors[MAX_TENSORS] = {0};
    char *data[MAX_TENSORS] = {0};
    int count = 0;
    for (int a = 0; a < MAX_TENSORS; a++) {
        const_dnnl_memory_desc_t layout = layout_of(choice, arguments[a]);
        if (!dnnl_memory_desc_get_size(layout)) continue;
        dnnl_data_type_t type;
        check(dnnl_memory_desc_query(layout, dnnl_query_data_type, &type));
        data[count] =
            filled(arguments[a] == DNNL_ARG_WEIGHTS ? copies * pitch : dnnl_memory_desc_get_size(layout), type);
        tensors[count].arg = arguments[a];
        check(dnnl_memory_create(&tensors[count].memory, layout, peer->engine, data[count]));
        count++;
    }
    dnnl_primitive_t primitive;
    check(dnnl_primitive_create(&primitive, choice));
    struct stopwatch watch = {0};
    while (wants_sample(peer, &watch))
        for (size_t copy = 0; copy < copies; copy++) {
            if (copies > 1) check(dnnl_memory_set_data_handle(tensors->memory, *data + copy * pitch));
            check(dnnl_primitive_execute(primitive, peer->stream, count, tensors));
            check(dnnl_stream_wait(peer->stream));
        }
    check(dnnl_primitive_destroy(primitive));
    while (count--) {
        check(dnnl_memory_destroy(tensors[count].memory));
        free(data[count]);
    }
    return watch.least / (double)copies;
}

static double time_reorder(const struct peer *peer, const_dnnl_memory_desc_t from, const_dnnl_memory_desc_t to) {
    if (dnnl_memory_desc_equal(from, to)) return 0;
    dnnl_primitive_desc_t choice;
    check(dnnl_reorder_primitive_desc_create(&choice, from, peer->engine, to, peer->engine, NULL));
    const double us = time_primitive(peer, choice);
    check(dnnl_primitive_desc_destroy(choice));
    return us;
}

static dnnl_memory_desc_t describe(int rank, const dnnl_dims_t sizes, dnnl_data_type_t type, dnnl_format_tag_t layout) {
    dnnl_memory_desc_t description;
    check(dnnl_memory_desc_create_with_tag(&description, rank, sizes, type, layout));
    return description;
}

static dnnl_primitive_attr_t fused_tail(const struct lathe_problem *p) {
    static const dnnl_alg_kind_t kinds[] = {[LATHE_RELU] = dnnl_eltwise_relu,
                                            [LATHE_LEAKY_RELU] = dnnl_eltwise_relu,
                                            [LATHE_SILU] = dnnl_eltwise_swish,
                                            [LATHE_GELU] = dnnl_eltwise_gelu_erf,
                                            [LATHE_TANH] = dnnl_eltwise_tanh};
    const float alpha = p->activation == LATHE_LEAKY_RELU ? p->slope : p->activation == LATHE_SILU ? 1.0F : 0.0F;
    dnnl_post_ops_t steps;
    check(dnnl_post_ops_create(&steps));
    if (p->residual) check(dnnl_post_ops_append_sum(steps, 1, 0, dnnl_data_type_undef));
    if (p->activation) check(dnnl_post_ops_append_eltwise(steps, kinds[p->activation], alpha, 0));
    dnnl_primitive_attr_t tail;
    check(dnnl_primitive_attr_create(&tail));
    check(dnnl_primitive_attr_set_post_ops(tail, steps));
    check(dnnl_post_ops_destroy(steps));
    return tail;
}

/* The tensors of a primitive, and x and y as the problem has them. */
enum { X, W, BIAS, Y, GIVEN_X, GIVEN_Y, DESCRIPTIONS };

/* Takes over what it is given. `choice` is NULL if oneDNN has no kernel. */
static void time_choice(struct peer *peer, const char *name, dnnl_primitive_desc_t choice, bool last_resort,
                        dnnl_memory_desc_t d[DESCRIPTIONS], dnnl_primitive_attr_t tail) {
    const char *implementation = NULL;
    if (choice) check(dnnl_primitive_desc_query(choice, dnnl_query_impl_info_str, 0, &implementation));
    /* The reference code takes minutes and never wins. */
    if (choice && (last_resort || !strstr(implementation, "ref")))
        report(peer, name,
               time_reorder(peer, d[GIVEN_X], layout_of(choice, DNNL_ARG_SRC)) + time_primitive(peer, choice) +
                   time_reorder(peer, layout_of(choice, DNNL_ARG_DST), d[GIVEN_Y]));
    check(dnnl_primitive_desc_destroy(choice));
    check(dnnl_primitive_attr_destroy(tail));
    for (int i = 0; i < DESCRIPTIONS; i++) check(dnnl_memory_desc_destroy(d[i]));
}

/* Not every processor has kernels for the narrow types. */
static void check_if_f32(const struct peer *peer, dnnl_status_t status) {
    if (peer->type == dnnl_f32 || status != dnnl_unimplemented) check(status);
}

/* Where oneDNN has no f16 kernels, its conversions are reference code. So it is spared them, and given f32. */
static dnnl_data_type_t given_type(const struct peer *peer, enum lathe_type type) {
    return type == LATHE_F16 && peer->type != dnnl_f16 ? dnnl_f32 : type_of(type);
}

static dnnl_data_type_t output_type(const struct peer *peer) {
    return type_of(peer->item->problem.y_type) == peer->type ? peer->type : dnnl_f32;
}

enum layout { PLANAR, CHANNELS_LAST, OWN_CHOICE };

/* Runs the convolution on tensors in `layout`, and adds the way there and back. A signal may be `lifted` to an image of
 * one row, for which oneDNN has other kernels. */
static void time_convolution(struct peer *peer, enum layout layout, int lifted) {
    static const char *const names[][2] = {
        {"planar", "planar as 2-D"}, {"channels last", "channels last as 2-D"}, {"reordered", "reordered as 2-D"}};
    static const dnnl_format_tag_t tags[][LATHE_MAX_RANK] = {
        {dnnl_ncw, dnnl_nchw, dnnl_ncdhw},
        {dnnl_nwc, dnnl_nhwc, dnnl_ndhwc},
        {dnnl_format_tag_any, dnnl_format_tag_any, dnnl_format_tag_any}};
    const struct lathe_problem *p = &peer->item->problem;
    const int rank = 2 + lifted + p->rank, grouped = p->groups > 1;
    dnnl_dims_t x_sizes = {p->batch, p->in_channels, 1}, y_sizes = {p->batch, p->out_channels, 1};
    dnnl_dims_t w_sizes = {p->groups, 1, 1, 1}, stride = {1}, gap = {0}, pad = {0}, pad_end = {0};
    w_sizes[grouped] = p->out_channels / p->groups;
    w_sizes[grouped + 1] = p->in_channels / p->groups;
    for (int a = 0, to = lifted; a < p->rank; a++, to++) {
        x_sizes[2 + to] = p->in[a];
        y_sizes[2 + to] = peer->item->shape.out[(p->layout == LATHE_PLANAR ? 2 : 1) + a];
        w_sizes[grouped + 2 + to] = p->kernel[a];
        stride[to] = p->stride[a];
        gap[to] = p->dilation[a] - 1;
        pad[to] = p->pad[a];
        pad_end[to] = (p->pad_end[a] == LATHE_SAME_AS_PAD ? p->pad[a] : p->pad_end[a]) - p->output_pad[a];
        if (p->pad_mode == LATHE_PAD_ZEROS) continue;
        x_sizes[2 + to] += pad[to] + pad_end[to];
        pad[to] = pad_end[to] = 0;
    }
    const dnnl_format_tag_t given = tags[p->layout == LATHE_PLANAR ? PLANAR : CHANNELS_LAST][rank - 3];
    dnnl_memory_desc_t d[DESCRIPTIONS] = {describe(rank, x_sizes, peer->type, tags[layout][rank - 3]),
                                          describe(rank + grouped, w_sizes, peer->type, dnnl_format_tag_any),
                                          describe(1, (dnnl_dims_t){p->out_channels}, dnnl_f32, dnnl_x),
                                          describe(rank, y_sizes, output_type(peer), tags[layout][rank - 3]),
                                          describe(rank, x_sizes, given_type(peer, p->x_type), given),
                                          describe(rank, y_sizes, given_type(peer, p->y_type), given)};
    const bool forward = p->op == LATHE_CONV;
    dnnl_primitive_attr_t tail = fused_tail(p);
    dnnl_primitive_desc_t choice = NULL;
    check_if_f32(
        peer,
        (forward ? dnnl_convolution_forward_primitive_desc_create : dnnl_deconvolution_forward_primitive_desc_create)(
            &choice, peer->engine, dnnl_forward_inference, forward ? dnnl_convolution_auto : dnnl_deconvolution_direct,
            d[X], d[W], p->bias ? d[BIAS] : NULL, d[Y], stride, gap, pad, pad_end, tail));
    time_choice(peer, names[layout][lifted], choice, layout == OWN_CHOICE && peer->type == dnnl_f32, d, tail);
}

static void time_sgemm(struct peer *peer) {
    const struct lathe_problem *p = &peer->item->problem;
    const struct lathe_shape *shape = &peer->item->shape;
    float *x = filled(shape->x_bytes, dnnl_f32), *w = filled(p->m * p->k * sizeof *w, dnnl_f32),
          *y = filled(shape->y_bytes, dnnl_f32);
    /* Transposing w is packing, and so is free. */
    for (int transposed = 0; transposed < 2; transposed++) {
        struct stopwatch watch = {0};
        while (wants_sample(peer, &watch))
            check(dnnl_sgemm('N', transposed ? 'T' : 'N', p->n, p->m, p->k, 1, x, p->k, w, transposed ? p->k : p->m, 0,
                             y, p->m));
        report(peer, transposed ? "sgemm NT" : "sgemm NN", watch.least);
    }
    free(x);
    free(w);
    free(y);
}

static void time_matmul(struct peer *peer) {
    const struct lathe_problem *p = &peer->item->problem;
    const int lone = p->batch == 1, rank = 3 - lone;
    const dnnl_dims_t x_sizes = {p->batch, p->n, p->k}, w_sizes = {p->batch, p->k, p->m};
    const dnnl_dims_t bias_sizes = {1, 1, p->m}, y_sizes = {p->batch, p->n, p->m};
    const dnnl_format_tag_t rows = lone ? dnnl_ab : dnnl_abc, columns = lone ? dnnl_ba : dnnl_acb;
    dnnl_memory_desc_t d[DESCRIPTIONS] = {
        describe(rank, x_sizes + lone, peer->type, rows),
        describe(rank, w_sizes + lone, peer->type, p->packed ? dnnl_format_tag_any : columns),
        describe(rank, bias_sizes + lone, dnnl_f32, rows),
        describe(rank, y_sizes + lone, output_type(peer), rows),
        describe(rank, x_sizes + lone, given_type(peer, p->x_type), rows),
        describe(rank, y_sizes + lone, given_type(peer, p->y_type), rows)};
    dnnl_primitive_attr_t tail = fused_tail(p);
    dnnl_primitive_desc_t choice = NULL;
    check_if_f32(peer, dnnl_matmul_primitive_desc_create(&choice, peer->engine, d[X], d[W], p->bias ? d[BIAS] : NULL,
                                                         d[Y], tail));
    time_choice(peer, p->packed ? "packed matmul" : "matmul", choice, peer->type == dnnl_f32, d, tail);
}

static void time_in_type(struct peer *peer, enum lathe_type type) {
    const struct lathe_problem *p = &peer->item->problem;
    peer->type = type_of(type);
    if (p->op != LATHE_MATMUL) {
        for (int layout = OWN_CHOICE; layout >= PLANAR; layout--)
            for (int lifted = 0; lifted <= (p->rank == 1); lifted++) time_convolution(peer, layout, lifted);
        return;
    }
    const bool bare = !p->bias && !p->residual && p->activation == LATHE_NO_ACTIVATION;
    if (bare && p->packed && p->batch == 1 && p->x_type == LATHE_F32 && p->y_type == LATHE_F32) time_sgemm(peer);
    time_matmul(peer);
}

static void time_case(struct peer *peer) {
    const struct lathe_problem *p = &peer->item->problem;
    peer->best_us = INFINITY;
    const char *key = p->op > LATHE_MATMUL ? "the operation" : p->w_type > LATHE_BF16 ? "w" : NULL;
    if (key) errx(EXIT_BAD_INPUT, "%s: this value of %s is not implemented", peer->item->text, key);
    if (p->x_type != LATHE_F32 && p->x_type == p->w_type && p->precision == LATHE_FAST) time_in_type(peer, p->x_type);
    time_in_type(peer, LATHE_F32);
}

int main(int argc, char **argv) {
    static const struct option known[] = {
        {"threads", required_argument, NULL, 't'}, {"set", required_argument, NULL, 's'}, {NULL}};
    static const struct column columns[] = {{"suite"}, {"case"}, {"weights"}, {"lowering"}, {"us"}, {NULL}};
    char *overrides = NULL;
    for (int flag; (flag = getopt_long(argc, argv, "", known, NULL)) != -1;) {
        if (flag == 's')
            append_word(&overrides, optarg);
        else if (flag == 't' && strtol(optarg, NULL, 10) > 0)
            omp_set_num_threads((int)strtol(optarg, NULL, 10));
        else
            errx(EXIT_BAD_INPUT, USAGE);
    }
    if (optind == argc) errx(EXIT_BAD_INPUT, USAGE);

    struct peer peer = {.sheet = sheet_open(FORMAT_CSV, columns)};
    check(dnnl_engine_create(&peer.engine, dnnl_cpu, 0));
    check(dnnl_stream_create(&peer.stream, peer.engine, dnnl_stream_default_flags));
    for (int i = optind; i < argc; i++) {
        struct suite suite = suite_read(argv[i], overrides);
        peer.suite = &suite;
        for (peer.item = suite.cases; peer.item < suite.cases + suite.size; peer.item++) time_case(&peer);
        suite_free(&suite);
    }
    sheet_close(&peer.sheet);
    check(dnnl_stream_destroy(peer.stream));
    check(dnnl_engine_destroy(peer.engine));
    free(overrides);
    return EXIT_SUCCESS;
}
