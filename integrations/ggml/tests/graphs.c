/* The graphs that applications build, on a device of the plug-in. Many layers are alike, so that a GPU compiles little.
 */
#include "rig.h"

#include <dlfcn.h>

typedef struct ggml_tensor tensor;

enum { CHANNELS = 8, WIDTH = 12, HEIGHT = 10 };
#define LAYER "conv c=8 k=8 in=10x12 kernel=3 pad=1"

static tensor *image(struct model *m) { return input(m, WIDTH, HEIGHT, CHANNELS, 1); }
static tensor *filters_for(struct model *m, const tensor *x) {
    return weight(m, GGML_TYPE_F16, 3, 3, x->ne[2], CHANNELS);
}
static tensor *per_channel(struct model *m, const tensor *x) { return weight(m, GGML_TYPE_F32, 1, 1, x->ne[2], 1); }
static tensor *biased(struct model *m, tensor *x) { return ggml_add_inplace(m->nodes, x, per_channel(m, x)); }
static tensor *convolved(struct model *m, tensor *w, tensor *x) {
    return ggml_conv_2d(m->nodes, w, x, 1, 1, 1, 1, 1, 1);
}
static tensor *layer(struct model *m, tensor *x) { return biased(m, convolved(m, filters_for(m, x), x)); }
static tensor *rectified(struct model *m, tensor *x) { return ggml_leaky_relu(m->nodes, x, 0.25F, true); }
static tensor *one_layer(struct model *m) { return rectified(m, layer(m, image(m))); }

static void check(builder *build, const char *problem) {
    assert_model_agrees(build, SCHEDULED);
    if (!has_run(problem)) fail_msg("Lathe did not run %s", problem);
    assert_model_agrees(build, DIRECT);
}

/* Defines a test and its builder at once. */
#define MODEL(name, problem)                                                                                           \
    static tensor *build_##name(struct model *m);                                                                      \
    TEST(name) { check(build_##name, problem); }                                                                       \
    static tensor *build_##name(struct model *m)

/* ---- What becomes one step ---- */

MODEL(im2col_takes_its_bias_and_activation, LAYER " bias=1 act=leaky_relu slope=0.25") { return one_layer(m); }

MODEL(a_batch_of_images, "conv n=3 c=8 k=8 in=10x12") {
    return rectified(m, layer(m, input(m, WIDTH, HEIGHT, CHANNELS, 3)));
}

/* ggml labels these bytes with their images outermost, though their filters are. */
MODEL(a_batch_of_signals, "conv n=2 c=5 k=6 in=40 kernel=3 stride=2 pad=2 dilation=2") {
    return ggml_conv_1d(m->nodes, weight(m, GGML_TYPE_F16, 3, 5, 6, 1), input(m, 40, 5, 2, 1), 2, 2, 2);
}

MODEL(depthwise_by_im2col, "conv n=2 c=5 k=5 groups=5 in=10x12") {
    return biased(m, ggml_conv_2d_dw(m->nodes, weight(m, GGML_TYPE_F16, 3, 3, 1, 5), input(m, WIDTH, HEIGHT, 5, 2), 1,
                                     1, 1, 1, 1, 1));
}

MODEL(a_transposed_convolution, "conv_transpose c=5 k=6 in=20 kernel=4 stride=2") {
    return ggml_conv_transpose_1d(m->nodes, weight(m, GGML_TYPE_F16, 4, 6, 5, 1), input(m, 20, 5, 1, 1), 2, 0, 1);
}

MODEL(upscaling_goes_into_the_weights, "conv_transpose c=8 k=8 in=10x12 kernel=4 stride=2 pad=1 bias=1") {
    return layer(m, ggml_upscale(m->nodes, image(m), 2, GGML_SCALE_MODE_NEAREST));
}

MODEL(circular_padding_goes_into_the_convolution, "pad=1 pad_mode=circular") {
    tensor *padded = ggml_pad_ext_circular(m->nodes, image(m), 1, 1, 1, 1, 0, 0, 0, 0);
    return ggml_conv_2d_direct(m->nodes, filters_for(m, padded), padded, 1, 1, 0, 0, 1, 1);
}

static tensor *(*col2im)(struct ggml_context *, tensor *, int stride, int filters, int pad);

static tensor *product_and_col2im(struct model *m) {
    tensor *rows = ggml_cont(m->nodes, ggml_transpose(m->nodes, input(m, 20, 5, 1, 1)));
    tensor *y = col2im(m->nodes, ggml_mul_mat(m->nodes, weight(m, GGML_TYPE_F32, 5, 4 * 6, 1, 1), rows), 2, 6, 1);
    return ggml_tanh(m->nodes, ggml_add(m->nodes, y, weight(m, GGML_TYPE_F32, 1, 6, 1, 1)));
}

TEST(col2im_takes_its_product) {
    *(void **)&col2im = dlsym(RTLD_DEFAULT, "ggml_col2im_1d");
    if (!col2im) skip(); /* older releases lack it */
    check(product_and_col2im, "conv_transpose c=5 k=6 in=20 kernel=4 stride=2 pad=1 bias=1 act=tanh");
}

/* ---- Whole blocks ---- */

static tensor *normalised(struct model *m, tensor *x) {
    tensor *scaled = ggml_mul_inplace(m->nodes, ggml_group_norm(m->nodes, x, 2, 1e-6F), per_channel(m, x));
    return ggml_silu_inplace(m->nodes, biased(m, scaled));
}

MODEL(a_decoders_block_with_attention, "group_norm c=8 groups=2 in=4200 eps=1e-06 gain=channel bias=1 act=silu") {
    tensor *x = rectified(m, layer(m, input(m, 70, 60, CHANNELS, 1)));
    x = ggml_add(m->nodes, layer(m, normalised(m, x)), x);
    tensor *planes = ggml_reshape_2d(m->nodes, x, 70 * 60, CHANNELS);
    tensor *pixels = ggml_cont(m->nodes, ggml_transpose(m->nodes, planes));
    tensor *scores = ggml_mul_mat(m->nodes, pixels, ggml_view_2d(m->nodes, pixels, CHANNELS, 20, pixels->nb[1], 0));
    output(m, x);
    return ggml_mul_mat(m->nodes, planes, ggml_soft_max_inplace(m->nodes, ggml_scale_inplace(m->nodes, scores, 0.35F)));
}

static tensor *dense_blocks(struct model *m) {
    tensor *x = rectified(m, layer(m, input(m, 70, 60, CHANNELS, 1)));
    for (int block = 0; block < 2; block++) {
        tensor *stack = x;
        for (int i = 0; i < 2; i++) stack = ggml_concat(m->nodes, stack, rectified(m, layer(m, stack)), 2);
        x = ggml_add(m->nodes, ggml_scale(m->nodes, layer(m, stack), 0.2F), x);
    }
    return x;
}

TEST(layers_write_straight_into_their_concatenation) {
    check(dense_blocks, "conv c=24 k=8 in=60x70 kernel=3 pad=1 bias=1 residual=1");
    assert_false(has_run("elementwise in=33600 count"));
    assert_false(has_run("elementwise in=67200 count"));
}

/* ---- What must not be lost by fusing ---- */

static tensor *last_input;

static tensor *a_layer_after_another(struct model *m) {
    last_input = rectified(m, layer(m, input(m, 70, 60, CHANNELS, 1)));
    return rectified(m, layer(m, last_input));
}

static tensor *a_layer_on_the_input(struct model *m) {
    last_input = input(m, 70, 60, CHANNELS, 1);
    return rectified(m, layer(m, last_input));
}

/* The allocator may put y there, since x is dead after IM2COL. Whether it does depends on the sizes. */
static void move_output_onto_input(struct model *m, size_t offset) {
    const tensor *y = m->outputs[0]->view_src;
    for (int i = 0; i < ggml_graph_n_nodes(m->graph); i++) {
        tensor *node = ggml_graph_node(m->graph, i);
        if (node == y || node->view_src == y) node->data = (char *)last_input->data + offset;
    }
}

TEST(an_output_that_overlaps_its_input) {
    builder *const builders[] = {a_layer_after_another, a_layer_on_the_input};
    for (int i = 0; i < 4; i++) {
        struct pair pair = open_pair(builders[i % 2], DIRECT);
        move_output_onto_input(&pair.tested, i / 2 * 1024);
        fill_weights(&pair, 1);
        assert_agreement(&pair);
        close_pair(&pair);
    }
}

MODEL(a_sum_with_a_second_reader, LAYER " w=f16") {
    tensor *x = image(m), *sum = convolved(m, filters_for(m, x), x);
    return ggml_mul(m->nodes, ggml_relu(m->nodes, ggml_add(m->nodes, sum, per_channel(m, sum))), sum);
}

MODEL(a_sum_that_is_an_output, LAYER " w=f16") {
    tensor *x = image(m);
    return ggml_relu(m->nodes, output(m, convolved(m, filters_for(m, x), x)));
}

/* The scheduler gives the reader to the stock back end, so the device never sees it. */
static tensor *a_sum_that_is_read_elsewhere(struct model *m) {
    tensor *x = image(m), *sum = convolved(m, filters_for(m, x), x);
    output(m, ggml_relu(m->nodes, sum));
    return ggml_sqr(m->nodes, sum);
}

TEST(a_second_reader_on_another_back_end) { assert_model_agrees(a_sum_that_is_read_elsewhere, SCHEDULED); }

static tensor *columns_with_two_products(struct model *m) {
    tensor *x = image(m), *w[] = {filters_for(m, x), filters_for(m, x)}, *products[2];
    tensor *columns = ggml_im2col(m->nodes, w[0], x, 1, 1, 1, 1, 1, 1, true, GGML_TYPE_F16);
    columns = ggml_reshape_2d(m->nodes, columns, columns->ne[0], WIDTH * HEIGHT);
    for (int i = 0; i < 2; i++)
        products[i] = ggml_mul_mat(m->nodes, columns, ggml_reshape_2d(m->nodes, w[i], columns->ne[0], CHANNELS));
    return ggml_add(m->nodes, products[0], products[1]);
}

TEST(columns_with_a_second_reader) { assert_model_agrees(columns_with_two_products, DIRECT); }

/* ---- Weights that change ---- */

TEST(rewritten_weights) {
    struct pair pair = open_pair(one_layer, DIRECT);
    const uint64_t seeds[] = {1, 2, 2, 1};
    for (int i = 0; i < 4; i++) {
        fill_weights(&pair, seeds[i]);
        assert_agreement(&pair);
    }
    /* The last few bytes of the filters, and then the bias alone. */
    for (int i = 0; i < 2; i++) {
        for (struct model *m = &pair.stock; m; m = m == &pair.stock ? &pair.tested : NULL) {
            tensor *w = ggml_get_first_tensor(m->weights);
            if (i) w = ggml_get_next_tensor(m->weights, w);
            ggml_backend_tensor_memset(w, 0x40, ggml_nbytes(w) - 4, 4);
        }
        assert_agreement(&pair);
    }
    close_pair(&pair);
}

/* As a LoRA is applied: each run uses the filters, changes them where they lie, and uses them again. */
static tensor *filters_that_the_graph_changes(struct model *m) {
    tensor *x = image(m), *w = filters_for(m, x);
    output(m, convolved(m, w, x));
    return convolved(m, ggml_add_inplace(m->nodes, w, filters_for(m, x)), x);
}

TEST(weights_that_a_graph_rewrites) {
    struct pair pair = open_pair(filters_that_the_graph_changes, DIRECT);
    fill_weights(&pair, 1);
    for (int run = 0; run < 3; run++) assert_agreement(&pair);
    close_pair(&pair);
}

static int64_t length;

static tensor *a_signal(struct model *m) {
    return ggml_conv_1d(m->nodes, weight(m, GGML_TYPE_F16, 3, 5, 6, 1), input(m, length, 5, 1, 1), 2, 2, 2);
}

/* Each model is likely to get the last one's addresses. Those with one seed share their packed weights. */
TEST(new_models_and_new_lengths) {
    const int64_t lengths[] = {40, 40, 57, 90, 40}, seeds[] = {1, 2, 2, 2, 1};
    for (int i = 0; i < 5; i++) {
        length = lengths[i];
        struct pair pair = open_pair(a_signal, DIRECT);
        fill_weights(&pair, seeds[i]);
        assert_agreement(&pair);
        close_pair(&pair);
    }
}

/* ---- What Lathe lacks ---- */

static tensor *a_pool_between_layers(struct model *m) {
    tensor *pooled = ggml_pool_2d(m->nodes, one_layer(m), GGML_OP_POOL_MAX, 3, 3, 1, 1, 1, 1);
    return rectified(m, layer(m, biased(m, pooled))); /* in place, in the memory of the pool's back end */
}

TEST(the_rest_goes_to_the_stock_back_end) {
    assert_model_agrees(a_pool_between_layers, SCHEDULED);
    if (!is_testing_a_gpu()) {
        assert_model_agrees(a_pool_between_layers, DIRECT);
        return;
    }
    struct pair pair = open_pair(a_pool_between_layers, DIRECT);
    assert_int_equal(ggml_backend_graph_compute(pair.tested.backend, pair.tested.graph), GGML_STATUS_FAILED);
    close_pair(&pair);
}

/* usage: ggml_graphs [PATTERN of the tests to run] */
int main(int argc, char **argv) {
    if (argc > 1) cmocka_set_test_filter(argv[1]);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(im2col_takes_its_bias_and_activation),
        cmocka_unit_test(a_batch_of_images),
        cmocka_unit_test(a_batch_of_signals),
        cmocka_unit_test(depthwise_by_im2col),
        cmocka_unit_test(a_transposed_convolution),
        cmocka_unit_test(upscaling_goes_into_the_weights),
        cmocka_unit_test(circular_padding_goes_into_the_convolution),
        cmocka_unit_test(col2im_takes_its_product),
        cmocka_unit_test(a_decoders_block_with_attention),
        cmocka_unit_test(layers_write_straight_into_their_concatenation),
        cmocka_unit_test(an_output_that_overlaps_its_input),
        cmocka_unit_test(a_sum_with_a_second_reader),
        cmocka_unit_test(a_sum_that_is_an_output),
        cmocka_unit_test(a_second_reader_on_another_back_end),
        cmocka_unit_test(columns_with_a_second_reader),
        cmocka_unit_test(rewritten_weights),
        cmocka_unit_test(weights_that_a_graph_rewrites),
        cmocka_unit_test(new_models_and_new_lengths),
        cmocka_unit_test(the_rest_goes_to_the_stock_back_end),
    };
    return cmocka_run_group_tests(tests, set_up_back_ends, tear_down_back_ends);
}
