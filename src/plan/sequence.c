#include "base/clock.h"
#include "base/status.h"
#include "plan/run.h"

#include <stdlib.h>

struct lathe_sequence {
    struct lathe_device *device;
    struct bound_step *steps;
    size_t count;
    struct lathe_stream *recording; /* NULL where the back end runs the steps one by one */
};

static lathe_status enqueue_steps(struct lathe_stream *stream, const struct lathe_sequence *sequence) {
    const bool may_overlap = stream->device->backend->barrier;
    for (size_t i = 0, since_barrier = 0; i < sequence->count; i++) {
        const struct bound_step *step = &sequence->steps[i];
        for (size_t earlier = i; may_overlap && earlier-- > since_barrier;)
            if (lt_steps_conflict(step, &sequence->steps[earlier])) {
                stream_barrier(stream);
                since_barrier = i;
            }
        TRY(plan_enqueue(stream, step->plan, &step->operands));
    }
    return lt_ok();
}

static lathe_status record(struct lathe_sequence *sequence) {
    const struct backend *backend = sequence->device->backend;
    if (!backend->record) return lt_ok();
    TRY(backend->record(sequence->device, &sequence->recording));
    TRY(enqueue_steps(sequence->recording, sequence));
    return backend->seal(sequence->recording);
}

lathe_status lt_sequence_adopt(struct lathe_device *device, struct bound_step *steps, size_t count,
                               struct lathe_sequence **sequence) {
    struct lathe_sequence *made = malloc(sizeof *made);
    *sequence = NULL;
    if (!made) {
        free(steps);
        return lt_out_of_memory();
    }
    *made = (struct lathe_sequence){device, steps, count};
    const lathe_status status = record(made);
    if (status.code)
        lathe_sequence_destroy(made);
    else
        *sequence = made;
    return status;
}

lathe_status lathe_sequence_create(struct lathe_device *device, const struct lathe_step *steps, size_t count,
                                   struct lathe_sequence **sequence) {
    REQUIRE(sequence);
    *sequence = NULL;
    REQUIRE(device);
    REQUIRE(steps);
    if (!count) return FAIL(LATHE_BAD_ARGUMENT, "count=0: a sequence needs a step");
    struct bound_step *bound = calloc(count, sizeof *bound);
    if (!bound) return lt_out_of_memory();
    for (size_t i = 0; i < count; i++) {
        const lathe_status status = lt_bind(device, steps[i].plan, &steps[i].args, &bound[i]);
        if (!status.code) continue;
        free(bound);
        return FAIL(status.code, "step %zu: %s", i, status.message);
    }
    return lt_sequence_adopt(device, bound, count, sequence);
}

lathe_status lathe_sequence_run(struct lathe_stream *stream, struct lathe_sequence *sequence) {
    REQUIRE(stream);
    REQUIRE(sequence);
    if (stream->device != sequence->device) return FAIL(LATHE_BAD_ARGUMENT, "sequence is not on the stream's device");
    if (sequence->recording) return stream->device->backend->replay(stream, sequence->recording);
    return enqueue_steps(stream, sequence);
}

lathe_status lt_sequence_device_time(struct lathe_stream *stream, struct lathe_sequence *sequence, double *seconds) {
    const double start = lt_now();
    TRY(lathe_sequence_run(stream, sequence));
    TRY(lathe_stream_wait(stream));
    *seconds = lt_now() - start;
    return sequence->recording ? stream->device->backend->elapsed(sequence->recording, seconds) : lt_ok();
}

void lathe_sequence_destroy(struct lathe_sequence *sequence) {
    if (!sequence) return;
    if (sequence->recording) sequence->device->backend->stream_destroy(sequence->recording);
    free(sequence->steps);
    free(sequence);
}
