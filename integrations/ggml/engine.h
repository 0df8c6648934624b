/* An open device of Lathe's, with what the plug-in keeps on it. */
#ifndef LATHE_GGML_ENGINE_H
#define LATHE_GGML_ENGINE_H

#include "cache.h"
#include "program.h"

#include <pthread.h>

/* A buffer that grows when it must. */
struct workspace {
    struct lathe_buffer *buffer;
    size_t size;
};

struct engine {
    pthread_mutex_t lock; /* over all the rest, and the functions below */
    const char *name;     /* Lathe's for the device */
    bool on_cpu;
    uint32_t threads, wanted_threads;
    struct lathe_device *device; /* NULL while it is closed */
    struct lathe_stream *stream;
    struct cache cache;
    uint64_t rounds; /* of preparing steps */
    struct workspace arena, scratch;

    /* A GPU's back ends and buffers share one engine, which is open while there are any. */
    int users;
    size_t allocated_bytes;
    struct workspace spare; /* a buffer that ggml has freed, and may soon want again */
    lathe_status damage;    /* the first copy that failed. ggml cannot be told of it, so every later graph fails */
};

lathe_status engine_open(struct engine *engine); /* unless it is open already, with the wanted threads */
void engine_close(struct engine *engine);

/* These two take the lock themselves. */
lathe_status engine_retain(struct engine *engine);
void engine_release(struct engine *engine);

/* Frees the arena, the scratch and the spare buffer. The device must be idle. */
void engine_make_room(struct engine *engine);

/* Growing waits for the device first. */
lathe_status workspace_reserve(struct engine *engine, struct workspace *workspace, size_t size);
void workspace_free(struct workspace *workspace);

#endif
