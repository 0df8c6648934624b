/* The Vulkan back end. This header needs none of Vulkan's own. */
#ifndef LATHE_VULKAN_BACKEND_H
#define LATHE_VULKAN_BACKEND_H

#include "device/device.h"

extern const struct backend lt_vulkan_backend;

#endif
