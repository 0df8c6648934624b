/* The command line. */
#ifndef LATHE_CLI_OPTIONS_H
#define LATHE_CLI_OPTIONS_H

#include "random_problem.h"
#include "sheet.h"

#include <lathe/measure.h>

enum command { COMMAND_DEVICES, COMMAND_LIST, COMMAND_BENCH, COMMAND_CHECK, COMMAND_TUNE };

enum { MAX_FEATURES = 32 };

/* They point into argv. */
struct words {
    const char **word;
    size_t count;
};

struct options {
    enum command command;
    enum format format;

    struct words inputs; /* suite files and problems */
    struct words cases;  /* if there are any, only the cases of these names */
    char *overrides;
    size_t random;
    enum random_family family;

    struct words devices;
    struct lathe_device_options device;
    uint32_t ablate[MAX_FEATURES];
    size_t ablate_count;

    struct lathe_survey_options survey;
    const char *wisdom; /* NULL for the usual folder */
    uint64_t budget;    /* in seconds; 0 for none */
    bool all, chain, probe;
};

/* Ends the program after --help, --version or a mistake. */
struct options options_parse(int argc, char **argv);
void options_free(struct options *options);

#endif
