/* One device, used from several threads at once. `make test-threads` runs this under ThreadSanitizer. */
#include "support.h"
#include "tour.h"

#include <pthread.h>

enum { THREADS = 4, ROUNDS = 6 };

struct worker {
    pthread_t thread;
    int index;
    lathe_status status;
    const struct lathe_plan *plan;
    struct lathe_args args;
};

static void run_together(struct worker *workers, void *(*work)(void *worker)) {
    for (int i = 0; i < THREADS; i++) {
        workers[i].index = i;
        assert_int_equal(pthread_create(&workers[i].thread, NULL, work, &workers[i]), 0);
    }
    for (int i = 0; i < THREADS; i++) assert_int_equal(pthread_join(workers[i].thread, NULL), 0);
    for (int i = 0; i < THREADS; i++) assert_ok(workers[i].status);
}

static void *plan_tune_and_save(void *context) {
    struct worker *worker = context;
    struct lathe_plan_options options = lathe_plan_defaults();
    options.candidates = options.runs = 1;
    if (worker->index == 0) options.effort = LATHE_MEASURE;
    for (int round = 0; round < ROUNDS && !worker->status.code; round++) {
        worker->status = tour(tested.device, &options, worker->index ? 40 + 4 * round : 48);
        if (!worker->status.code) worker->status = lathe_wisdom_save(tested.device);
    }
    return NULL;
}

TEST(plans_are_made_tuned_and_saved_at_once) {
    const struct folder folder = folder_create();
    assert_ok(lathe_wisdom_attach(tested.device, folder.path));
    struct worker workers[THREADS] = {0};
    run_together(workers, plan_tune_and_save);
    tear_down_device(NULL);
    folder_remove(&folder);
    set_up_device(NULL);
}

static void *run_on_own_stream(void *context) {
    struct worker *worker = context;
    struct lathe_stream *stream;
    worker->status = lathe_stream_create(tested.device, &stream);
    for (int round = 0; round < 10 * ROUNDS && !worker->status.code; round++)
        worker->status = lathe_run(stream, worker->plan, &worker->args);
    lathe_stream_destroy(stream);
    return NULL;
}

TEST(one_plan_and_its_weights_run_at_once) {
    static const char text[] = "conv c=3 k=5 in=40x50 kernel=3 pad=1";
    const struct lathe_problem problem = parsed(text);
    const struct lathe_shape shape = shape_of(text);
    void *x = test_memory(shape.x_bytes), *w = test_memory(shape.w_bytes);
    assert_ok(lathe_fill_random(&problem, LATHE_TENSOR_W, 1, w, shape.w_bytes));
    const struct lathe_plan *plan = test_plan(text, NULL);
    const struct lathe_weights *weights = test_weights(plan, w, shape.w_bytes);
    struct worker workers[THREADS] = {0};
    const float *alone[THREADS];
    for (int i = 0; i < THREADS; i++) {
        assert_ok(lathe_fill_random(&problem, LATHE_TENSOR_X, i, x, shape.x_bytes));
        const struct lathe_args args = args_for(plan, x, weights);
        alone[i] = run_and_read(plan, &args);
        workers[i] = (struct worker){.plan = plan, .args = args_for(plan, x, weights)};
    }
    run_together(workers, run_on_own_stream);
    for (int i = 0; i < THREADS; i++)
        assert_memory_equal(read_floats(workers[i].args.y, shape.y_bytes), alone[i], shape.y_bytes);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(plans_are_made_tuned_and_saved_at_once),
                                       cmocka_unit_test(one_plan_and_its_weights_run_at_once)};
    return cmocka_run_group_tests(tests, set_up_device, tear_down_device);
}
