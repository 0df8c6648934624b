#include "options.h"

#include "fatal.h"

#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

enum flag_id {
    DEVICE,
    THREADS,
    WITHOUT,
    PROBE,
    SET,
    CASE,
    RANDOM,
    SEED,
    FAMILY,
    SOLVER,
    CONFIG,
    CANDIDATES,
    SCRATCH_LIMIT,
    EFFORT,
    QUICK,
    WARMUP,
    RUNS,
    REPEATS,
    BUDGET,
    AGAIN,
    WISDOM,
    ABLATE,
    CHAIN,
    ALL,
    FORMAT,
    VERSION,
    HELP,
    FLAG_COUNT,
};

enum {
    FOR_DEVICES = 1 << COMMAND_DEVICES,
    FOR_BENCH = 1 << COMMAND_BENCH,
    FOR_TUNE = 1 << COMMAND_TUNE,
    FOR_SURVEYS = FOR_BENCH | 1 << COMMAND_CHECK,
    FOR_RUNS = FOR_SURVEYS | FOR_TUNE,
    FOR_CASES = FOR_RUNS | 1 << COMMAND_LIST,
    FOR_ALL = FOR_CASES | FOR_DEVICES,
};

static const struct flag {
    const char *name, *value;
    unsigned commands;
    const char *help;
} flags[FLAG_COUNT] = {
    [DEVICE] = {"device", "NAME", FOR_RUNS | FOR_DEVICES,
                "cpu, vulkan[:N] or cuda[:N]; repeatable; default: all real ones"},
    [THREADS] = {"threads", "N", FOR_RUNS | FOR_DEVICES, "threads of the CPU"},
    [WITHOUT] = {"without", "F,...", FOR_RUNS | FOR_DEVICES, "switch off features that `lathe devices` lists"},
    [PROBE] = {"probe", NULL, FOR_DEVICES, "measure bandwidth, arithmetic rates and the cost of a dispatch"},
    [SET] = {"set", "KEY=VALUE", FOR_CASES, "change a key of every problem; repeatable"},
    [CASE] = {"case", "NAME", FOR_CASES, "only the cases of this name; repeatable"},
    [RANDOM] = {"random", "N", FOR_CASES, "add N random problems"},
    [SEED] = {"seed", "S", FOR_CASES, "of the random problems and the test data"},
    [FAMILY] = {"family", "conv|matmul|map", FOR_CASES, "only such random problems"},
    [SOLVER] = {"solver", "NAME", FOR_SURVEYS, "only this solver"},
    [CONFIG] = {"config", "TEXT", FOR_SURVEYS, "only this configuration"},
    [CANDIDATES] = {"candidates", "N", FOR_RUNS, "try at most N configurations of each solver"},
    [SCRATCH_LIMIT] = {"scratch-limit", "BYTES", FOR_RUNS, "leave out configurations that need more"},
    [EFFORT] = {"effort", "estimate|measure", FOR_RUNS, "estimate: only the planner's untuned choice"},
    [QUICK] = {"quick", NULL, FOR_RUNS, "fewer candidates and fewer timed batches"},
    [WARMUP] = {"warmup", "N", FOR_BENCH | FOR_TUNE, "batches before timing"},
    [RUNS] = {"runs", "N", FOR_BENCH | FOR_TUNE, "timed batches"},
    [REPEATS] = {"repeats", "N", FOR_SURVEYS, "run each configuration N more times, and compare the bits"},
    [BUDGET] = {"budget", "SECONDS", FOR_TUNE, "tune for about this long in all"},
    [AGAIN] = {"again", NULL, FOR_TUNE, "also tune the cases that wisdom has winners for"},
    [WISDOM] = {"wisdom", "FOLDER", FOR_TUNE, "default: lathe in $XDG_CACHE_HOME, or in ~/.cache"},
    [ABLATE] = {"ablate", "F,...", FOR_BENCH, "run with all features, then without one more at a time"},
    [CHAIN] = {"chain", NULL, FOR_BENCH, "time each suite as one step of a model, in one submit"},
    [ALL] = {"all", NULL, FOR_SURVEYS, "a row for each configuration, not only each solver's best"},
    [FORMAT] = {"format", "NAME", FOR_ALL, "table, markdown, csv, json or html"},
    [VERSION] = {"version", NULL, FOR_ALL, "print the version"},
    [HELP] = {"help", NULL, FOR_ALL, "print this"},
};

static const char *const command_names[] = {"devices", "list", "bench", "check", "tune", NULL};
static const char *const format_names[] = {"table", "markdown", "csv", "json", "html", NULL};
static const char *const effort_names[] = {"estimate", "measure", NULL};
static const char *const family_names[] = {"conv", "matmul", "map", NULL};

enum { CHECK_CANDIDATES = 64 }; /* a Vulkan solver has thousands, and no plan goes far down its list */
enum { QUICK_CANDIDATES = 2, QUICK_WARMUP = 1, QUICK_RUNS = 3, MAX_THREADS = 4096, MAX_REPEATS = 1000000 };

static _Noreturn void print_help(void) {
    puts("usage: lathe devices [--probe]          what each device offers\n"
         "       lathe list  SUITE|PROBLEM...     the cases and their shapes\n"
         "       lathe bench SUITE|PROBLEM...     verify, then time, each solver on each device\n"
         "       lathe check SUITE|PROBLEM...     verify every configuration, with no timing\n"
         "       lathe tune  SUITE|PROBLEM...     store the winners, for programs that use the library\n\n"
         "A problem is one argument, such as 'conv c=64 k=128 in=56x56 kernel=3 pad=1' or\n"
         "'matmul m=4096 n=1 k=4096 w=q4_0'. A suite is a file of `name problem [count=N]` lines.\n");
    for (const struct flag *flag = flags; flag < flags + FLAG_COUNT; flag++)
        printf("  --%s %-*s %s\n", flag->name, 23 - (int)strlen(flag->name), flag->value ? flag->value : "",
               flag->help);
    puts("\nExit status: 0 fine, 1 a wrong result or a failure, 2 bad input.");
    exit(EXIT_SUCCESS);
}

static unsigned parse_choice(const char *what, const char *value, const char *const *names) {
    char *choices = NULL;
    for (unsigned i = 0; names[i]; i++)
        if (!strcasecmp(value, names[i])) return i;
    for (unsigned i = 0; names[i]; i++) append_word(&choices, names[i]);
    warnx("unknown %s '%s'; the choices are: %s", what, value, choices);
    free(choices);
    exit(EXIT_BAD_INPUT);
}

static uint64_t parse_number(enum flag_id id, const char *value, uint64_t least, uint64_t most) {
    char *end;
    errno = 0;
    const uint64_t number = strtoull(value, &end, 10);
    if (!isdigit((unsigned char)*value) || *end || errno || number < least || number > most)
        errx(EXIT_BAD_INPUT, "--%s %s: must be a whole number from %" PRIu64 " to %" PRIu64, flags[id].name, value,
             least, most);
    return number;
}

static uint32_t parse_feature(const char *value) {
    const char *names[MAX_FEATURES + 1] = {0};
    for (unsigned bit = 0; bit < MAX_FEATURES; bit++) names[bit] = lathe_feature_name(1U << bit);
    return 1U << parse_choice("feature", value, names);
}

static void add_ablation(struct options *options, uint32_t feature) {
    for (size_t i = 0; i < options->ablate_count; i++)
        if (options->ablate[i] == feature) errx(EXIT_BAD_INPUT, "--ablate names %s twice", lathe_feature_name(feature));
    options->ablate[options->ablate_count++] = feature;
}

static void apply(struct options *options, enum flag_id id, char *value) {
    struct lathe_plan_options *plan = &options->survey.plan;
    switch (id) {
    case DEVICE: options->devices.word[options->devices.count++] = value; break;
    case THREADS: options->device.threads = parse_number(id, value, 1, MAX_THREADS); break;
    case WITHOUT:
        while (value) options->device.without |= parse_feature(strsep(&value, ","));
        break;
    case ABLATE:
        while (value) add_ablation(options, parse_feature(strsep(&value, ",")));
        break;
    case PROBE: options->probe = true; break;
    case SET: append_word(&options->overrides, value); break;
    case CASE: options->cases.word[options->cases.count++] = value; break;
    case RANDOM: options->random = parse_number(id, value, 1, MAX_REPEATS); break;
    case SEED: options->survey.seed = parse_number(id, value, 0, UINT64_MAX); break;
    case FAMILY: options->family = parse_choice("family", value, family_names); break;
    case SOLVER: plan->solver = value; break;
    case CONFIG: plan->config = value; break;
    case CANDIDATES: plan->candidates = parse_number(id, value, 1, UINT32_MAX); break;
    case SCRATCH_LIMIT: plan->scratch_limit = parse_number(id, value, 0, INT64_MAX); break;
    case EFFORT: plan->effort = parse_choice("effort", value, effort_names); break;
    case WARMUP: plan->warmup = parse_number(id, value, 0, MAX_REPEATS); break;
    case RUNS: plan->runs = parse_number(id, value, 1, MAX_REPEATS); break;
    case REPEATS: options->survey.repeats = parse_number(id, value, 0, MAX_REPEATS); break;
    case BUDGET: options->budget = parse_number(id, value, 1, MAX_REPEATS); break;
    case AGAIN: plan->retune = true; break;
    case WISDOM: options->wisdom = value; break;
    case CHAIN: options->chain = true; break;
    case ALL: options->all = true; break;
    case FORMAT: options->format = parse_choice("format", value, format_names); break;
    case VERSION: printf("lathe %s\n", lathe_version()); exit(EXIT_SUCCESS);
    case HELP: print_help();
    default: break;
    }
}

/* What the command and --quick imply gives way to a flag that says otherwise. */
static void apply_implied(struct options *options, const bool given[FLAG_COUNT]) {
    struct lathe_plan_options *plan = &options->survey.plan;
    options->survey.timed = options->command == COMMAND_BENCH;
    if (!given[CANDIDATES] && options->command == COMMAND_CHECK) plan->candidates = CHECK_CANDIDATES;
    if (!given[QUICK]) return;
    if (!given[CANDIDATES]) plan->candidates = QUICK_CANDIDATES;
    if (!given[WARMUP]) plan->warmup = QUICK_WARMUP;
    if (!given[RUNS]) plan->runs = QUICK_RUNS;
}

static void check_combination(const struct options *options, const bool given[FLAG_COUNT]) {
    const char *command = command_names[options->command];
    for (int id = 0; id < FLAG_COUNT; id++)
        if (given[id] && !(flags[id].commands >> options->command & 1))
            errx(EXIT_BAD_INPUT, "--%s does not apply to %s", flags[id].name, command);
    if (given[FAMILY] && !given[RANDOM]) errx(EXIT_BAD_INPUT, "--family applies to --random only");
    if (options->command == COMMAND_DEVICES && options->inputs.count)
        errx(EXIT_BAD_INPUT, "%s: devices takes no such argument", options->inputs.word[0]);
    if (options->command != COMMAND_DEVICES && !options->inputs.count && !options->random)
        errx(EXIT_BAD_INPUT, "%s needs a suite, a problem or --random N", command);
}

static struct words room_for(int argc) { return (struct words){zeroed(argc, sizeof(const char *))}; }

struct options options_parse(int argc, char **argv) {
    struct option known[FLAG_COUNT + 1] = {0};
    for (int id = 0; id < FLAG_COUNT; id++)
        known[id] = (struct option){flags[id].name, flags[id].value ? required_argument : no_argument, NULL, id};

    struct options options = {.inputs = room_for(argc),
                              .cases = room_for(argc),
                              .devices = room_for(argc),
                              .family = RANDOM_ANY,
                              .survey = lathe_survey_defaults()};
    bool given[FLAG_COUNT] = {0};
    for (int id; (id = getopt_long(argc, argv, "h", known, NULL)) != -1;) {
        if (id == 'h') id = HELP;
        if (id >= FLAG_COUNT) errx(EXIT_BAD_INPUT, "see lathe --help");
        given[id] = true;
        apply(&options, id, optarg);
    }
    if (optind == argc) errx(EXIT_BAD_INPUT, "no command: see lathe --help");
    options.command = parse_choice("command", argv[optind++], command_names);
    while (optind < argc) options.inputs.word[options.inputs.count++] = argv[optind++];
    check_combination(&options, given);
    apply_implied(&options, given);
    return options;
}

void options_free(struct options *options) {
    free(options->inputs.word);
    free(options->cases.word);
    free(options->devices.word);
    free(options->overrides);
}
