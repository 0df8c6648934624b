/* Packed weights are found by the contents of their tensors, so they cannot go stale when an application rewrites one
 * or reuses its address. On the CPU that takes a hash on every run. On a GPU all writes pass through the plug-in, and a
 * hash is kept until one touches its tensor. */
#include "prepare.h"

#include "memory.h"
#include "recipe.h"

#include <omp.h>
#include <stdlib.h>

/* Short inputs want other kernels than long ones, and so another packing. */
enum { SIZE_CLASS_RATIO = 16, LARGEST_SIZE_CLASS = 4096 };
enum { BYTES_WORTH_THREADS = 1 << 20 };

static struct range range_of(const struct tensor *tensor) {
    return tensor ? (struct range){(uintptr_t)owner_of(tensor)->data + tensor->view_offset, host.nbytes(tensor)}
                  : (struct range){0};
}

/* ---- Keys. A struct's padding may hold anything, so problems are taken field by field ---- */

static struct digest joined(struct digest a, struct digest b) {
    return digest_of((struct digest[]){a, b}, 2 * sizeof a);
}

static struct digest layer_key(const struct lathe_problem *p) {
    int64_t words[][LATHE_MAX_RANK] = {{0},
                                       {0},
                                       {0},
                                       {p->op, p->rank, p->groups},
                                       {p->in_channels, p->out_channels, p->bias},
                                       {p->x_type, p->w_type, p->y_type},
                                       {p->precision, p->layout, p->pad_mode}};
    memcpy(words[0], p->kernel, sizeof p->kernel);
    memcpy(words[1], p->stride, sizeof p->stride);
    memcpy(words[2], p->dilation, sizeof p->dilation);
    return digest_of(words, sizeof words);
}

static struct digest problem_key(const struct lathe_problem *p) {
    int64_t words[][LATHE_MAX_RANK] = {{0},
                                       {0},
                                       {0},
                                       {0},
                                       {0},
                                       {p->m, p->n, p->k},
                                       {p->batch, p->channel_step, p->gain},
                                       {p->residual, p->activation}};
    memcpy(words[0], p->in, sizeof p->in);
    memcpy(words[1], p->pad, sizeof p->pad);
    memcpy(words[2], p->pad_end, sizeof p->pad_end);
    memcpy(words[3], p->step, sizeof p->step);
    memcpy(words[4], (float[]){p->slope, p->scale, p->epsilon}, 3 * sizeof(float));
    return joined(layer_key(p), digest_of(words, sizeof words));
}

static struct digest weights_key(const struct job *job) {
    const struct lathe_problem *p = &job->step->problem;
    int64_t positions = p->batch;
    for (int a = 0; a < p->rank; a++) positions *= p->in[a];
    struct digest size_class = {1};
    while (size_class.low < LARGEST_SIZE_CLASS && (int64_t)size_class.low * SIZE_CLASS_RATIO <= positions)
        size_class.low *= SIZE_CLASS_RATIO;
    const struct digest parts[] = {layer_key(p), job->packs_its_own ? problem_key(p) : size_class,
                                   recipe_digest(job->step), job->w.contents, job->bias.contents};
    return digest_of(parts, sizeof parts);
}

/* ---- The tensors ---- */

static lathe_status download(struct engine *engine, struct ingredient *ingredient) {
    if (!ingredient->tensor || ingredient->bytes) return ok();
    struct memory *memory;
    size_t offset;
    TRY(memory_of(engine, ingredient->tensor, &memory, &offset));
    memory->has_weights = true;
    const size_t size = host.nbytes(ingredient->tensor);
    ingredient->bytes = ingredient->copy = malloc(size);
    return ingredient->copy ? lathe_buffer_read(engine->stream, memory->space.buffer, offset, ingredient->copy, size)
                            : out_of_memory();
}

static lathe_status identify_on_gpu(struct engine *engine, struct ingredient *ingredient) {
    if (!ingredient->tensor || is_on_host(engine, ingredient->tensor)) return ok();
    const struct range range = range_of(ingredient->tensor);
    struct entry *known = cache_obtain(&engine->cache, digest_of(&range, sizeof range));
    if (!known) return out_of_memory();
    if (!known->has_contents) {
        TRY(download(engine, ingredient));
        known->source = range;
        known->contents = digest_of(ingredient->bytes, range.size);
        known->has_contents = true;
    }
    ingredient->contents = known->contents;
    return ok();
}

static void identify_on_host(const struct engine *engine, struct ingredient *ingredient) {
    const struct tensor *tensor = ingredient->tensor;
    if (!tensor || !is_on_host(engine, tensor)) return;
    ingredient->bytes = owner_of(tensor)->data + tensor->view_offset;
    ingredient->contents = digest_of(ingredient->bytes, host.nbytes(tensor));
}

static int team_size(const struct engine *engine) {
    return engine->on_cpu ? (int)lathe_device_describe(engine->device)->cores : omp_get_max_threads();
}

static lathe_status identify(struct engine *engine, struct job *const *jobs, int count) {
    size_t bytes = 0;
    for (int i = 0; i < count; i++) {
        jobs[i]->w = (struct ingredient){jobs[i]->step->recipe.w};
        jobs[i]->bias = (struct ingredient){jobs[i]->step->recipe.bias};
        if (engine->on_cpu) bytes += range_of(jobs[i]->w.tensor).size;
        TRY(identify_on_gpu(engine, &jobs[i]->w));
        TRY(identify_on_gpu(engine, &jobs[i]->bias));
    }
#pragma omp parallel for schedule(dynamic) num_threads(team_size(engine)) if (count > 1 && bytes >= BYTES_WORTH_THREADS)
    for (int i = 0; i < count; i++) {
        identify_on_host(engine, &jobs[i]->w);
        identify_on_host(engine, &jobs[i]->bias);
    }
    return ok();
}

/* ---- Finding and making ---- */

/* Whether the entry is empty, and no other job of this round is going to fill it. */
static bool undertake(const struct engine *engine, struct entry *entry) {
    if (entry->plan || entry->weights || entry->round == engine->rounds) return false;
    entry->round = engine->rounds;
    return true;
}

static lathe_status look_up(struct engine *engine, struct job *job) {
    struct cache *cache = &engine->cache;
    struct digest key = problem_key(&job->step->problem);
    job->packs = job->adopts = false;
    if (is_convolution(&job->step->problem)) {
        if (!(job->weights = cache_obtain(cache, weights_key(job)))) return out_of_memory();
        job->weights->source = range_of(job->w.tensor);
        job->packs = undertake(engine, job->weights);
        const struct entry *usual = cache_find(cache, key);
        job->adopts = !job->packs && (!usual || usual->serial != job->weights->packed_by);
    }
    if (job->adopts) key = joined(key, (struct digest){job->weights->packed_by});
    if (!(job->plan = cache_obtain(cache, key))) return out_of_memory();
    job->makes_plan = undertake(engine, job->plan);
    if (!job->packs) return ok();
    job->weights->packed_by = job->plan->serial;
    cache_supersede(cache, job->weights->source);
    TRY(download(engine, &job->w));
    return download(engine, &job->bias);
}

/* Of the jobs that adopt weights, or of the others. One that cannot adopt them is left without a plan. */
static lathe_status make_plans(const struct engine *engine, struct job *const *jobs, int count, bool adopting) {
    int wanted = 0;
    for (int i = 0; i < count; i++) wanted += jobs[i]->makes_plan && jobs[i]->adopts == adopting;
    if (!wanted) return ok();
    struct lathe_plan_request *requests = calloc(wanted, sizeof *requests);
    struct order {
        struct lathe_plan_options options;
        struct entry *entry;
    } *orders = calloc(wanted, sizeof *orders);
    lathe_status status = requests && orders ? ok() : out_of_memory();
    for (int i = 0, next = 0; !status.code && i < count; i++) {
        if (!jobs[i]->makes_plan || jobs[i]->adopts != adopting) continue;
        orders[next] = (struct order){lathe_plan_defaults(), jobs[i]->plan};
        if (adopting) orders[next].options.weights = jobs[i]->weights->weights;
        requests[next] = (struct lathe_plan_request){&jobs[i]->step->problem, &orders[next].options};
        next++;
    }
    if (!status.code) (void)lathe_plan_create_many(engine->device, requests, wanted);
    for (int i = 0; requests && orders && i < wanted; i++) {
        orders[i].entry->plan = requests[i].plan;
        if (!status.code && !(adopting && requests[i].status.code == LATHE_UNSUPPORTED)) status = requests[i].status;
    }
    free(requests);
    free(orders);
    return status;
}

static lathe_status pack(const struct engine *engine, struct job *const *jobs, int count) {
    int wanted = 0;
    for (int i = 0; i < count; i++) wanted += jobs[i]->packs;
    lathe_status failure = ok();
#pragma omp parallel for schedule(dynamic) num_threads(team_size(engine)) if (wanted > 1)
    for (int i = 0; i < count; i++) {
        const struct job *job = jobs[i];
        if (!job->packs) continue;
        const lathe_status status =
            recipe_pack(job->step, job->plan->plan, job->w.bytes, job->bias.bytes, &job->weights->weights);
        if (!status.code) continue;
#pragma omp critical
        failure = status;
    }
    return failure;
}

static lathe_status run_round(struct engine *engine, struct job *const *jobs, int count) {
    engine->rounds++;
    for (int i = 0; i < count; i++) TRY(look_up(engine, jobs[i]));
    TRY(make_plans(engine, jobs, count, false));
    TRY(pack(engine, jobs, count));
    return make_plans(engine, jobs, count, true);
}

static lathe_status supply(struct engine *engine, struct job *const *jobs, int count) {
    TRY(identify(engine, jobs, count));
    TRY(run_round(engine, jobs, count));
    for (int i = 0; i < count; i++) {
        jobs[i]->packs_its_own = !jobs[i]->plan->plan; /* no kernel runs this size from the packing of another */
        if (jobs[i]->packs_its_own) TRY(run_round(engine, &jobs[i], 1));
    }
    return ok();
}

lathe_status prepare(struct engine *engine, struct job *const *jobs, int count) {
    const lathe_status status = supply(engine, jobs, count);
    for (int i = 0; i < count; i++) {
        free(jobs[i]->w.copy);
        free(jobs[i]->bias.copy);
    }
    return status;
}
