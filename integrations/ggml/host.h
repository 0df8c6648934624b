/* The ggml that has loaded the plug-in. */
#ifndef LATHE_GGML_HOST_H
#define LATHE_GGML_HOST_H

#include "abi.h"

#include <lathe/lathe.h>
#include <stdio.h>

/* Its public calls, less their "ggml_". */
#define HOST_CALLS(X)                                                                                                  \
    X(const char *, version, (void))                                                                                   \
    X(const char *, op_name, (int))                                                                                    \
    X(const char *, op_desc, (const struct tensor *))                                                                  \
    X(size_t, nbytes, (const struct tensor *))                                                                         \
    X(bool, is_contiguous, (const struct tensor *))                                                                    \
    X(struct ggml_context *, init, (struct ggml_context_options))                                                      \
    X(void, free, (struct ggml_context *))                                                                             \
    X(struct tensor *, new_tensor_2d, (struct ggml_context *, int, int64_t, int64_t))                                  \
    X(struct tensor *, view_1d, (struct ggml_context *, struct tensor *, int64_t, size_t))                             \
    X(struct tensor *, concat, (struct ggml_context *, struct tensor *, struct tensor *, int))                         \
    X(void, fp16_to_fp32_row, (const void *, float *, int64_t))                                                        \
    X(struct graph *, new_graph_custom, (struct ggml_context *, size_t, bool))                                         \
    X(void, build_forward_expand, (struct graph *, struct tensor *))                                                   \
    X(struct tensor **, graph_nodes, (struct graph *))                                                                 \
    X(void, bf16_to_fp32_row, (const void *, float *, int64_t))                                                        \
    X(struct ggml_device *, backend_dev_by_type, (int))                                                                \
    X(struct ggml_registration *, backend_dev_backend_reg, (struct ggml_device *))                                     \
    X(struct ggml_buffer *, backend_buft_alloc_buffer, (union ggml_buffer_type *, size_t))                             \
    X(struct ggml_buffer *, backend_buffer_init, (union ggml_buffer_type *, struct ggml_buffer_calls, void *, size_t)) \
    X(union ggml_buffer_type *, backend_buffer_get_type, (struct ggml_buffer *))                                       \
    X(bool, backend_buft_is_host, (union ggml_buffer_type *))                                                          \
    X(bool, backend_buffer_is_host, (struct ggml_buffer *))                                                            \
    X(void, backend_buffer_free, (struct ggml_buffer *))

extern struct host {
#define MEMBER(result, name, arguments) result(*name) arguments; /* NOLINT(bugprone-macro-parentheses) */
    HOST_CALLS(MEMBER)
#undef MEMBER
    struct ggml_device *cpu; /* the stock one */
    int table_version;
    size_t buffer_calls; /* how many it has */
} host;

/* Finds the ggml that holds the code at `caller`. Says why, and returns false, if it is none that the plug-in knows. */
bool host_connect(const void *caller);

/* The context that a buffer was made with. */
static inline void *buffer_context(struct ggml_buffer *buffer) { return ((void **)buffer)[host.buffer_calls + 1]; }

/* Applications often silence ggml's log, and these lines are few. */
#define COMPLAIN(format, ...) (void)fprintf(stderr, "lathe: " format "\n", __VA_ARGS__)

static inline lathe_status ok(void) { return (lathe_status){LATHE_OK}; }
static inline lathe_status out_of_memory(void) {
    return (lathe_status){LATHE_OUT_OF_MEMORY, "the host is out of memory"};
}

#define TRY(call)                                                                                                      \
    do {                                                                                                               \
        const lathe_status tried_ = (call);                                                                            \
        if (tried_.code != LATHE_OK) return tried_;                                                                    \
    } while (0)

#endif
