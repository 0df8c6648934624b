/* The push constants of every kernel, in words that both C and GLSL understand. Lengths live here and not in
 * specialisation constants, so that a new input size needs no new pipeline. */
#ifndef LATHE_VULKAN_SHADERS_ARGUMENTS_H
#define LATHE_VULKAN_SHADERS_ARGUMENTS_H

struct arguments {
    uint64_t x, w, y, residual;
    uint64_t extra; /* a bias that is apart from w, or the scales of packed columns */
    uint32_t first_workgroup;
    float slope;
    uint32_t batch;
    uint32_t first, count;         /* the positions, over the whole batch, that this pass covers */
    uint32_t first_row, row_count; /* and its rows */
    /* Depth, height and width, as struct form_axis has them. */
    int32_t in_size[3], out_size[3], pad[3], extent[3];
    /* To divide by multiplying: 2^32 over the volume, the height and the width of the grid that a kernel walks. */
    uint32_t reciprocal[3];
};

/* Without device addresses, a kernel gets a tag above an offset: see bindings.glsl. It only reads x, and only writes y.
 */
#define OFFSET_BITS 30
#define TAG_W 0
#define TAG_X_OR_Y 1
#define TAG_RESIDUAL 2
#define TAG_EXTRA 3

#endif
