#include "suite.h"

#include "fatal.h"

#include <ctype.h>
#include <jansson.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#define SPACE " \t\r\n"
#define BYTE_ORDER_MARK "\xEF\xBB\xBF"
#define COUNT_KEY "count="

enum { MAX_COUNT = 1000000 };

struct reader {
    const char *path, *overrides;
    size_t line;
    struct suite suite;
};

#define REFUSE(reader, format, ...) errx(EXIT_BAD_INPUT, "%s:%zu: " format, (reader)->path, (reader)->line, __VA_ARGS__)

struct suite suite_empty(const char *name) {
    return (struct suite){.name = allocated(strdup(name))};
}

void suite_add(struct suite *suite, const char *name, const struct lathe_problem *problem, int count) {
    suite->cases = allocated(realloc(suite->cases, (suite->size + 1) * sizeof *suite->cases));
    struct suite_case *item = &suite->cases[suite->size++];
    *item = (struct suite_case){.name = allocated(strdup(name)), .count = count, .problem = *problem};
    must(lathe_problem_shape(problem, &item->shape));
    must(lathe_problem_print(problem, item->text));
}

void suite_free(struct suite *suite) {
    for (size_t i = 0; i < suite->size; i++) free(suite->cases[i].name);
    free(suite->cases);
    free(suite->name);
}

int suite_passes(const struct suite *suite) {
    int passes = 0;
    for (size_t i = 0; i < suite->size; i++)
        if (suite->cases[i].count > passes) passes = suite->cases[i].count;
    return passes;
}

bool suite_is_decode_step(const struct suite *suite) {
    for (size_t i = 0; i < suite->size; i++)
        if (strcmp(suite->cases[i].shape.family, "matvec") != 0) return false;
    return true;
}

void append_word(char **words, const char *word) {
    char *longer;
    if (asprintf(&longer, "%s%s%s", *words ? *words : "", *words ? " " : "", word) < 0) longer = NULL;
    free(*words);
    *words = allocated(longer);
}

/* Names reach terminals and JSON. */
static bool is_printable_utf8(const char *text) {
    for (const char *at = text; *at; at++)
        if (iscntrl((unsigned char)*at)) return false;
    json_t *string = json_string(text);
    const bool valid = string != NULL;
    json_decref(string);
    return valid;
}

static void check_name(const struct reader *reader, const char *name) {
    if (!is_printable_utf8(name)) REFUSE(reader, "%s", "the case's name must be printable UTF-8");
    if (!strcasecmp(name, TOTAL_CASE) || !strcasecmp(name, VERDICT_CASE))
        REFUSE(reader, "%s: this name is kept for the rows that sum up a suite", name);
    for (size_t i = 0; i < reader->suite.size; i++)
        if (!strcmp(name, reader->suite.cases[i].name)) REFUSE(reader, "%s: an earlier case has this name", name);
}

static int parse_count(const struct reader *reader, const char *word) {
    char *end;
    const long count = strtol(word + strlen(COUNT_KEY), &end, 10);
    if (*end || count < 1 || count > MAX_COUNT) REFUSE(reader, "%s: must be from 1 to %d", word, MAX_COUNT);
    return (int)count;
}

/* NULL at the end of the line or at a comment. */
static const char *next_word(char *line, char **rest) {
    const char *word = strtok_r(line, SPACE, rest);
    return word && *word != '#' ? word : NULL;
}

static void read_line(struct reader *reader, char *line) {
    char *rest, *text = NULL;
    const char *name = next_word(line, &rest);
    if (!name) return;
    check_name(reader, name);

    int count = 0;
    for (const char *word; (word = next_word(NULL, &rest));) {
        if (strncasecmp(word, COUNT_KEY, strlen(COUNT_KEY)) != 0)
            append_word(&text, word);
        else if (count)
            REFUSE(reader, "%s: the key is given twice", word);
        else
            count = parse_count(reader, word);
    }
    if (!text || text[strcspn(text, " =")] == '=')
        REFUSE(reader, "%s: expected a name, then conv, conv_transpose or matmul, then key=value words", name);

    struct lathe_problem problem;
    const lathe_status status = lathe_problem_parse_with(text, reader->overrides, &problem);
    free(text);
    if (status.code != LATHE_OK) REFUSE(reader, "%s", status.message);
    suite_add(&reader->suite, name, &problem, count ? count : 1);
}

/* `text` runs up to a line feed, so it is several lines if they end in a carriage return alone. */
static void read_lines(struct reader *reader, char *text, size_t length) {
    const char *const end = text + length;
    const size_t mark = strlen(BYTE_ORDER_MARK);
    do {
        reader->line++;
        char *line = strsep(&text, "\r");
        if (!text && line + strlen(line) != end) REFUSE(reader, "%s", "this is not UTF-8 text: it holds a zero byte");
        read_line(reader, strncmp(line, BYTE_ORDER_MARK, mark) ? line : line + mark);
    } while (text && text != end && *text != '\n');
}

static struct suite suite_named_after(const char *path) {
    const char *slash = strrchr(path, '/');
    struct suite suite = suite_empty(slash ? slash + 1 : path);
    char *extension = strrchr(suite.name, '.');
    if (extension && extension != suite.name) *extension = '\0';
    if (!is_printable_utf8(suite.name)) errx(EXIT_BAD_INPUT, "%s: the file's name must be printable UTF-8", path);
    return suite;
}

struct suite suite_read_from(FILE *file, const char *path, const char *overrides) {
    struct reader reader = {path, overrides, .suite = suite_named_after(path)};
    char *text = NULL;
    size_t capacity = 0;
    for (ssize_t length; (length = getline(&text, &capacity, file)) >= 0;) read_lines(&reader, text, length);
    free(text);
    if (ferror(file)) err(EXIT_BAD_INPUT, "%s", path);
    if (!reader.suite.size) errx(EXIT_BAD_INPUT, "%s: there is no case in this file", path);
    return reader.suite;
}

struct suite suite_read(const char *path, const char *overrides) {
    FILE *file = fopen(path, "r");
    if (!file) err(EXIT_BAD_INPUT, "%s", path);
    const struct suite suite = suite_read_from(file, path, overrides);
    (void)fclose(file);
    return suite;
}
