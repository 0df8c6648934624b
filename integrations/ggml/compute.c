#include "compute.h"

#include "memory.h"
#include "prepare.h"
#include "tally.h"

#include <stdlib.h>

/* On the CPU nothing says when the application wants memory back, so no more than this outlives a graph. */
enum { KEPT_ARENA_BYTES = 64 << 20 };

struct run {
    struct engine *engine;
    struct ggml_backend *stock;
    struct graph *graph;
    struct program program;
    struct job *jobs; /* for each step */
    struct job **early;
    int stock_status;
};

static bool is_lathes(const struct step *step) { return !is_forwarded(step) && !step->dropped; }

static bool is_settled(const struct program *program, const struct tensor *tensor) {
    return !tensor || !census_find(&program->census, owner_of(tensor))->is_written;
}

/* Prepares every step whose weights the graph does not compute itself. No tensor changes. */
static lathe_status get_ready(struct run *run) {
    const struct program *program = &run->program;
    struct engine *engine = run->engine;
    TRY(engine->damage);
    TRY(engine_open(engine));
    run->jobs = calloc(program->count, sizeof *run->jobs);
    run->early = calloc(program->count, sizeof(struct job *));
    if (!run->jobs || !run->early) return out_of_memory();
    int count = 0;
    for (int i = 0; i < program->count; i++) {
        const struct step *step = run->jobs[i].step = &program->steps[i];
        if (is_lathes(step) && is_settled(program, step->recipe.w) && is_settled(program, step->recipe.bias))
            run->early[count++] = &run->jobs[i];
    }
    TRY(prepare(engine, run->early, count));
    size_t scratch_bytes = 0;
    for (int i = 0; i < count; i++) {
        const size_t own = lathe_plan_describe(run->early[i]->plan->plan)->scratch_bytes;
        if (own > scratch_bytes) scratch_bytes = own;
    }
    TRY(workspace_reserve(engine, &engine->scratch, scratch_bytes));
    return workspace_reserve(engine, &engine->arena, program->arena_bytes);
}

static lathe_status bind_operand(struct engine *engine, struct job *job, enum operand operand) {
    const struct place *place = &job->step->at[operand];
    struct lathe_buffer **buffer = &job->operands[operand];
    if (!place->size) return ok();
    if (!place->owner) return lathe_buffer_view(engine->arena.buffer, place->offset, place->size, buffer);
    if (engine->on_cpu)
        return lathe_buffer_wrap(engine->device, place->owner->data + place->offset, place->size, buffer);
    if (is_on_host(engine, place->owner)) {
        TRY(lathe_buffer_create(engine->device, place->size, buffer));
        return operand == Y
                   ? ok()
                   : lathe_buffer_write(engine->stream, *buffer, 0, place->owner->data + place->offset, place->size);
    }
    struct memory *memory;
    size_t start;
    TRY(memory_of(engine, place->owner, &memory, &start));
    if (operand == Y) memory_note_write(memory, start + place->offset, place->size);
    return lathe_buffer_view(memory->space.buffer, start + place->offset, place->size, buffer);
}

static lathe_status run_job(struct engine *engine, struct job *job) {
    if (!job->plan) TRY(prepare(engine, &job, 1));
    const struct lathe_plan *plan = job->plan->plan;
    TRY(workspace_reserve(engine, &engine->scratch, lathe_plan_describe(plan)->scratch_bytes));
    for (enum operand operand = Y; operand < OPERANDS; operand++) TRY(bind_operand(engine, job, operand));
    struct lathe_buffer *const *at = job->operands;
    const struct lathe_weights *weights = job->weights ? job->weights->weights : NULL;
    tally_add(&job->step->problem);
    const struct lathe_args args = {at[X], at[Y], weights, engine->scratch.buffer, at[RESIDUAL], at[W], at[BIAS]};
    TRY(lathe_run(engine->stream, plan, &args));
    const struct place *y = &job->step->at[Y];
    if (engine->on_cpu || !y->owner || !is_on_host(engine, y->owner)) return ok();
    return lathe_buffer_read(engine->stream, at[Y], 0, y->owner->data + y->offset, y->size);
}

/* Narrows the graph for the length of the call, as ggml's own views of one do. */
static int forward(const struct run *run, const struct step *step) {
    struct graph *graph = run->graph;
    const int node_count = graph->node_count;
    graph->nodes += step->first_node;
    graph->node_count = step->end_node - step->first_node;
    const int status = run->stock->compute(run->stock, graph);
    graph->nodes -= step->first_node;
    graph->node_count = node_count;
    return status;
}

static lathe_status run_steps(struct run *run) {
    for (int i = 0; i < run->program.count && run->stock_status == STATUS_SUCCESS; i++) {
        const struct step *step = &run->program.steps[i];
        if (is_forwarded(step)) run->stock_status = forward(run, step);
        if (is_lathes(step)) TRY(run_job(run->engine, &run->jobs[i]));
    }
    return ok();
}

static lathe_status finish(struct run *run, lathe_status status) {
    struct engine *engine = run->engine;
    const lathe_status waited = engine->stream ? lathe_stream_wait(engine->stream) : ok();
    for (int i = 0; run->jobs && i < run->program.count; i++)
        for (enum operand operand = Y; operand < OPERANDS; operand++)
            lathe_buffer_destroy(run->jobs[i].operands[operand]);
    free(run->jobs);
    free(run->early);
    if (engine->on_cpu && engine->arena.size > KEPT_ARENA_BYTES) workspace_free(&engine->arena);
    cache_end(&engine->cache);
    tally_save_news();
    return status.code ? status : waited;
}

static bool has_work_for_lathe(const struct program *program) {
    return program->count > 1 || (program->count && !is_forwarded(program->steps));
}

int compute(struct engine *engine, struct ggml_backend *stock, struct graph *graph) {
    struct run run = {engine, stock, graph};
    lathe_status status = program_write(&run.program, graph, engine->on_cpu);
    bool started = false;
    if (!status.code && has_work_for_lathe(&run.program)) {
        pthread_mutex_lock(&engine->lock);
        cache_begin(&engine->cache);
        status = get_ready(&run);
        started = !status.code;
        status = finish(&run, started ? run_steps(&run) : status);
        pthread_mutex_unlock(&engine->lock);
    }
    program_free(&run.program);
    if (stock && !started) {
        if (status.code) COMPLAIN("leaving a graph to the stock back end: %s", status.message);
        return stock->compute(stock, graph);
    }
    if (!status.code) return run.stock_status;
    COMPLAIN("a graph failed on %s: %s", engine->name, status.message);
    return status.code == LATHE_OUT_OF_MEMORY ? STATUS_NO_MEMORY : STATUS_FAILED;
}
