/* The pictures of `--format html`, drawn from the same rows as every other format. */
#ifndef LATHE_CLI_REPORT_H
#define LATHE_CLI_REPORT_H

#include "results.h"

/* In place of sheet_end_section: the heading, the matrix, the bars, the roofline, and then the rows. */
void report_section(const struct section *section, const char *heading);

#endif
