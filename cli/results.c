#include "results.h"

#include "cases.h"
#include "devices.h"

#include <math.h>
#include <string.h>

const struct column result_columns[] = {
    {"suite"},
    {"case", "case"},
    {"family", "family", .detail = true},
    {"problem", "problem", STYLE_LONG_TEXT, .detail = true},
    {"out_shape", "output", .detail = true},
    {"device"},
    {"features"},
    {"solver", "solver"},
    {"config", "config", STYLE_LONG_TEXT},
    {"status", "status"},
    {"chosen", "chosen", STYLE_MARK},
    {"us", "us", STYLE_FIXED, 2},
    {"speedup", "speedup", STYLE_FIXED, 2},
    {"gflops", "GFLOP/s", STYLE_FIXED, 1},
    {"gbps", "GB/s", STYLE_FIXED, 1},
    {"tokens_per_s", "tokens/s", STYLE_FIXED, 1},
    {"percent_of_ceiling", "% ceiling", STYLE_FIXED},
    {"workspace_bytes", "scratch bytes", STYLE_FIXED, .detail = true},
    {"max_abs", "max error", STYLE_SCIENTIFIC, 1},
    {"mean_abs", "mean error", STYLE_SCIENTIFIC, 1, .detail = true},
    {"cosine", "cosine", STYLE_FIXED, 7, .detail = true},
    {"note", "note", STYLE_LONG_TEXT},
    {"estimated"},
    {"estimated_us"},
    {NULL},
};

const struct lathe_trial *chosen_trial(const struct lathe_survey *survey, size_t *index) {
    const struct lathe_trial *trial;
    for (size_t i = 0; survey && (trial = lathe_survey_trial(survey, i)); i++) {
        if (!trial->chosen) continue;
        if (index) *index = i;
        return trial;
    }
    return NULL;
}

static bool is_better(const struct lathe_trial *a, const struct lathe_trial *b) {
    if (a->chosen != b->chosen) return a->chosen;
    if (a->verdict != b->verdict) return a->verdict < b->verdict;
    return a->seconds > 0 && (a->seconds < b->seconds || b->seconds == 0);
}

const struct lathe_trial *best_trial(const struct lathe_survey *survey, const char *solver) {
    const struct lathe_trial *best = NULL, *trial;
    for (size_t i = 0; survey && (trial = lathe_survey_trial(survey, i)); i++)
        if (!strcmp(trial->plan.solver, solver) && (!best || is_better(trial, best))) best = trial;
    return best;
}

static double baseline_seconds(const struct lathe_survey *survey) {
    const struct lathe_trial *trial;
    for (size_t i = 0; (trial = lathe_survey_trial(survey, i)); i++)
        if (trial->baseline && trial->seconds > 0) return trial->seconds;
    return NAN;
}

/* The roofline: no kernel of the plain sum beats both the arithmetic rate and the bandwidth. */
static double least_seconds(const struct lathe_ceilings *ceilings, enum lathe_precision precision, double flops,
                            double bytes) {
    if (ceilings->bytes_per_second == 0) return NAN;
    const double rate = fmax(ceilings->vector_flops, precision == LATHE_FAST ? ceilings->matrix_flops : 0);
    return fmax(flops / rate, bytes / ceilings->bytes_per_second);
}

struct timing trial_timing(const struct section *section, const struct suite_case *item,
                           const struct lathe_survey *survey, const struct lathe_trial *trial) {
    const struct lathe_shape *shape = &item->shape;
    const size_t residual_bytes = item->problem.residual ? shape->y_bytes : 0;
    const double bytes =
        (double)(shape->x_bytes + shape->w_bytes + shape->bias_bytes + residual_bytes + shape->y_bytes);
    return (struct timing){trial->seconds, shape->flops, bytes, baseline_seconds(survey),
                           least_seconds(&section->ceilings, item->problem.precision, shape->flops, bytes)};
}

json_t *section_row(const struct section *section, const char *name, enum lathe_verdict verdict) {
    static const char *const statuses[] = {"ok", "wrong", "unsupported"};
    const struct lathe_device_info *info = lathe_device_describe(section->device);
    json_t *row = row_new();
    row_text(row, "suite", "%s", section->suite->name);
    row_text(row, "case", "%s", name);
    row_text(row, "device", "%s", info->name);
    row_text(row, "features", "%s", features_text(info->features).text);
    row_text(row, "status", "%s", statuses[verdict]);
    row_integer(row, "chosen", 0);
    row_integer(row, "estimated", 0);
    return row;
}

void row_timing(json_t *row, const struct timing *timing) {
    if (timing->seconds == 0) return;
    row_real(row, "us", timing->seconds * 1e6);
    row_real(row, "speedup", timing->baseline_seconds / timing->seconds);
    row_real(row, "gflops", timing->flops / timing->seconds / 1e9);
    row_real(row, "gbps", timing->bytes / timing->seconds / 1e9);
    row_real(row, "percent_of_ceiling", 100 * timing->least_seconds / timing->seconds);
}

static void add_trial_row(const struct section *section, const struct suite_case *item,
                          const struct lathe_survey *survey, const struct lathe_trial *trial) {
    json_t *row = section_row(section, item->name, trial->verdict);
    row_case(row, item);
    row_text(row, "solver", "%s", trial->plan.solver);
    row_text(row, "config", "%s", trial->plan.config);
    row_text(row, "note", "%s", trial->note);
    row_integer(row, "chosen", trial->chosen);
    row_integer(row, "estimated", trial->estimated);
    if (trial->verdict == LATHE_VERDICT_OK) {
        const struct timing timing = trial_timing(section, item, survey, trial);
        row_timing(row, &timing);
        row_integer(row, "workspace_bytes", (long long)trial->plan.scratch_bytes);
        row_real(row, "max_abs", trial->max_abs);
        row_real(row, "mean_abs", trial->mean_abs);
        row_real(row, "cosine", trial->cosine);
        row_real(row, "estimated_us", trial->estimated_seconds * 1e6);
    }
    sheet_add(section->sheet, row);
}

void add_survey_rows(const struct section *section, const struct suite_case *item, const struct lathe_survey *survey) {
    const struct options *options = section->options;
    /* Refusals would be half of a terminal's table. They matter when nothing else ran. */
    const bool terse = options->format == FORMAT_TABLE && chosen_trial(survey, NULL);
    const struct lathe_trial *trial;
    for (size_t i = 0; (trial = lathe_survey_trial(survey, i)); i++) {
        const bool hidden = terse && trial->verdict == LATHE_VERDICT_UNSUPPORTED;
        if (options->all || trial->verdict == LATHE_VERDICT_WRONG ||
            (!hidden && trial == best_trial(survey, trial->plan.solver)))
            add_trial_row(section, item, survey, trial);
    }
}

void add_refusal_row(const struct section *section, const struct suite_case *item, const char *reason) {
    json_t *row = section_row(section, item->name, LATHE_VERDICT_UNSUPPORTED);
    row_case(row, item);
    row_text(row, "note", "%s", reason);
    sheet_add(section->sheet, row);
}
