#include "cuda/stream.h"

#include <stdlib.h>

#define ON_STREAM(stream, name, ...) CU(cuda_gpu_of((stream)->device), name, __VA_ARGS__, stream_handle(stream))

lathe_status lt_cu_stream_create(struct lathe_device *device, struct lathe_stream **stream) {
    struct cuda_stream *made = calloc(1, sizeof *made);
    if (!made) return lt_out_of_memory();
    made->base.device = device;
    const lathe_status status = CU(cuda_gpu_of(device), StreamCreate, &made->handle, CU_STREAM_NON_BLOCKING);
    if (status.code)
        free(made);
    else
        *stream = &made->base;
    return status;
}

void lt_cu_stream_destroy(struct lathe_stream *stream) {
    const struct cuda_gpu *gpu = cuda_gpu_of(stream->device);
    struct cuda_stream *own = (struct cuda_stream *)stream;
    if (own->capturing) (void)lt_cu_seal(stream);
    if (own->graph) (void)CU(gpu, GraphExecDestroy, own->graph);
    if (own->started) (void)CU(gpu, EventDestroy, own->started);
    if (own->ended) (void)CU(gpu, EventDestroy, own->ended);
    (void)CU(gpu, StreamDestroy, own->handle);
    free(own);
}

lathe_status lt_cu_wait(struct lathe_stream *stream) {
    return CU(cuda_gpu_of(stream->device), StreamSynchronize, stream_handle(stream));
}

lathe_status lt_cu_write(struct lathe_stream *stream, const struct lathe_buffer *to, const void *data) {
    TRY(ON_STREAM(stream, MemcpyHtoDAsync, to->address, data, to->size));
    return lt_cu_wait(stream);
}

lathe_status lt_cu_read(struct lathe_stream *stream, const struct lathe_buffer *from, void *data) {
    TRY(ON_STREAM(stream, MemcpyDtoHAsync, data, from->address, from->size));
    return lt_cu_wait(stream);
}

lathe_status lt_cu_copy(struct lathe_stream *stream, const struct lathe_buffer *to, const struct lathe_buffer *from) {
    return ON_STREAM(stream, MemcpyDtoDAsync, to->address, from->address, from->size);
}

lathe_status lt_cu_poison(struct lathe_stream *stream, const struct lathe_buffer *buffer) {
    return ON_STREAM(stream, MemsetD32Async, buffer->address, UINT32_MAX, buffer->size / sizeof(uint32_t));
}

/* The relaxed mode leaves other threads free to allocate and to wait meanwhile. */
lathe_status lt_cu_record(struct lathe_device *device, struct lathe_stream **recording) {
    const struct cuda_gpu *gpu = cuda_gpu_of(device);
    TRY(lt_cu_stream_create(device, recording));
    struct cuda_stream *own = (struct cuda_stream *)*recording;
    TRY(CU(gpu, EventCreate, &own->started, CU_EVENT_DEFAULT));
    TRY(CU(gpu, EventCreate, &own->ended, CU_EVENT_DEFAULT));
    TRY(CU(gpu, StreamBeginCapture, own->handle, CU_STREAM_CAPTURE_MODE_RELAXED));
    own->capturing = true;
    return lt_ok();
}

lathe_status lt_cu_seal(struct lathe_stream *recording) {
    const struct cuda_gpu *gpu = cuda_gpu_of(recording->device);
    struct cuda_stream *own = (struct cuda_stream *)recording;
    CUgraph captured;
    own->capturing = false;
    TRY(CU(gpu, StreamEndCapture, own->handle, &captured));
    const lathe_status status = CU(gpu, GraphInstantiateWithFlags, &own->graph, captured, 0);
    (void)CU(gpu, GraphDestroy, captured);
    return status;
}

lathe_status lt_cu_replay(struct lathe_stream *stream, struct lathe_stream *recording) {
    const struct cuda_stream *own = (struct cuda_stream *)recording;
    TRY(ON_STREAM(stream, EventRecord, own->started));
    TRY(ON_STREAM(stream, GraphLaunch, own->graph));
    return ON_STREAM(stream, EventRecord, own->ended);
}

lathe_status lt_cu_elapsed(struct lathe_stream *recording, double *seconds) {
    const struct cuda_stream *own = (struct cuda_stream *)recording;
    float milliseconds;
    TRY(CU(cuda_gpu_of(recording->device), EventElapsedTime, &milliseconds, own->started, own->ended));
    *seconds = 1e-3 * milliseconds;
    return lt_ok();
}
