#version 460
// elementwise; and with GATHER, copy and upscale, whose steps in x are `batch` for a channel and `in_size` for the axes.
#extension GL_GOOGLE_include_directive : require
#include "common.glsl"
#include "number.glsl"
#include "form.glsl"
#include "runs.glsl"

vec4 gather(uint plane, uint run_in_plane) {
    uvec3 at = uvec3(point_of(run_in_plane, out_size())) * uvec3(1, 1, RUN);
    uint64_t row = uint64_t(plane) * args.batch + uint64_t(at.x / PHASES_D) * uint(args.in_size[0]) +
                   uint64_t(at.y / PHASES_H) * uint(args.in_size[1]);
    vec4 values;
    UNROLLED(j, RUN) values[j] = load_number(X_TYPE, args.x + (row + uint64_t((at.z + j) / PHASES_W) * uint(args.in_size[2])) * X_BYTES);
    return values;
}

void main() {
    uint run = workgroup_index() * THREADS + gl_LocalInvocationID.x, plane = run;
    if (run >= args.count) return;
    uint run_in_plane = take_grid(plane, out_size());
    finish_run(run, plane, GATHER ? gather(plane, run_in_plane) : load_run(X_TYPE, args.x, run) * parameter());
}
