/* Rows of results on standard output, in any format. A row is a JSON object; a key that it lacks is an empty cell. */
#ifndef LATHE_CLI_SHEET_H
#define LATHE_CLI_SHEET_H

#include <jansson.h>
#include <stdbool.h>

enum format { FORMAT_TABLE, FORMAT_MARKDOWN, FORMAT_CSV, FORMAT_JSON, FORMAT_HTML };

/* How a cell is shown to people. CSV and JSON go by the value's own type. */
enum style {
    STYLE_TEXT,
    STYLE_LONG_TEXT, /* moved to the end, where it pushes no figure off the screen */
    STYLE_MARK,      /* a star for 1 */
    STYLE_FIXED,
    STYLE_SCIENTIFIC,
};

struct column {
    const char *key;
    const char *title; /* NULL: in CSV and JSON only */
    enum style style;
    int decimals;
    bool detail; /* left out of a terminal's table, which has to be narrow */
};

struct sheet {
    enum format format;
    const struct column *columns; /* ends with a NULL key */
    json_t *rows;                 /* not yet written */
};

static inline bool format_is_for_people(enum format format) { return format != FORMAT_CSV && format != FORMAT_JSON; }

struct sheet sheet_open(enum format format, const struct column *columns);

/* Takes the row over. CSV is written at once, so that a crash loses no earlier result. */
void sheet_add(struct sheet *sheet, json_t *row);

/* For people, writes the rows so far as a table of the columns that they use. */
void sheet_end_section(struct sheet *sheet, const char *heading);
void sheet_close(struct sheet *sheet);

json_t *row_new(void);
void row_text(json_t *row, const char *key, const char *format, ...) __attribute__((format(printf, 3, 4)));
void row_integer(json_t *row, const char *key, long long value);

/* Infinity and NaN, as from dividing by a time that was not taken, leave the cell empty. */
void row_real(json_t *row, const char *key, double value);

/* An empty cell, as every cell of a NULL row is, reads as "" or 0. */
const char *cell_string(const json_t *row, const char *key);
double cell_number(const json_t *row, const char *key);
bool cell_is(const json_t *row, const char *key, const char *text);

#endif
