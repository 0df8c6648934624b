#include "chain.h"

#include <stdlib.h>

/* Returns the index after the last node that it took, or 0. */
static int translate(struct program *program, const struct tensor *node, int index, bool alone) {
    static bool (*const translations[])(struct chain *) = {translate_convolution, translate_lone_part, translate_matmul,
                                                           translate_map};
    if (kind_of(node) == KIND_OTHER) return 0;
    for (size_t i = 0; i < sizeof translations / sizeof *translations; i++) {
        const int count = program->count;
        struct chain chain = {program, node, index + 1, !node->viewed, alone};
        if (translations[i](&chain)) return chain.end;
        program->count = count;
    }
    return 0;
}

bool program_takes(const struct tensor *node) {
    struct program program = {0};
    const bool taken = translate(&program, node, 0, true);
    program_free(&program);
    return taken;
}

static void forward(struct program *program, int index) {
    struct step *last = program->count ? &program->steps[program->count - 1] : NULL;
    if (!last || !is_forwarded(last)) {
        last = append_step(program);
        if (last) *last = (struct step){.first_node = index};
    }
    if (last) last->end_node = index + 1;
}

/* A language model's graph comes once for each token, and most have nothing for Lathe. They cost this one look. */
static bool is_worth_translating(struct program *program) {
    bool has_products = false;
    for (int i = 0; i < program->graph->node_count; i++) {
        const struct tensor *node = program->graph->nodes[i];
        program->has_convolutions |= is_part_of_convolution(node);
        has_products |= kind_of(node) == KIND_MUL_MAT && is_large_product(node);
    }
    return program->has_convolutions || has_products;
}

lathe_status program_write(struct program *program, const struct graph *graph, bool on_cpu) {
    *program = (struct program){graph, .on_cpu = on_cpu};
    if (on_cpu && !is_worth_translating(program)) return ok();
    if (!census_take(&program->census, graph)) return out_of_memory();
    for (int i = 0, end; i < graph->node_count; i = end ? end : i + 1) {
        const struct tensor *node = graph->nodes[i];
        end = is_idle(node) ? i + 1 : translate(program, node, i, false);
        if (!end) end = translate(program, node, i, true); /* as it was claimed */
        if (!end && on_cpu) forward(program, i);
        if (program->out_of_memory) return out_of_memory();
        if (end || on_cpu) continue;
        lathe_status refusal = {LATHE_UNSUPPORTED};
        (void)snprintf(refusal.message, sizeof refusal.message, "node %d is a %s that the device does not support", i,
                       host.op_desc(node));
        return refusal;
    }
    return program_arrange(program);
}

void program_free(struct program *program) {
    census_free(&program->census);
    free(program->steps);
}
