#include "plan/lore.h"

#include "base/arith.h"
#include "base/status.h"
#include "plan/offers.h"
#include "plan/weights.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define NO_LIMITS "any"
#define WRONG "wrong: "
#define UNUSABLE "unusable: "

/* One death may have had any cause, such as a kill or another candidate of the same heat. */
enum { FATAL_CRASHES = 2 };

#define APPEND(array, ...) (void)snprintf((array) + strlen(array), sizeof(array) - strlen(array), __VA_ARGS__)

struct wisdom_key {
    char text[RECORD_KEY_SIZE];
};

static void name_limits(struct subject *subject) {
    const struct lathe_plan_options *options = subject->options;
    APPEND(subject->limits, NO_LIMITS);
    if (options->scratch_limit != LATHE_DEFAULT_SCRATCH_LIMIT)
        APPEND(subject->limits, " scratch=%zu", options->scratch_limit);
    if (options->weights) APPEND(subject->limits, " packing=%" PRIx64, lt_weights_layout_hash(options->weights));
    if (options->solver) APPEND(subject->limits, " solver=%.40s", options->solver);
    if (options->config) APPEND(subject->limits, " %.*s", LATHE_CONFIG_TEXT_SIZE, options->config);
    subject->limited = strcmp(subject->limits, NO_LIMITS) != 0;
}

static lathe_status name_kind(struct subject *subject) {
    const struct lathe_problem *problem = &subject->task->problem;
    char text[LATHE_PROBLEM_TEXT_SIZE], *rest;
    TRY(lathe_problem_print(problem, text));
    for (const char *word = strtok_r(text, " ", &rest); word; word = strtok_r(NULL, " ", &rest)) {
        if (!strncmp(word, "in=", 3))
            APPEND(subject->kind, " in=%.*s", 2 * problem->rank - 1, "*x*x*");
        else if (subject->any_shape && (!strncmp(word, "m=", 2) || !strncmp(word, "k=", 2)))
            APPEND(subject->kind, " %.2s*", word);
        else if (strncmp(word, "n=", 2) != 0)
            APPEND(subject->kind, "%s%s", word == text ? "" : " ", word);
    }
    return lt_ok();
}

lathe_status lt_subject(const struct task *task, const struct lathe_plan_options *options, struct subject *subject) {
    const struct lathe_problem *problem = &task->problem;
    *subject = (struct subject){task, options};
    TRY(name_kind(subject));
    APPEND(subject->size, "%" PRId64, problem->op == LATHE_MATMUL ? problem->n : problem->batch);
    for (int a = 0; a < problem->rank; a++) APPEND(subject->size, "x%" PRId64, problem->in[a]);
    name_limits(subject);
    return lt_ok();
}

struct subject lt_subject_of_any_shape(const struct subject *subject) {
    struct subject loose = *subject;
    loose.any_shape = true;
    *loose.kind = '\0';
    (void)name_kind(&loose); /* it has been printed once */
    APPEND(loose.size, "x%" PRId64 "x%" PRId64, subject->task->problem.m, subject->task->problem.k);
    return loose;
}

/* ---- Verdicts ---- */

static struct wisdom_key key_of(const char *topic, const struct subject *subject, const struct candidate *candidate) {
    struct wisdom_key key = {""};
    APPEND(key.text, "%s\t%s\t", topic, subject->kind);
    if (candidate) APPEND(key.text, "%s %s", candidate->solver->name, candidate->trial.plan.config);
    return key;
}

static struct wisdom_key passes_key(const struct subject *subject, const struct candidate *candidate) {
    const struct solver *solver = candidate->solver;
    const struct lathe_problem *problem = &subject->task->problem;
    struct offer offer = candidate->offer;
    for (int k = 0; subject->any_shape && k < MAX_KNOBS && solver->knobs[k]; k++) /* all of an axis is one choice */
        if ((!strcmp(solver->knobs[k], "filters") && offer.knob[k] >= problem->m) ||
            (!strcmp(solver->knobs[k], "channels") && offer.knob[k] >= problem->k))
            offer.knob[k] = 0;
    char config[LATHE_CONFIG_TEXT_SIZE], pattern[LATHE_CONFIG_TEXT_SIZE];
    lt_config_text(solver, &offer, config);
    lt_config_pattern(subject->task->device, solver, config, pattern);
    struct wisdom_key key = key_of("right", subject, NULL);
    APPEND(key.text, "%s %s\t", solver->name, pattern);
    return key;
}

static void raise_flag(void *flag, const char *rest, const char *value) {
    (void)rest, (void)value;
    *(bool *)flag = true;
}

bool lt_lore_has_passed(const struct subject *subject, const struct candidate *candidate) {
    bool found = false;
    lt_wisdom_scan(subject->task->device, passes_key(subject, candidate).text, raise_flag, &found);
    return found;
}

static int grade_of(int64_t length) {
    int grade = 1;
    while (grade < 256 && (int64_t)4 * grade <= length) grade *= 4;
    return grade;
}

/* An input of a few positions leaves most of a kernel untried, so it vouches only for inputs like it. A mat-vec has
 * code for each n. */
static struct wisdom_key right_key(const struct subject *subject, const struct candidate *candidate) {
    const struct task *task = subject->task;
    const struct lathe_problem *problem = &task->problem;
    const int64_t grade = task->family == FAMILY_MATVEC ? problem->n : grade_of(task->form.positions);
    struct wisdom_key key = passes_key(subject, candidate);
    APPEND(key.text, "from=%" PRId64 " batched=%d kernels=%" PRIx64, grade, task->form.batch > 1,
           candidate->plan->launches.fingerprint);
    if (subject->any_shape) /* rows that stay aligned take other paths */
        APPEND(key.text, " m=%d k=%d unit=%d", grade_of(problem->m), grade_of(problem->k), (int)gcd64(problem->k, 8));
    return key;
}

bool lt_lore_is_right(const struct subject *subject, const struct candidate *candidate) {
    char value[RECORD_VALUE_SIZE];
    return lt_wisdom_get(subject->task->device, right_key(subject, candidate).text, value);
}

void lt_lore_accept(const struct subject *subject, const struct candidate *candidate, const struct task *tried_on) {
    char text[LATHE_PROBLEM_TEXT_SIZE];
    if (!lathe_problem_print(&tried_on->problem, text).code)
        lt_wisdom_put(subject->task->device, right_key(subject, candidate).text, text);
}

void lt_lore_reject(const struct subject *subject, const struct candidate *candidate) {
    char value[RECORD_VALUE_SIZE] = "";
    APPEND(value, "%s%s", candidate->trial.verdict == LATHE_VERDICT_WRONG ? WRONG : UNUSABLE, candidate->trial.note);
    lt_wisdom_put(subject->task->device, key_of("rejected", subject, candidate).text, value);
    lt_memos_clear(subject->task->device);
}

int lt_lore_crashes(const struct subject *subject, const struct candidate *candidate) {
    char value[RECORD_VALUE_SIZE];
    lt_wisdom_get(subject->task->device, key_of("crashes", subject, candidate).text, value);
    return (int)clamp64(strtol(value, NULL, 10), 0, FATAL_CRASHES);
}

bool lt_lore_screen(const struct subject *subject, struct candidate *candidate) {
    char value[RECORD_VALUE_SIZE];
    if (lt_wisdom_get(subject->task->device, key_of("rejected", subject, candidate).text, value)) {
        const char *reason = strchr(value, ' ');
        candidate_refuse(candidate, reason ? reason + 1 : value);
        if (!strncmp(value, WRONG, strlen(WRONG))) candidate->trial.verdict = LATHE_VERDICT_WRONG;
    } else if (lt_lore_crashes(subject, candidate) == FATAL_CRASHES) {
        candidate_refuse(candidate, "it has twice crashed, hung or lost the device");
        lt_lore_reject(subject, candidate);
        lt_wisdom_put(subject->task->device, key_of("crashes", subject, candidate).text, "");
    }
    return candidate_is_ok(candidate);
}

struct text {
    char *start;
    size_t size;
};

static void tell_first(void *context, const char *candidate, const char *reason) {
    const struct text *text = context;
    if (!*text->start) (void)snprintf(text->start, text->size, "%s is %s", candidate, reason);
}

void lt_lore_passed_over(const struct subject *subject, char *text, size_t size) {
    *text = '\0';
    lt_wisdom_scan(subject->task->device, key_of("rejected", subject, NULL).text, tell_first,
                   &(struct text){text, size});
}

static void count_crashes(const struct subject *subject, const struct candidate *candidate, int count,
                          void (*write)(struct lathe_device *device, const char *key, const char *value)) {
    char value[16] = "";
    if (count) APPEND(value, "%d", count);
    write(subject->task->device, key_of("crashes", subject, candidate).text, value);
}

void lt_lore_begin_trial(const struct subject *subject, const struct candidate *candidate) {
    count_crashes(subject, candidate, lt_lore_crashes(subject, candidate) + 1, lt_wisdom_will);
}

void lt_lore_end_trial(const struct subject *subject, const struct candidate *candidate, lathe_status outcome) {
    const int count = outcome.code ? lt_lore_crashes(subject, candidate) + (outcome.code == LATHE_DEVICE_LOST) : 0;
    /* With nothing to change, a will that restates the record spares a warm process from rewriting the file. */
    count_crashes(subject, candidate, count,
                  count == lt_lore_crashes(subject, candidate) ? lt_wisdom_will : lt_wisdom_put);
}

/* ---- Choices ---- */

static struct wisdom_key choices_key(const struct subject *subject, bool tuned, bool unlimited) {
    struct wisdom_key key = key_of(tuned ? "tuned" : "estimated", subject, NULL);
    APPEND(key.text, "%s\t", unlimited ? NO_LIMITS : subject->limits);
    return key;
}

static double ratio_of(double a, double b) { return fmax(a / b, b / a); }

static struct advice compare_sizes(const char *size, const char *other) {
    struct advice advice = {.ratio = 1, .growth = 1};
    for (char *end, *other_end;; size = end + 1, other = other_end + 1) {
        const double a = (double)strtoll(size, &end, 10), b = (double)strtoll(other, &other_end, 10);
        if (a < 1 || b < 1 || *end != *other_end) return (struct advice){.ratio = INFINITY};
        advice.ratio *= ratio_of(a, b);
        advice.growth *= a / b;
        if (!*end) return advice;
    }
}

struct search {
    const struct subject *subject;
    struct advice nearest;
};

static void keep_nearest(void *context, const char *size, const char *value) {
    struct search *search = context;
    struct advice advice = compare_sizes(search->subject->size, size);
    if (advice.ratio >= search->nearest.ratio) return;
    char *rest, progress[16], solver[64];
    advice.seconds = 1e-9 * (double)strtoull(value, &rest, 10);
    _Static_assert(LATHE_CONFIG_TEXT_SIZE == 192, "the format below");
    if (sscanf(rest, " ns %15s %63s %191[^\n]", progress, solver, advice.config) < 2) return;
    advice.finished = !strcmp(progress, "finished");
    for (const struct solver *const *known = search->subject->task->device->solvers; *known; known++)
        if (!strcmp((*known)->name, solver)) advice.solver = *known;
    if (advice.solver) search->nearest = advice;
}

struct advice lt_lore_advice(const struct subject *subject, bool tuned, bool unlimited) {
    struct search search = {subject, {.ratio = INFINITY}};
    lt_wisdom_scan(subject->task->device, choices_key(subject, tuned, unlimited).text, keep_nearest, &search);
    return search.nearest;
}

void lt_lore_advise(const struct subject *subject, bool tuned, const struct candidate *choice, double seconds,
                    bool finished) {
    struct wisdom_key key = choices_key(subject, tuned, false);
    APPEND(key.text, "%s", subject->size);
    char value[RECORD_VALUE_SIZE] = "";
    APPEND(value, "%.0f ns %s %s %s", 1e9 * seconds, finished ? "finished" : "stopped", choice->solver->name,
           choice->trial.plan.config);
    lt_wisdom_put(subject->task->device, key.text, value);
    if (tuned) lt_memos_clear(subject->task->device);
}

/* ---- Shapes ---- */

/* The weights of real models are further apart than this, even those of many models together, and of rounder sizes. */
enum { CROWD = 6, ROUND = 16 };
static const double CROWD_REACH = 1.5;

/* Of the shapes that are near one. */
struct census {
    int64_t m, k;
    int near, with_other_m, with_other_k;
    bool known, on_changing_axis;
};

static void count_shape(void *context, const char *shape, const char *value) {
    (void)value;
    struct census *census = context;
    char *rest;
    const int64_t m = strtoll(shape, &rest, 10), k = *rest ? strtoll(rest + 1, NULL, 10) : 0;
    census->known |= m == census->m && k == census->k;
    census->on_changing_axis |= (!m && k == census->k) || (!k && m == census->m);
    if (m < 1 || k < 1 || ratio_of((double)m, (double)census->m) * ratio_of((double)k, (double)census->k) > CROWD_REACH)
        return;
    census->near++;
    census->with_other_m += k == census->k;
    census->with_other_k += m == census->m;
}

static void note_shape(const struct subject *subject, int64_t m, int64_t k) {
    struct wisdom_key key = key_of("shape", subject, NULL);
    APPEND(key.text, "%" PRId64 "x%" PRId64, m, k);
    lt_wisdom_put(subject->task->device, key.text, m && k ? "fixed" : "changing");
}

bool lt_lore_admit_shape(const struct subject *subject) {
    const int64_t m = subject->task->problem.m, k = subject->task->problem.k;
    struct census census = {m, k};
    lt_wisdom_scan(subject->task->device, key_of("shape", subject, NULL).text, count_shape, &census);
    if (census.known || census.on_changing_axis) return census.known;
    if (census.with_other_m >= CROWD && m % ROUND) note_shape(subject, 0, k);
    if (census.with_other_k >= CROWD && k % ROUND) note_shape(subject, m, 0);
    if (census.near < CROWD) note_shape(subject, m, k);
    return census.near < CROWD;
}
