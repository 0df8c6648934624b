/* The public calls on open devices, streams and buffers: checks, and then the back end. */
#include "device/device.h"

#include "base/arith.h"
#include "base/status.h"
#include "device/wisdom.h"

#include <stdlib.h>

const char *lathe_feature_name(uint32_t feature) {
    static const char *const names[] = {"coopmat2", "coopmat", "dot",  "f16",  "shuffle",
                                        "amx",      "avx512",  "avx2", "neon", "address"};
    for (size_t bit = 0; bit < COUNT_OF(names); bit++)
        if (feature == 1U << bit) return names[bit];
    return NULL;
}

const struct lathe_device_info *lathe_device_describe(const struct lathe_device *device) {
    return device ? &device->info : NULL;
}

void lathe_device_close(struct lathe_device *device) {
    if (!device) return;
    lt_wisdom_close(device);
    for (int i = 0; i < SPARE_STREAMS; i++) lathe_stream_destroy(device->spare_streams[i]);
    device->backend->close(device);
}

lathe_status lathe_device_probe(struct lathe_device *device, struct lathe_ceilings *ceilings) {
    REQUIRE(device);
    REQUIRE(ceilings);
    *ceilings = (struct lathe_ceilings){0};
    return device->backend->probe(device, ceilings);
}

lathe_status lathe_stream_create(struct lathe_device *device, struct lathe_stream **stream) {
    REQUIRE(stream);
    *stream = NULL;
    REQUIRE(device);
    return device->backend->stream_create(device, stream);
}

lathe_status lathe_stream_wait(struct lathe_stream *stream) {
    REQUIRE(stream);
    return stream->device->backend->wait(stream);
}

void lathe_stream_destroy(struct lathe_stream *stream) {
    if (!stream) return;
    (void)lathe_stream_wait(stream); /* a lost device has no work left to wait for */
    stream->device->backend->stream_destroy(stream);
}

lathe_status lt_buffer_allocate(struct lathe_device *device, size_t size, struct lathe_buffer *buffer) {
    *buffer = (struct lathe_buffer){.device = device};
    if (size > device->info.memory_bytes)
        return FAIL(LATHE_OUT_OF_MEMORY, "size=%zu: %s has only %llu bytes of memory", size, device->info.name,
                    (unsigned long long)device->info.memory_bytes);
    struct lathe_buffer made = {.device = device, .size = size, .owned = size > 0};
    if (made.owned) TRY(device->backend->allocate(&made));
    *buffer = made;
    return lt_ok();
}

void lt_buffer_release(struct lathe_buffer *buffer) {
    if (buffer->owned) buffer->device->backend->release(buffer);
    *buffer = (struct lathe_buffer){0};
}

static lathe_status hand_out(struct lathe_buffer value, struct lathe_buffer **buffer) {
    *buffer = malloc(sizeof **buffer);
    if (!*buffer) {
        lt_buffer_release(&value);
        return lt_out_of_memory();
    }
    **buffer = value;
    return lt_ok();
}

static lathe_status check_range(const struct lathe_buffer *buffer, size_t offset, size_t size) {
    if (offset <= buffer->size && size <= buffer->size - offset) return lt_ok();
    return FAIL(LATHE_BAD_ARGUMENT, "offset=%zu with size=%zu: the buffer has %zu bytes", offset, size, buffer->size);
}

lathe_status lathe_buffer_create(struct lathe_device *device, size_t size, struct lathe_buffer **buffer) {
    REQUIRE(buffer);
    *buffer = NULL;
    REQUIRE(device);
    struct lathe_buffer made;
    TRY(lt_buffer_allocate(device, size, &made));
    return hand_out(made, buffer);
}

lathe_status lathe_buffer_wrap(struct lathe_device *device, void *data, size_t size, struct lathe_buffer **buffer) {
    REQUIRE(buffer);
    *buffer = NULL;
    REQUIRE(device);
    if (size) REQUIRE(data);
    if (!device->backend->host_memory)
        return FAIL(LATHE_UNSUPPORTED, "%s cannot use host memory: copy it with lathe_buffer_write", device->info.name);
    return hand_out((struct lathe_buffer){.device = device, .address = (uintptr_t)data, .size = size}, buffer);
}

lathe_status lathe_buffer_view(const struct lathe_buffer *whole, size_t offset, size_t size,
                               struct lathe_buffer **view) {
    REQUIRE(view);
    *view = NULL;
    REQUIRE(whole);
    TRY(check_range(whole, offset, size));
    return hand_out(buffer_slice(whole, offset, size), view);
}

void lathe_buffer_destroy(struct lathe_buffer *buffer) {
    if (buffer) lt_buffer_release(buffer);
    free(buffer);
}

static lathe_status check_transfer(const struct lathe_stream *stream, const struct lathe_buffer *buffer, size_t offset,
                                   const void *data, size_t size) {
    REQUIRE(stream);
    REQUIRE(buffer);
    if (size) REQUIRE(data);
    if (buffer->device != stream->device) return FAIL(LATHE_BAD_ARGUMENT, "buffer is not on the stream's device");
    return check_range(buffer, offset, size);
}

lathe_status lathe_buffer_write(struct lathe_stream *stream, struct lathe_buffer *buffer, size_t offset,
                                const void *data, size_t size) {
    TRY(check_transfer(stream, buffer, offset, data, size));
    const struct lathe_buffer range = buffer_slice(buffer, offset, size);
    return size ? stream->device->backend->write(stream, &range, data) : lt_ok();
}

lathe_status lathe_buffer_read(struct lathe_stream *stream, const struct lathe_buffer *buffer, size_t offset,
                               void *data, size_t size) {
    TRY(check_transfer(stream, buffer, offset, data, size));
    const struct lathe_buffer range = buffer_slice(buffer, offset, size);
    return size ? stream->device->backend->read(stream, &range, data) : lt_ok();
}
