/* kernels/tile.cu on operands that passes have converted to f16 in the scratch, each line with a scale of its own. x
 * always goes that way, and w does unless it is packed. Both go in chunks that fit the limit. */
#include "base/status.h"
#include "cuda/solvers/conversion.h"
#include "cuda/solvers/cost.h"
#include "cuda/solvers/table.h"
#include "cuda/solvers/tiling.h"
#include "pack/blocks.h"
#include "pack/rows.h"

/* Of x or of w. A tile of w has a panel for each group. */
struct conversion {
    int64_t tiles, lines, cells; /* in all; of one tile; of one line */
    int64_t chunk, offset;       /* the tiles of one pass, and where in the scratch they go */
};

struct passes {
    struct conversion x, w;
    int64_t scratch_bytes;
};

struct state {
    struct tile_run product;
    struct passes passes;
    struct converters converters;
};

/* The kernel finds a row's terms in the packing of pack/blocks.h only if there is one group. */
static enum feed feed_of(const struct task *task) {
    const bool decodes = task->problem.packed && type_is_quantised(task->problem.w_type) && task->form.groups == 1;
    return decodes ? FEED_BLOCKS : FEED_PANELS;
}

static bool has_tiled_weights(const struct task *task) {
    return task->problem.packed && !type_is_quantised(task->problem.w_type);
}

static bool converts_weights(const struct task *task) {
    return !has_tiled_weights(task) && feed_of(task) != FEED_BLOCKS;
}

static int64_t tile_bytes(const struct conversion *c) {
    return c->lines * ((int64_t)sizeof(struct row_terms) + c->cells * CELL_BYTES);
}

/* Returns the bytes that it takes, which are over the budget if one tile is. */
static int64_t fit(struct conversion *c, int64_t budget) {
    c->chunk = 1;
    if (!c->tiles) return 0;
    const int64_t most = clamp64(min64(budget / tile_bytes(c), MAX_SIZE / c->lines), 1, c->tiles);
    c->chunk = ceil_div(c->tiles, ceil_div(c->tiles, most));
    return c->chunk * tile_bytes(c);
}

static struct passes passes_of(const struct task *task, const struct tiling *tiling, const struct tile_arguments *a) {
    const int64_t cells = (int64_t)a->fold_steps * STEP_CELLS, partials = partial_bytes(task, tiling->splits);
    const int64_t budget = task->scratch_limit - partials;
    struct passes p = {{tile_count(&a->grid, &task->form), a->grid.width, cells},
                       {converts_weights(task) ? a->row_tiles.value : 0, task->form.groups * a->rows, cells}};
    const int64_t w_bytes = fit(&p.w, budget - fit(&p.x, budget / 2));
    p.x.offset = partials;
    p.w.offset = partials + fit(&p.x, budget - w_bytes);
    p.scratch_bytes = p.w.offset + w_bytes;
    return p;
}

struct listener {
    const struct task *task;
    struct offers *offers;
};

static void take(void *context, struct offer offer, const struct tile_arguments *arguments) {
    const struct listener *listener = context;
    const struct task *task = listener->task;
    const struct tiling tiling = tiling_of(&offer);
    const struct passes p = passes_of(task, &tiling, arguments);
    const double x_chunks = (double)ceil_div(p.x.tiles, p.x.chunk),
                 w_chunks = p.w.tiles ? (double)ceil_div(p.w.tiles, p.w.chunk) : 1;
    /* Each launch after the first has a start of its own, and a last round of jobs that is half empty. */
    const double launches = x_chunks * w_chunks, rounds = ceil((double)arguments->jobs / task->device->info.cores);
    offer.seconds *= fmax(rounds + (launches - 1) / 2, launches) / rounds;
    offer.seconds +=
        x_chunks * (x_chunks > 1 ? w_chunks : 1) *
        lt_cu_columns_seconds(task, (double)(p.x.chunk * p.x.lines), p.x.cells, (double)task->shape.x_bytes / x_chunks);
    if (p.w.tiles)
        offer.seconds += w_chunks * lt_cu_rows_seconds(task, (double)(p.w.chunk * p.w.lines), p.w.cells,
                                                       (double)task->shape.w_bytes / w_chunks);
    offer.scratch_bytes = p.scratch_bytes;
    offer.packing = !has_tiled_weights(task) ? lt_block_packing(task, SHARED_BLOCK_LAYOUT)
                                             : lt_cu_tile_packing(task, FEED_PANELS, &tiling);
    lt_offer(listener->offers, &offer);
}

static const char *offer(const struct task *task, struct offers *offers) {
    if (lt_cu_tile_refusal(task)) return lt_cu_tile_refusal(task);
    lt_cu_tile_search(task, feed_of(task), take, &(struct listener){task, offers});
    return NULL;
}

static lathe_status prepare(struct lathe_plan *plan) {
    const struct task *task = &plan->task;
    const struct tiling tiling = tiling_of(&plan->offer);
    struct state *state = plan->state;
    TRY(lt_cu_tile_prepare(task, feed_of(task), &tiling, &state->product));
    state->passes = passes_of(task, &tiling, &state->product.arguments);
    return lt_cu_converters_find(task->device, &state->converters);
}

static struct panels panels_of(const struct task *task, const struct conversion *c, uint64_t scratch,
                               int64_t panel_lines) {
    const uint64_t terms = scratch + c->offset;
    return lt_cu_panels(task, terms + c->chunk * c->lines * sizeof(struct row_terms), terms,
                        (struct panel_sizes){panel_lines, c->chunk * c->lines, c->cells});
}

static lathe_status enqueue(struct lathe_stream *stream, const struct lathe_plan *plan,
                            const struct operands *operands) {
    const struct task *task = &plan->task;
    const struct state *state = plan->state;
    const struct conversion *x = &state->passes.x, *w = &state->passes.w;
    struct decoding_arguments all = {lt_cu_tile_bind(task, &state->product, operands)};
    struct tile_arguments *a = &all.tile;
    struct columns_arguments columns =
        lt_cu_columns(task, operands, a->grid, panels_of(task, x, operands->scratch, x->lines));
    a->panels = columns.to.address;
    a->position_terms = columns.to.terms;
    if (feed_of(task) == FEED_BLOCKS) all.w = lt_cu_matrix(plan, operands);
    for (int64_t row_tile = 0; row_tile < max64(w->tiles, 1); row_tile += w->chunk) {
        if (w->tiles) {
            a->first_row = row_tile * a->rows;
            a->row_tiles = lt_cu_divisor(min64(w->chunk, w->tiles - row_tile));
            const struct rows_arguments rows = {lt_cu_matrix(plan, operands),
                                                panels_of(task, w, operands->scratch, a->rows), a->row_tiles,
                                                a->first_row, a->run};
            a->weights = rows.to.address;
            a->row_terms = rows.to.terms;
            TRY(lt_cu_convert(stream, state->converters.rows, a->row_tiles.value * w->lines, &rows.to, &rows));
        }
        for (int64_t tile = 0; tile < x->tiles; tile += x->chunk) {
            const int64_t tiles = min64(x->chunk, x->tiles - tile);
            a->grid.first = columns.grid.first = tile;
            a->jobs = tiles * a->row_tiles.value * a->splits.value;
            if (!row_tile || x->chunk < x->tiles)
                TRY(lt_cu_convert(stream, state->converters.columns, tiles * x->lines, &columns.to, &columns));
            TRY(lt_cu_tile_launch(stream, &state->product, a));
        }
    }
    return lt_cu_tile_finish(stream, task, &state->product, operands);
}

#define TWO_PASS(own_name, own_families, is_plain)                                                                     \
    const struct solver lt_cu_##own_name = {.name = #own_name,                                                         \
                                            .families = (own_families),                                                \
                                            .plain = (is_plain),                                                       \
                                            .knobs = {TILING_KNOBS},                                                   \
                                            .state_bytes = sizeof(struct state),                                       \
                                            .offer = offer,                                                            \
                                            .prepare = prepare,                                                        \
                                            .enqueue = enqueue}

TWO_PASS(im2col, FAMILIES_FORWARD, true);
TWO_PASS(matmul, FAMILIES_PRODUCT, true);
