#include "plan/neighbours.h"

#include "base/arith.h"
#include "base/status.h"
#include "plan/offers.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { CANDIDATES_FOR_A_STEP = 8, MOST_STEPS = 12, MOST_NEIGHBOURS = 15, MOST_ALONG_A_KNOB = 4 };

/* A neighbour whose estimate is further off than this is not worth compiling. */
static const double MARGIN = 1.2;

uint32_t lt_climbing_steps(const struct lathe_plan_options *options) {
    return options->config ? 0 : (uint32_t)min64(options->candidates / CANDIDATES_FOR_A_STEP, MOST_STEPS);
}

static int by_estimate(const void *a, const void *b) {
    const double first = ((const struct offer *)a)->seconds, second = ((const struct offer *)b)->seconds;
    return (first > second) - (first < second);
}

struct neighbours {
    const struct solver *solver;
    struct offer of[MAX_KNOBS * MOST_ALONG_A_KNOB];
    size_t count;
};

static lathe_status find_new_neighbours(const struct lathe_survey *survey, const struct candidate *centre,
                                        const struct lathe_plan_options *options, struct neighbours *found) {
    char pattern[LATHE_CONFIG_TEXT_SIZE];
    struct lathe_plan_options along = *options;
    along.config = pattern;
    along.candidates = MOST_ALONG_A_KNOB;
    const double seconds = centre->offer.seconds;
    found->solver = centre->solver;
    for (int knob = 0; knob < MAX_KNOBS && centre->solver->knobs[knob]; knob++) {
        lt_config_along(centre->solver, &centre->offer, knob, pattern);
        struct offers offers;
        const lathe_status status = lt_offers_collect(&survey->task, centre->solver, &along, &offers);
        for (size_t i = 0; i < offers.count; i++) {
            struct offer *offer = &offers.kept[i];
            /* Those that the model cannot tell from the centre go first, and none passes for the untuned choice. */
            offer->seconds = seconds + fabs(offer->seconds - seconds);
            if (offer->seconds <= MARGIN * seconds && !lt_survey_find(survey, centre->solver, offer))
                found->of[found->count++] = *offer;
        }
        free(offers.kept);
        TRY(status);
    }
    return lt_ok();
}

static double merit(const struct candidate *c) { return c->trial.seconds > 0 ? c->trial.seconds : c->offer.seconds; }

/* The best that has not been a centre yet. */
static struct candidate *next_centre(const struct lathe_survey *survey) {
    struct candidate *best = NULL;
    for (struct candidate *c = survey->candidates; c < survey->candidates + survey->count; c++)
        if (candidate_is_ok(c) && !c->was_centre && (!best || merit(c) < merit(best))) best = c;
    return best;
}

lathe_status lt_survey_add_neighbours(struct lathe_survey *survey, size_t at, const struct lathe_plan_options *options,
                                      size_t *added) {
    struct neighbours found = {0};
    struct candidate *centre = next_centre(survey);
    if (centre) {
        centre->was_centre = true;
        TRY(find_new_neighbours(survey, centre, options, &found));
    }
    qsort(found.of, found.count, sizeof *found.of, by_estimate);
    *added = min64((int64_t)found.count, MOST_NEIGHBOURS);
    for (size_t i = 0; i < *added; i++) TRY(lt_survey_insert(survey, at + i, lt_candidate(found.solver, &found.of[i])));
    return lt_ok();
}
