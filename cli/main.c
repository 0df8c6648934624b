#include "cases.h"
#include "devices.h"
#include "matrix.h"
#include "tune.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Checking makes thousands of short parallel runs and times none. Beside another busy process, threads that spin while
 * they wait would make each of them cost a time slice. OpenMP reads this setting only as the program loads. */
static void restart_without_spinning(char **argv) {
    if (!getenv("OMP_WAIT_POLICY") && !setenv("OMP_WAIT_POLICY", "passive", 0)) execvp(argv[0], argv);
}

int main(int argc, char **argv) {
    if (argc > 1 && !strcmp(argv[1], "check")) restart_without_spinning(argv);
    struct options options = options_parse(argc, argv);
    struct suites suites = suites_load(&options);
    bool fine = true;
    switch (options.command) {
    case COMMAND_DEVICES: devices_print(&options); break;
    case COMMAND_LIST: suites_print(&suites, options.format); break;
    case COMMAND_BENCH:
    case COMMAND_CHECK: fine = matrix_run(&options, &suites); break;
    case COMMAND_TUNE: fine = tune_run(&options, &suites); break;
    }
    suites_free(&suites);
    options_free(&options);
    return fine ? EXIT_SUCCESS : EXIT_FAILURE;
}
