#include "plan/judge.h"

#include "base/arith.h"
#include "base/number.h"
#include "base/parallel.h"
#include "base/random.h"
#include "base/status.h"
#include "problem/problem.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

enum {
    TERM_BUDGET = 4 << 20, /* multiplications that the reference may spend on one pattern */
    MIN_SAMPLES = 512,
    MAX_SAMPLES = 32 << 10,
    SAMPLES_FOR_RMS = 64, /* with fewer, chance alone passes the limit */
};

struct sample {
    int64_t index;
    double expected, tolerance, variance;
};

static const char *const pattern_names[] = {"integers", "random data", "huge values", "tiny values"};

static int64_t output_count(const struct reference *r) { return r->items * r->filters * r->positions; }

/* Faults gather at the ends of an axis and where two tiles meet. */
static int64_t pick_coordinate(int64_t size, uint64_t bits) {
    const int64_t any = (int64_t)(bits >> 16) % size, near = min64((int64_t)(bits >> 2) % 3, size - 1);
    const int64_t tile = (int64_t)8 << (bits >> 4) % 6;
    switch (bits & 3) {
    case 0: return bits >> 8 & 1 ? near : size - 1 - near;
    case 1: return max64(any / tile * tile - (int64_t)(bits >> 8 & 1), 0);
    default: return any;
    }
}

static struct spot pick_spot(const struct reference *r, uint64_t seed) {
    struct spot spot = {pick_coordinate(r->items, random_bits(seed, 3)),
                        pick_coordinate(r->filters, random_bits(seed, 4))};
    for (int axis = 0; axis < 3; axis++) spot.at[axis] = pick_coordinate(r->out[axis], random_bits(seed, axis));
    return spot;
}

static float largest_in(enum lathe_type type, const void *data, int64_t first, int64_t count) {
    uint32_t largest = 0; /* magnitudes order as their bits do, and integers vectorise */
    for (int64_t i = first; i < first + count; i++) {
        const uint32_t magnitude = f32_bits(number_load(type, data, i)) & 0x7fffffffU;
        largest = magnitude > largest ? magnitude : largest;
    }
    return f32_from_bits(largest);
}

static lathe_status take_samples(struct judge *judge, const struct inputs *inputs, uint64_t seed) {
    const struct reference *r = &judge->reference;
    const bool is_map = op_is_map(r->problem.op); /* whose bounds do not speak of X */
    const int64_t terms = is_map ? 1 : r->channels / r->problem.groups * r->taps;
    const int64_t item_size = is_map ? 0 : r->channels * r->pixels;
    const int64_t count = judge->sample_count =
        min64(output_count(r), clamp64(TERM_BUDGET / terms, MIN_SAMPLES, MAX_SAMPLES));
    judge->samples = calloc(count, sizeof *judge->samples);
    float *largest_x = calloc(r->items, sizeof *largest_x);
    if (!judge->samples || !largest_x) {
        free(largest_x);
        return lt_out_of_memory();
    }
#pragma omp parallel for if (worth_threads(r->items * item_size))
    for (int64_t item = 0; item < r->items; item++)
        largest_x[item] = largest_in(r->problem.x_type, inputs->x, item * item_size, item_size);
#pragma omp parallel for if (worth_threads(count * terms))
    for (int64_t i = 0; i < count; i++) {
        const struct spot spot =
            count == output_count(r) ? lt_reference_spot(r, i) : pick_spot(r, random_bits(seed, i));
        const struct sum sum = lt_reference_sum(r, inputs, &spot);
        const double tolerance = lt_reference_tolerance(&r->problem, &sum, largest_x[spot.item]);
        judge->samples[i] =
            (struct sample){.index = lt_reference_y_index(r, &spot),
                            .expected = lt_reference_activate(&r->problem, sum.value),
                            .tolerance = judge->pattern == PATTERN_INTEGERS ? fmin(tolerance, 0.49) : tolerance,
                            .variance = sum.squares};
    }
    free(largest_x);
    return lt_ok();
}

lathe_status lt_judge_open(struct judge *judge, const struct lathe_problem *problem, enum pattern pattern,
                           const struct inputs *inputs, uint64_t seed) {
    *judge = (struct judge){lt_reference(problem), pattern};
    TRY(lt_reference_summarise(&judge->reference, inputs->x));
    TRY(take_samples(judge, inputs, random_bits(seed, pattern)));
    int64_t with_terms = 0, not_zero = 0;
    for (int64_t i = 0; i < judge->sample_count; i++) {
        with_terms += judge->samples[i].variance > 0;
        not_zero += judge->samples[i].expected != 0;
    }
    if (with_terms >= SAMPLES_FOR_RMS && !not_zero && problem->activation == LATHE_NO_ACTIVATION)
        return FAIL(LATHE_WRONG_RESULT, "the reference is all zeros on %s, which proves nothing",
                    pattern_names[pattern]);
    if (pattern != PATTERN_INTEGERS || op_is_map(problem->op)) return lt_ok();
    judge->checksums = calloc(2 * judge->reference.filters, sizeof *judge->checksums);
    return judge->checksums ? lt_checksum_expected(&judge->reference, inputs, judge->checksums) : lt_out_of_memory();
}

void lt_judge_close(struct judge *judge) {
    free(judge->reference.spans);
    free(judge->samples);
    free(judge->checksums);
    *judge = (struct judge){0};
}

static bool wrong_at(const struct judge *judge, int64_t index, const char *what, struct lathe_trial *trial) {
    const struct spot spot = lt_reference_spot(&judge->reference, index);
    (void)snprintf(
        trial->note, sizeof trial->note,
        "%s: y[%" PRId64 "] (item %" PRId64 ", channel %" PRId64 ", at %" PRId64 "x%" PRId64 "x%" PRId64 ") %s",
        pattern_names[judge->pattern], index, spot.item, spot.filter, spot.at[0], spot.at[1], spot.at[2], what);
    return false;
}

static bool all_finite(enum lathe_type type, const void *data, int64_t first, int64_t count) {
    uint32_t carries = 0; /* only the largest exponent carries into the sign, and this vectorises */
    for (int64_t i = first; i < first + count; i++)
        carries |= (f32_bits(number_load(type, data, i)) & 0x7fffffffU) + 0x00800000U;
    return !(carries >> 31);
}

/* No pattern overflows y, so anything that is not finite is a fault. */
static bool all_written(const struct judge *judge, const void *y, struct lathe_trial *trial) {
    enum { PIECE = 16 << 10 };
    const enum lathe_type type = judge->reference.problem.y_type;
    const int64_t count = output_count(&judge->reference);
    int64_t first = count;
#pragma omp parallel for reduction(min : first) if (worth_threads(count))
    for (int64_t from = 0; from < count; from += PIECE)
        if (!all_finite(type, y, from, min64(PIECE, count - from))) first = min64(first, from);
    if (first == count) return true;
    while (isfinite(number_load(type, y, first))) first++;
    return wrong_at(judge, first, isnan(number_load(type, y, first)) ? "is NaN or was not written" : "is infinite",
                    trial);
}

static bool samples_hold(const struct judge *judge, const void *y, struct lathe_trial *trial) {
    for (int64_t i = 0; i < judge->sample_count; i++) {
        const struct sample *sample = &judge->samples[i];
        const double found = number_load(judge->reference.problem.y_type, y, sample->index);
        if (fabs(found - sample->expected) <= sample->tolerance) continue;
        char what[96];
        (void)snprintf(what, sizeof what, "is %.9g, not within %.3g of %.9g", found, sample->tolerance,
                       sample->expected);
        return wrong_at(judge, sample->index, what, trial);
    }
    return true;
}

static bool errors_are_small(const struct judge *judge, const void *y, struct lathe_trial *trial) {
    const struct lathe_problem *problem = &judge->reference.problem;
    double errors = 0, squared_errors = 0, found_squares = 0, expected_squares = 0, products = 0, variance = 0;
    trial->max_abs = 0;
    for (int64_t i = 0; i < judge->sample_count; i++) {
        const struct sample *sample = &judge->samples[i];
        const double found = number_load(problem->y_type, y, sample->index), error = fabs(found - sample->expected);
        trial->max_abs = fmax(trial->max_abs, error);
        errors += error;
        squared_errors += error * error;
        found_squares += found * found;
        expected_squares += sample->expected * sample->expected;
        products += found * sample->expected;
        variance += sample->variance;
    }
    trial->mean_abs = errors / (double)judge->sample_count;
    trial->cosine =
        found_squares * expected_squares > 0 ? products / sqrt(found_squares * expected_squares) : errors == 0;
    if (problem->y_type != LATHE_F32 || problem->activation != LATHE_NO_ACTIVATION) return true;
    const double limit = lt_reference_rms_limit(problem), scale = fmax(expected_squares, variance);
    if (judge->sample_count < SAMPLES_FOR_RMS || squared_errors <= limit * limit * scale) return true;
    (void)snprintf(trial->note, sizeof trial->note, "%s: the relative RMS error is %.3g, over the limit of %g",
                   pattern_names[judge->pattern], sqrt(squared_errors / scale), limit);
    return false;
}

static bool checksums_hold(struct judge *judge, const void *y, struct lathe_trial *trial) {
    const int64_t filters = judge->reference.filters;
    uint32_t *found = memset(judge->checksums + filters, 0, filters * sizeof *found);
    lt_checksum_add(&judge->reference, judge->reference.problem.y_type, y, found);
    for (int64_t f = 0; f < filters; f++) {
        if (found[f] == judge->checksums[f]) continue;
        (void)snprintf(trial->note, sizeof trial->note, "%s: the checksum of output channel %" PRId64 " is wrong",
                       pattern_names[judge->pattern], f);
        return false;
    }
    return true;
}

bool lt_judge(struct judge *judge, const void *y, struct lathe_trial *trial) {
    if (!all_written(judge, y, trial)) return false;
    if (judge->pattern == PATTERN_RANDOM && !errors_are_small(judge, y, trial)) return false;
    if (!samples_hold(judge, y, trial)) return false;
    return !judge->checksums || checksums_hold(judge, y, trial);
}
