/* Small kernels that find out about the device itself. */
#ifndef LATHE_VULKAN_PROBE_H
#define LATHE_VULKAN_PROBE_H

#include "vulkan/gpu.h"

/* Fills in gpu->lanes. If the answer makes no sense, it switches the matrix cores off. */
lathe_status lt_vk_learn_lane_order(struct gpu *gpu);

/* The entries of struct backend. */
lathe_status lt_vk_pulse(struct lathe_stream *stream, double *seconds);
lathe_status lt_vk_probe(struct lathe_device *device, struct lathe_ceilings *ceilings);

#endif
