#ifndef LATHE_CUDA_PROBE_H
#define LATHE_CUDA_PROBE_H

#include "device/device.h"

/* The entry of struct backend. */
lathe_status lt_cu_probe(struct lathe_device *device, struct lathe_ceilings *ceilings);

#endif
