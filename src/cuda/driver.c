#include "cuda/driver.h"

#include <dlfcn.h>

#define LIBRARY "libcuda.so.1"

lathe_status lt_cu_load(struct driver *driver) {
    /* The driver leaves threads and exit handlers behind, so its code must stay mapped. */
    *driver = (struct driver){.library = dlopen(LIBRARY, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE)};
    if (!driver->library) return FAIL(LATHE_UNSUPPORTED, "NVIDIA's driver, " LIBRARY ", is not installed");
    bool complete = true;
#define FIND(name) complete &= (driver->name = dlsym(driver->library, SYMBOL_OF(cu##name))) != NULL;
    DRIVER_FUNCTIONS(FIND)
#undef FIND
    if (complete) TRY(DRIVER(driver, DriverGetVersion, &driver->version));
    if (driver->version / 1000 < CUDA_VERSION / 1000)
        return FAIL(LATHE_UNSUPPORTED, "NVIDIA's driver is too old: this build needs one for CUDA %d",
                    CUDA_VERSION / 1000);
    lathe_status status = DRIVER(driver, Init, 0);
    if (status.code) status.code = LATHE_UNSUPPORTED; /* as in a container that was given no GPU */
    return status;
}

void lt_cu_unload(struct driver *driver) {
    if (driver->library) dlclose(driver->library);
}

static enum lathe_code code_of(CUresult result) {
    if (result == CUDA_ERROR_OUT_OF_MEMORY) return LATHE_OUT_OF_MEMORY;
    /* From here on come the faults of a running kernel, after which the context is useless. */
    const bool faulted = result >= CUDA_ERROR_ILLEGAL_ADDRESS && result < CUDA_ERROR_NOT_PERMITTED &&
                         result != CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES;
    if (faulted || result == CUDA_ERROR_ECC_UNCORRECTABLE || result == CUDA_ERROR_UNKNOWN) return LATHE_DEVICE_LOST;
    return result == CUDA_ERROR_INVALID_HANDLE ? LATHE_BAD_ARGUMENT : LATHE_UNSUPPORTED;
}

lathe_status lt_cu_failure(const struct driver *driver, CUresult result, const char *call) {
    const char *text = NULL;
    driver->GetErrorString(result, &text);
    return FAIL(code_of(result), "cu%s: %s (%d)", call, text ? text : "unknown error", (int)result);
}
