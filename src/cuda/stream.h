/* Streams, and recordings, which are CUDA graphs. The functions are those of struct backend. */
#ifndef LATHE_CUDA_STREAM_H
#define LATHE_CUDA_STREAM_H

#include "cuda/gpu.h"

struct cuda_stream {
    struct lathe_stream base;
    CUstream handle;

    /* Of a recording. */
    bool capturing;
    CUgraphExec graph;
    CUevent started, ended;
};

static inline CUstream stream_handle(struct lathe_stream *stream) { return ((struct cuda_stream *)stream)->handle; }

lathe_status lt_cu_stream_create(struct lathe_device *device, struct lathe_stream **stream);
void lt_cu_stream_destroy(struct lathe_stream *stream);
lathe_status lt_cu_wait(struct lathe_stream *stream);

lathe_status lt_cu_write(struct lathe_stream *stream, const struct lathe_buffer *to, const void *data);
lathe_status lt_cu_read(struct lathe_stream *stream, const struct lathe_buffer *from, void *data);
lathe_status lt_cu_copy(struct lathe_stream *stream, const struct lathe_buffer *to, const struct lathe_buffer *from);
lathe_status lt_cu_poison(struct lathe_stream *stream, const struct lathe_buffer *buffer);

lathe_status lt_cu_record(struct lathe_device *device, struct lathe_stream **recording);
lathe_status lt_cu_seal(struct lathe_stream *recording);
lathe_status lt_cu_replay(struct lathe_stream *stream, struct lathe_stream *recording);
lathe_status lt_cu_elapsed(struct lathe_stream *recording, double *seconds);

#endif
