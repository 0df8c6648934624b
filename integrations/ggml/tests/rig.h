/* Runs a graph on ggml's stock CPU back end and on a device of the plug-in, and compares the two. */
#ifndef LATHE_GGML_TESTS_RIG_H
#define LATHE_GGML_TESTS_RIG_H

#include "support.h"

#include <ggml-backend.h>

enum { MOST_OUTPUTS = 4 };

/* A model on one back end. */
struct model {
    struct ggml_context *weights, *nodes;
    struct ggml_tensor *x, *outputs[MOST_OUTPUTS];
    int output_count;
    struct ggml_cgraph *graph;

    ggml_backend_t backend;
    ggml_backend_buffer_t weight_memory;
    struct ggml_gallocr *allocator;
    ggml_backend_sched_t scheduler;
};

/* Returns the last output. */
typedef struct ggml_tensor *builder(struct model *model);

/* For builders. Sizes are innermost first. */
struct ggml_tensor *input(struct model *model, int64_t width, int64_t height, int64_t channels, int64_t images);
struct ggml_tensor *weight(struct model *model, enum ggml_type type, int64_t a, int64_t b, int64_t c, int64_t d);
struct ggml_tensor *output(struct model *model, struct ggml_tensor *tensor);

/* Applications hand a back end their whole graph, or let ggml's scheduler share it out. */
enum route { DIRECT, SCHEDULED };

struct pair {
    struct model stock, tested;
};

/* The device is the one that LATHE_TEST_GGML_DEVICE names. */
int set_up_back_ends(void **state);
int tear_down_back_ends(void **state);
bool is_testing_a_gpu(void);

struct pair open_pair(builder *build, enum route route);
void close_pair(struct pair *pair);

/* Equal seeds give equal values. */
void fill_weights(struct pair *pair, uint64_t seed);
void assert_agreement(struct pair *pair);

/* All of the above, once. */
void assert_model_agrees(builder *build, enum route route);

/* Whether Lathe has run a problem with this text in it, by the file that LATHE_SUITE names. */
bool has_run(const char *words);

#endif
