/* `lathe bench` and `lathe check`: every case on every device, with every solver. */
#ifndef LATHE_CLI_MATRIX_H
#define LATHE_CLI_MATRIX_H

#include "cases.h"

/* False after a wrong result or a failure, or if nothing could run. */
bool matrix_run(const struct options *options, const struct suites *suites);

#endif
