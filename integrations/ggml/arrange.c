/* Where tensors lie. ggml has placed its own, but one that only Lathe's steps see may lie anywhere. If a step only
 * moves such a tensor into another, it is made there to begin with, and the step is dropped: that is how the layers of
 * a dense block write into their concatenation. What ggml has not placed, or not early enough, goes into the arena. */
#include "program.h"

#include <stdlib.h>

enum { ALIGNMENT = 256 };

/* The memory of an owner or a temporary. */
struct value {
    size_t size, written_bytes;
    int first, last, last_write; /* steps, counted from 1 */
    bool pinned;                 /* to where ggml put it */
    bool in_arena;
    struct value *parent;
    size_t offset; /* in the parent, or else in the arena */
};

struct layout {
    struct program *program;
    struct value *values; /* for each record of the census, then for each temporary */
};

static struct value *value_of_tensor(const struct layout *layout, const struct tensor *tensor) {
    const struct census *census = &layout->program->census;
    return &layout->values[census_find(census, owner_of(tensor)) - census->records];
}

static struct value *value_at(const struct layout *layout, const struct place *place) {
    return place->owner ? value_of_tensor(layout, place->owner)
                        : &layout->values[layout->program->census.count + place->temporary];
}

static void pin(const struct layout *layout, const struct tensor *tensor) {
    if (tensor) value_of_tensor(layout, tensor)->pinned = true;
}

static void trace_step(const struct layout *layout, const struct step *step, int time) {
    for (int i = step->first_node; i < step->end_node; i++) {
        const struct tensor *node = layout->program->graph->nodes[i];
        pin(layout, node);
        for (int s = 0; s < SOURCES; s++) pin(layout, node->source[s]);
    }
    pin(layout, step->recipe.w);
    pin(layout, step->recipe.bias);
    for (int operand = OPERANDS - 1; operand >= Y; operand--) {
        const struct place *place = &step->at[operand];
        if (!place->size) continue;
        struct value *value = value_at(layout, place);
        if (!value->first) {
            value->first = time;
            value->size = place->owner ? host.nbytes(place->owner) : place->size;
            value->pinned |= operand != Y;
            value->in_arena = !place->owner;
        }
        value->last = time;
        if (operand != Y) continue;
        value->last_write = time;
        value->written_bytes += place->size;
    }
}

static void drop_if_needless(const struct layout *layout, struct step *step, int time) {
    if (!step->only_moves) return;
    struct value *from = value_at(layout, &step->at[X]), *to = value_at(layout, &step->at[Y]);
    const bool stay_equal = from->last_write < time && to->written_bytes == to->size;
    if (from->pinned || to->pinned || from->parent || step->at[X].size != from->size || !stay_equal) return;
    from->parent = to;
    from->offset = step->at[Y].offset;
    from->in_arena = to->in_arena = step->dropped = true;
    if (from->first < to->first) to->first = from->first;
    if (from->last > to->last) to->last = from->last;
}

/* First fit, among the blocks that are in use at the same time. */
static void settle(struct value *block, struct value **live, int *count, size_t *arena_bytes) {
    int kept = 0;
    for (int i = 0; i < *count; i++)
        if (live[i]->last >= block->first) live[kept++] = live[i];
    int at = 0;
    for (; at < kept && block->offset + block->size > live[at]->offset; at++)
        block->offset = (live[at]->offset + live[at]->size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    memmove(live + at + 1, live + at, (kept - at) * sizeof(struct value *));
    live[at] = block;
    *count = kept + 1;
    if (block->offset + block->size > *arena_bytes) *arena_bytes = block->offset + block->size;
}

/* Blocks are met in the order of their first steps, each of which writes it. */
static void move_into_arena(const struct layout *layout, struct value **live) {
    struct program *program = layout->program;
    int live_count = 0;
    for (int i = 0; i < program->count; i++)
        for (enum operand operand = Y; operand < OPERANDS; operand++) {
            struct place *place = &program->steps[i].at[operand];
            struct value *value = place->size ? value_at(layout, place) : NULL;
            if (!value || !value->in_arena) continue;
            for (; value->parent; value = value->parent) place->offset += value->offset;
            if (operand == Y && value->first == i + 1) settle(value, live, &live_count, &program->arena_bytes);
            place->offset += value->offset;
            place->owner = NULL;
        }
}

lathe_status program_arrange(struct program *program) {
    const struct census *census = &program->census;
    const struct layout layout = {program, calloc(census->count + program->temporaries + 1, sizeof *layout.values)};
    struct value **live = calloc(program->count + 1, sizeof(struct value *));
    const bool allocated = layout.values && live;
    if (allocated) {
        for (const struct record *record = census->records; record < census->records + census->count; record++)
            if (record->escapes || !record->is_node) pin(&layout, record->tensor);
        for (int i = 0; i < program->count; i++) trace_step(&layout, &program->steps[i], i + 1);
        for (int i = 0; i < program->count; i++) drop_if_needless(&layout, &program->steps[i], i + 1);
        move_into_arena(&layout, live);
    }
    free(layout.values);
    free(live);
    return allocated ? ok() : out_of_memory();
}
