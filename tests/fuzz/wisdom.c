/* No file of wisdom upsets the planner. Checksums would stop every mutant at the door, so each line of the input is
 * also given a right one, under each of the keys that the planner asks for. */
#include "base/arith.h"
#include "fuzz.h"
#include "plan/lore.h"
#include "plan/offers.h"
#include "plan/plan.h"
#include "plan/planner.h"

#define KIND "conv c=2 k=2 in=* kernel=3"
#define KIND_OF_PRODUCT "matmul m=* k=* packed=0"

static void remember(void *device, const char *key, const char *value) { lt_wisdom_put(device, key, value); }

static void remember_one(struct lathe_device *device, const char *key, const char *value) {
    char line[RECORD_LINE_SIZE];
    lt_records_parse(0, line, lt_record_line(0, key, value, line), remember, device);
}

static void remember_sealed(struct lathe_device *device, char *text, const struct candidate *candidate) {
    for (char *given; (given = strsep(&text, "\n"));) {
        const char *size = strsep(&given, "\t"), *value = given ? given : size;
        static const char *const topics[] = {"tuned", "rejected", "crashes"};
        for (size_t i = 0; i < COUNT_OF(topics); i++) {
            char key[RECORD_KEY_SIZE];
            (void)snprintf(key, sizeof key, i ? "%s\t" KIND "\t%s %s" : "%s\t" KIND "\t%s\t%s", topics[i],
                           i ? candidate->solver->name : "any", i ? candidate->trial.plan.config : size);
            remember_one(device, key, value);
        }
        char key[RECORD_KEY_SIZE];
        (void)snprintf(key, sizeof key, "shape\t" KIND_OF_PRODUCT "\t%s", size);
        remember_one(device, key, value);
    }
}

static void consult(const struct subject *subject, struct candidate *candidate) {
    const struct advice advice = lt_lore_advice(subject, true, false);
    INSIST(advice.ratio >= 1);
    if (advice.solver) {
        char pattern[LATHE_CONFIG_TEXT_SIZE];
        lt_config_pattern(subject->task->device, advice.solver, advice.config, pattern);
        struct match match;
        INSIST(!lt_offer_find(subject->task, advice.solver, advice.config, subject->options, &match).code);
    }
    INSIST(lt_lore_crashes(subject, candidate) >= 0);
    char note[64];
    const bool passes = lt_lore_screen(subject, candidate);
    lt_lore_passed_over(subject, note, sizeof note);
    INSIST(passes || *note);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static struct lathe_device *device;
    if (!device) INSIST(!lathe_device_open("cpu", NULL, &device).code);
    const struct lathe_plan_options options = lathe_plan_defaults();
    struct lathe_problem problem;
    struct task task;
    struct subject subject;
    INSIST(!lathe_problem_parse("conv c=2 k=2 in=40 kernel=3", &problem).code);
    INSIST(!lt_task(device, &problem, &options, &task).code && !lt_subject(&task, &options, &subject).code);
    INSIST(!strcmp(subject.kind, KIND));
    struct candidate candidate = lt_candidate(device->solvers[0], &(struct offer){{1}});

    lt_records_parse(0, (const char *)data, size, remember, device);
    char *text = text_of(data, size);
    remember_sealed(device, text, &candidate);
    free(text);
    consult(&subject, &candidate);

    INSIST(!lathe_problem_parse("matmul m=45 n=1 k=33 packed=0", &problem).code);
    INSIST(!lt_task(device, &problem, &options, &task).code && !lt_subject(&task, &options, &subject).code);
    subject = lt_subject_of_any_shape(&subject);
    INSIST(!strcmp(subject.kind, KIND_OF_PRODUCT));
    const bool admitted = lt_lore_admit_shape(&subject);
    INSIST(admitted || !lt_lore_admit_shape(&subject));
    lt_wisdom_close(device);
    return 0;
}
