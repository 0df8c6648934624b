/* What the planner finds out, for benchmarks and bug reports: `lathe bench` and `lathe check` are built on this. */
#ifndef LATHE_MEASURE_H
#define LATHE_MEASURE_H

#include "lathe.h"

#ifdef __cplusplus
extern "C" {
#endif

enum lathe_verdict { LATHE_VERDICT_OK, LATHE_VERDICT_WRONG, LATHE_VERDICT_UNSUPPORTED };

/* One configuration of one solver, or a solver's refusal. */
struct lathe_trial {
    struct lathe_plan_info plan;
    enum lathe_verdict verdict;
    bool chosen;    /* a plan made with the same options would run it */
    bool estimated; /* the choice under LATHE_ESTIMATE */
    bool baseline;  /* the fastest configuration of the family's plain lowering */
    double seconds; /* median device time of one run; 0 if it was not timed */
    double estimated_seconds;
    double max_abs, mean_abs, cosine; /* against the reference, on random data */
    char note[252];                   /* why it is not ok, or a doubt about its time */
    int64_t reserved[8];
};

/* As a plan does: 48 where runs are short, and down to 2 where they are long. */
#define LATHE_AUTOMATIC_REPEATS UINT32_MAX

struct lathe_survey_options {
    struct lathe_plan_options plan;
    bool timed;
    uint64_t seed; /* of the test data */
    /* Called on the calling thread with the fraction done. May be NULL. */
    void (*progress)(void *context, double fraction);
    void *context;
    uint32_t repeats; /* more runs of each candidate, which must all give the same bits */
    int64_t reserved[7];
};

struct lathe_survey;

/* LATHE_MEASURE, timed. */
LATHE_API struct lathe_survey_options lathe_survey_defaults(void);

/* Verifies the candidates, and times those that pass. Wrong and unsupported ones are trials, not errors. Under
 * LATHE_ESTIMATE it stops at the first that passes. It neither reads nor writes wisdom. `options` may be NULL. */
LATHE_API lathe_status lathe_survey_create(struct lathe_device *device, const struct lathe_problem *problem,
                                           const struct lathe_survey_options *options, struct lathe_survey **survey);

/* The trials of one solver are adjacent. NULL past the last. */
LATHE_API const struct lathe_trial *lathe_survey_trial(const struct lathe_survey *survey, size_t index);

/* The plan of a trial whose verdict is ok, or NULL. It belongs to the survey. */
LATHE_API const struct lathe_plan *lathe_survey_plan(const struct lathe_survey *survey, size_t index);
LATHE_API void lathe_survey_destroy(struct lathe_survey *survey);

enum lathe_tensor { LATHE_TENSOR_X, LATHE_TENSOR_W, LATHE_TENSOR_BIAS, LATHE_TENSOR_RESIDUAL };

/* Fills one input of the problem with random values of its type. With such weights, y is about as large as x. */
LATHE_API lathe_status lathe_fill_random(const struct lathe_problem *problem, enum lathe_tensor tensor, uint64_t seed,
                                         void *data, size_t size);

/* The median wall time of running a sequence and waiting for it, taken while the device's clock is at its peak. */
LATHE_API lathe_status lathe_sequence_time(struct lathe_stream *stream, struct lathe_sequence *sequence,
                                           uint32_t warmup, uint32_t runs, double *seconds);

/* Measured limits of a device. Zero for what it does not have. */
struct lathe_ceilings {
    double bytes_per_second; /* reading incompressible data that no cache holds */
    double matrix_flops;     /* on matrix cores, with f32 sums */
    double vector_flops;     /* f32 multiply-adds */
    double dispatch_seconds; /* an empty launch that waits for the one before */
    int64_t reserved[8];
};

/* Takes a second or two. */
LATHE_API lathe_status lathe_device_probe(struct lathe_device *device, struct lathe_ceilings *ceilings);

#ifdef __cplusplus
}
#endif
#endif
