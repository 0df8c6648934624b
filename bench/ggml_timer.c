#include "ggml_timer.h"

#include "fatal.h"

#include <ggml-alloc.h>
#include <lathe/measure.h>
#include <math.h>
#include <string.h>

typedef struct ggml_tensor tensor;

enum {
    CONTEXT_BYTES = 64 << 20, /* for descriptions only */
    MAX_NODES = 16384,
    MAX_REPEATS = 200,
    ROTATED_BYTES = 256 << 20,
    POOL_VALUES = 1 << 20,
    BATCH_US = 10000,
    BUDGET_US = 40000,
    MIN_SAMPLES = 2,
    MAX_SAMPLES = 10,
};

struct contexts contexts_open(void) {
    const struct ggml_init_params parameters = {.mem_size = CONTEXT_BYTES, .no_alloc = true};
    return (struct contexts){allocated(ggml_init(parameters)), allocated(ggml_init(parameters))};
}

void contexts_close(struct contexts in) {
    ggml_free(in.weights);
    ggml_free(in.others);
}

enum ggml_type ggml_type_of(enum lathe_type type) {
    static const enum ggml_type types[] = {GGML_TYPE_F32,  GGML_TYPE_F16,  GGML_TYPE_BF16, GGML_TYPE_Q4_0,
                                           GGML_TYPE_Q5_0, GGML_TYPE_Q8_0, GGML_TYPE_Q4_K, GGML_TYPE_Q6_K};
    return type < sizeof types / sizeof *types ? types[type] : GGML_TYPE_COUNT;
}

/* Random rows that keep a product about as large as its x, so that a chain of them stays clear of subnormals. */
static void fill(tensor *t) {
    struct lathe_problem pool = lathe_problem_defaults(LATHE_MATMUL);
    pool.n = 1;
    pool.k = t->ne[0];
    pool.m = ggml_nelements(t) < POOL_VALUES ? ggml_nrows(t) : POOL_VALUES / pool.k + 1;
    while (ggml_type_of(pool.w_type) != t->type) pool.w_type++;

    /* A buffer that repacks takes a tensor in one piece, and has left a note in it. */
    const size_t total = ggml_nbytes(t), pool_bytes = pool.m * t->nb[1], piece = t->extra ? total : pool_bytes;
    char *data = allocated(malloc(piece + pool_bytes));
    must(lathe_fill_random(&pool, LATHE_TENSOR_W, 1, data, pool_bytes));
    for (size_t at = pool_bytes; at < piece; at += pool_bytes) memcpy(data + at, data, pool_bytes);
    for (size_t at = 0; at < total; at += piece)
        ggml_backend_tensor_set(t, data, at, total - at < piece ? total - at : piece);
    free(data);
}

static void fill_inputs(struct ggml_context *context) {
    for (tensor *t = ggml_get_first_tensor(context); t; t = ggml_get_next_tensor(context, t))
        if (t->op == GGML_OP_NONE && !t->view_src) fill(t);
}

static double run_us(ggml_backend_t backend, struct ggml_cgraph *graph) {
    const int64_t start = ggml_time_us();
    if (ggml_backend_graph_compute(backend, graph) != GGML_STATUS_SUCCESS) errx(EXIT_FAILURE, "ggml failed to compute");
    return fmax(1, (double)(ggml_time_us() - start));
}

/* The best sample, not the median: ggml's host side is noisy on a shared machine. */
static double least_us(ggml_backend_t backend, struct ggml_cgraph *graph, double budget_us) {
    double least = INFINITY, spent = 0;
    for (int sample = 0; sample < MIN_SAMPLES || (sample < MAX_SAMPLES && spent < budget_us); sample++) {
        const double us = run_us(backend, graph);
        least = fmin(least, us);
        spent += us;
    }
    return least;
}

/* The same work on the same memory, but as other tensors: ggml would convert an x that it knows again only once. */
/* NOLINTNEXTLINE(misc-no-recursion): a lowering is a few nodes deep */
static tensor *twin_of(struct ggml_context *context, tensor *t, const tensor *weights, tensor *other_weights) {
    if (t == weights) return other_weights;
    tensor *twin = ggml_dup_tensor(context, t);
    *twin = *t;
    for (int s = 0; s < GGML_MAX_SRC; s++)
        if (t->src[s]) twin->src[s] = twin_of(context, t->src[s], weights, other_weights);
    return twin;
}

static int add_weight_copies(struct ggml_context *weights) {
    const tensor *first = ggml_get_first_tensor(weights);
    int copies = 1;
    for (; copies < MAX_REPEATS && copies * ggml_nbytes(first) < ROTATED_BYTES; copies++)
        ggml_dup_tensor(weights, first);
    return copies;
}

static double repeated_us(ggml_backend_t backend, struct contexts in, struct ggml_cgraph *graph, tensor *y,
                          int copies) {
    const int most = (int)fmin(MAX_REPEATS, (double)MAX_NODES / ggml_graph_n_nodes(graph) / GGML_MAX_SRC);
    const int wanted = (int)fmin(most, BATCH_US / least_us(backend, graph, 0));
    const int repeats = wanted > copies ? wanted / copies * copies : copies;
    tensor *const first = ggml_get_first_tensor(in.weights), *weights = first;
    for (int repeat = 1; repeat < repeats; repeat++) {
        weights = repeat % copies ? ggml_get_next_tensor(in.weights, weights) : first;
        ggml_build_forward_expand(graph, twin_of(in.others, y, first, weights));
    }
    return least_us(backend, graph, BUDGET_US) / repeats;
}

static bool is_supported(ggml_backend_t backend, struct ggml_cgraph *graph) {
    for (int i = 0; i < ggml_graph_n_nodes(graph); i++)
        if (!ggml_backend_supports_op(backend, ggml_graph_node(graph, i))) return false;
    return true;
}

double time_graph(const struct target *target, struct contexts in, tensor *y, enum repetition repetition) {
    struct ggml_cgraph *graph = ggml_new_graph_custom(in.others, MAX_NODES, false);
    ggml_build_forward_expand(graph, y);
    const int copies = repetition == REPEAT_ROTATING ? add_weight_copies(in.weights) : 1;
    /* Whether an operation is supported depends on where its weights are. */
    ggml_backend_buffer_t weights = ggml_backend_alloc_ctx_tensors_from_buft(in.weights, target->weights_home);
    ggml_backend_buffer_t others = weights && is_supported(target->backend, graph)
                                       ? ggml_backend_alloc_ctx_tensors(in.others, target->backend)
                                       : NULL;
    double us = 0;
    if (others) {
        ggml_backend_buffer_set_usage(weights, GGML_BACKEND_BUFFER_USAGE_WEIGHTS);
        fill_inputs(in.weights);
        fill_inputs(in.others);
        us = repetition == REPEAT_NOT ? least_us(target->backend, graph, INFINITY)
                                      : repeated_us(target->backend, in, graph, y, copies);
    }
    ggml_backend_buffer_free(others);
    ggml_backend_buffer_free(weights);
    return us;
}
