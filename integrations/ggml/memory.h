/* ggml's buffers on a GPU. */
#ifndef LATHE_GGML_MEMORY_H
#define LATHE_GGML_MEMORY_H

#include "engine.h"

struct memory_type {
    union ggml_buffer_type table;
    const char *name;
    struct engine *engine;
};

/* The context of a buffer. */
struct memory {
    struct engine *engine;
    struct workspace space;
    struct range range; /* made up for ggml, which never follows these addresses. No two buffers ever share one */
    bool has_weights;   /* so the cache must hear of writes */
};

void memory_type_init(struct memory_type *type, struct ggml_device *device, const char *name, struct engine *engine);

/* ggml's scheduler may give a GPU a node that works in place on the result of another back end. */
static inline bool is_on_host(const struct engine *engine, const struct tensor *tensor) {
    return engine->on_cpu || (owner_of(tensor)->buffer && host.backend_buffer_is_host(owner_of(tensor)->buffer));
}

/* Finds where a tensor starts, and fails if that is not on this GPU. */
lathe_status memory_of(const struct engine *engine, const struct tensor *tensor, struct memory **memory,
                       size_t *offset);

/* To be called, under the engine's lock, for whatever changes the memory. */
void memory_note_write(struct memory *memory, size_t offset, size_t size);

#endif
