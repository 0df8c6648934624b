#include "report.h"

#include "fatal.h"
#include "page.h"
#include "roofline.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

/* A section's rows, by case and by solver. */
struct pivot {
    json_t *cases;   /* name: {solver: the row of its best configuration} */
    json_t *wrong;   /* name: {solver: one of its wrong rows} */
    json_t *solvers; /* name: colour */
    size_t wrong_count;
};

static json_t *member(json_t *object, const char *key) {
    if (!json_object_get(object, key)) json_object_set_new(object, key, row_new());
    return json_object_get(object, key);
}

static bool is_better(const json_t *row, const json_t *other) {
    if (!other || cell_number(row, "chosen") > 0) return true;
    if (cell_number(other, "chosen") > 0 || !cell_is(row, "status", "ok")) return false;
    return !cell_is(other, "status", "ok") || cell_number(row, "us") < cell_number(other, "us");
}

static struct pivot pivot_of(const json_t *rows) {
    struct pivot pivot = {row_new(), row_new(), row_new()};
    for (size_t r = 0; r < json_array_size(rows); r++) {
        json_t *row = json_array_get(rows, r);
        const char *name = cell_string(row, "case"), *solver = cell_string(row, "solver");
        if (!strcmp(name, TOTAL_CASE)) continue;
        json_t *best = member(pivot.cases, name);
        if (is_better(row, json_object_get(best, solver))) json_object_set(best, solver, row);
        if (cell_is(row, "status", "unsupported")) continue;
        if (!json_object_get(pivot.solvers, solver))
            row_integer(pivot.solvers, solver, (long long)(json_object_size(pivot.solvers) % PAGE_COLOURS));
        if (!cell_is(row, "status", "wrong")) continue;
        json_object_set(member(pivot.wrong, name), solver, row);
        pivot.wrong_count++;
    }
    return pivot;
}

static int colour_of(const struct pivot *pivot, const char *solver) { return (int)cell_number(pivot->solvers, solver); }

/* One wrong configuration marks its solver's cell, however well the others did. */
static void write_matrix_cell(const json_t *best, const json_t *wrong) {
    const bool ok = cell_is(best, "status", "ok"), chosen = cell_number(best, "chosen") > 0;
    printf("<td class=\"number %s\" title=\"", wrong ? "wrong" : chosen ? "chosen" : ok ? "" : "unsupported");
    page_text("%s %s", cell_string(wrong ? wrong : best, "config"), cell_string(wrong ? wrong : best, "note"));
    printf("\">%s", chosen ? "★ " : "");
    if (cell_number(best, "us") > 0)
        printf("%.1f", cell_number(best, "us"));
    else if (ok || (best && !wrong))
        printf(ok ? "ok" : "n/a");
    printf("%s</td>", !wrong ? "" : ok ? ", some WRONG" : "WRONG");
}

static void write_matrix(const struct pivot *pivot, bool timed) {
    printf("<figure class=\"matrix wide\"><figcaption><b>%s</b> for each solver. ★ is what a plan runs."
           "</figcaption>\n<table>\n<tr><th>case</th>",
           timed ? "Microseconds" : "Verdict");
    const char *name, *solver;
    json_t *best, *colour;
    json_object_foreach(pivot->solvers, solver, colour) {
        printf("<th class=\"number key c%d\">", (int)json_integer_value(colour));
        page_text("%s", solver);
        printf("</th>");
    }
    puts("<th>problem</th></tr>");
    json_object_foreach(pivot->cases, name, best) {
        printf("<tr><th>");
        page_text("%s", name);
        printf("</th>");
        json_object_foreach(pivot->solvers, solver, colour) write_matrix_cell(
            json_object_get(best, solver), json_object_get(json_object_get(pivot->wrong, name), solver));
        printf("<td class=\"quiet\">");
        page_text("%s", cell_string(json_object_iter_value(json_object_iter(best)), "problem"));
        puts("</td></tr>");
    }
    puts("</table></figure>");
}

static void write_case_bars(const struct pivot *pivot, const char *name, json_t *best) {
    const char *solver;
    json_t *row;
    double fastest = 0;
    json_object_foreach(best, solver, row) fastest = fmax(fastest, cell_number(row, "gflops"));
    if (fastest == 0) return;
    printf("<div class=\"bars\"><b>");
    page_text("%s", name);
    puts("</b>");
    json_object_foreach(best, solver, row) {
        const double rate = cell_number(row, "gflops");
        if (rate == 0) continue;
        printf("<span>");
        page_text("%s%s", solver, cell_number(row, "chosen") > 0 ? " ★" : "");
        printf("</span><span class=\"bar c%d\" style=\"width: %.1f%%\"></span><span class=\"number\">%.*f</span>\n",
               colour_of(pivot, solver), 100 * rate / fastest, rate < 100, rate);
    }
    puts("</div>");
}

static void write_charts(const struct pivot *pivot, const struct lathe_ceilings *ceilings) {
    struct roofline_point *points =
        zeroed(json_object_size(pivot->cases) * json_object_size(pivot->solvers), sizeof *points);
    size_t count = 0;
    puts("<div class=\"charts\"><figure><figcaption><b>GFLOP/s</b> of each solver. Longer is faster.</figcaption>\n"
         "<div class=\"cases\">");
    const char *name, *solver;
    json_t *best, *row;
    json_object_foreach(pivot->cases, name, best) {
        write_case_bars(pivot, name, best);
        json_object_foreach(best, solver, row) {
            const double gflops = cell_number(row, "gflops");
            if (gflops == 0) continue;
            points[count++] = (struct roofline_point){name,
                                                      solver,
                                                      gflops,
                                                      gflops / cell_number(row, "gbps"),
                                                      colour_of(pivot, solver),
                                                      cell_number(row, "chosen") > 0};
        }
    }
    puts("</div></figure>");
    roofline_write(ceilings, points, count);
    puts("</div>");
    free(points);
}

void report_section(const struct section *section, const char *heading) {
    const struct pivot pivot = pivot_of(section->sheet->rows);
    const bool timed = section->options->survey.timed;
    if (pivot.wrong_count) {
        printf("<p class=\"alarm\">");
        page_text("Wrong results from %zu of the configurations of %s", pivot.wrong_count, heading);
        puts("</p>");
    }
    printf("<h2>");
    page_text("%s", heading);
    puts("</h2>");
    write_matrix(&pivot, timed);
    if (timed && json_object_size(pivot.solvers)) write_charts(&pivot, &section->ceilings);
    json_decref(pivot.cases);
    json_decref(pivot.wrong);
    json_decref(pivot.solvers);
    sheet_end_section(section->sheet, NULL);
}
