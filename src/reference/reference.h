/* The right answer, in f64 and straight from the definitions. It shares no index code with any solver. */
#ifndef LATHE_REFERENCE_REFERENCE_H
#define LATHE_REFERENCE_REFERENCE_H

#include <lathe/lathe.h>

/* The caller's tensors on the host; NULL for what the problem lacks. */
struct inputs {
    void *x, *w, *residual;
    float *bias;
};

/* Of a span of x: a group of a group_norm, or a row of a softmax. */
struct statistics {
    double centre;    /* the mean, or the largest */
    double divisor;   /* the deviation with eps in it, or the sum of the exponentials */
    double magnitude; /* the mean of |x| */
};

/* A problem as loops. An item is what the accuracy contract measures X over: an image, a signal or a matmul's row. */
struct reference {
    struct lathe_problem problem;
    int64_t items, channels, filters; /* of all groups together */
    int64_t in[3], out[3], kernel[3], stride[3], dilation[3], pad[3];
    int64_t pixels, positions, taps;
    bool channels_last;
    struct statistics *spans; /* NULL unless lt_reference_summarise has made them; its caller frees them */
};

/* One element of y. */
struct spot {
    int64_t item, filter, at[3];
};

/* A sum, with the magnitudes that the accuracy contract speaks of. */
struct sum {
    double value;       /* with the bias and the residual, before the activation */
    double magnitude;   /* S */
    double weights;     /* W */
    double squares;     /* of the terms: the variance that such a sum has on random data */
    double block_slack; /* with quantised weights, what rounding x to eight bits may cost */
    int64_t terms;      /* L */
};

/* Takes a canonical problem. */
struct reference lt_reference(const struct lathe_problem *problem);

int64_t lt_reference_x_index(const struct reference *r, int64_t item, int64_t channel, int64_t pixel);
int64_t lt_reference_y_index(const struct reference *r, const struct spot *spot);
struct spot lt_reference_spot(const struct reference *r, int64_t y_index);

/* The filter that an element of dense w belongs to. */
int64_t lt_reference_filter_of(const struct reference *r, int64_t w_index);

struct sum lt_reference_sum(const struct reference *r, const struct inputs *inputs, const struct spot *spot);

/* What lt_reference_sum has of a map before the bias and the residual. */
struct sum lt_reference_map(const struct reference *r, const struct inputs *inputs, const struct spot *spot);

/* Spares each output of a group_norm or a softmax a pass over its span of this x. */
lathe_status lt_reference_summarise(struct reference *r, const void *x);

double lt_reference_activate(const struct lathe_problem *problem, double sum);

/* How far y may be from the activated sum, where `largest_x` is the X of its item. */
double lt_reference_tolerance(const struct lathe_problem *problem, const struct sum *sum, double largest_x);

/* The relative RMS error that is allowed on random data. */
double lt_reference_rms_limit(const struct lathe_problem *problem);

/* A checksum covers all of y for far less work than computing it. For each filter it is the sum of y times an odd
 * number that depends on the item and the position, modulo 2^32. The inputs must be whole numbers, and act none. */
lathe_status lt_checksum_expected(const struct reference *r, const struct inputs *inputs, uint32_t *per_filter);

/* Adds the checksums of `tensor`, laid out like y and rounded to whole numbers, to per_filter. */
void lt_checksum_add(const struct reference *r, enum lathe_type type, const void *tensor, uint32_t *per_filter);

/* For the checksum, which walks the same definitions. Along one axis: the input that output `at` reads through a
 * tap, or -1 if there is none. */
int64_t lt_reference_source(const struct reference *r, int axis, int64_t at, int64_t tap);

/* Where a convolution's taps for a filter and one of its group's channels start in w. */
int64_t lt_reference_w_index(const struct reference *r, int64_t filter, int64_t channel);

/* 32 weights, or the rest of the row, of a matmul. */
int64_t lt_reference_w_block(const struct reference *r, const void *w, int64_t row, int64_t block, float values[32]);

#endif
