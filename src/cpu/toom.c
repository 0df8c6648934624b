#include "cpu/toom.h"

#include "base/arith.h"

/* For each number of points, the multiples of 1/16 that round least in the worst output, by simulation. The usual
 * 1 and 2 are twice as bad for six points. */
static const double roots[MAX_POINTS + 1][MAX_PAIRS] = {
    [3] = {1},
    [4] = {1},
    [5] = {0.375, 1.1875},
    [6] = {0.75, 1.3125},
    [7] = {0.3125, 0.875, 1.4375},
    [8] = {0.5625, 1, 1.625},
    [9] = {0.25, 0.6875, 1.0625, 1.875},
    [10] = {0.5, 0.875, 1.125, 2},
};

bool lt_cpu_toom_is_accurate(int64_t points_y, int64_t points_x) {
    /* How much each amplifies a rounding error. At the limit, the worst of a million outputs uses 0.9 of the bound. */
    static const double growth[MAX_POINTS + 1] = {[1] = 1, [3] = 1.5, 1.7, 2.7, 4, 6.3, 10.4, 16.5, 27};
    return growth[points_y] * growth[points_x] < 29;
}

struct toom lt_cpu_toom(int64_t points, int64_t taps, bool may_chunk) {
    if (points == 1) return (struct toom){1, taps == 1, 1};
    struct toom best = {points, 0, 1};
    if (taps == 1) return best;
    for (int64_t outputs = 2; outputs < points; outputs++) {
        const int64_t longest = points - outputs + 1, chunks = 1 + ceil_div(max64(taps - longest, 0), outputs);
        if (chunks > 1 && (!may_chunk || longest < outputs)) continue;
        if (outputs * best.chunks > best.outputs * chunks) best = (struct toom){points, outputs, chunks};
    }
    return best;
}

/* Multiplies out z - root^2 over the pairs other than `omitted`. */
static void expand(const double *root, int64_t pairs, int64_t omitted, float *coefficients) {
    double product[MAX_PAIRS + 1] = {1};
    int64_t degree = 0;
    for (int64_t p = 0; p < pairs; p++) {
        if (p == omitted) continue;
        for (int64_t i = ++degree; i >= 0; i--) product[i] = (i ? product[i - 1] : 0) - root[p] * root[p] * product[i];
    }
    for (int64_t i = 0; i < degree; i++) coefficients[i] = (float)product[i];
}

struct transform lt_cpu_toom_transform(const struct toom *toom) {
    const double *root = roots[toom->points];
    const int64_t pairs = (toom->points - 1) / 2;
    struct transform transform = {toom->points, toom->outputs};
    expand(root, pairs, -1, transform.all);
    for (int64_t p = 0; p < pairs; p++) {
        expand(root, pairs, p, transform.others[p]);
        double power = 1;
        for (int64_t i = 0; i < MAX_POINTS; i++) {
            transform.power[i][p] = (float)power;
            power *= root[p];
        }
    }
    return transform;
}

static double finite_point(const struct toom *toom, int64_t index) {
    return index == toom->points - 1 ? 0 : roots[toom->points][index / 2] * (index % 2 ? -1 : 1);
}

void lt_cpu_toom_weights(const struct toom *toom, double weight[MAX_POINTS][MAX_POINTS]) {
    const int64_t infinity = (toom->points - 1) / 2 * 2, taps = toom->points - toom->outputs + 1;
    for (int64_t t = 0; t < taps; t++) weight[infinity][t] = t == taps - 1;
    for (int64_t p = 0; p < toom->points; p++) {
        if (p == infinity) continue;
        /* Lagrange's denominator. */
        weight[p][0] = 1;
        for (int64_t q = 0; q < toom->points; q++)
            if (q != p && q != infinity) weight[p][0] /= finite_point(toom, p) - finite_point(toom, q);
        for (int64_t t = 1; t < taps; t++) weight[p][t] = weight[p][t - 1] * finite_point(toom, p);
    }
}
