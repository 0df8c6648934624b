#include "sheet.h"

#include "fatal.h"
#include "page.h"

#include <ctype.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { SIGNIFICANT_DIGITS = 9, MAX_COLUMNS = 32 };

json_t *row_new(void) { return allocated(json_object()); }

void row_text(json_t *row, const char *key, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    json_object_set_new(row, key, json_vsprintf(format, arguments));
    va_end(arguments);
}

void row_integer(json_t *row, const char *key, long long value) { json_object_set_new(row, key, json_integer(value)); }

void row_real(json_t *row, const char *key, double value) {
    if (isfinite(value)) json_object_set_new(row, key, json_real(value));
}

const char *cell_string(const json_t *row, const char *key) {
    const char *text = json_string_value(json_object_get(row, key));
    return text ? text : "";
}

double cell_number(const json_t *row, const char *key) { return json_number_value(json_object_get(row, key)); }

bool cell_is(const json_t *row, const char *key, const char *text) { return !strcmp(cell_string(row, key), text); }

static void flush(void) {
    if (fflush(stdout) || ferror(stdout)) err(EXIT_FAILURE, "standard output");
}

/* ---- For programs ---- */

static void write_csv_text(const char *text) {
    const bool quoted = strpbrk(text, ",;\"\r\n") != NULL;
    if (quoted) putchar('"');
    if (*text && strchr("=+-@", *text)) putchar('\''); /* or a spreadsheet would run it as a formula */
    for (; *text; text++) {
        if (*text == '"') putchar('"');
        putchar(*text);
    }
    if (quoted) putchar('"');
}

static void write_csv_row(const struct column *columns, const json_t *row) {
    for (const struct column *column = columns; column->key; column++) {
        const json_t *cell = json_object_get(row, column->key);
        if (json_is_string(cell)) write_csv_text(json_string_value(cell));
        if (json_is_integer(cell)) printf("%" JSON_INTEGER_FORMAT, json_integer_value(cell));
        if (json_is_real(cell)) printf("%.*g", SIGNIFICANT_DIGITS, json_real_value(cell));
        putchar(column[1].key ? ',' : '\n');
    }
    flush();
}

/* Every object has every key, in the columns' order. */
static json_t *json_row(const struct column *columns, const json_t *row) {
    json_t *whole = row_new();
    for (const struct column *column = columns; column->key; column++) {
        json_t *cell = json_object_get(row, column->key);
        json_object_set(whole, column->key, cell ? cell : json_null());
    }
    return whole;
}

/* ---- For people ---- */

struct grid {
    bool markdown, detailed;
    const struct column *columns[MAX_COLUMNS];
    int widths[MAX_COLUMNS];
    int count;
};

struct number_text {
    char text[64];
};

static bool is_numeric(const struct column *column) { return column->style >= STYLE_FIXED; }

/* Without a row, the column's title. */
static const char *cell_text(const struct column *column, const json_t *row, struct number_text *number) {
    if (!row) return column->title;
    const json_t *cell = json_object_get(row, column->key);
    if (json_is_null(cell)) return "";
    if (json_is_string(cell)) return json_string_value(cell);
    if (column->style == STYLE_MARK) return json_integer_value(cell) ? "*" : "";
    (void)snprintf(number->text, sizeof number->text, column->style == STYLE_SCIENTIFIC ? "%.*e" : "%.*f",
                   column->decimals, json_number_value(cell));
    return number->text;
}

static bool is_markup(const char *text, const char *at) {
    if (*at == '_') return at == text || !isalnum((unsigned char)at[-1]) || !isalnum((unsigned char)at[1]);
    return strchr("\\`*<>[]|&~$", *at) != NULL;
}

static int text_width(const char *text, bool markdown) {
    int width = 0;
    for (const char *at = text; *at; at++) {
        const bool continues_a_character = (*at & 0xC0) == 0x80;
        width += !continues_a_character + (markdown && is_markup(text, at));
    }
    return width;
}

static void write_text(const char *text, bool markdown) {
    for (const char *at = text; *at; at++) {
        if (markdown && is_markup(text, at)) putchar('\\');
        putchar(*at);
    }
}

static void add_if_used(struct grid *grid, const struct column *column, const json_t *rows) {
    if (!column->title || (column->detail && !grid->detailed) || grid->count == MAX_COLUMNS) return;
    int widest = 0;
    for (size_t r = 0; r < json_array_size(rows); r++) {
        struct number_text number;
        const int width = text_width(cell_text(column, json_array_get(rows, r), &number), grid->markdown);
        if (width > widest) widest = width;
    }
    if (!widest) return;
    const int title_width = text_width(column->title, grid->markdown);
    grid->widths[grid->count] = widest > title_width ? widest : title_width;
    grid->columns[grid->count++] = column;
}

static struct grid lay_out(const struct sheet *sheet) {
    struct grid grid = {.markdown = sheet->format == FORMAT_MARKDOWN, .detailed = sheet->format != FORMAT_TABLE};
    for (const struct column *column = sheet->columns; column->key; column++)
        if (column->style != STYLE_LONG_TEXT) add_if_used(&grid, column, sheet->rows);
    for (const struct column *column = sheet->columns; column->key; column++)
        if (column->style == STYLE_LONG_TEXT) add_if_used(&grid, column, sheet->rows);
    return grid;
}

static void write_line(const struct grid *grid, const json_t *row) {
    int owed = 0; /* spaces are written only once something follows them */
    for (int c = 0; c < grid->count; c++) {
        struct number_text number;
        const char *text = cell_text(grid->columns[c], row, &number);
        const int slack = grid->widths[c] - text_width(text, grid->markdown);
        const int before = is_numeric(grid->columns[c]) ? slack : 0;
        if (grid->markdown || *text) {
            printf("%*s%s%*s", owed, "", grid->markdown ? "| " : "", before, "");
            write_text(text, grid->markdown);
            owed = slack - before;
        } else {
            owed += slack;
        }
        owed += grid->markdown ? 1 : 2;
    }
    if (grid->markdown) printf("%*s|", owed, "");
    putchar('\n');
}

static void write_markdown_rule(const struct grid *grid) {
    for (int c = 0; c < grid->count; c++) {
        putchar('|');
        for (int i = 0; i <= grid->widths[c]; i++) putchar('-');
        putchar(is_numeric(grid->columns[c]) ? ':' : '-');
    }
    puts("|");
}

static void write_text_table(const struct grid *grid, const json_t *rows, const char *heading) {
    if (heading) {
        if (grid->markdown) printf("### ");
        write_text(heading, grid->markdown);
        puts(grid->markdown ? "\n" : "");
    }
    write_line(grid, NULL);
    if (grid->markdown) write_markdown_rule(grid);
    for (size_t r = 0; r < json_array_size(rows); r++) write_line(grid, json_array_get(rows, r));
    if (heading) putchar('\n');
}

static void write_html_row(const struct grid *grid, const json_t *row) {
    printf("<tr class=\"");
    page_text("%s", cell_number(row, "chosen") > 0 ? "chosen" : cell_string(row, "status"));
    printf("\">");
    for (int c = 0; c < grid->count; c++) {
        struct number_text number;
        printf("<%s%s>", row ? "td" : "th", is_numeric(grid->columns[c]) ? " class=\"number\"" : "");
        page_text("%s", cell_text(grid->columns[c], row, &number));
        printf("</%s>", row ? "td" : "th");
    }
    puts("</tr>");
}

static void write_html_table(const struct grid *grid, const json_t *rows, const char *heading) {
    if (heading) {
        printf("<h2>");
        page_text("%s", heading);
        puts("</h2>");
    }
    puts("<div class=\"rows wide\"><table>");
    write_html_row(grid, NULL);
    for (size_t r = 0; r < json_array_size(rows); r++) write_html_row(grid, json_array_get(rows, r));
    puts("</table></div>");
}

void sheet_end_section(struct sheet *sheet, const char *heading) {
    if (!format_is_for_people(sheet->format) || !json_array_size(sheet->rows)) return;
    const struct grid grid = lay_out(sheet);
    (sheet->format == FORMAT_HTML ? write_html_table : write_text_table)(&grid, sheet->rows, heading);
    json_array_clear(sheet->rows);
    flush();
}

/* ---- Any format ---- */

struct sheet sheet_open(enum format format, const struct column *columns) {
    if (format == FORMAT_HTML) page_open();
    if (format == FORMAT_CSV)
        for (const struct column *column = columns; column->key; column++)
            printf("%s%c", column->key, column[1].key ? ',' : '\n');
    return (struct sheet){format, columns, allocated(json_array())};
}

void sheet_add(struct sheet *sheet, json_t *row) {
    if (sheet->format == FORMAT_CSV)
        write_csv_row(sheet->columns, row);
    else
        json_array_append_new(sheet->rows, json_row(sheet->columns, row));
    json_decref(row);
}

void sheet_close(struct sheet *sheet) {
    sheet_end_section(sheet, NULL);
    if (sheet->format == FORMAT_HTML) page_close();
    if (sheet->format == FORMAT_JSON) {
        json_dumpf(sheet->rows, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(SIGNIFICANT_DIGITS));
        putchar('\n');
    }
    json_decref(sheet->rows);
    flush();
}
