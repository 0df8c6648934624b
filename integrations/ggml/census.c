#include "census.h"

#include <stdlib.h>

static int *entry_for(const struct census *census, const struct tensor *tensor) {
    size_t at = (uintptr_t)tensor * 0x9e3779b97f4a7c15U >> 32 & census->mask;
    while (census->table[at] && census->records[census->table[at] - 1].tensor != tensor) at = (at + 1) & census->mask;
    return &census->table[at];
}

struct record *census_find(const struct census *census, const struct tensor *tensor) {
    const int entry = *entry_for(census, tensor);
    return entry ? &census->records[entry - 1] : NULL;
}

static struct record *record_of(struct census *census, const struct tensor *tensor) {
    int *entry = entry_for(census, tensor);
    if (!*entry) {
        census->records[census->count] = (struct record){tensor, .escapes = true};
        *entry = ++census->count;
    }
    return &census->records[*entry - 1];
}

static struct record *enrol(struct census *census, const struct tensor *tensor) {
    if (tensor->viewed) record_of(census, tensor->viewed);
    return record_of(census, tensor);
}

/* ggml counts over the whole graph, even if this is a part. A tensor that it has not counted may have any readers. */
static void find_escapes(struct census *census, const struct graph *graph) {
    for (size_t slot = 0; slot < graph->slots; slot++) {
        if (!graph->occupied[slot / 32]) slot |= 31;
        struct record *record = slot_is_occupied(graph, slot) ? census_find(census, graph->occupants[slot]) : NULL;
        if (!record) continue;
        const int by_itself = record->tensor->source[1] == record->tensor; /* a cast is its own destination */
        record->escapes = !record->readers || graph->readers[slot] > record->readers + by_itself ||
                          record->tensor->flags & FLAG_OUTPUT;
    }
}

bool census_take(struct census *census, const struct graph *graph) {
    size_t most = 1, slots = 1;
    for (int i = 0; i < graph->node_count; i++) {
        most += 2;
        for (int s = 0; s < SOURCES; s++) most += graph->nodes[i]->source[s] ? 2 : 0;
    }
    while (slots < most) slots *= 2;
    *census = (struct census){malloc(most * sizeof *census->records), 0, calloc(slots, sizeof(int)), slots - 1};
    if (!census->records || !census->table) return false;
    for (int i = 0; i < graph->node_count; i++) {
        const struct tensor *node = graph->nodes[i];
        enrol(census, node)->is_node = true;
        if (!is_idle(node)) record_of(census, owner_of(node))->is_written = true;
        for (int s = 0; s < SOURCES; s++)
            if (node->source[s] && node->source[s] != node) enrol(census, node->source[s])->readers++;
    }
    find_escapes(census, graph);
    return true;
}

void census_free(struct census *census) {
    free(census->records);
    free(census->table);
}
