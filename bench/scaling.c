/* Whether time and memory keep in proportion to the work. Each case of a suite is shrunk and grown by powers of ten, in
 * its input, its batch and its weights, and run as a program would: planned with no tuning, packed and submitted.
 *
 * A row's `growth` is the largest ratio by which a cost has grown more than the work has, since the row before. */
#include "base/clock.h"
#include "chain.h"
#include "fatal.h"
#include "sheet.h"

#include <getopt.h>
#include <malloc.h>
#include <math.h>
#include <string.h>

#define USAGE "usage: scaling [--device NAME] [--threads N] [--least FACTOR] [--most FACTOR] SUITE..."

enum direction { INPUT, BATCH, WEIGHTS, DIRECTIONS };
enum cost { RUN, PLAN, SCRATCH, PACKED, HOST, COSTS };

static const char *const direction_names[DIRECTIONS] = {"input", "batch", "weights"};

/* Below its floor a cost is overhead, whose growth says nothing. */
static const struct {
    const char *name;
    double floor;
} costs[COSTS] = {{"us", 20}, {"plan ms", 100}, {"scratch MB", 1}, {"packed MB", 1}, {"host MB", 16}};

struct point {
    double flops, bytes; /* of the problem */
    double cost[COSTS];
};

struct survey {
    struct lathe_device *device;
    struct sheet sheet;
    double least, most;
    double worst[COSTS];
};

static void stretch(int64_t *size, double factor, int64_t unit) {
    *size = unit * llround(fmax((double)*size * factor / (double)unit, 1));
}

/* Returns false if the problem cannot be grown that way. */
static bool grow(struct lathe_problem *p, enum direction direction, double factor) {
    enum { CHANNEL_UNIT = 16, QUANTISED_UNIT = 256 };
    if (direction == BATCH) {
        stretch(&p->batch, factor, 1);
        return p->op != LATHE_MATMUL;
    }
    if (direction == INPUT) {
        if (p->op == LATHE_MATMUL) stretch(&p->n, factor, 1);
        for (int a = 0; a < p->rank; a++) stretch(&p->in[a], pow(factor, 1.0 / p->rank), 1);
    } else if (p->op == LATHE_MATMUL) {
        stretch(&p->m, sqrt(factor), CHANNEL_UNIT);
        stretch(&p->k, sqrt(factor), p->w_type > LATHE_BF16 ? QUANTISED_UNIT : CHANNEL_UNIT);
    } else if (p->groups > 1) {
        const int64_t groups = p->groups;
        stretch(&p->groups, factor, 1);
        p->in_channels = p->in_channels / groups * p->groups;
        p->out_channels = p->out_channels / groups * p->groups;
    } else {
        stretch(&p->in_channels, sqrt(factor), CHANNEL_UNIT);
        stretch(&p->out_channels, sqrt(factor), CHANNEL_UNIT);
    }
    return true;
}

static double peak_megabytes(void) {
    FILE *status = allocated(fopen("/proc/self/status", "r"));
    char line[256];
    while (fgets(line, sizeof line, status) && strncmp(line, "VmHWM:", 6) != 0) continue;
    (void)fclose(status);
    return strtod(line + 6, NULL) * 1024 / 1e6;
}

/* Makes the peak what is in use now, and returns that. */
static double reset_peak(void) {
    malloc_trim(0);
    FILE *control = fopen("/proc/self/clear_refs", "w");
    if (!control) return NAN;
    const bool written = fputs("5", control) >= 0;
    return !fclose(control) && written ? peak_megabytes() : NAN;
}

static struct point measure(struct lathe_device *device, const struct suite *lone, json_t *row) {
    enum { WARMUP = 1, RUNS = 3 };
    const struct lathe_shape *shape = &lone->cases->shape;
    const double at_rest = reset_peak(), start = lt_now();
    struct lathe_plan *plan;
    must(lathe_plan_create(device, &lone->cases->problem, NULL, &plan));
    const double planning = lt_now() - start;
    const struct lathe_plan_info *info = lathe_plan_describe(plan);
    struct chain *chain = chain_create(device, lone, (const struct lathe_plan *const[]){plan}, 1);
    const double seconds = chain_seconds(chain, WARMUP, RUNS);
    const struct point point = {shape->flops,
                                (double)(shape->x_bytes + shape->w_bytes + shape->y_bytes),
                                {seconds * 1e6, planning * 1e3, (double)info->scratch_bytes / 1e6,
                                 (double)info->packed_bytes / 1e6, peak_megabytes() - at_rest}};
    row_text(row, "solver", "%s", info->solver);
    chain_destroy(chain);
    lathe_plan_destroy(plan);
    return point;
}

/* The work is the arithmetic or the bytes of the tensors, whichever has grown more. */
static void add_growth(struct survey *survey, const struct point *before, const struct point *point, json_t *row) {
    const double work = fmax(point->flops / before->flops, point->bytes / before->bytes);
    double worst = 0;
    for (int c = 0; c < COSTS; c++) {
        const double growth = point->cost[c] / fmax(before->cost[c], costs[c].floor) / work;
        survey->worst[c] = fmax(survey->worst[c], growth);
        if (!(growth > worst)) continue;
        row_real(row, "growth", worst = growth);
        row_text(row, "of", "%s", costs[c].name);
    }
}

static void follow(struct survey *survey, const struct suite_case *item, enum direction direction) {
    struct point before = {0};
    for (int step = 0; survey->least * pow(10, step) < 1.001 * survey->most; step++) {
        struct lathe_problem problem = item->problem;
        struct lathe_shape shape;
        if (!grow(&problem, direction, survey->least * pow(10, step))) return;
        /* A kernel may no longer fit its input, and sizes stop at one. */
        if (lathe_problem_shape(&problem, &shape).code || shape.flops == before.flops) continue;
        struct suite lone = suite_empty(item->name);
        suite_add(&lone, item->name, &problem, 1);
        json_t *row = row_new();
        const struct point point = measure(survey->device, &lone, row);
        row_text(row, "case", "%s", item->name);
        row_text(row, "grown", "%s", direction_names[direction]);
        row_text(row, "work", "%.2g", shape.flops / item->shape.flops);
        row_real(row, "tensors MB", point.bytes / 1e6);
        for (int c = 0; c < COSTS; c++) row_real(row, costs[c].name, point.cost[c]);
        if (before.flops > 0) add_growth(survey, &before, &point, row);
        sheet_add(&survey->sheet, row);
        suite_free(&lone);
        before = point;
    }
}

static double positive(const char *text) {
    const double value = strtod(text, NULL);
    if (!(value > 0 && value <= 1e4)) errx(EXIT_BAD_INPUT, "%s: must be a positive number, up to 10000", text);
    return value;
}

#define COLUMN(name, ...)                                                                                              \
    { name, name, __VA_ARGS__ }

int main(int argc, char **argv) {
    static const struct option known[] = {{"device", required_argument, NULL, 'd'},
                                          {"threads", required_argument, NULL, 't'},
                                          {"least", required_argument, NULL, 'l'},
                                          {"most", required_argument, NULL, 'm'},
                                          {NULL}};
    static const struct column columns[] = {COLUMN("case", STYLE_TEXT),
                                            COLUMN("grown", STYLE_TEXT),
                                            COLUMN("work", STYLE_TEXT),
                                            COLUMN("solver", STYLE_TEXT),
                                            COLUMN("tensors MB", STYLE_FIXED, 2),
                                            COLUMN("us", STYLE_FIXED, 1),
                                            COLUMN("plan ms", STYLE_FIXED),
                                            COLUMN("scratch MB", STYLE_FIXED, 2),
                                            COLUMN("packed MB", STYLE_FIXED, 2),
                                            COLUMN("host MB", STYLE_FIXED),
                                            COLUMN("growth", STYLE_FIXED, 2),
                                            COLUMN("of", STYLE_TEXT),
                                            {NULL}};
    struct survey survey = {.least = 0.001, .most = 10};
    struct lathe_device_options options = {0};
    const char *device = "cpu";
    for (int flag; (flag = getopt_long(argc, argv, "", known, NULL)) != -1;) {
        switch (flag) {
        case 'd': device = optarg; break;
        case 't': options.threads = (uint32_t)positive(optarg); break;
        case 'l': survey.least = positive(optarg); break;
        case 'm': survey.most = positive(optarg); break;
        default: errx(EXIT_BAD_INPUT, USAGE);
        }
    }
    if (optind == argc) errx(EXIT_BAD_INPUT, USAGE);

    must(lathe_device_open(device, &options, &survey.device));
    survey.sheet = sheet_open(FORMAT_TABLE, columns);
    for (int i = optind; i < argc; i++) {
        struct suite suite = suite_read(argv[i], NULL);
        for (const struct suite_case *item = suite.cases; item < suite.cases + suite.size; item++) {
            for (enum direction direction = 0; direction < DIRECTIONS; direction++) follow(&survey, item, direction);
            sheet_end_section(&survey.sheet, item->text);
            (void)fflush(stdout);
        }
        suite_free(&suite);
    }
    sheet_close(&survey.sheet);
    for (int c = 0; c < COSTS; c++) printf("%s %s %.2f", c ? "," : "largest growth:", costs[c].name, survey.worst[c]);
    puts("");
    lathe_device_close(survey.device);
    return EXIT_SUCCESS;
}
