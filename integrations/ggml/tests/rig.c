#include "rig.h"

#include "base/random.h"

#include <ggml-alloc.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_TENSORS = 512 };

/* Of the RMS error over the RMS value. The stock back end itself rounds each layer's input to f16. */
static const double TOLERANCE = 2e-3;

static ggml_backend_t stock_backend, tested_backend;

int set_up_back_ends(void **state) {
    (void)state;
    ggml_backend_load_all();
    stock_backend = ggml_backend_init_by_type(GGML_BACKEND_DEVICE_TYPE_CPU, NULL);
    tested_backend = ggml_backend_init_by_name(getenv("LATHE_TEST_GGML_DEVICE"), NULL);
    return !stock_backend || !tested_backend;
}

int tear_down_back_ends(void **state) {
    (void)state;
    ggml_backend_free(stock_backend);
    ggml_backend_free(tested_backend);
    return 0;
}

bool is_testing_a_gpu(void) { return strcmp(ggml_backend_name(tested_backend), "LatheCPU") != 0; }

struct ggml_tensor *input(struct model *model, int64_t width, int64_t height, int64_t channels, int64_t images) {
    model->x = ggml_new_tensor_4d(model->nodes, GGML_TYPE_F32, width, height, channels, images);
    ggml_set_input(model->x);
    return model->x;
}

struct ggml_tensor *weight(struct model *model, enum ggml_type type, int64_t a, int64_t b, int64_t c, int64_t d) {
    return ggml_new_tensor_4d(model->weights, type, a, b, c, d);
}

struct ggml_tensor *output(struct model *model, struct ggml_tensor *tensor) {
    assert_true(model->output_count < MOST_OUTPUTS);
    ggml_set_output(tensor);
    if (tensor->view_src) ggml_set_output(tensor->view_src); /* or the allocator gives its memory away */
    ggml_build_forward_expand(model->graph, tensor);
    return model->outputs[model->output_count++] = tensor;
}

static struct model open_model(ggml_backend_t backend, builder *build, enum route route) {
    const struct ggml_init_params room = {MOST_TENSORS * ggml_tensor_overhead() + ggml_graph_overhead(), NULL, true};
    struct model model = {ggml_init(room), ggml_init(room), .backend = backend};
    model.graph = ggml_new_graph(model.nodes);
    output(&model, build(&model));
    model.weight_memory = ggml_backend_alloc_ctx_tensors(model.weights, backend);
    assert_non_null(model.weight_memory);
    ggml_backend_buffer_set_usage(model.weight_memory, GGML_BACKEND_BUFFER_USAGE_WEIGHTS);
    if (route == DIRECT) {
        model.allocator = ggml_gallocr_new(ggml_backend_get_default_buffer_type(backend));
        assert_true(ggml_gallocr_alloc_graph(model.allocator, model.graph));
    } else {
        model.scheduler =
            ggml_backend_sched_new((ggml_backend_t[]){backend, stock_backend}, NULL, 2, MOST_TENSORS, false, true);
        assert_true(ggml_backend_sched_alloc_graph(model.scheduler, model.graph));
    }
    return model;
}

struct pair open_pair(builder *build, enum route route) {
    return (struct pair){open_model(stock_backend, build, DIRECT), open_model(tested_backend, build, route)};
}

static void close_model(struct model *model) {
    ggml_backend_sched_free(model->scheduler);
    ggml_gallocr_free(model->allocator);
    ggml_backend_buffer_free(model->weight_memory);
    ggml_free(model->nodes);
    ggml_free(model->weights);
}

void close_pair(struct pair *pair) {
    close_model(&pair->stock);
    close_model(&pair->tested);
}

static void fill(struct ggml_tensor *tensor, uint64_t seed, float largest) {
    const int64_t count = ggml_nelements(tensor);
    float *values = test_malloc(count * sizeof *values);
    void *bytes = test_malloc(ggml_nbytes(tensor));
    for (int64_t i = 0; i < count; i++) values[i] = largest * random_real(seed, i);
    ggml_quantize_chunk(tensor->type, values, bytes, 0, 1, count, NULL);
    ggml_backend_tensor_set(tensor, bytes, 0, ggml_nbytes(tensor));
    test_free(bytes);
    test_free(values);
}

static void fill_model(const struct model *model, uint64_t seed) {
    for (struct ggml_tensor *w = ggml_get_first_tensor(model->weights); w;
         w = ggml_get_next_tensor(model->weights, w)) {
        const int64_t terms = ggml_nelements(w) / w->ne[ggml_n_dims(w) - 1];
        fill(w, seed = random_bits(seed, 0), sqrtf(3 / (float)terms));
    }
}

void fill_weights(struct pair *pair, uint64_t seed) {
    fill_model(&pair->stock, seed);
    fill_model(&pair->tested, seed);
}

static void run(const struct model *model) {
    fill(model->x, 0, 1);
    assert_int_equal(model->scheduler ? ggml_backend_sched_graph_compute(model->scheduler, model->graph)
                                      : ggml_backend_graph_compute(model->backend, model->graph),
                     GGML_STATUS_SUCCESS);
}

static float *values_of(const struct ggml_tensor *tensor) {
    float *values = test_malloc(ggml_nbytes(tensor));
    assert_int_equal(tensor->type, GGML_TYPE_F32);
    ggml_backend_tensor_get(tensor, values, 0, ggml_nbytes(tensor));
    return values;
}

void assert_agreement(struct pair *pair) {
    run(&pair->stock);
    run(&pair->tested);
    for (int i = 0; i < pair->stock.output_count; i++) {
        float *expected = values_of(pair->stock.outputs[i]), *found = values_of(pair->tested.outputs[i]);
        double errors = 0, squares = 0;
        for (int64_t e = 0; e < ggml_nelements(pair->stock.outputs[i]); e++) {
            errors += pow(found[e] - expected[e], 2);
            squares += pow(expected[e], 2);
        }
        test_free(expected);
        test_free(found);
        if (!(sqrt(errors / squares) < TOLERANCE)) fail_msg("output %d is off by %g", i, sqrt(errors / squares));
    }
}

void assert_model_agrees(builder *build, enum route route) {
    struct pair pair = open_pair(build, route);
    fill_weights(&pair, 1);
    assert_agreement(&pair);
    close_pair(&pair);
}

bool has_run(const char *words) {
    FILE *suite = fopen(getenv("LATHE_SUITE"), "r");
    assert_non_null(suite);
    bool found = false;
    for (char line[2 * LATHE_PROBLEM_TEXT_SIZE]; !found && fgets(line, sizeof line, suite);)
        found = strstr(line, words);
    (void)fclose(suite);
    return found;
}
