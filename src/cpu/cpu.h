/* The CPU back end. */
#ifndef LATHE_CPU_CPU_H
#define LATHE_CPU_CPU_H

#include "device/device.h"

extern const struct backend lt_cpu_backend;

#endif
