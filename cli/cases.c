#include "cases.h"

#include "fatal.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

static void add_problem(struct suite *suite, const char *text, const char *overrides) {
    struct lathe_problem problem;
    must(lathe_problem_parse_with(text, overrides, &problem));
    char name[32];
    (void)snprintf(name, sizeof name, "problem_%zu", suite->size + 1);
    suite_add(suite, name, &problem, 1);
}

static bool is_named(const struct words *names, const char *name) {
    for (size_t i = 0; i < names->count; i++)
        if (!strcasecmp(names->word[i], name)) return true;
    return false;
}

/* Takes the suite over, and keeps those of its cases that --case allows. */
static void keep(struct suites *suites, struct suite suite, const struct words *names) {
    size_t kept = 0;
    for (size_t i = 0; i < suite.size; i++) {
        if (!names->count || is_named(names, suite.cases[i].name))
            suite.cases[kept++] = suite.cases[i];
        else
            free(suite.cases[i].name);
    }
    suite.left_out = suite.size - kept;
    suite.size = kept;
    if (kept)
        suites->suite[suites->count++] = suite;
    else
        suite_free(&suite);
}

static bool has_case(const struct suites *suites, const char *name) {
    for (const struct suite *suite = suites->suite; suite < suites->suite + suites->count; suite++)
        for (size_t i = 0; i < suite->size; i++)
            if (!strcasecmp(suite->cases[i].name, name)) return true;
    return false;
}

struct suites suites_load(const struct options *options) {
    struct suites suites = {zeroed(options->inputs.count + 1, sizeof *suites.suite)};
    struct suite arguments = suite_empty("arguments");
    for (size_t i = 0; i < options->inputs.count; i++) {
        const char *input = options->inputs.word[i];
        if (access(input, F_OK) == 0)
            keep(&suites, suite_read(input, options->overrides), &options->cases);
        else if (strchr(input, '='))
            add_problem(&arguments, input, options->overrides);
        else
            err(EXIT_BAD_INPUT, "%s is no problem (which is one argument, in quotes) and no suite", input);
    }
    keep(&suites, arguments, &options->cases);
    keep(&suites, suite_random(options->random, options->survey.seed, options->family, options->overrides),
         &options->cases);
    for (size_t i = 0; i < options->cases.count; i++)
        if (!has_case(&suites, options->cases.word[i]))
            errx(EXIT_BAD_INPUT, "--case %s: there is no such case", options->cases.word[i]);
    return suites;
}

void suites_free(struct suites *suites) {
    for (size_t i = 0; i < suites->count; i++) suite_free(&suites->suite[i]);
    free(suites->suite);
}

void row_case(json_t *row, const struct suite_case *item) {
    char shape[128];
    for (int a = 0, length = 0; a < item->shape.rank; a++)
        length += snprintf(shape + length, sizeof shape - length, "%s%" PRId64, a ? "x" : "", item->shape.out[a]);
    row_text(row, "case", "%s", item->name);
    row_text(row, "family", "%s", item->shape.family);
    row_text(row, "problem", "%s", item->text);
    row_text(row, "out_shape", "%s", shape);
}

void suites_print(const struct suites *suites, enum format format) {
    static const struct column columns[] = {
        {"suite"},
        {"case", "case"},
        {"count", "count", STYLE_FIXED},
        {"family", "family"},
        {"out_shape", "output"},
        {"flops", "FLOP", STYLE_SCIENTIFIC, 2},
        {"problem", "problem"},
        {NULL},
    };
    struct sheet sheet = sheet_open(format, columns);
    for (const struct suite *suite = suites->suite; suite < suites->suite + suites->count; suite++) {
        for (const struct suite_case *item = suite->cases; item < suite->cases + suite->size; item++) {
            json_t *row = row_new();
            row_text(row, "suite", "%s", suite->name);
            row_case(row, item);
            row_integer(row, "count", item->count);
            row_real(row, "flops", item->shape.flops);
            sheet_add(&sheet, row);
        }
        sheet_end_section(&sheet, suite->name);
    }
    sheet_close(&sheet);
}
