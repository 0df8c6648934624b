/* A progress bar on standard error, drawn only if that is a terminal. */
#ifndef LATHE_CLI_PROGRESS_H
#define LATHE_CLI_PROGRESS_H

#include <stddef.h>

struct progress {
    size_t done, total; /* cases */
    const char *device, *activity;
};

/* `fraction` is of the case in hand. The signature is that of a survey's callback. */
void progress_draw(void *progress, double fraction);

/* Frees the line for other output. */
void progress_erase(void);

#endif
