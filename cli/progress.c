#include "progress.h"

#include <stdio.h>
#include <unistd.h>

#define ERASE_LINE "\r\033[K"
/* A line that has wrapped could not be erased. */
#define WITHOUT_WRAPPING(text) "\033[?7l" text "\033[?7h"

void progress_draw(void *progress, double fraction) {
    if (!isatty(STDERR_FILENO)) return;
    static const char full[] = "########################";
    const struct progress *now = progress;
    const double share = ((double)now->done + fraction) / (double)now->total;
    const int width = sizeof full - 1;
    (void)fprintf(stderr, ERASE_LINE WITHOUT_WRAPPING("[%-*.*s] %3.0f%%  %s  %s"), width, (int)(share * width), full,
                  100 * share, now->device, now->activity);
}

void progress_erase(void) {
    if (isatty(STDERR_FILENO)) (void)fputs(ERASE_LINE, stderr);
}
