/* The cases that the command line asks for, and `lathe list`. */
#ifndef LATHE_CLI_CASES_H
#define LATHE_CLI_CASES_H

#include "options.h"

struct suites {
    struct suite *suite; /* none is empty */
    size_t count;
};

/* Reads every input before anything runs, so that a mistake in the last costs no time. */
struct suites suites_load(const struct options *options);
void suites_print(const struct suites *suites, enum format format);
void suites_free(struct suites *suites);

/* Fills in the cells that say which case a row is about. */
void row_case(json_t *row, const struct suite_case *item);

#endif
