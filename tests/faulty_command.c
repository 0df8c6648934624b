/* Linked into the command with --wrap, this gives its devices the faulty solvers, to show what it does about them.
 * LATHE_TEST_FAULT=kill or interrupt leaves only the fault that ends the process in that way. */
#include "faulty_solvers.h"

#include <stdlib.h>
#include <string.h>

typedef lathe_status open_device(const char *name, const struct lathe_device_options *options,
                                 struct lathe_device **device);
open_device open_really __asm__("__real_lathe_device_open");
open_device open_with_faults __asm__("__wrap_lathe_device_open");

lathe_status open_with_faults(const char *name, const struct lathe_device_options *options,
                              struct lathe_device **device) {
    const lathe_status status = open_really(name, options, device);
    if (status.code == LATHE_OK) use_faulty_solvers(*device);
    const char *fault = getenv("LATHE_TEST_FAULT");
    if (fault) only_fault = strcmp(fault, "interrupt") ? IS_KILLED : IS_INTERRUPTED;
    return status;
}
