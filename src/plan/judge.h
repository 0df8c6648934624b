/* Judging an output against the reference. What is expected is worked out once, and serves every candidate. */
#ifndef LATHE_PLAN_JUDGE_H
#define LATHE_PLAN_JUDGE_H

#include "reference/patterns.h"

struct judge {
    struct reference reference;
    enum pattern pattern;
    struct sample *samples; /* every output of a small problem; borders, tile edges and random spots of a large one */
    int64_t sample_count;
    uint32_t *checksums; /* under PATTERN_INTEGERS: those expected, then room for those found */
};

/* Close it even if this fails. */
lathe_status lt_judge_open(struct judge *judge, const struct lathe_problem *problem, enum pattern pattern,
                           const struct inputs *inputs, uint64_t seed);
void lt_judge_close(struct judge *judge);

/* Returns false, with the reason in the trial's note, if y is wrong. Under PATTERN_RANDOM it also fills in the errors.
 */
bool lt_judge(struct judge *judge, const void *y, struct lathe_trial *trial);

#endif
