/* Asking a solver for its configurations, and ranking them. */
#ifndef LATHE_PLAN_OFFERS_H
#define LATHE_PLAN_OFFERS_H

#include "plan/solver.h"

struct offers {
    const struct task *task;
    const struct solver *solver;
    const struct lathe_plan_options *options;
    struct offer *kept; /* the best estimate first; the caller frees it */
    size_t count, capacity;
    const char *refusal; /* why there is none */
    bool out_of_memory;
};

lathe_status lt_offers_collect(const struct task *task, const struct solver *solver,
                               const struct lathe_plan_options *options, struct offers *offers);

/* "name=value name=value", for each of the solver's knobs. */
void lt_config_text(const struct solver *solver, const struct offer *offer, char text[LATHE_CONFIG_TEXT_SIZE]);

#endif
