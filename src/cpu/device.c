/* The CPU as a device: buffers are host memory, and work is done by the time that it has been enqueued. */
#include "cpu/cpu.h"

#include "base/arith.h"
#include "base/status.h"
#include "cpu/machine.h"
#include "cpu/solvers/solvers.h"
#include "cpu/stream.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

static const struct solver *const solvers[] = {
    &lt_cpu_im2col,    &lt_cpu_col2im,    &lt_cpu_direct,    &lt_cpu_patches,
    &lt_cpu_pointwise, &lt_cpu_depthwise, &lt_cpu_indirect,  &lt_cpu_winograd,
    &lt_cpu_matmul,    &lt_cpu_matvec,    &lt_cpu_quantised, &lt_cpu_bf16,
    &lt_cpu_amx,       &lt_cpu_map,       &lt_cpu_normalise, NULL,
};

static lathe_status list_devices(struct lathe_device_info *infos, size_t capacity, size_t *count) {
    *count = 1;
    if (!capacity) return lt_ok();
    struct machine machine = {0};
    lt_cpu_describe(&(struct lathe_device_options){0}, &machine);
    *infos = machine.device.info;
    return lt_ok();
}

static lathe_status open_device(int index, const struct lathe_device_options *options, struct lathe_device **device) {
    if (index > 0) return FAIL(LATHE_BAD_ARGUMENT, "device=cpu:%d: there is only one CPU device", index);
    struct machine *machine = calloc(1, sizeof *machine);
    if (!machine) return lt_out_of_memory();
    lt_cpu_describe(options, machine);
    machine->device.backend = &lt_cpu_backend;
    machine->device.solvers = solvers;
    *device = &machine->device;
    return lt_ok();
}

static void close_device(struct lathe_device *device) { free(device); }

static lathe_status allocate(struct lathe_buffer *buffer) {
    const size_t huge_page = 2 * MIB;
    const bool huge = buffer->size >= huge_page;
    if (posix_memalign(&buffer->allocation, huge ? huge_page : BUFFER_ALIGNMENT, buffer->size))
        return FAIL(LATHE_OUT_OF_MEMORY, "size=%zu: the host is out of memory", buffer->size);
#ifdef MADV_HUGEPAGE
    /* A hint: weights and planes are walked with strides that outrun the reach of small pages. */
    if (huge) (void)madvise(buffer->allocation, buffer->size, MADV_HUGEPAGE);
#endif
    buffer->address = (uintptr_t)buffer->allocation;
    return lt_ok();
}

static void release(struct lathe_buffer *buffer) { free(buffer->allocation); }

static lathe_status wait_for(struct lathe_stream *stream) {
    (void)stream;
    return lt_ok();
}

static lathe_status write_buffer(struct lathe_stream *stream, const struct lathe_buffer *to, const void *data) {
    memmove(host_pointer(to->address), data, to->size);
    return wait_for(stream);
}

static lathe_status read_buffer(struct lathe_stream *stream, const struct lathe_buffer *from, void *data) {
    memmove(data, host_pointer(from->address), from->size);
    return wait_for(stream);
}

static lathe_status copy_buffer(struct lathe_stream *stream, const struct lathe_buffer *to,
                                const struct lathe_buffer *from) {
    return write_buffer(stream, to, host_pointer(from->address));
}

static lathe_status poison(struct lathe_stream *stream, const struct lathe_buffer *buffer) {
    memset(host_pointer(buffer->address), 0xff, buffer->size);
    return wait_for(stream);
}

const struct backend lt_cpu_backend = {
    .name = "cpu",
    .host_memory = true,
    .list = list_devices,
    .open = open_device,
    .close = close_device,
    .probe = lt_cpu_probe,
    .allocate = allocate,
    .release = release,
    .stream_create = lt_cpu_stream_create,
    .stream_destroy = lt_cpu_stream_destroy,
    .wait = wait_for,
    .write = write_buffer,
    .read = read_buffer,
    .copy = copy_buffer,
    .poison = poison,
    .record = lt_cpu_record,
    .seal = wait_for,
    .replay = lt_cpu_replay,
    .elapsed = lt_cpu_elapsed,
};
