#include "tune.h"

#include "devices.h"
#include "fatal.h"
#include "progress.h"
#include "wisdom_folder.h"

#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <time.h>

static const struct column columns[] = {
    {"suite"},
    {"case", "case"},
    {"problem", "problem", STYLE_LONG_TEXT, .detail = true},
    {"device"},
    {"solver", "solver"},
    {"config", "config", STYLE_LONG_TEXT},
    {"origin", "origin"},
    {"us", "us", STYLE_FIXED, 2},
    {"ready_ms", "ready in ms", STYLE_FIXED, 2},
    {"note", "note", STYLE_LONG_TEXT},
    {NULL},
};

struct tuning {
    const struct options *options;
    struct sheet sheet;
    struct progress progress;
    struct timespec start;
    bool fine;
};

static const struct lathe_device *_Atomic device_in_use;

/* Installed for one use, so the signal then ends the process as it would have. */
static void on_interrupt(int number) {
    lathe_wisdom_interrupt(device_in_use);
    (void)raise(number);
}

static double seconds_spent(const struct tuning *tuning) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)(now.tv_sec - tuning->start.tv_sec) + 1e-9 * (double)(now.tv_nsec - tuning->start.tv_nsec);
}

/* Each case gets an equal share of the time that is left. Once there is none, cases are only verified. */
static struct lathe_plan_options options_for_next(const struct tuning *tuning) {
    struct lathe_plan_options options = tuning->options->survey.plan;
    if (tuning->options->budget == 0) return options;
    const double left = (double)tuning->options->budget - seconds_spent(tuning);
    if (left > 0)
        options.tuning_seconds = left / (double)(tuning->progress.total - tuning->progress.done);
    else
        options.effort = LATHE_ESTIMATE;
    return options;
}

static void report_case(struct tuning *tuning, const struct suite *suite, const struct suite_case *item,
                        const struct lathe_plan_request *request) {
    static const char *const origins[] = {"estimated", "borrowed", "stopped", "tuned"};
    if (request->status.code == LATHE_DEVICE_LOST) must(request->status);
    json_t *row = row_new();
    row_real(row, "ready_ms", request->seconds * 1e3);
    row_text(row, "suite", "%s", suite->name);
    row_case(row, item);
    row_text(row, "device", "%s", tuning->progress.device);
    const struct lathe_plan_info *info = lathe_plan_describe(request->plan);
    row_text(row, "note", "%s", info ? info->passed_over : request->status.message);
    if (info) {
        row_text(row, "solver", "%s", info->solver);
        row_text(row, "config", "%s", info->config);
        row_text(row, "origin", "%s", origins[info->origin]);
        if (info->seconds > 0) row_real(row, "us", info->seconds * 1e6);
    } else {
        warnx("%s failed on %s: %s", item->name, tuning->progress.device, request->status.message);
        tuning->fine = false;
    }
    sheet_add(&tuning->sheet, row);
}

/* Takes the next case, or all that are left if none is to be timed. Returns how many that was. */
static size_t tune_from(struct tuning *tuning, struct lathe_device *device, const struct suite *suite, size_t first) {
    const struct lathe_plan_options options = options_for_next(tuning);
    const struct suite_case *cases = suite->cases + first;
    const size_t count = options.effort == LATHE_ESTIMATE ? suite->size - first : 1;
    struct lathe_plan_request *requests = zeroed(count, sizeof *requests);
    for (size_t i = 0; i < count; i++) requests[i] = (struct lathe_plan_request){&cases[i].problem, &options};
    tuning->progress.activity = count > 1 ? suite->name : cases->name;
    progress_draw(&tuning->progress, 0);
    (void)lathe_plan_create_many(device, requests, count); /* each has a status of its own */
    progress_erase();
    tuning->progress.done += count;
    for (size_t i = 0; i < count; i++) {
        report_case(tuning, suite, &cases[i], &requests[i]);
        lathe_plan_destroy(requests[i].plan);
    }
    free(requests);
    return count;
}

static void tune_device(struct tuning *tuning, struct lathe_device *device, const struct suites *suites,
                        const char *folder) {
    must(lathe_wisdom_attach(device, folder));
    device_in_use = device;
    const struct lathe_device_info *info = lathe_device_describe(device);
    tuning->progress.device = info->name;
    for (const struct suite *suite = suites->suite; suite < suites->suite + suites->count; suite++) {
        const double start = seconds_spent(tuning);
        for (size_t done = 0; done < suite->size;) done += tune_from(tuning, device, suite, done);
        char heading[1024];
        (void)snprintf(heading, sizeof heading, "%s on %s (%s): ready in %.3f s", suite->name, info->name,
                       info->description, seconds_spent(tuning) - start);
        sheet_end_section(&tuning->sheet, heading);
    }
    device_in_use = NULL;
    const lathe_status saved = lathe_wisdom_save(device);
    if (saved.code == LATHE_OK) return;
    warnx("%s: %s", folder, saved.message);
    tuning->fine = false;
}

bool tune_run(const struct options *options, const struct suites *suites) {
    char usual[PATH_MAX];
    if (!options->wisdom && !usual_wisdom_folder(usual, sizeof usual))
        errx(EXIT_BAD_INPUT, "neither XDG_CACHE_HOME nor HOME is set: give --wisdom FOLDER");
    const char *folder = options->wisdom ? options->wisdom : usual;
    struct devices devices = devices_open(options);
    struct tuning tuning = {options, sheet_open(options->format, columns), .fine = true};
    for (size_t i = 0; i < suites->count; i++) tuning.progress.total += suites->suite[i].size * devices.count;
    clock_gettime(CLOCK_MONOTONIC, &tuning.start);
    sigaction(SIGINT, &(struct sigaction){.sa_handler = on_interrupt, .sa_flags = SA_RESETHAND}, NULL);
    for (size_t i = 0; i < devices.count; i++) tune_device(&tuning, devices.device[i], suites, folder);
    sheet_close(&tuning.sheet);
    devices_close(&devices);
    if (tuning.fine) warnx("wisdom is in %s", folder);
    return tuning.fine;
}
