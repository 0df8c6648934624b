/* How a program ends early. The library returns every failure; a program can say so and stop. */
#ifndef LATHE_CLI_FATAL_H
#define LATHE_CLI_FATAL_H

#include <err.h>
#include <lathe/lathe.h>
#include <stdlib.h>

enum { EXIT_BAD_INPUT = 2 };

static inline void must(lathe_status status) {
    if (status.code != LATHE_OK)
        errx(status.code == LATHE_BAD_ARGUMENT ? EXIT_BAD_INPUT : EXIT_FAILURE, "%s", status.message);
}

static inline void *allocated(void *memory) {
    if (!memory) errx(EXIT_FAILURE, "the host is out of memory");
    return memory;
}

static inline void *zeroed(size_t count, size_t size) { return allocated(calloc(count ? count : 1, size)); }

#endif
