/* The one-call form, on the public calls alone. */
#include "base/status.h"
#include "plan/weights.h"

struct call {
    struct lathe_stream *stream;
    struct lathe_plan *plan;
    struct lathe_weights *weights;
    struct lathe_buffer *x, *w, *bias, *residual, *y, *scratch;
};

/* Leaves the buffer NULL for a tensor that the problem lacks. */
static lathe_status upload(struct lathe_stream *stream, struct lathe_bytes bytes, struct lathe_buffer **buffer) {
    if (!bytes.size) return lt_ok();
    TRY(lathe_buffer_create(stream->device, bytes.size, buffer));
    return lathe_buffer_write(stream, *buffer, 0, bytes.data, bytes.size);
}

static lathe_status compute(struct lathe_device *device, const struct lathe_problem *problem,
                            const struct lathe_host_args *host, struct call *call) {
    struct lathe_shape shape;
    TRY(lathe_problem_shape(problem, &shape));
    TRY(lt_check_bytes("x", host->x, shape.x_bytes));
    TRY(lt_check_bytes("w", host->w, shape.w_bytes));
    TRY(lt_check_bytes("bias", host->bias, shape.bias_bytes));
    TRY(lt_check_bytes("residual", host->residual, problem->residual ? shape.y_bytes : 0));
    TRY(lt_check_bytes("y", (struct lathe_bytes){host->y, host->y_size}, shape.y_bytes));

    TRY(lathe_plan_create(device, problem, NULL, &call->plan));
    TRY(lathe_stream_create(device, &call->stream));
    if (call->plan->task.problem.packed) {
        TRY(lathe_weights_pack(call->plan, host->w, host->bias, &call->weights));
    } else {
        TRY(upload(call->stream, host->w, &call->w));
        TRY(upload(call->stream, host->bias, &call->bias));
    }
    TRY(upload(call->stream, host->x, &call->x));
    TRY(upload(call->stream, host->residual, &call->residual));
    TRY(lathe_buffer_create(device, shape.y_bytes, &call->y));
    TRY(lathe_buffer_create(device, call->plan->info.scratch_bytes, &call->scratch));
    const struct lathe_args args = {call->x,        call->y, call->weights, call->scratch,
                                    call->residual, call->w, call->bias};
    TRY(lathe_run(call->stream, call->plan, &args));
    return lathe_buffer_read(call->stream, call->y, 0, host->y, shape.y_bytes);
}

lathe_status lathe_compute(struct lathe_device *device, const struct lathe_problem *problem,
                           const struct lathe_host_args *args) {
    REQUIRE(device);
    REQUIRE(args);
    struct call call = {0};
    const lathe_status status = compute(device, problem, args, &call);
    lathe_stream_destroy(call.stream);
    struct lathe_buffer *const buffers[] = {call.x, call.w, call.bias, call.residual, call.y, call.scratch};
    for (size_t i = 0; i < sizeof buffers / sizeof(struct lathe_buffer *); i++) lathe_buffer_destroy(buffers[i]);
    lathe_weights_destroy(call.weights);
    lathe_plan_destroy(call.plan);
    return status;
}
