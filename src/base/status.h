/* Making and passing on a lathe_status. */
#ifndef LATHE_BASE_STATUS_H
#define LATHE_BASE_STATUS_H

#include <lathe/lathe.h>
#include <stdio.h>

static inline lathe_status lt_ok(void) { return (lathe_status){.code = LATHE_OK}; }

/* The message takes printf's arguments. A macro, so that static analysis sees which code comes back. */
#define FAIL(failure, ...)                                                                                             \
    __extension__({                                                                                                    \
        lathe_status made_ = {.code = (failure)};                                                                      \
        (void)snprintf(made_.message, sizeof made_.message, __VA_ARGS__);                                              \
        made_;                                                                                                         \
    })

static inline lathe_status lt_out_of_memory(void) {
    return (lathe_status){LATHE_OUT_OF_MEMORY, "the host is out of memory"};
}

/* Returns a failure to the caller. */
#define TRY(call)                                                                                                      \
    do {                                                                                                               \
        const lathe_status tried_ = (call);                                                                            \
        if (tried_.code != LATHE_OK) return tried_;                                                                    \
    } while (0)

/* Refuses a NULL argument by name. */
#define REQUIRE(pointer)                                                                                               \
    do {                                                                                                               \
        if (!(pointer)) return (lathe_status){LATHE_BAD_ARGUMENT, #pointer " is NULL"};                                \
    } while (0)

#endif
