#include "ablation.h"

#include <math.h>
#include <stdio.h>

/* Times that differ by less than this factor differ as much between two runs of one kernel. */
static const double noise = 1.05;

/* How many times as fast the cases are with a feature as without it. */
struct gain {
    double geometric_mean, least, most;
    size_t cases;
};

static struct gain gain_between(const double *with, const double *without, size_t count) {
    struct gain gain = {.least = INFINITY};
    double logarithms = 0;
    for (size_t i = 0; i < count; i++) {
        if (with[i] == 0 || without[i] == 0) continue;
        const double ratio = without[i] / with[i];
        logarithms += log(ratio);
        gain.least = fmin(gain.least, ratio);
        gain.most = fmax(gain.most, ratio);
        gain.cases++;
    }
    gain.geometric_mean = exp(logarithms / (double)gain.cases);
    return gain;
}

static json_t *verdict_row(const struct section *section, const char *feature, const struct stage *with,
                           const struct stage *without) {
    const struct gain gain =
        without->device ? gain_between(with->seconds, without->seconds, section->suite->size) : (struct gain){0};
    struct section with_feature = *section;
    with_feature.device = with->device;
    json_t *row = section_row(&with_feature, VERDICT_CASE, gain.cases ? LATHE_VERDICT_OK : LATHE_VERDICT_UNSUPPORTED);
    row_text(row, "config", "%s", feature);
    if (!without->device) {
        row_text(row, "note", "%s is absent, or off already", feature);
    } else if (!gain.cases) {
        row_text(row, "note", "no case ran both with and without %s", feature);
    } else {
        const bool idle = gain.most < noise && gain.least > 1 / noise;
        row_real(row, "speedup", gain.geometric_mean);
        row_text(row, "note", "%s%s: %.2fx by geometric mean, from %.2fx to %.2fx", feature,
                 idle ? " changed nothing" : "", gain.geometric_mean, gain.least, gain.most);
    }
    return row;
}

static void add_verdicts(const struct section *section, const struct stage *stages, struct sheet *sheet) {
    const struct stage *with = stages;
    for (size_t i = 0; i < section->options->ablate_count; i++) {
        const struct stage *without = &stages[i + 1];
        sheet_add(sheet, verdict_row(section, lathe_feature_name(section->options->ablate[i]), with, without));
        if (without->device) with = without;
    }
}

/* A column of GFLOP/s for each stage. */
static void print_side_by_side(const struct section *section, const struct stage *stages) {
    const struct options *options = section->options;
    const size_t count = 1 + options->ablate_count;
    char titles[1 + MAX_FEATURES][32] = {"all features"};
    struct column columns[MAX_FEATURES + 4] = {{"case", "case"}};
    for (size_t s = 0; s < count; s++) {
        if (s) (void)snprintf(titles[s], sizeof titles[s], "without %s", lathe_feature_name(options->ablate[s - 1]));
        columns[1 + s] = (struct column){titles[s], titles[s], STYLE_FIXED, 1};
    }
    columns[1 + count] = (struct column){"winner", "winner"};

    struct sheet sheet = sheet_open(options->format, columns);
    for (size_t i = 0; i < section->suite->size; i++) {
        const struct suite_case *item = &section->suite->cases[i];
        json_t *row = row_new();
        row_text(row, "case", "%s", item->name);
        double fastest = INFINITY;
        for (size_t s = 0; s < count; s++) {
            const double seconds = stages[s].seconds[i];
            if (seconds == 0) continue;
            row_real(row, titles[s], item->shape.flops / seconds / 1e9);
            if (seconds < fastest) row_text(row, "winner", "%s", titles[s]);
            fastest = fmin(fastest, seconds);
        }
        sheet_add(&sheet, row);
    }
    sheet_end_section(&sheet, "GFLOP/s, with one more feature off in each column");
    sheet_close(&sheet);
}

void report_ablation(const struct section *section, const struct stage *stages) {
    if (!format_is_for_people(section->options->format)) {
        add_verdicts(section, stages, section->sheet);
        return;
    }
    print_side_by_side(section, stages);
    static const struct column columns[] = {{"note", "speed with the feature, over speed without it"}, {NULL}};
    struct sheet sheet = sheet_open(section->options->format, columns);
    add_verdicts(section, stages, &sheet);
    sheet_end_section(&sheet, "Verdict");
    sheet_close(&sheet);
}
