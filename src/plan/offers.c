#include "plan/offers.h"

#include "base/status.h"
#include "plan/weights.h"

#include <stdlib.h>
#include <string.h>

void lt_config_text(const struct solver *solver, const struct offer *offer, char text[LATHE_CONFIG_TEXT_SIZE]) {
    *text = '\0';
    for (int k = 0, length = 0; k < MAX_KNOBS && solver->knobs[k] && length < LATHE_CONFIG_TEXT_SIZE; k++)
        length += snprintf(text + length, LATHE_CONFIG_TEXT_SIZE - length, "%s%s=%d", k ? " " : "", solver->knobs[k],
                           offer->knob[k]);
}

static const char *objection(const struct offers *offers, const struct offer *offer) {
    const struct lathe_plan_options *options = offers->options;
    if (offer->scratch_bytes > offers->task->scratch_limit) return "needs more scratch than the limit allows";
    if (options->weights && !lt_packing_equal(&offer->packing, &options->weights->packing))
        return "cannot read the given weights as they are packed";
    if (!options->config) return NULL;
    char config[LATHE_CONFIG_TEXT_SIZE];
    lt_config_text(offers->solver, offer, config);
    return strcmp(config, options->config) ? "does not have the given config for this problem" : NULL;
}

static bool make_room(struct offers *offers) {
    if (offers->count < offers->capacity) return true;
    const size_t capacity = offers->capacity * 2 + 8;
    struct offer *grown = realloc(offers->kept, capacity * sizeof *grown);
    if (!grown) return false;
    offers->kept = grown;
    offers->capacity = capacity;
    return true;
}

void lt_offer(struct offers *offers, const struct offer *offer) {
    size_t rank = offers->count;
    while (rank > 0 && offer->seconds < offers->kept[rank - 1].seconds) rank--;
    if (rank >= offers->options->candidates) return;
    const char *reason = objection(offers, offer);
    if (reason) {
        offers->refusal = reason;
        return;
    }
    for (size_t i = 0; i < offers->count; i++)
        if (!memcmp(offers->kept[i].knob, offer->knob, sizeof offer->knob)) return;
    if (offers->count == offers->options->candidates) offers->count--;
    if (!make_room(offers)) {
        offers->out_of_memory = true;
        return;
    }
    memmove(&offers->kept[rank + 1], &offers->kept[rank], (offers->count++ - rank) * sizeof *offer);
    offers->kept[rank] = *offer;
}

lathe_status lt_offers_collect(const struct task *task, const struct solver *solver,
                               const struct lathe_plan_options *options, struct offers *offers) {
    *offers = (struct offers){task, solver, options, .refusal = "has no configuration that fits this device"};
    const char *refusal = solver->offer(task, offers);
    if (refusal) offers->refusal = refusal;
    return offers->out_of_memory ? lt_out_of_memory() : lt_ok();
}
