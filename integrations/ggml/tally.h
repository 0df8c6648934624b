/* The suite of what the application has run, which goes to the file that LATHE_SUITE names. */
#ifndef LATHE_GGML_TALLY_H
#define LATHE_GGML_TALLY_H

#include <lathe/lathe.h>

/* Without the variable, the other calls do nothing. */
void tally_start(void);
void tally_add(const struct lathe_problem *problem);

/* Writes the file if it lacks a problem. The last counts are written when the process ends. */
void tally_save_news(void);

#endif
