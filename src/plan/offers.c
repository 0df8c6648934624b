#include "plan/offers.h"

#include "base/status.h"
#include "plan/weights.h"

#include <stdlib.h>
#include <string.h>

static const char absent[] = "does not have the given config for this problem";

static void print_knobs(const struct solver *solver, const int32_t *knob, unsigned fixed,
                        char text[LATHE_CONFIG_TEXT_SIZE]) {
    *text = '\0';
    for (int k = 0, length = 0; k < MAX_KNOBS && solver->knobs[k] && length < LATHE_CONFIG_TEXT_SIZE; k++)
        length += snprintf(text + length, LATHE_CONFIG_TEXT_SIZE - length, fixed >> k & 1 ? "%s%s=%d" : "%s%s=*",
                           k ? " " : "", solver->knobs[k], knob[k]);
}

void lt_config_text(const struct solver *solver, const struct offer *offer, char text[LATHE_CONFIG_TEXT_SIZE]) {
    print_knobs(solver, offer->knob, ~0U, text);
}

void lt_config_along(const struct solver *solver, const struct offer *offer, int knob,
                     char pattern[LATHE_CONFIG_TEXT_SIZE]) {
    print_knobs(solver, offer->knob, ~(1U << knob), pattern);
}

char *lt_config_fixing(char *config) {
    static const char setting[] = " " FIXED_KNOB "=1";
    char *found = strstr(config, setting);
    return found ? found + strlen(setting) - 1 : NULL;
}

static struct pin read_knobs(const char *config) {
    struct pin pin = {0};
    for (int k = 0; k < MAX_KNOBS && (config = strchr(config, '=')); k++) {
        pin.fixed |= (unsigned)(*++config != '*') << k;
        pin.knob[k] = (int32_t)strtol(config, NULL, 10);
    }
    return pin;
}

void lt_config_pattern(const struct lathe_device *device, const struct solver *solver, const char *config,
                       char pattern[LATHE_CONFIG_TEXT_SIZE]) {
    struct pin pin = read_knobs(config);
    for (int k = 0; k < MAX_KNOBS && solver->knobs[k] && !device->backend->trace; k++)
        if (!strcmp(solver->knobs[k], "height") || !strcmp(solver->knobs[k], "width")) pin.fixed &= ~(1U << k);
    print_knobs(solver, pin.knob, pin.fixed, pattern);
}

static const char *objection(struct offers *offers, const struct offer *offer) {
    const struct lathe_plan_options *options = offers->options;
    if (offer->scratch_bytes > offers->task->scratch_limit) return "needs more scratch than the limit allows";
    const int64_t reach = offers->task->device->largest_operand;
    if (reach && offer->packing.bytes > reach) return "packs w into more bytes than a kernel can reach";
    if (options->weights && !lt_packing_equal(&offer->packing, &options->weights->packing))
        return "cannot read the given weights as they are packed";
    if (!options->config) return NULL;
    for (int k = 0; k < MAX_KNOBS && offers->solver->knobs[k]; k++) /* printing each of thousands would be slow */
        if (offer->knob[k] != offers->pin.knob[k] && offers->pin.fixed >> k & 1) return absent;
    char config[LATHE_CONFIG_TEXT_SIZE];
    print_knobs(offers->solver, offer->knob, offers->pin.fixed, config);
    return strcmp(config, options->config) ? absent : NULL;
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
    struct task asked = *task;
    if (options->config) {
        offers->pin = read_knobs(options->config);
        offers->refusal = absent;
        asked.pin = &offers->pin;
    }
    const char *refusal = solver->offer(&asked, offers);
    if (refusal) offers->refusal = refusal;
    return offers->out_of_memory ? lt_out_of_memory() : lt_ok();
}

lathe_status lt_offer_find(const struct task *task, const struct solver *solver, const char *config,
                           const struct lathe_plan_options *options, struct match *match) {
    *match = (struct match){0};
    if (!(solver->families & task->family) || (options->config && strcmp(options->config, config) != 0) ||
        (options->solver && strcmp(options->solver, solver->name) != 0))
        return lt_ok();
    struct lathe_plan_options pinned = *options;
    pinned.config = config;
    pinned.candidates = 1;
    struct offers offers;
    const lathe_status status = lt_offers_collect(task, solver, &pinned, &offers);
    if (offers.count) *match = (struct match){true, offers.kept[0]};
    free(offers.kept);
    return status;
}
