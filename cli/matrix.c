#include "matrix.h"

#include "ablation.h"
#include "chain.h"
#include "devices.h"
#include "fatal.h"
#include "progress.h"
#include "report.h"
#include "totals.h"

#include <inttypes.h>
#include <string.h>

struct matrix {
    const struct options *options;
    const struct suites *suites;
    struct sheet sheet;
    struct progress progress;
    size_t right, wrong; /* configurations */
    size_t failures;     /* cases that ended in an error */
};

static void announce(struct matrix *matrix, const char *activity) {
    matrix->progress.activity = activity;
    progress_draw(&matrix->progress, 0);
}

/* At once, and with all that a bug report needs. */
static void report_wrong(const struct section *section, const struct suite_case *item,
                         const struct lathe_trial *trial) {
    const struct lathe_device_info *info = lathe_device_describe(section->device);
    warnx("%s is wrong with features %s: %s\n  lathe check --device %s --seed %" PRIu64
          " --solver %s --config '%s' '%s'",
          item->name, features_text(info->features).text, trial->note, info->name, section->options->survey.seed,
          trial->plan.solver, trial->plan.config, item->text);
}

/* NULL if the case could not be tried. The other cases still can be, unless the device is lost. */
static struct lathe_survey *run_case(struct matrix *matrix, const struct section *section,
                                     const struct suite_case *item) {
    struct lathe_survey_options options = matrix->options->survey;
    options.progress = progress_draw;
    options.context = &matrix->progress;
    struct lathe_survey *survey = NULL;
    announce(matrix, item->name);
    const lathe_status status = lathe_survey_create(section->device, &item->problem, &options, &survey);
    progress_erase();
    matrix->progress.done++;

    if (status.code != LATHE_OK) {
        if (status.code != LATHE_UNSUPPORTED) {
            warnx("%s failed on %s: %s", item->name, matrix->progress.device, item->text);
            matrix->failures++;
        }
        if (status.code == LATHE_DEVICE_LOST || status.code == LATHE_BAD_ARGUMENT) must(status);
        add_refusal_row(section, item, status.message);
        return NULL;
    }
    const struct lathe_trial *trial;
    for (size_t i = 0; (trial = lathe_survey_trial(survey, i)); i++) {
        matrix->right += trial->verdict == LATHE_VERDICT_OK;
        matrix->wrong += trial->verdict == LATHE_VERDICT_WRONG;
        if (trial->verdict == LATHE_VERDICT_WRONG) report_wrong(section, item, trial);
    }
    if (!lathe_survey_trial(survey, 0)) add_refusal_row(section, item, "no solver that was asked for has this family");
    add_survey_rows(section, item, survey);
    return survey;
}

static void end_section(const struct section *section) {
    const struct lathe_device_info *info = lathe_device_describe(section->device);
    char heading[1024];
    (void)snprintf(heading, sizeof heading, "%s on %s (%s; features: %s)", section->suite->name, info->name,
                   info->description, features_text(info->features).text);
    if (section->options->format == FORMAT_HTML)
        report_section(section, heading);
    else
        sheet_end_section(section->sheet, heading);
}

/* Cases with one problem share a survey, as their plans would share a winner. */
static size_t first_alike(const struct suite *suite, size_t index) {
    size_t first = 0;
    while (strcmp(suite->cases[first].text, suite->cases[index].text) != 0) first++;
    return first;
}

static void run_section(struct matrix *matrix, const struct section *section, double *seconds) {
    const struct suite *suite = section->suite;
    struct lathe_survey **surveys = zeroed(suite->size, sizeof(struct lathe_survey *));
    for (size_t i = 0; i < suite->size; i++) {
        if ((surveys[i] = surveys[first_alike(suite, i)])) {
            add_survey_rows(section, &suite->cases[i], surveys[i]);
            matrix->progress.done++;
        } else {
            surveys[i] = run_case(matrix, section, &suite->cases[i]);
        }
        const struct lathe_trial *chosen = chosen_trial(surveys[i], NULL);
        if (chosen) seconds[i] = chosen->seconds;
    }
    if (matrix->options->survey.timed) add_total_rows(section, surveys);
    end_section(section);
    for (size_t i = suite->size; i-- > 0;) {
        const size_t first = first_alike(suite, i);
        if (first == i || !surveys[first]) lathe_survey_destroy(surveys[i]);
    }
    free(surveys);
}

static void run_suite(struct matrix *matrix, struct section section, struct stage *stages) {
    const size_t count = 1 + matrix->options->ablate_count;
    for (struct stage *stage = stages; stage < stages + count; stage++) {
        stage->seconds = zeroed(section.suite->size, sizeof *stage->seconds);
        section.device = stage->device;
        if (stage->device)
            run_section(matrix, &section, stage->seconds);
        else
            matrix->progress.done += section.suite->size;
    }
    section.device = stages->device;
    if (count > 1) report_ablation(&section, stages);
    for (size_t s = 0; s < count; s++) free(stages[s].seconds);
}

static void open_later_stages(const struct options *options, struct stage *stages) {
    struct lathe_device_options fewer = options->device;
    const struct lathe_device_info *before = lathe_device_describe(stages->device);
    for (size_t i = 0; i < options->ablate_count; i++) {
        fewer.without |= options->ablate[i];
        if (!(before->features & options->ablate[i])) continue;
        must(lathe_device_open(before->name, &fewer, &stages[i + 1].device));
        before = lathe_device_describe(stages[i + 1].device);
    }
}

static struct lathe_ceilings probe(struct matrix *matrix, struct lathe_device *device) {
    struct lathe_ceilings ceilings;
    announce(matrix, "measuring its ceilings");
    const lathe_status status = lathe_device_probe(device, &ceilings);
    progress_erase();
    if (status.code == LATHE_OK) return ceilings;
    warnx("the ceilings of %s are unknown: %s", matrix->progress.device, status.message);
    return (struct lathe_ceilings){0};
}

static void run_device(struct matrix *matrix, struct lathe_device *device) {
    const struct options *options = matrix->options;
    matrix->progress.device = lathe_device_describe(device)->name;
    struct stage stages[1 + MAX_FEATURES] = {{device}};
    open_later_stages(options, stages);
    struct section section = {options, &matrix->sheet};
    if (options->survey.timed) section.ceilings = probe(matrix, device);
    for (size_t i = 0; i < matrix->suites->count; i++) {
        section.suite = &matrix->suites->suite[i];
        run_suite(matrix, section, stages);
    }
    for (size_t s = 1; s <= options->ablate_count; s++) lathe_device_close(stages[s].device);
}

bool matrix_run(const struct options *options, const struct suites *suites) {
    size_t cases = 0;
    for (size_t i = 0; i < suites->count; i++) {
        if (options->chain) chain_validate(&suites->suite[i]);
        cases += suites->suite[i].size;
    }
    struct devices devices = devices_open(options);
    struct matrix matrix = {options, suites, sheet_open(options->format, result_columns),
                            .progress.total = cases * devices.count * (1 + options->ablate_count)};
    for (size_t i = 0; i < devices.count; i++) run_device(&matrix, devices.device[i]);
    sheet_close(&matrix.sheet);
    devices_close(&devices);

    if (!matrix.right && !matrix.wrong)
        warnx("nothing could be run");
    else if (matrix.wrong || !options->survey.timed)
        warnx("%zu configurations right, %zu wrong", matrix.right, matrix.wrong);
    return matrix.right && !matrix.wrong && !matrix.failures;
}
