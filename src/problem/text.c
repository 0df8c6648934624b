/* The problem text, in both directions. It is ASCII and means the same in every locale. */
#include "base/status.h"
#include "problem/keys.h"
#include "problem/problem.h"

#include <errno.h>
#include <inttypes.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define BAD(...) FAIL(LATHE_BAD_ARGUMENT, __VA_ARGS__)
#define SPACE " \t\r\n"

enum { WORD_SIZE = 96 };

struct parser {
    struct lathe_problem problem;
    /* For each key: how many values it was given, and whether the text now being read gave them. */
    int counts[64];
    bool in_this_text[64];
};

static lathe_status next_word(const char **text, char word[WORD_SIZE]) {
    *text += strspn(*text, SPACE);
    const size_t length = strcspn(*text, SPACE);
    if (length >= WORD_SIZE) return BAD("%.60s...: this word is too long", *text);
    memcpy(word, *text, length);
    word[length] = '\0';
    *text += length;
    return lt_ok();
}

static lathe_status parse_word(const char *name, const char *value, const char *const *words, unsigned *index) {
    char choices[128] = "";
    for (int i = 0, length = 0; words[i]; i++) {
        if (!strcasecmp(value, words[i])) {
            *index = i;
            return lt_ok();
        }
        length += snprintf(choices + length, sizeof choices - length, "%s%s", i ? ", " : "", words[i]);
    }
    return BAD("%s=%s: must be one of %s", name, value, choices);
}

static lathe_status parse_sizes(const struct key *key, const char *value, int64_t *sizes, int *count) {
    const int most = key->kind == KEY_AXES ? LATHE_MAX_RANK : 1;
    const char *at = value;
    for (*count = 0; *count < most;) {
        char *end;
        errno = 0;
        const int64_t size = strtoll(at, &end, 10);
        if (end == at) break;
        if (errno || size > MAX_SIZE || size < key->least)
            return BAD("%s=%s: must be from %d to %" PRId64, key->name, value, key->least, MAX_SIZE);
        sizes[(*count)++] = size;
        if (!*end) return lt_ok();
        if (*end != 'x' && *end != 'X') break;
        at = end + 1;
    }
    return BAD("%s=%s: must be %s", key->name, value,
               most == 1 ? "a whole number" : "one to three whole numbers joined by x");
}

static lathe_status parse_value(const struct key *key, const char *value, void *field, int *count) {
    *count = 1;
    switch (key->kind) {
    case KEY_WORD: return parse_word(key->name, value, key->words, field);
    case KEY_FLAG:
        *(bool *)field = !strcmp(value, "1");
        return *(bool *)field || !strcmp(value, "0") ? lt_ok() : BAD("%s=%s: must be 0 or 1", key->name, value);
    case KEY_REAL: {
        char *end;
        *(float *)field = strtof(value, &end);
        return end != value && !*end ? lt_ok() : BAD("%s=%s: must be a number such as 0.2", key->name, value);
    }
    default: return parse_sizes(key, value, field, count);
    }
}

static lathe_status parse_pair(struct parser *parser, char *word) {
    const enum lathe_op op = parser->problem.op;
    char *value = strchr(word, '=');
    if (!value) return BAD("%s: expected key=value, with no spaces around the =", word);
    *value++ = '\0';
    for (const struct key *key = lt_keys; key->name; key++) {
        if (!key_applies(key, op) || strcasecmp(word, key->name) != 0) continue;
        const ptrdiff_t index = key - lt_keys;
        if (parser->in_this_text[index]) return BAD("%s=%s: the key is given twice", key->name, value);
        parser->in_this_text[index] = true;
        return parse_value(key, value, key_field(key, &parser->problem), &parser->counts[index]);
    }
    return BAD("%s=%s: %s has no such key", word, value, lt_op_names[op]);
}

static lathe_status parse_pairs(struct parser *parser, const char *text) {
    memset(parser->in_this_text, 0, sizeof parser->in_this_text);
    for (;;) {
        char word[WORD_SIZE] = "";
        TRY(next_word(&text, word));
        if (!*word) return lt_ok();
        TRY(parse_pair(parser, word));
    }
}

/* Checks that the required keys came, and lets a single value serve every axis. */
static lathe_status complete(struct parser *parser) {
    struct lathe_problem *problem = &parser->problem;
    for (const struct key *key = lt_keys; key->name; key++) {
        if (!key_applies(key, problem->op)) continue;
        const int count = parser->counts[key - lt_keys];
        if (key->required && !count) return BAD("%s needs %s=", lt_op_names[problem->op], key->name);
        if (key->kind != KEY_AXES || !count) continue;
        int64_t *sizes = key_field(key, problem);
        if (sizes == problem->in) problem->rank = count;
        if (count != 1 && count != problem->rank)
            return BAD("%s=%s has %d axes, but in=%s has %d", key->name, lt_axes_text(sizes, count, false).text, count,
                       lt_axes_text(problem->in, problem->rank, false).text, problem->rank);
        for (int a = count; a < problem->rank; a++) sizes[a] = sizes[0];
    }
    return lt_ok();
}

static lathe_status parse(const char *text, const char *overrides, struct lathe_problem *problem) {
    char word[WORD_SIZE] = "";
    unsigned op = 0;
    TRY(next_word(&text, word));
    TRY(parse_word("operation", word, lt_op_names, &op));
    struct parser parser = {.problem = lathe_problem_defaults(op)};
    TRY(parse_pairs(&parser, text));
    TRY(parse_pairs(&parser, overrides));
    TRY(complete(&parser));
    struct lathe_problem canonical;
    TRY(lt_problem_canonical(&parser.problem, &canonical));
    *problem = parser.problem; /* not the canonical one: pad_end goes on following pad if the caller changes that */
    return lt_ok();
}

static struct value_text value_text(const struct key *key, const struct lathe_problem *problem) {
    const void *field = key_value(key, problem);
    struct value_text out;
    switch (key->kind) {
    case KEY_SIZE: return lt_axes_text(field, 1, false);
    case KEY_AXES: return lt_axes_text(field, problem->rank, field != problem->in);
    case KEY_FLAG: (void)snprintf(out.text, sizeof out.text, "%d", *(const bool *)field); break;
    case KEY_WORD: (void)snprintf(out.text, sizeof out.text, "%s", key->words[*(const unsigned *)field]); break;
    case KEY_REAL: /* the fewest digits that read back as the same number */
        for (int digits = 6; digits <= 9; digits++) {
            (void)snprintf(out.text, sizeof out.text, "%.*g", digits, *(const float *)field);
            if (strtof(out.text, NULL) == *(const float *)field) break;
        }
    }
    return out;
}

static void print(const struct lathe_problem *problem, char *text) {
    struct lathe_problem usual = lathe_problem_defaults(problem->op);
    usual.rank = problem->rank;
    memcpy(usual.pad_end, problem->pad, sizeof usual.pad_end);
    int length = snprintf(text, LATHE_PROBLEM_TEXT_SIZE, "%s", lt_op_names[problem->op]);
    for (const struct key *key = lt_keys; key->name; key++) {
        if (!key_applies(key, problem->op)) continue;
        const struct value_text value = value_text(key, problem);
        if (key->required || strcmp(value.text, value_text(key, &usual).text) != 0)
            length += snprintf(text + length, LATHE_PROBLEM_TEXT_SIZE - length, " %s=%s", key->name, value.text);
    }
}

/* Puts this thread in the C locale, whatever the application has set. Returns 0 if memory is short. */
static locale_t enter_c_locale(void) {
    const locale_t c = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    return c ? uselocale(c) : c;
}

static void leave_c_locale(locale_t previous) { freelocale(uselocale(previous)); }

lathe_status lathe_problem_parse_with(const char *text, const char *overrides, struct lathe_problem *problem) {
    REQUIRE(text);
    REQUIRE(problem);
    const locale_t previous = enter_c_locale();
    if (!previous) return lt_out_of_memory();
    const lathe_status status = parse(text, overrides ? overrides : "", problem);
    leave_c_locale(previous);
    return status;
}

lathe_status lathe_problem_parse(const char *text, struct lathe_problem *problem) {
    return lathe_problem_parse_with(text, NULL, problem);
}

lathe_status lathe_problem_print(const struct lathe_problem *problem, char text[LATHE_PROBLEM_TEXT_SIZE]) {
    REQUIRE(problem);
    REQUIRE(text);
    struct lathe_problem canonical;
    TRY(lt_problem_canonical(problem, &canonical));
    const locale_t previous = enter_c_locale();
    if (!previous) return lt_out_of_memory();
    print(&canonical, text);
    leave_c_locale(previous);
    return lt_ok();
}
