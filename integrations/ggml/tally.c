#include "tally.h"

#include "host.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

struct line {
    struct line *next;
    const char *family;
    int32_t count;
    char problem[LATHE_PROBLEM_TEXT_SIZE];
};

static struct {
    pthread_mutex_t lock;
    char *path;
    struct line *lines;
    bool has_news, has_failed;
} tally = {PTHREAD_MUTEX_INITIALIZER};

void tally_start(void) {
    const char *path = getenv("LATHE_SUITE");
    if (path && *path) tally.path = strdup(path);
}

void tally_add(const struct lathe_problem *problem) {
    if (!tally.path) return;
    struct line met = {0};
    struct lathe_shape shape;
    if (lathe_problem_print(problem, met.problem).code || lathe_problem_shape(problem, &shape).code) return;
    met.family = shape.family;
    pthread_mutex_lock(&tally.lock);
    struct line **link = &tally.lines;
    while (*link && strcmp((*link)->problem, met.problem) != 0) link = &(*link)->next;
    if (!*link && (*link = malloc(sizeof met))) {
        **link = met;
        tally.has_news = true;
    }
    if (*link && (*link)->count < INT32_MAX) (*link)->count++;
    pthread_mutex_unlock(&tally.lock);
}

static void save(bool only_news) {
    if (!tally.path) return;
    pthread_mutex_lock(&tally.lock);
    if (tally.lines && !tally.has_failed && (tally.has_news || !only_news)) {
        FILE *file = fopen(tally.path, "we");
        int number = 0;
        for (const struct line *line = tally.lines; file && line; line = line->next)
            (void)fprintf(file, "%s_%03d  %s count=%d\n", line->family, number++, line->problem, line->count);
        tally.has_failed = !file || fclose(file);
        if (tally.has_failed) COMPLAIN("LATHE_SUITE=%s: %s", tally.path, strerror(errno));
        tally.has_news = false;
    }
    pthread_mutex_unlock(&tally.lock);
}

void tally_save_news(void) { save(true); }

static __attribute__((destructor)) void save_at_exit(void) { save(false); }
