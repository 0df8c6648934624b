/* Times every way that ggml has to compute each case of some suites. Prints suite,case,weights,lowering,us. */
#include "fatal.h"
#include "ggml_timer.h"
#include "sheet.h"
#include "suite.h"

#include <getopt.h>
#include <string.h>

#define USAGE "usage: peer_ggml [--device CPU|Vulkan0|CUDA0] [--threads N] [--set KEY=VALUE]... [--chain] SUITE..."

enum { MAX_TARGETS = 8 };

struct settings {
    const char *device;
    int threads; /* 0: ggml's default */
    char *overrides;
    bool chain;
};

struct peer {
    struct target targets[MAX_TARGETS]; /* the first has the device's ordinary buffers */
    int target_count;
    struct sheet sheet;
};

static struct settings parse_flags(int argc, char **argv) {
    static const struct option known[] = {{"device", required_argument, NULL, 'd'},
                                          {"threads", required_argument, NULL, 't'},
                                          {"set", required_argument, NULL, 's'},
                                          {"chain", no_argument, NULL, 'c'},
                                          {NULL}};
    struct settings settings = {.device = "CPU"};
    for (int flag; (flag = getopt_long(argc, argv, "", known, NULL)) != -1;) {
        switch (flag) {
        case 'd': settings.device = optarg; break;
        case 't':
            settings.threads = (int)strtol(optarg, NULL, 10);
            if (settings.threads < 1) errx(EXIT_BAD_INPUT, "--threads %s: must be at least 1", optarg);
            break;
        case 's': append_word(&settings.overrides, optarg); break;
        case 'c': settings.chain = true; break;
        default: errx(EXIT_BAD_INPUT, USAGE);
        }
    }
    if (optind == argc) errx(EXIT_BAD_INPUT, USAGE);
    return settings;
}

/* ggml's debug level has a line for each tensor that it repacks. */
static void log_unless_debug(enum ggml_log_level level, const char *text, void *context) {
    (void)context;
    if (level != GGML_LOG_LEVEL_DEBUG) (void)fputs(text, stderr);
}

static struct peer open_peer(const struct settings *settings) {
    static const struct column columns[] = {{"suite"}, {"case"}, {"weights"}, {"lowering"}, {"us"}, {NULL}};
    ggml_time_init();
    ggml_log_set(log_unless_debug, NULL);
    ggml_backend_load_all();
    ggml_backend_dev_t device = ggml_backend_dev_by_name(settings->device);
    ggml_backend_t backend = device ? ggml_backend_dev_init(device, NULL) : NULL;
    if (!backend) errx(EXIT_BAD_INPUT, "--device %s: ggml has no such device", settings->device);

    ggml_backend_reg_t registry = ggml_backend_dev_backend_reg(device);
    const ggml_backend_set_n_threads_t set_threads =
        (ggml_backend_set_n_threads_t)ggml_backend_reg_get_proc_address(registry, "ggml_backend_set_n_threads");
    const ggml_backend_dev_get_extra_bufts_t extra_homes =
        (ggml_backend_dev_get_extra_bufts_t)ggml_backend_reg_get_proc_address(registry,
                                                                              "ggml_backend_dev_get_extra_bufts");
    if (set_threads && settings->threads) set_threads(backend, settings->threads);

    struct peer peer = {{{backend, ggml_backend_dev_buffer_type(device)}}, 1, sheet_open(FORMAT_CSV, columns)};
    for (ggml_backend_buffer_type_t *home = extra_homes ? extra_homes(device) : NULL;
         home && *home && peer.target_count < MAX_TARGETS; home++)
        peer.targets[peer.target_count++] = (struct target){backend, *home};
    return peer;
}

/* Returns whether there was a time to report. */
static bool report(struct peer *peer, const struct suite *suite, const char *name, enum ggml_type w_type,
                   const char *lowering, int target, double us) {
    if (us == 0) return false;
    json_t *row = row_new();
    row_text(row, "suite", "%s", suite->name);
    row_text(row, "case", "%s", name);
    row_text(row, "weights", "%s", ggml_type_name(w_type));
    row_text(row, "lowering", "%s%s%s", lowering, target ? " in " : "",
             target ? ggml_backend_buft_name(peer->targets[target].weights_home) : "");
    row_real(row, "us", us);
    sheet_add(&peer->sheet, row);
    return true;
}

static bool time_lowerings(struct peer *peer, const struct suite *suite, const struct suite_case *item,
                           enum ggml_type w_type) {
    const enum repetition repetition = strcmp(item->shape.family, "matvec") ? REPEAT_IN_CACHE : REPEAT_ROTATING;
    const int targets = item->problem.op == LATHE_MATMUL ? peer->target_count : 1;
    bool timed = false;
    for (const struct lowering *lowering = lowerings; lowering->name; lowering++)
        for (int target = 0; target < targets && lowering->op == item->problem.op; target++) {
            const struct contexts in = contexts_open();
            struct ggml_tensor *y = lowering->build(in, &item->problem, w_type);
            const double us = y ? time_graph(&peer->targets[target], in, y, repetition) : 0;
            timed |= report(peer, suite, item->name, w_type, lowering->name, target, us);
            contexts_close(in);
        }
    return timed;
}

/* Dense weights are tried in both types, whichever the problem has. */
static void time_case(struct peer *peer, const struct suite *suite, const struct suite_case *item) {
    const enum ggml_type given = ggml_type_of(item->problem.w_type);
    bool timed = time_lowerings(peer, suite, item, ggml_is_quantized(given) ? given : GGML_TYPE_F32);
    if (!ggml_is_quantized(given)) timed |= time_lowerings(peer, suite, item, GGML_TYPE_F16);
    if (!timed) warnx("%s: ggml has no way to run %s", item->name, item->text);
}

/* Each layer has weights of its own, and reads the start of the output before it. */
static struct ggml_tensor *build_step(struct contexts in, const struct suite *suite) {
    struct ggml_tensor *y = NULL;
    const int passes = suite_passes(suite);
    for (int pass = 0; pass < passes; pass++)
        for (const struct suite_case *item = suite->cases; item < suite->cases + suite->size; item++) {
            if (!case_runs_in_pass(item, pass, passes)) continue;
            const struct lathe_problem *p = &item->problem;
            if (y && ggml_nelements(y) < p->k * p->n)
                errx(EXIT_BAD_INPUT, "%s: --chain needs an x that is no larger than the y before it", item->name);
            struct ggml_tensor *x = y ? ggml_view_2d(in.others, y, p->k, p->n, p->k * sizeof(float), 0)
                                      : ggml_new_tensor_2d(in.others, GGML_TYPE_F32, p->k, p->n);
            y = build_product(in, p, ggml_type_of(p->w_type), x);
        }
    return y;
}

static void time_step(struct peer *peer, const struct suite *suite) {
    for (int target = 0; target < peer->target_count; target++) {
        const struct contexts in = contexts_open();
        const double us = time_graph(&peer->targets[target], in, build_step(in, suite), REPEAT_NOT);
        report(peer, suite, TOTAL_CASE, ggml_type_of(suite->cases->problem.w_type), "chained", target, us);
        contexts_close(in);
    }
}

static struct suite read_implemented(const char *path, const struct settings *settings) {
    const struct suite suite = suite_read(path, settings->overrides);
    for (const struct suite_case *item = suite.cases; item < suite.cases + suite.size; item++) {
        const char *key = unimplemented_key(&item->problem);
        if (key) errx(EXIT_BAD_INPUT, "%s: %s: this value of %s is not implemented", path, item->text, key);
    }
    if (settings->chain && !suite_is_decode_step(&suite))
        errx(EXIT_BAD_INPUT, "%s: --chain is implemented for mat-vecs only", path);
    return suite;
}

int main(int argc, char **argv) {
    const struct settings settings = parse_flags(argc, argv);
    const int count = argc - optind;
    struct suite *suites = zeroed(count, sizeof *suites);
    for (int i = 0; i < count; i++) suites[i] = read_implemented(argv[optind + i], &settings);

    struct peer peer = open_peer(&settings);
    for (struct suite *suite = suites; suite < suites + count; suite++) {
        for (size_t i = 0; i < suite->size; i++) time_case(&peer, suite, &suite->cases[i]);
        if (settings.chain) time_step(&peer, suite);
        suite_free(suite);
    }
    sheet_close(&peer.sheet);
    ggml_backend_free(peer.targets->backend);
    free(suites);
    free(settings.overrides);
    return EXIT_SUCCESS;
}
