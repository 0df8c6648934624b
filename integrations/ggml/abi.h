/* What a back end and ggml share in memory. ggml does not install the header that declares its tables, and one binary
 * must serve many releases and forks, so they are described here, as far as the plug-in needs them. host.c checks all
 * of it against the running ggml before any is relied on. */
#ifndef LATHE_GGML_ABI_H
#define LATHE_GGML_ABI_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { DIMS = 4, PARAMETERS = 16, SOURCES = 10 };
enum { FLAG_INPUT = 1, FLAG_OUTPUT = 2, FLAG_COMPUTE = 16 };
enum { STATUS_NO_MEMORY = -2, STATUS_FAILED = -1, STATUS_SUCCESS = 0 };

/* Applications put a GPU to work unasked, and give it whole models. One that runs only some must be asked for by name,
 * so it has a type that ggml's enum can hold but does not list. */
enum { DEVICE_CPU, DEVICE_GPU, DEVICE_INTEGRATED_GPU, DEVICE_ACCELERATOR, DEVICE_BY_NAME = 7 };

struct ggml_buffer;
struct ggml_context;
struct ggml_device;

/* The start of a tensor. The name comes next, and its length differs between applications. */
struct tensor {
    int type;
    struct ggml_buffer *buffer;
    int64_t size[DIMS];  /* innermost first */
    size_t stride[DIMS]; /* in bytes */
    int op;
    int32_t parameter[PARAMETERS];
    int32_t flags;
    struct tensor *source[SOURCES];
    struct tensor *viewed; /* the tensor that owns its memory, if that is another */
    size_t view_offset;
    char *data;
};

/* The start of a graph. A back end may be handed a part of one, and then only `readers` tells of the rest. */
struct graph {
    int capacity, node_count, leaf_count;
    struct tensor **nodes;
    void *unused[3];
    const int32_t *readers; /* for each slot */
    size_t slots;
    const uint32_t *occupied; /* a bit for each slot */
    struct tensor *const *occupants;
};

static inline bool slot_is_occupied(const struct graph *graph, size_t slot) {
    return graph->occupied[slot / 32] >> slot % 32 & 1;
}

typedef void (*unused_call)(void);

/* ---- Memory ---- */

union ggml_buffer_type;
typedef const char *buffer_type_name(union ggml_buffer_type *type);
typedef struct ggml_buffer *buffer_type_allocate(union ggml_buffer_type *type, size_t size);
typedef size_t buffer_type_alignment(union ggml_buffer_type *type);
typedef bool buffer_type_is_host(union ggml_buffer_type *type);

union ggml_buffer_type {
    struct {
        buffer_type_name *name;
        buffer_type_allocate *allocate;
        buffer_type_alignment *alignment;
        unused_call sizes[2];
        buffer_type_is_host *is_host;
        struct ggml_device *device;
        void *context;
    } version_2;
    struct {
        buffer_type_name *name;
        buffer_type_allocate *allocate;
        unused_call allocate_several;
        buffer_type_alignment *alignment;
        unused_call sizes[3];
        buffer_type_is_host *is_host;
        struct ggml_device *device;
        void *context;
    } version_3;
};

/* ggml copies as many as it knows. In a buffer they are followed by its type and its context. */
struct ggml_buffer_calls {
    void (*release)(struct ggml_buffer *buffer);
    void *(*base)(struct ggml_buffer *buffer);
    unused_call prepare_tensor;
    void (*fill)(struct ggml_buffer *buffer, struct tensor *tensor, uint8_t value, size_t offset, size_t size);
    void (*write)(struct ggml_buffer *buffer, struct tensor *tensor, const void *data, size_t offset, size_t size);
    void (*read)(struct ggml_buffer *buffer, const struct tensor *tensor, void *data, size_t offset, size_t size);
    unused_call other_copies[3];
    void (*clear)(struct ggml_buffer *buffer, uint8_t value);
    unused_call reset;
    unused_call since_version_3[3];
};

/* ---- Back ends, devices and the registry entry ---- */

struct ggml_backend {
    const uint8_t (*guid)[16];
    const char *(*name)(struct ggml_backend *backend);
    void (*release)(struct ggml_backend *backend);
    unused_call asynchronous[6], plans[4];
    int (*compute)(struct ggml_backend *backend, struct graph *graph);
    unused_call events[2], optimise;
    struct ggml_device *device;
    void *context;
};

/* Its list of capabilities has grown, so no more of it may be written. */
struct ggml_properties {
    const char *name, *description;
    size_t free_bytes, total_bytes;
    int type;
    const char *id;
    bool capabilities[4];
};

/* What applications ask `find` for. */
#define SET_THREADS "ggml_backend_set_n_threads"
#define SET_ABORT_CALLBACK "ggml_backend_set_abort_callback"

struct ggml_registration {
    int version;
    const char *(*name)(struct ggml_registration *registration);
    size_t (*device_count)(struct ggml_registration *registration);
    struct ggml_device *(*device)(struct ggml_registration *registration, size_t index);
    unused_call (*find)(struct ggml_registration *registration, const char *name);
    void *context;
};

struct ggml_device {
    const char *(*name)(struct ggml_device *device);
    const char *(*description)(struct ggml_device *device);
    void (*memory)(struct ggml_device *device, size_t *free_bytes, size_t *total_bytes);
    int (*type)(struct ggml_device *device);
    void (*properties)(struct ggml_device *device, struct ggml_properties *properties);
    struct ggml_backend *(*start)(struct ggml_device *device, const char *options);
    union ggml_buffer_type *(*buffer_type)(struct ggml_device *device);
    unused_call host_memory[2];
    bool (*supports)(struct ggml_device *device, const struct tensor *node);
    bool (*can_use)(struct ggml_device *device, union ggml_buffer_type *type);
    unused_call offload, events[3];
    struct ggml_registration *registration;
    void *context;
};

struct ggml_context_options {
    size_t size;
    void *memory;
    bool without_data;
};

#endif
