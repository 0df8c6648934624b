/* The one place that knows every back end. */
#include "base/arith.h"
#include "base/status.h"
#include "cpu/cpu.h"
#ifdef LATHE_HAS_CUDA
#include "cuda/backend.h"
#endif
#ifdef LATHE_HAS_VULKAN
#include "vulkan/backend.h"
#endif

#include <stdlib.h>
#include <string.h>
#include <strings.h>

static const struct backend *const backends[] = {
    &lt_cpu_backend,
#ifdef LATHE_HAS_VULKAN
    &lt_vulkan_backend,
#endif
#ifdef LATHE_HAS_CUDA
    &lt_cuda_backend,
#endif
};

const char *lathe_version(void) { return LATHE_VERSION; }

lathe_status lathe_device_list(struct lathe_device_info *infos, size_t capacity, size_t *count) {
    REQUIRE(count);
    if (capacity) REQUIRE(infos);
    *count = 0;
    for (size_t b = 0; b < COUNT_OF(backends); b++) {
        const size_t room = capacity > *count ? capacity - *count : 0;
        size_t found = 0;
        TRY(backends[b]->list(room ? infos + *count : NULL, room, &found));
        *count += found;
    }
    return lt_ok();
}

lathe_status lathe_device_open(const char *name, const struct lathe_device_options *options,
                               struct lathe_device **device) {
    enum { MAX_THREADS = 4096, MAX_INDEX_DIGITS = 4 };
    REQUIRE(device);
    *device = NULL;
    if (!name) name = "cpu";
    struct lathe_device_options chosen = options ? *options : (struct lathe_device_options){0};
    chosen.without = with_dependent_features(chosen.without);
    if (chosen.threads > MAX_THREADS)
        return FAIL(LATHE_BAD_ARGUMENT, "threads=%u: must be at most %d", chosen.threads, MAX_THREADS);

    const size_t length = strcspn(name, ":");
    int index = -1;
    if (name[length]) {
        const char *number = name + length + 1;
        const size_t digits = strspn(number, "0123456789");
        if (!digits || digits > MAX_INDEX_DIGITS || number[digits])
            return FAIL(LATHE_BAD_ARGUMENT, "device=%s: a number must follow the colon", name);
        index = (int)strtol(number, NULL, 10);
    }
    for (size_t b = 0; b < COUNT_OF(backends); b++)
        if (strlen(backends[b]->name) == length && !strncasecmp(name, backends[b]->name, length))
            return backends[b]->open(index, &chosen, device);
    const size_t count = COUNT_OF(backends);
    return FAIL(LATHE_BAD_ARGUMENT, "device=%s: this build has cpu%s%s %s%s", name, count > 2 ? ", " : "",
                count > 2 ? backends[count - 2]->name : "", count > 1 ? "and " : "only",
                count > 1 ? backends[count - 1]->name : "");
}
