/* Smooths a signal with a three-tap filter. usage: smooth [DEVICE] */
#include <lathe/lathe.h>
#include <stdio.h>
#include <stdlib.h>

static void check(lathe_status status) {
    if (status.code == LATHE_OK) return;
    (void)fprintf(stderr, "%s\n", status.message);
    exit(EXIT_FAILURE);
}

int main(int argc, char **argv) {
    const float signal[8] = {1, 2, 3, 4, 5, 6, 7, 8}, filter[3] = {0.25F, 0.5F, 0.25F};
    float smooth[6];

    struct lathe_device *device;
    struct lathe_stream *stream;
    check(lathe_device_open(argc > 1 ? argv[1] : "cpu", NULL, &device));
    check(lathe_stream_create(device, &stream));

    /* Once, when the model loads. */
    struct lathe_problem layer;
    struct lathe_plan *plan;
    struct lathe_weights *weights;
    struct lathe_buffer *x, *y, *scratch;
    check(lathe_problem_parse("conv c=1 k=1 in=8 kernel=3", &layer));
    check(lathe_plan_create(device, &layer, NULL, &plan));
    check(lathe_weights_pack(plan, (struct lathe_bytes){filter, sizeof filter}, (struct lathe_bytes){0}, &weights));
    check(lathe_buffer_create(device, sizeof signal, &x));
    check(lathe_buffer_create(device, sizeof smooth, &y));
    check(lathe_buffer_create(device, lathe_plan_describe(plan)->scratch_bytes, &scratch));

    /* For each input. */
    check(lathe_buffer_write(stream, x, 0, signal, sizeof signal));
    check(lathe_run(stream, plan, &(struct lathe_args){.x = x, .y = y, .weights = weights, .scratch = scratch}));
    check(lathe_buffer_read(stream, y, 0, smooth, sizeof smooth));
    for (int i = 0; i < 6; i++) printf("%.3g%c", smooth[i], i < 5 ? ' ' : '\n');

    lathe_stream_destroy(stream);
    lathe_buffer_destroy(scratch);
    lathe_buffer_destroy(y);
    lathe_buffer_destroy(x);
    lathe_weights_destroy(weights);
    lathe_plan_destroy(plan);
    lathe_device_close(device);
    return EXIT_SUCCESS;
}
