/* Timing on a device whose clock moves. A GPU that gets work in bursts drops to a third of its clock for seconds on
 * end, so times that agree with each other can all be wrong. A fixed piece of arithmetic, the pulse, shows the clock.
 */
#ifndef LATHE_PLAN_STEADY_H
#define LATHE_PLAN_STEADY_H

#include "device/device.h"

/* One round times each contender once, and keeps the times as its sample number `round`; a negative one is warm-up. */
typedef lathe_status (*timing_round)(void *context, int64_t round);

/* Brings the clock up and runs the rounds, repeating any during which it fell. `steady` is false if it would not stay.
 */
lathe_status lt_steady_rounds(struct lathe_stream *stream, int64_t warmup, int64_t runs, timing_round run,
                              void *context, bool *steady);

/* Sorts the samples. */
double lt_median(double *samples, size_t count);

#endif
