/* A layer between the library and the real driver, put there by linking with --wrap=dlsym. It counts calls, makes them
 * fail, and makes the device a lesser one. */
#ifndef LATHE_TESTS_MOCK_DRIVER_H
#define LATHE_TESTS_MOCK_DRIVER_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

extern struct mock {
    /* What the test sets. */
    void (*lower)(VkPhysicalDeviceProperties *properties);
    uint64_t largest_allocation; /* 0 for the driver's own */
    long doomed_call;            /* of those that may run out of memory, counting from 1; 0 for none */
    long lost_from;              /* the same, of submits and waits: that one and all later ones lose the device */
    bool bare;                   /* Vulkan 1.1, with no optional feature at all */
    bool breaks_next_pipeline;
    bool awaits_company; /* the first pipeline waits some seconds for a second to be started */

    /* What it finds. */
    atomic_long fallible_calls, queue_calls, objects;
    atomic_long pipelines, pipelines_without_cache, submits, dispatches;
    _Atomic uint32_t widest_dispatch;
    size_t cache_bytes_given;
    bool asked_for_portable_drivers, had_company;
} mock;

#endif
