#include "plan/weights.h"

#include "base/arith.h"
#include "base/hash.h"
#include "base/number.h"
#include "base/status.h"

#include <stdlib.h>

bool lt_packing_equal(const struct packing *a, const struct packing *b) {
    return a->pack == b->pack && a->bytes == b->bytes && !memcmp(a->parameter, b->parameter, sizeof a->parameter);
}

uint64_t lt_weights_layout_hash(const struct lathe_weights *weights) {
    return lt_hash(weights->packing.bytes, weights->packing.parameter, sizeof weights->packing.parameter);
}

lathe_status lt_pack_into(struct lathe_stream *stream, const struct lathe_plan *plan, const void *w, const float *bias,
                          const struct lathe_buffer *to) {
    const struct packing *packing = &plan->offer.packing;
    if (stream->device->backend->host_memory)
        return packing->pack(&plan->task, packing, w, bias, host_pointer(to->address));
    void *packed = aligned_alloc(BUFFER_ALIGNMENT, round_up(packing->bytes, BUFFER_ALIGNMENT));
    if (!packed) return lt_out_of_memory();
    lathe_status status = packing->pack(&plan->task, packing, w, bias, packed);
    const struct lathe_buffer range = buffer_slice(to, 0, packing->bytes);
    if (!status.code) status = stream->device->backend->write(stream, &range, packed);
    free(packed);
    return status;
}

lathe_status lt_check_bytes(const char *name, struct lathe_bytes bytes, size_t expected) {
    if (bytes.size != expected)
        return FAIL(LATHE_BAD_ARGUMENT, "%s has %zu bytes, but the problem's has %zu", name, bytes.size, expected);
    return expected && !bytes.data ? FAIL(LATHE_BAD_ARGUMENT, "%s is NULL", name) : lt_ok();
}

/* A driver takes longer to make a stream and its staging memory than a small layer takes to pack, and a model has
 * hundreds. So the device keeps a stream for each thread that packs, unless that would keep much memory pinned. */
static lathe_status borrow_stream(struct lathe_device *device, struct lathe_stream **stream) {
    for (int i = 0; i < SPARE_STREAMS; i++)
        if ((*stream = atomic_exchange(&device->spare_streams[i], NULL))) return lt_ok();
    return lathe_stream_create(device, stream);
}

static void return_stream(struct lathe_device *device, struct lathe_stream *stream, bool worth_keeping) {
    for (int i = 0; worth_keeping && stream && i < SPARE_STREAMS; i++)
        stream = atomic_exchange(&device->spare_streams[i], stream);
    lathe_stream_destroy(stream);
}

static lathe_status fill(const struct lathe_plan *plan, const void *w, const float *bias,
                         struct lathe_weights *weights) {
    *weights = (struct lathe_weights){plan->task.problem, plan->offer.packing};
    TRY(lt_buffer_allocate(plan->task.device, weights->packing.bytes, &weights->buffer));
    struct lathe_stream *stream;
    TRY(borrow_stream(plan->task.device, &stream));
    const lathe_status status = lt_pack_into(stream, plan, w, bias, &weights->buffer);
    const bool was_staged = !status.code && !plan->task.device->backend->host_memory;
    return_stream(plan->task.device, stream, was_staged && weights->packing.bytes <= MIB);
    return status;
}

lathe_status lathe_weights_pack(const struct lathe_plan *plan, struct lathe_bytes w, struct lathe_bytes bias,
                                struct lathe_weights **weights) {
    REQUIRE(weights);
    *weights = NULL;
    REQUIRE(plan);
    const struct task *task = &plan->task;
    if (!task->problem.packed) return FAIL(LATHE_BAD_ARGUMENT, "packed=0: pass w and bias to lathe_run as buffers");
    TRY(lt_check_bytes("w", w, task->shape.w_bytes));
    TRY(lt_check_bytes("bias", bias, task->shape.bias_bytes));
    if (!type_is_quantised(task->problem.w_type) && (uintptr_t)w.data % type_bytes(task->problem.w_type))
        return FAIL(LATHE_BAD_ARGUMENT, "w=%p is not aligned to its elements", w.data);
    if (bias.size && (uintptr_t)bias.data % sizeof(float))
        return FAIL(LATHE_BAD_ARGUMENT, "bias=%p is not aligned to its elements", bias.data);

    struct lathe_weights *made = malloc(sizeof *made);
    if (!made) return lt_out_of_memory();
    const lathe_status status = fill(plan, w.data, bias.size ? bias.data : NULL, made);
    if (status.code)
        lathe_weights_destroy(made);
    else
        *weights = made;
    return status;
}

void lathe_weights_destroy(struct lathe_weights *weights) {
    if (weights) lt_buffer_release(&weights->buffer);
    free(weights);
}
