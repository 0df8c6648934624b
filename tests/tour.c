#include "tour.h"

#include "base/status.h"
#include "support.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

enum { MAX_LENGTH = 64 };

struct belongings {
    struct lathe_stream *stream;
    struct lathe_plan *plan;
    struct lathe_weights *weights;
    struct lathe_buffer *x, *y, *scratch;
    struct lathe_sequence *sequence;
};

/* The filter makes 2 x[i] + x[i + 1], which is 3 i + 1 the first time round, and 9 i + 6 the second. */
static lathe_status walk(struct lathe_device *device, const struct lathe_plan_options *options, int length,
                         struct belongings *own) {
    static const float w[] = {2, 1};
    float values[MAX_LENGTH];
    for (int i = 0; i < length; i++) values[i] = (float)i;
    const size_t size = length * sizeof *values;
    struct lathe_problem problem;
    TRY(lathe_problem_parse("conv c=1 k=1 in=8 kernel=2 pad_end=1", &problem));
    problem.in[0] = length;

    TRY(lathe_stream_create(device, &own->stream));
    TRY(lathe_plan_create(device, &problem, options, &own->plan));
    TRY(lathe_weights_pack(own->plan, (struct lathe_bytes){w, sizeof w}, (struct lathe_bytes){0}, &own->weights));
    TRY(lathe_buffer_create(device, size, &own->x));
    TRY(lathe_buffer_create(device, size, &own->y));
    TRY(lathe_buffer_create(device, lathe_plan_describe(own->plan)->scratch_bytes, &own->scratch));
    TRY(lathe_buffer_write(own->stream, own->x, 0, values, size));
    TRY(lathe_run(own->stream, own->plan, &(struct lathe_args){own->x, own->y, own->weights, own->scratch}));
    const struct lathe_step back = {own->plan, {own->y, own->x, own->weights, own->scratch}};
    TRY(lathe_sequence_create(device, &back, 1, &own->sequence));
    TRY(lathe_sequence_run(own->stream, own->sequence));
    TRY(lathe_buffer_read(own->stream, own->x, 0, values, size));
    for (int i = 0; i < length - 2; i++)
        if (!(values[i] > (float)(9 * i) + 5.9F && values[i] < (float)(9 * i) + 6.1F))
            return FAIL(LATHE_WRONG_RESULT, "y[%d] is %g", i, values[i]);
    return lt_ok();
}

lathe_status tour(struct lathe_device *device, const struct lathe_plan_options *options, int length) {
    struct belongings own = {0};
    const lathe_status status = walk(device, options, length, &own);
    lathe_stream_destroy(own.stream);
    lathe_sequence_destroy(own.sequence);
    lathe_buffer_destroy(own.scratch);
    lathe_buffer_destroy(own.y);
    lathe_buffer_destroy(own.x);
    lathe_weights_destroy(own.weights);
    lathe_plan_destroy(own.plan);
    return status;
}

lathe_status tour_from_scratch(const struct lathe_plan_options *options, const char *folder) {
    struct lathe_device *device;
    TRY(lathe_device_open(getenv("LATHE_TEST_DEVICE"), NULL, &device));
    lathe_status status = folder ? lathe_wisdom_attach(device, folder) : lt_ok();
    if (!status.code) status = tour(device, options, MAX_LENGTH);
    lathe_device_close(device);
    return status;
}

struct folder folder_create(void) {
    struct folder folder = {"wisdom-XXXXXX"};
    assert_non_null(mkdtemp(folder.path));
    return folder;
}

void folder_remove(const struct folder *folder) {
    DIR *listing = opendir(folder->path);
    assert_non_null(listing);
    for (const struct dirent *entry; (entry = readdir(listing));)
        (void)unlinkat(dirfd(listing), entry->d_name, entry->d_type == DT_DIR ? AT_REMOVEDIR : 0);
    closedir(listing);
    assert_int_equal(rmdir(folder->path), 0);
}
