/* NVIDIA's GPUs from Ampere on, through their driver's own interface. */
#ifndef LATHE_CUDA_BACKEND_H
#define LATHE_CUDA_BACKEND_H

#include "device/device.h"

extern const struct backend lt_cuda_backend;

#endif
