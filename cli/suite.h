/* Suites: named problems, from a file of `name problem [count=N]` lines or from anywhere else.
 * Bad input ends the program with status 2 and a message that names the file, the line and the key. */
#ifndef LATHE_CLI_SUITE_H
#define LATHE_CLI_SUITE_H

#include <lathe/lathe.h>
#include <stdio.h>

/* What stands in the `case` column of the rows that sum up a suite. No case may have these names. */
#define TOTAL_CASE "total"
#define VERDICT_CASE "verdict"

struct suite_case {
    char *name;
    int count; /* how often a model runs it */
    struct lathe_problem problem;
    struct lathe_shape shape;
    char text[LATHE_PROBLEM_TEXT_SIZE]; /* canonical */
};

struct suite {
    char *name;
    struct suite_case *cases;
    size_t size;
    size_t left_out; /* cases that a filter has removed */
};

/* The suite is named after the file. `overrides` holds key=value words for every problem, and may be NULL. */
struct suite suite_read(const char *path, const char *overrides);

/* The same for a file that is open already. */
struct suite suite_read_from(FILE *file, const char *path, const char *overrides);

struct suite suite_empty(const char *name);
void suite_add(struct suite *suite, const char *name, const struct lathe_problem *problem, int count);
void suite_free(struct suite *suite);

/* Adds a word, such as the value of one --set, to the allocated text `*words`, which starts as NULL. */
void append_word(char **words, const char *word);

/* A model's step has as many passes as its largest count. Rarer cases run in the last passes, as a head does. */
int suite_passes(const struct suite *suite);
static inline bool case_runs_in_pass(const struct suite_case *item, int pass, int passes) {
    return pass >= passes - item->count;
}

/* Whether every case is a mat-vec, so that one step of the suite makes a token. */
bool suite_is_decode_step(const struct suite *suite);

#endif
