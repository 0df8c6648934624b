// A linear layer with a ReLU, from C++. usage: linear [DEVICE]
#include <iostream>
#include <lathe/lathe.h>
#include <memory>
#include <stdexcept>
#include <vector>

namespace {

void check(const lathe_status &status) {
    if (status.code != LATHE_OK) throw std::runtime_error(status.message);
}

using Device = std::unique_ptr<lathe_device, decltype(&lathe_device_close)>;

Device open_device(const char *name) {
    lathe_device *device = nullptr;
    check(lathe_device_open(name, nullptr, &device));
    return {device, lathe_device_close};
}

lathe_bytes bytes_of(const std::vector<float> &values) { return {values.data(), values.size() * sizeof(float)}; }

} // namespace

int main(int argc, char **argv) try {
    const std::vector<float> x = {1, 2}, w = {1, 1, 2, -3, 0, 2}, bias = {1, 0, 1};
    std::vector<float> y(bias.size());

    lathe_problem layer = lathe_problem_defaults(LATHE_MATMUL);
    layer.m = 3;
    layer.n = 1;
    layer.k = 2;
    layer.bias = true;
    layer.activation = LATHE_RELU;

    lathe_host_args args{};
    args.x = bytes_of(x);
    args.w = bytes_of(w);
    args.bias = bytes_of(bias);
    args.y = y.data();
    args.y_size = bytes_of(y).size;
    check(lathe_compute(open_device(argc > 1 ? argv[1] : "cpu").get(), &layer, &args));
    std::cout << y[0] << ' ' << y[1] << ' ' << y[2] << '\n';
} catch (const std::exception &error) {
    std::cerr << error.what() << '\n';
    return 1;
}
