// The public headers are C++ too, and the shared library links under their names.
#include <lathe/measure.h>

int main() {
    lathe_problem problem = lathe_problem_defaults(LATHE_MATMUL);
    problem.m = 1, problem.n = 1, problem.k = 2;
    const float x[] = {3, 4}, w[] = {10, 1};
    float y = 0;
    lathe_host_args args{};
    args.x = {x, sizeof x};
    args.w = {w, sizeof w};
    args.y = &y;
    args.y_size = sizeof y;

    lathe_device *device = nullptr;
    const bool computed = lathe_device_open("cpu", nullptr, &device).code == LATHE_OK &&
                          lathe_compute(device, &problem, &args).code == LATHE_OK;
    lathe_device_close(device);
    return computed && y == 34 && lathe_survey_defaults().timed ? 0 : 1;
}
