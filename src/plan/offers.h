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
    struct pin pin; /* of options->config */
};

lathe_status lt_offers_collect(const struct task *task, const struct solver *solver,
                               const struct lathe_plan_options *options, struct offers *offers);

struct match {
    bool found;
    struct offer offer;
};

/* Asks the solver for one configuration, or the best that fits a pattern. It must also suit the options, but
 * need not be one that a whole search would have thought worth offering. */
lathe_status lt_offer_find(const struct task *task, const struct solver *solver, const char *config,
                           const struct lathe_plan_options *options, struct match *match);

/* "name=value name=value", for each of the solver's knobs. */
void lt_config_text(const struct solver *solver, const struct offer *offer, char text[LATHE_CONFIG_TEXT_SIZE]);

/* The same text with a * for each knob that only cuts up the input, and leaves the code that runs as it is. */
void lt_config_pattern(const struct lathe_device *device, const struct solver *solver, const char *config,
                       char pattern[LATHE_CONFIG_TEXT_SIZE]);

/* The configuration, with a * for one knob. */
void lt_config_along(const struct solver *solver, const struct offer *offer, int knob,
                     char pattern[LATHE_CONFIG_TEXT_SIZE]);

/* Where the text sets FIXED_KNOB, or NULL. */
char *lt_config_fixing(char *config);

#endif
