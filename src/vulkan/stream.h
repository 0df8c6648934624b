/* Streams and recordings: command buffers, the barriers in them, and their way to the queue. */
#ifndef LATHE_VULKAN_STREAM_H
#define LATHE_VULKAN_STREAM_H

#include "vulkan/memory.h"
#include "vulkan/shaders/arguments.h"

/* While the device works on one submit, the host records the other. */
enum { SUBMITS = 2 };

struct submit {
    VkCommandBuffer commands;
    VkFence done;
    bool in_flight;
    struct allocation staging;
    size_t staging_bytes;
    struct descriptor_sets *sets; /* on a device with bindings */
};

struct gpu_stream {
    struct lathe_stream base;
    VkCommandPool pool;
    struct submit submits[SUBMITS];
    int current;
    bool open;           /* the current command buffer has been begun */
    bool barrier_wanted; /* before the next dispatch */
    uint32_t dispatches; /* in the current command buffer */
    double seconds;      /* what they may take, by the cost model */
    VkPipeline bound;
    struct launches *trace; /* if set, the stream only counts what it is given */
    bool is_recording;
    VkCommandBuffer *earlier; /* the parts of a long recording before the current one; each is a submit */
    size_t earlier_count;
    VkQueryPool stamps; /* of a recording, if the queue has a clock */
    double replayed_at;
};

static inline struct gpu_stream *gpu_stream_of(struct lathe_stream *stream) { return (struct gpu_stream *)stream; }

/* Runs workgroups 0 to count - 1, in as many dispatches and submits as the device's limit and its watchdog need. */
lathe_status lt_vk_dispatch(struct lathe_stream *stream, VkPipeline pipeline, struct arguments arguments,
                            int64_t count);

/* The current command buffer, ready for a transfer that is ordered with everything before and after it. Call
 * lt_vk_transfer_end when the transfer is recorded. */
lathe_status lt_vk_transfer_begin(struct gpu_stream *stream, VkCommandBuffer *commands);
void lt_vk_transfer_end(struct gpu_stream *stream);

/* Submits the current command buffer, and moves on to the other once the device has finished with that. */
lathe_status lt_vk_flush(struct gpu_stream *stream);

/* The entries of struct backend. */
lathe_status lt_vk_stream_create(struct lathe_device *device, struct lathe_stream **stream);
void lt_vk_stream_destroy(struct lathe_stream *stream);
lathe_status lt_vk_wait(struct lathe_stream *stream);
void lt_vk_barrier(struct lathe_stream *stream);
lathe_status lt_vk_record(struct lathe_device *device, struct lathe_stream **recording);
lathe_status lt_vk_seal(struct lathe_stream *recording);
lathe_status lt_vk_replay(struct lathe_stream *stream, struct lathe_stream *recording);
lathe_status lt_vk_elapsed(struct lathe_stream *recording, double *seconds);
lathe_status lt_vk_write(struct lathe_stream *stream, const struct lathe_buffer *to, const void *data);
lathe_status lt_vk_read(struct lathe_stream *stream, const struct lathe_buffer *from, void *data);
lathe_status lt_vk_copy(struct lathe_stream *stream, const struct lathe_buffer *to, const struct lathe_buffer *from);
lathe_status lt_vk_poison(struct lathe_stream *stream, const struct lathe_buffer *buffer);

#endif
