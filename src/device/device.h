/* The interface that a back end fills in. Arguments are validated above it, so its functions trust them. */
#ifndef LATHE_DEVICE_DEVICE_H
#define LATHE_DEVICE_DEVICE_H

#include "base/file.h"

#include <lathe/measure.h>
#include <stdatomic.h>

struct solver;

enum { SPARE_STREAMS = 16 };

/* A back end's own device and stream begin with these. */
struct lathe_device {
    const struct backend *backend;
    const struct solver *const *solvers; /* ends with NULL */
    struct lathe_device_info info;
    int64_t cache_bytes;           /* at least the largest cache: what timing must outgrow to measure memory */
    int64_t largest_operand;       /* the bytes of a tensor or of scratch that a kernel can reach; 0 for any */
    _Atomic double best_pulse;     /* the shortest time that backend->pulse has taken; 0 before the first */
    struct wisdom *_Atomic wisdom; /* NULL until it has some */
    struct lathe_stream *_Atomic spare_streams[SPARE_STREAMS]; /* idle, or NULL: see plan/weights.c */
};

/* The compiled kernels that one run of a plan launches. Zero on a back end that compiles none. */
struct launches {
    uint64_t fingerprint; /* of their code and constants, the same in every process */
    size_t count;
    struct launched {
        uint64_t kernel;
        int64_t workgroups; /* in the whole run */
    } of[8];
    double seconds; /* of the whole run, by the cost model */
};

struct lathe_stream {
    struct lathe_device *device;
    const struct launches *launches; /* of the plan that is being enqueued, if one is */
};

/* A range of device memory. Copies and slices are free; only the one that `allocate` filled in is released. */
struct lathe_buffer {
    struct lathe_device *device;
    uint64_t address; /* as kernels see it: on the CPU, a pointer */
    size_t size;
    void *allocation; /* the back end's own */
    bool owned;
};

/* Every allocation starts at a multiple of this. */
enum { BUFFER_ALIGNMENT = 256 };

struct backend {
    const char *name;
    bool host_memory; /* addresses are pointers */

    /* Describes up to `capacity` devices, and counts all. */
    lathe_status (*list)(struct lathe_device_info *infos, size_t capacity, size_t *count);
    /* A negative index asks for the most capable device. */
    lathe_status (*open)(int index, const struct lathe_device_options *options, struct lathe_device **device);
    void (*close)(struct lathe_device *device);
    lathe_status (*probe)(struct lathe_device *device, struct lathe_ceilings *ceilings);

    /* Sets address and allocation, given the device and a size that is not zero. */
    lathe_status (*allocate)(struct lathe_buffer *buffer);
    void (*release)(struct lathe_buffer *buffer);

    lathe_status (*stream_create)(struct lathe_device *device, struct lathe_stream **stream);
    void (*stream_destroy)(struct lathe_stream *stream);
    lathe_status (*wait)(struct lathe_stream *stream);

    /* These cover the whole of a range that is not empty, and are ordered with all else on the stream. `write` and
     * `read` are complete on return. `poison` sets every bit, which is a NaN in each type; its range is whole words. */
    lathe_status (*write)(struct lathe_stream *stream, const struct lathe_buffer *to, const void *data);
    lathe_status (*read)(struct lathe_stream *stream, const struct lathe_buffer *from, void *data);
    lathe_status (*copy)(struct lathe_stream *stream, const struct lathe_buffer *to, const struct lathe_buffer *from);
    lathe_status (*poison)(struct lathe_stream *stream, const struct lathe_buffer *buffer);

    /* The rest is NULL where work is complete when it has been enqueued. */

    /* What is enqueued next starts after what is enqueued already. Without it, kernels may overlap. */
    void (*barrier)(struct lathe_stream *stream);
    /* A recording is a stream that keeps its work. It is sealed once, replayed at will, and destroyed as a stream. */
    lathe_status (*record)(struct lathe_device *device, struct lathe_stream **recording);
    lathe_status (*seal)(struct lathe_stream *recording);
    lathe_status (*replay)(struct lathe_stream *stream, struct lathe_stream *recording);
    /* The device time of the last replay, once it has been waited for. */
    lathe_status (*elapsed)(struct lathe_stream *recording, double *seconds);
    /* Runs and times a fixed amount of arithmetic, which shows the clock rate. */
    lathe_status (*pulse)(struct lathe_stream *stream, double *seconds);

    /* Fills in plan->launches. */
    lathe_status (*trace)(struct lathe_plan *plan);
    /* Starts to keep compiled kernels, from those that an earlier process exported, if `stored` is not empty. */
    lathe_status (*import_kernels)(struct lathe_device *device, struct contents stored);
    /* Those that are kept together with those in `stored`. Empty if there is nothing to add. */
    lathe_status (*export_kernels)(struct lathe_device *device, struct contents stored, struct contents *merged);
};

/* Fills in a buffer that lives in another struct. Releasing takes a zeroed one too, and leaves it zeroed. */
lathe_status lt_buffer_allocate(struct lathe_device *device, size_t size, struct lathe_buffer *buffer);
void lt_buffer_release(struct lathe_buffer *buffer);

static inline struct lathe_buffer buffer_slice(const struct lathe_buffer *whole, size_t offset, size_t size) {
    return (struct lathe_buffer){whole->device, whole->address + offset, size, whole->allocation, false};
}

/* Switching a feature off switches off those that build on it. */
static inline uint32_t with_dependent_features(uint32_t without) {
    if (without & LATHE_FEATURE_ADDRESS) without |= LATHE_FEATURE_F16 | LATHE_FEATURE_SHUFFLE | LATHE_FEATURE_DOT;
    if (without & LATHE_FEATURE_F16) without |= LATHE_FEATURE_COOPMAT;
    if (without & LATHE_FEATURE_COOPMAT) without |= LATHE_FEATURE_COOPMAT2;
    if (without & LATHE_FEATURE_AVX2) without |= LATHE_FEATURE_AVX512;
    if (without & LATHE_FEATURE_AVX512) without |= LATHE_FEATURE_AMX;
    return without;
}

/* For a back end with host_memory. */
static inline void *host_pointer(uint64_t address) {
    return (void *)(uintptr_t)address; /* NOLINT(performance-no-int-to-ptr) */
}

static inline void stream_barrier(struct lathe_stream *stream) {
    if (stream->device->backend->barrier) stream->device->backend->barrier(stream);
}

#endif
