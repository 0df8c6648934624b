#include "totals.h"

#include "chain.h"
#include "fatal.h"

struct total {
    struct timing timing;
    size_t missing; /* cases with no time */
};

/* Of one solver's best configurations, or with NULL of the chosen ones. */
static struct total add_up(const struct section *section, struct lathe_survey *const *surveys, const char *solver) {
    struct total total = {0};
    for (size_t i = 0; i < section->suite->size; i++) {
        const struct suite_case *item = &section->suite->cases[i];
        const struct lathe_trial *trial = solver ? best_trial(surveys[i], solver) : chosen_trial(surveys[i], NULL);
        if (!trial || trial->seconds == 0) {
            total.missing++;
            continue;
        }
        const struct timing once = trial_timing(section, item, surveys[i], trial);
        total.timing.seconds += item->count * once.seconds;
        total.timing.flops += item->count * once.flops;
        total.timing.bytes += item->count * once.bytes;
        total.timing.baseline_seconds += item->count * once.baseline_seconds;
        total.timing.least_seconds += item->count * once.least_seconds;
    }
    return total;
}

static void add_total_row(const struct section *section, const struct total *total, const char *solver, bool chosen,
                          const char *note) {
    const struct suite *suite = section->suite;
    const size_t missing = total->missing + suite->left_out;
    json_t *row =
        section_row(section, TOTAL_CASE, total->timing.seconds > 0 ? LATHE_VERDICT_OK : LATHE_VERDICT_UNSUPPORTED);
    row_text(row, "solver", "%s", solver);
    row_integer(row, "chosen", chosen);
    row_timing(row, &total->timing);
    if (missing)
        row_text(row, "note", "incomplete: lacks %zu of %zu cases", missing, suite->size + suite->left_out);
    else
        row_text(row, "note", "%s", note);
    if (!missing && suite_is_decode_step(suite)) row_real(row, "tokens_per_s", 1 / total->timing.seconds);
    sheet_add(section->sheet, row);
}

static bool is_listed(struct lathe_survey *const *surveys, size_t count, const char *solver) {
    for (size_t i = 0; i < count; i++)
        if (best_trial(surveys[i], solver)) return true;
    return false;
}

/* What the step would take if an engine had only one of the solvers. */
static void add_solver_totals(const struct section *section, struct lathe_survey *const *surveys) {
    for (size_t i = 0; i < section->suite->size; i++) {
        const struct lathe_trial *trial;
        for (size_t t = 0; surveys[i] && (trial = lathe_survey_trial(surveys[i], t)); t++) {
            const char *solver = trial->plan.solver;
            if (trial != best_trial(surveys[i], solver) || is_listed(surveys, i, solver)) continue;
            const struct total total = add_up(section, surveys, solver);
            if (total.timing.seconds > 0) add_total_row(section, &total, solver, false, "this solver for every shape");
        }
    }
}

/* Every case has a chosen trial. */
static double time_chained(const struct section *section, struct lathe_survey *const *surveys) {
    const struct lathe_survey_options *options = &section->options->survey;
    const struct lathe_plan **plans = zeroed(section->suite->size, sizeof(struct lathe_plan *));
    for (size_t i = 0, chosen = 0; i < section->suite->size; i++)
        if (chosen_trial(surveys[i], &chosen)) plans[i] = lathe_survey_plan(surveys[i], chosen);
    struct chain *chain = chain_create(section->device, section->suite, plans, options->seed);
    const double seconds = chain_seconds(chain, options->plan.warmup, options->plan.runs);
    chain_destroy(chain);
    free(plans);
    return seconds;
}

void add_total_rows(const struct section *section, struct lathe_survey *const *surveys) {
    const struct options *options = section->options;
    const bool itemised = options->all && suite_is_decode_step(section->suite);
    if (itemised) add_solver_totals(section, surveys);

    struct total total = add_up(section, surveys, NULL);
    const bool chained = options->chain && !total.missing;
    if (itemised || !chained) add_total_row(section, &total, "", !chained, itemised ? "the best for each shape" : "");
    if (!chained) return;
    total.timing.seconds = time_chained(section, surveys);
    add_total_row(section, &total, "", true, "chained: wall time, with submit and wait");
}
