/* Times oneDNN on each case of some suites, in f32, from planar x to planar y, with weights packed ahead of time.
 * Prints suite,case,weights,lowering,us. ONEDNN_MAX_CPU_ISA=AVX2 holds it to AVX2.
 *
 * Doubts are settled in oneDNN's favour: a time is the least of its samples, and the reorders around a convolution in
 * oneDNN's own layout are timed apart from it, each with the caches to itself. */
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

#define USAGE "usage: peer_onednn [--threads N] [--set KEY=VALUE]... SUITE..."

enum { MAX_TENSORS = 4, HUGE_PAGE = 2 << 20 };

struct peer {
    dnnl_engine_t engine;
    dnnl_stream_t stream;
    struct sheet sheet;
    const struct suite *suite;
    const struct suite_case *item;
    double best_us; /* of this case so far */
};

static void check(dnnl_status_t status) {
    if (status != dnnl_success) errx(EXIT_FAILURE, "oneDNN: %s", dnnl_status2str(status));
}

/* On huge pages, as Lathe's buffers are. */
static float *filled(size_t bytes) {
    void *memory = NULL;
    if (posix_memalign(&memory, HUGE_PAGE, bytes)) memory = NULL;
    float *values = allocated(memory);
    if (bytes >= HUGE_PAGE) (void)madvise(values, bytes, MADV_HUGEPAGE);
#pragma omp parallel for
    for (size_t i = 0; i < bytes / sizeof *values; i++) values[i] = (float)(int32_t)(i * 2654435761U) * 0x1p-32F;
    return values;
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
    row_text(row, "weights", "f32");
    row_text(row, "lowering", "%s", lowering);
    row_real(row, "us", us);
    sheet_add(&peer->sheet, row);
}

static const_dnnl_memory_desc_t layout_of(const_dnnl_primitive_desc_t choice, int argument) {
    return dnnl_primitive_desc_query_md(choice, dnnl_query_exec_arg_md, argument);
}

static double time_primitive(const struct peer *peer, const_dnnl_primitive_desc_t choice) {
    static const int arguments[MAX_TENSORS] = {DNNL_ARG_SRC, DNNL_ARG_DST, DNNL_ARG_WEIGHTS, DNNL_ARG_BIAS};
    dnnl_exec_arg_t tensors[MAX_TENSORS];
    float *data[MAX_TENSORS];
    int count = 0;
    for (int a = 0; a < MAX_TENSORS; a++) {
        const_dnnl_memory_desc_t layout = layout_of(choice, arguments[a]);
        if (!dnnl_memory_desc_get_size(layout)) continue;
        data[count] = filled(dnnl_memory_desc_get_size(layout));
        tensors[count].arg = arguments[a];
        check(dnnl_memory_create(&tensors[count].memory, layout, peer->engine, data[count]));
        count++;
    }
    dnnl_primitive_t primitive;
    check(dnnl_primitive_create(&primitive, choice));
    struct stopwatch watch = {0};
    while (wants_sample(peer, &watch)) {
        check(dnnl_primitive_execute(primitive, peer->stream, count, tensors));
        check(dnnl_stream_wait(peer->stream));
    }
    check(dnnl_primitive_destroy(primitive));
    while (count--) {
        check(dnnl_memory_destroy(tensors[count].memory));
        free(data[count]);
    }
    return watch.least;
}

static double time_reorder(const struct peer *peer, const_dnnl_memory_desc_t from, const_dnnl_memory_desc_t to) {
    if (dnnl_memory_desc_equal(from, to)) return 0;
    dnnl_primitive_desc_t choice;
    check(dnnl_reorder_primitive_desc_create(&choice, from, peer->engine, to, peer->engine, NULL));
    const double us = time_primitive(peer, choice);
    check(dnnl_primitive_desc_destroy(choice));
    return us;
}

static dnnl_memory_desc_t describe(int rank, const dnnl_dims_t sizes, dnnl_format_tag_t layout) {
    dnnl_memory_desc_t description;
    check(dnnl_memory_desc_create_with_tag(&description, rank, sizes, dnnl_f32, layout));
    return description;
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
        y_sizes[2 + to] = peer->item->shape.out[2 + a];
        w_sizes[grouped + 2 + to] = p->kernel[a];
        stride[to] = p->stride[a];
        gap[to] = p->dilation[a] - 1;
        pad[to] = p->pad[a];
        pad_end[to] = (p->pad_end[a] == LATHE_SAME_AS_PAD ? p->pad[a] : p->pad_end[a]) - p->output_pad[a];
    }
    const dnnl_format_tag_t planar = tags[PLANAR][rank - 3], tag = tags[layout][rank - 3];
    enum { X, W, BIAS, Y, PLANAR_X, PLANAR_Y, DESCRIPTIONS };
    dnnl_memory_desc_t d[DESCRIPTIONS] = {describe(rank, x_sizes, tag),
                                          describe(rank + grouped, w_sizes, dnnl_format_tag_any),
                                          describe(1, (dnnl_dims_t){p->out_channels}, dnnl_x),
                                          describe(rank, y_sizes, tag),
                                          describe(rank, x_sizes, planar),
                                          describe(rank, y_sizes, planar)};
    const bool forward = p->op == LATHE_CONV;
    dnnl_primitive_desc_t choice;
    check((forward ? dnnl_convolution_forward_primitive_desc_create : dnnl_deconvolution_forward_primitive_desc_create)(
        &choice, peer->engine, dnnl_forward_inference, forward ? dnnl_convolution_auto : dnnl_deconvolution_direct,
        d[X], d[W], p->bias ? d[BIAS] : NULL, d[Y], stride, gap, pad, pad_end, NULL));
    const char *implementation;
    check(dnnl_primitive_desc_query(choice, dnnl_query_impl_info_str, 0, &implementation));
    /* The reference code takes minutes and never wins. */
    if (layout == OWN_CHOICE || !strstr(implementation, "ref"))
        report(peer, names[layout][lifted],
               time_reorder(peer, d[PLANAR_X], layout_of(choice, DNNL_ARG_SRC)) + time_primitive(peer, choice) +
                   time_reorder(peer, layout_of(choice, DNNL_ARG_DST), d[PLANAR_Y]));
    check(dnnl_primitive_desc_destroy(choice));
    for (int i = 0; i < DESCRIPTIONS; i++) check(dnnl_memory_desc_destroy(d[i]));
}

static void time_sgemm(struct peer *peer) {
    const struct lathe_problem *p = &peer->item->problem;
    const struct lathe_shape *shape = &peer->item->shape;
    float *x = filled(shape->x_bytes), *w = filled(shape->w_bytes), *y = filled(shape->y_bytes);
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

static void time_packed_matmul(struct peer *peer) {
    const struct lathe_problem *p = &peer->item->problem;
    dnnl_memory_desc_t d[] = {describe(2, (dnnl_dims_t){p->n, p->k}, dnnl_ab),
                              describe(2, (dnnl_dims_t){p->k, p->m}, dnnl_format_tag_any),
                              describe(2, (dnnl_dims_t){p->n, p->m}, dnnl_ab)};
    dnnl_primitive_desc_t choice;
    check(dnnl_matmul_primitive_desc_create(&choice, peer->engine, d[0], d[1], NULL, d[2], NULL));
    report(peer, "packed matmul", time_primitive(peer, choice));
    check(dnnl_primitive_desc_destroy(choice));
    for (int i = 0; i < 3; i++) check(dnnl_memory_desc_destroy(d[i]));
}

static const char *unimplemented_key(const struct lathe_problem *p) {
    if (p->op > LATHE_MATMUL) return "the operation";
    if (p->x_type != LATHE_F32) return "x";
    if (p->w_type != LATHE_F32) return "w";
    if (p->y_type != LATHE_F32) return "y";
    if (p->activation != LATHE_NO_ACTIVATION) return "act";
    if (p->residual) return "residual";
    if (p->op == LATHE_MATMUL) return p->bias ? "bias" : p->batch > 1 ? "batch" : !p->packed ? "packed" : NULL;
    return p->layout != LATHE_PLANAR ? "layout" : p->pad_mode != LATHE_PAD_ZEROS ? "pad_mode" : NULL;
}

static void time_case(struct peer *peer) {
    const struct suite_case *item = peer->item;
    peer->best_us = INFINITY;
    const char *key = unimplemented_key(&item->problem);
    if (key) errx(EXIT_BAD_INPUT, "%s: this value of %s is not implemented", item->text, key);
    if (item->problem.op == LATHE_MATMUL) {
        time_sgemm(peer);
        time_packed_matmul(peer);
    } else {
        for (int layout = OWN_CHOICE; layout >= PLANAR; layout--)
            for (int lifted = 0; lifted <= (item->problem.rank == 1); lifted++) time_convolution(peer, layout, lifted);
    }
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
