#include "cases.h"
#include "devices.h"
#include "matrix.h"
#include "tune.h"

#include <stdlib.h>

int main(int argc, char **argv) {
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
