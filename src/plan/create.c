/* The public calls that make plans. Wisdom keeps each kind of problem apart, so a thread that takes all the requests of
 * one kind, in order, makes just the plans that one call after another would, and compiles nothing twice. */
#include "base/clock.h"
#include "base/hash.h"
#include "base/status.h"
#include "plan/choose.h"
#include "plan/plan.h"

#include <stdlib.h>
#include <string.h>

struct order {
    struct lathe_plan_options options;
    struct task task;
    struct subject subject;
};

static lathe_status take_order(struct lathe_device *device, const struct lathe_problem *problem,
                               const struct lathe_plan_options *options, struct order *order) {
    REQUIRE(problem);
    order->options = options ? *options : lathe_plan_defaults();
    TRY(lt_task(device, problem, &order->options, &order->task));
    return lt_subject(&order->task, &order->options, &order->subject);
}

lathe_status lathe_plan_create(struct lathe_device *device, const struct lathe_problem *problem,
                               const struct lathe_plan_options *options, struct lathe_plan **plan) {
    REQUIRE(plan);
    *plan = NULL;
    REQUIRE(device);
    struct order order;
    TRY(take_order(device, problem, options, &order));
    return lt_choose(&order.subject, plan);
}

struct batch {
    struct lathe_device *device;
    struct lathe_plan_request *requests;
    size_t count;
    _Atomic bool lost; /* then nothing more is tried, or it would share the blame */
};

static void serve(struct batch *batch, struct lathe_plan_request *request, bool in_company) {
    const double start = lt_now();
    struct order order;
    request->status = batch->lost ? FAIL(LATHE_DEVICE_LOST, "the device was lost while another plan was made")
                                  : take_order(batch->device, request->problem, request->options, &order);
    order.subject.in_company = in_company;
    if (!request->status.code) request->status = lt_choose(&order.subject, &request->plan);
    if (request->status.code == LATHE_DEVICE_LOST) batch->lost = true;
    request->seconds += lt_now() - start;
}

/* 0 for a request that must wait its turn: timing needs the device to itself. */
static uint64_t kind_of(struct lathe_device *device, const struct lathe_plan_request *request) {
    struct order order;
    if (take_order(device, request->problem, request->options, &order).code || order.options.effort != LATHE_ESTIMATE)
        return 0;
    return lt_hash(0, order.subject.kind, strlen(order.subject.kind));
}

static void serve_side_by_side(struct batch *batch) {
    uint64_t *kinds = calloc(batch->count, sizeof *kinds);
    if (!kinds) return;
    for (size_t i = 0; i < batch->count; i++) kinds[i] = kind_of(batch->device, &batch->requests[i]);
#pragma omp parallel for schedule(dynamic)
    for (size_t leader = 0; leader < batch->count; leader++) {
        size_t first = 0;
        while (kinds[first] != kinds[leader]) first++;
        if (first < leader || !kinds[leader]) continue;
        for (size_t i = leader; i < batch->count; i++)
            if (kinds[i] == kinds[leader]) serve(batch, &batch->requests[i], true);
    }
    free(kinds);
}

lathe_status lathe_plan_create_many(struct lathe_device *device, struct lathe_plan_request *requests, size_t count) {
    if (count) REQUIRE(requests);
    for (size_t i = 0; i < count; i++)
        requests[i] = (struct lathe_plan_request){requests[i].problem, requests[i].options};
    REQUIRE(device);
    struct batch batch = {device, requests, count};
    /* Where nothing is compiled, verifying is all the work, and that needs every thread to try a kernel's own. */
    if (count > 1 && device->backend->trace) serve_side_by_side(&batch);
    lathe_status first_failure = lt_ok();
    for (size_t i = 0; i < count; i++) {
        struct lathe_plan_request *request = &requests[i];
        const bool settled = request->plan || (request->status.code && request->status.code != LATHE_OUT_OF_MEMORY);
        if (!settled) serve(&batch, request, false);
        if (!first_failure.code) first_failure = request->status;
    }
    return first_failure;
}
