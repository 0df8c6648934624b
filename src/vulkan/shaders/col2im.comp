#version 460
// The second half of a transposed convolution as a matmul. x holds, in f32 and in the problem's layout, what each input
// pixel gives to each (filter, place in the kernel). A thread gathers one output. The bias is at `extra`.
#extension GL_GOOGLE_include_directive : require
#include "common.glsl"
#include "number.glsl"
#include "form.glsl"

const uint KERNEL_VOLUME = KERNEL_D * KERNEL_H * KERNEL_W;

void main() {
    uint index = workgroup_index() * THREADS + gl_LocalInvocationID.x, image = index, pixel, channel;
    if (IS_PLANAR) pixel = take_grid(image, extent());
    channel = take(image, GROUPS * FILTERS);
    if (!IS_PLANAR) pixel = take_grid(image, extent());
    if (image >= args.batch) return;

    ivec3 uncropped = point_of(pixel, extent()) + AXES(CROP), position = uncropped / AXES(PHASES);
    uint phase = flatten(uncropped - position * AXES(PHASES), AXES(PHASES)), pixels = volume(in_size());
    float sum = residual_at(index) + (BIAS ? load_f32(args.extra + uint64_t(channel) * 4) : 0);
    for (uint tap_index = 0; tap_index < ALL_TAPS; tap_index++) {
        ivec3 tap = unflatten(tap_index, AXES(TAPS));
        uint source, place;
        if (!find_pixel(position + tap * AXES(DILATION) - padding(), source) || !find_kernel_index(phase, tap, place)) continue;
        uint64_t column = element_index(image, 0, FILTERS * KERNEL_VOLUME, source, pixels);
        sum += load_f32(args.x + (column + uint64_t(channel * KERNEL_VOLUME + place) * (IS_PLANAR ? pixels : 1)) * 4);
    }
    write_output(index, sum);
}
