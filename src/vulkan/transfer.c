/* Moving bytes. Host data goes through the staging memory of the two submits in turn, so that the host copies one
 * piece while the bus carries the other. */
#include "base/arith.h"
#include "vulkan/stream.h"

#include <string.h>

#define PIECE (16 * MIB)
#define PIECE_ON_DEVICE (1024 * MIB) /* what slow memory moves well inside a watchdog's time */

static VkBuffer handle_of(const struct lathe_buffer *range) { return ((struct allocation *)range->allocation)->buffer; }

static VkDeviceSize offset_of(const struct lathe_buffer *range) {
    return range->address - ((struct allocation *)range->allocation)->address;
}

static lathe_status copy_region(struct gpu_stream *stream, VkBuffer to, VkBuffer from, VkBufferCopy region) {
    VkCommandBuffer commands;
    TRY(lt_vk_transfer_begin(stream, &commands));
    gpu_of(stream->base.device)->vk.CmdCopyBuffer(commands, from, to, 1, &region);
    lt_vk_transfer_end(stream);
    return lt_ok();
}

/* One core cannot keep up with the bus. */
static void copy_on_host(void *to, const void *from, int64_t size) {
#pragma omp parallel for if (size >= 4 * MIB)
    for (int64_t at = 0; at < size; at += MIB) memcpy((char *)to + at, (const char *)from + at, min64(MIB, size - at));
}

/* The staging memory of the current submit, which the device has finished with. */
static lathe_status stage(struct gpu_stream *stream, int64_t size, const struct allocation **staging) {
    struct gpu *gpu = gpu_of(stream->base.device);
    struct submit *submit = &stream->submits[stream->current];
    *staging = &submit->staging;
    if (submit->staging_bytes >= (size_t)size) return lt_ok();
    lt_vk_allocation_free(gpu, &submit->staging);
    submit->staging_bytes = 0;
    size = min64(PIECE, round_up(2 * size, MIB / 16));
    TRY(lt_vk_allocation_create(gpu, size, true, &submit->staging));
    submit->staging_bytes = size;
    return lt_ok();
}

lathe_status lt_vk_write(struct lathe_stream *base, const struct lathe_buffer *to, const void *data) {
    struct gpu_stream *stream = gpu_stream_of(base);
    for (int64_t at = 0; at < (int64_t)to->size; at += PIECE) {
        const int64_t size = min64(PIECE, (int64_t)to->size - at);
        const struct allocation *staging;
        TRY(stage(stream, size, &staging));
        copy_on_host(staging->mapped, (const char *)data + at, size);
        TRY(copy_region(stream, handle_of(to), staging->buffer, (VkBufferCopy){0, offset_of(to) + at, size}));
        TRY(lt_vk_flush(stream));
    }
    return lt_vk_wait(base);
}

lathe_status lt_vk_read(struct lathe_stream *base, const struct lathe_buffer *from, void *data) {
    struct gpu_stream *stream = gpu_stream_of(base);
    const int64_t total = (int64_t)from->size;
    const struct allocation *arriving = NULL;
    int64_t at = 0;
    for (; at < total; at += PIECE) {
        const int64_t size = min64(PIECE, total - at);
        const struct allocation *previous = arriving;
        TRY(stage(stream, size, &arriving));
        TRY(copy_region(stream, arriving->buffer, handle_of(from), (VkBufferCopy){offset_of(from) + at, 0, size}));
        TRY(lt_vk_flush(stream)); /* which waits for the previous piece */
        if (previous) copy_on_host((char *)data + at - PIECE, previous->mapped, PIECE);
    }
    TRY(lt_vk_wait(base));
    if (arriving) copy_on_host((char *)data + at - PIECE, arriving->mapped, total - (at - PIECE));
    return lt_ok();
}

/* With no source, it poisons. */
static lathe_status overwrite(struct gpu_stream *stream, const struct lathe_buffer *to, const struct lathe_buffer *from,
                              int64_t total) {
    for (int64_t at = 0; at < total && !stream->trace; at += PIECE_ON_DEVICE) {
        if (at && !stream->is_recording) TRY(lt_vk_flush(stream));
        const int64_t size = min64(PIECE_ON_DEVICE, total - at);
        if (from) {
            const VkBufferCopy region = {offset_of(from) + at, offset_of(to) + at, size};
            TRY(copy_region(stream, handle_of(to), handle_of(from), region));
            continue;
        }
        VkCommandBuffer commands;
        TRY(lt_vk_transfer_begin(stream, &commands));
        gpu_of(stream->base.device)->vk.CmdFillBuffer(commands, handle_of(to), offset_of(to) + at, size, UINT32_MAX);
        lt_vk_transfer_end(stream);
    }
    return lt_ok();
}

lathe_status lt_vk_copy(struct lathe_stream *stream, const struct lathe_buffer *to, const struct lathe_buffer *from) {
    return overwrite(gpu_stream_of(stream), to, from, (int64_t)from->size);
}

lathe_status lt_vk_poison(struct lathe_stream *stream, const struct lathe_buffer *buffer) {
    return overwrite(gpu_stream_of(stream), buffer, NULL, (int64_t)buffer->size);
}
