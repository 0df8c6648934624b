#include "faulty_solvers.h"

#include "base/number.h"
#include "base/status.h"
#include "reference/reference.h"

#include <signal.h>

int fault_runs[ALL_FAULTS];
int searches;
int64_t last_length;
enum fault only_fault;

static lathe_status copy_weights(const struct task *task, const struct packing *packing, const void *w,
                                 const float *bias, void *packed) {
    (void)task, (void)bias;
    memcpy(packed, w, packing->bytes);
    return lt_ok();
}

static void offer_fault(const struct task *task, struct offers *offers, enum fault fault, double seconds) {
    lt_offer(offers, &(struct offer){{fault}, seconds, sizeof(float), {copy_weights, (int64_t)task->shape.w_bytes}});
}

static const char *offer_sound(const struct task *task, struct offers *offers) {
    searches += !task->pin;
    offer_fault(task, offers, NO_FAULT, 2);
    return NULL;
}

static const char *offer_faulty(const struct task *task, struct offers *offers) {
    if (only_fault) offer_fault(task, offers, only_fault, 1);
    for (enum fault fault = NO_FAULT + 1; fault < FAULT_COUNT && !only_fault; fault++)
        offer_fault(task, offers, fault, 1);
    return NULL;
}

static float through_f16(float value) { return f16_to_f32(f32_to_f16(value)); }

static float sum_at(const struct form *form, enum fault fault, const float *x, const float *w, int64_t filter,
                    int64_t position) {
    const struct form_axis *axis = &form->axis[WIDTH];
    const bool drops = fault == DROPS_ONE_TERM && filter == form->filters / 3 && position == axis->out / 3;
    float sum = 0;
    for (int64_t term = drops; term < form->channels * axis->taps; term++) {
        const int64_t at = position + term % axis->taps - axis->pad;
        if (at < 0 || at >= axis->in) continue;
        float value = x[term / axis->taps * axis->in + at];
        if (fault == ROUNDS_X_TO_F16) value = through_f16(value);
        if (fault == ROUNDS_X_TO_BF16) value = bf16_to_f32(f32_to_bf16(value));
        sum += w[filter * form->channels * axis->taps + term] * value;
        if (fault == SUMS_IN_F16) sum = through_f16(sum);
    }
    return sum;
}

static lathe_status enqueue(struct lathe_stream *stream, const struct lathe_plan *plan,
                            const struct operands *operands) {
    (void)stream;
    const struct form *form = &plan->task.form;
    const enum fault fault = plan->offer.knob[0];
    const float *x = host_pointer(operands->x), *w = host_pointer(operands->w);
    float *y = host_pointer(operands->y), *scratch = host_pointer(operands->scratch);
    fault_runs[fault]++;
    last_length = form->axis[WIDTH].in;
    if (fault == WRITES_NOTHING) return lt_ok();
    if (fault == LOSES_THE_DEVICE) return FAIL(LATHE_DEVICE_LOST, "the device is lost");
    if (fault == IS_KILLED || fault == IS_INTERRUPTED) (void)raise(fault == IS_KILLED ? SIGKILL : SIGINT);
    if (fault == FAILS_WHEN_TIMED && fault_runs[fault] > VERIFYING_RUNS)
        return lt_ok(); /* which makes it the fastest */

    const int64_t length = form->positions, count = form->filters * length;
    for (int64_t i = 0; i < count; i++) {
        if (fault == SKIPS_AN_EDGE && i % length == length - 1) continue;
        const float sum = sum_at(form, fault, x, w, i / length, i % length) + (fault == ADDS_TO_OLD_Y ? y[i] : 0);
        y[i] = fault == FORGETS_THE_ACTIVATION ? sum : (float)lt_reference_activate(&plan->task.problem, sum);
    }
    if (fault == READS_AFTER_X) y[count - 1] += 0 * x[plan->task.shape.x_bytes / sizeof *x];
    if (fault == FAILS_ONE_RUN_IN_TEN && fault_runs[fault] % 10 == 0) y[count / 2] += 1;
    if (fault == WRITES_AFTER_Y) y[count] = 0;
    if (fault == WRITES_BEFORE_Y) y[-1] = 0;
    scratch[fault == WRITES_AFTER_SCRATCH] = 0;
    return lt_ok();
}

static lathe_status prepare(struct lathe_plan *plan) {
    return plan->offer.knob[0] == DOES_NOT_BUILD ? FAIL(LATHE_UNSUPPORTED, "the compiler gave up") : lt_ok();
}

static const struct solver sound = {"sound", FAMILY_DENSE, true, {"fault"}, .offer = offer_sound, .enqueue = enqueue};
static const struct solver faulty = {"faulty",           FAMILY_DENSE,      false, {"fault"}, .offer = offer_faulty,
                                     .prepare = prepare, .enqueue = enqueue};

void use_faulty_solvers(struct lathe_device *device) {
    static const struct solver *const solvers[] = {&faulty, &sound, NULL};
    /* These compute as they are enqueued, so a recording of them would hold nothing. */
    static struct backend unrecorded;
    unrecorded = *device->backend;
    unrecorded.record = NULL;
    device->backend = &unrecorded;
    device->solvers = solvers;
}
