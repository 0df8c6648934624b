/* What the multiplying and the loading threads of tile.cu share: the jobs, and the ring of stages in shared memory.
 *
 * A core's scheduler has only two warps of either kind, and so runs one instruction of a warp in about four cycles, and
 * a branch in fifty. What counts is the length of each warp's path: hence tables, and straight code for each shape. */
#pragma once

#include "form.cuh"

/* Why a sum may have no place in y. Positions and rows each have flags, and a sum is stored if they share none. */
enum : uint32_t {
    NO_POSITION = 1,
    NO_ROW = 2,
    BEFORE_AXIS = 4, /* the first position has phases that are cropped, and the last may; two bits for each axis */
    BEYOND_AXIS = 8,
};

DEVICE uint32_t position_flags(const target &y, int axis, uint32_t at) {
    const uint32_t last = y.out[axis] - 1;
    return (at > last ? NO_POSITION : 0) | (at == 0 ? BEFORE_AXIS << 2 * axis : 0) |
           (at == last ? BEYOND_AXIS << 2 * axis : 0);
}

/* A tile of positions, against a tile of rows, over one split of the sum. */
struct alignas(16) Job {
    uint32_t stages; /* 0 after a block's last job */
    uint32_t first_fold, first_chunk, split;
    uint64_t weights, x; /* of the first stage; x is that of its image and group, unless it is a panel */
    Point corner;
    uint32_t panel;
    int64_t y_bytes;                  /* from the start of y to the corner's sum for row 0 */
    uint32_t first_row, weight_panel; /* the second counts tiles of rows through the groups */
};

/* Jobs that run at the same time share their x. */
DEVICE Job job_of(const tile_arguments &a, uint32_t index) {
    Job job;
    const bool exists = index < a.jobs;
    const uint32_t row_tile = take(index, a.row_tiles);
    job.split = take(index, a.splits);
    job.panel = index;
    const Tile tile = tile_of(a.grid, index);
    job.corner = tile.corner;
    job.first_row = a.first_row + row_tile * a.rows;
    job.weight_panel = tile.group * a.row_tiles.value + row_tile;
    job.first_fold = job.split * a.split_stages;
    job.stages = exists ? min(a.split_stages, a.stages - job.first_fold) : 0;
    job.first_chunk = take(job.first_fold, a.chunks);

    const uint32_t first_step = job.first_fold * a.fold_steps + job.first_chunk * a.steps;
    job.weights = a.weights + ((uint64_t)job.weight_panel * a.all_steps + first_step) * a.step_bytes;
    job.x = a.panels ? a.panels + ((uint64_t)job.panel * a.all_steps + first_step) * a.panel_step_bytes
                     : first_channel(a.x, tile.image, tile.group);
    job.y_bytes = (tile.image * a.y.image + tile.group * a.y.group) * bytes_of(a.y.type) + job.split * a.split_bytes +
                  tile.corner.z * a.position_bytes[0] + tile.corner.y * a.position_bytes[1] +
                  tile.corner.x * a.position_bytes[2];
    return job;
}

/* Walks through a job. */
struct Stage {
    uint32_t left, fold, chunk;
    uint64_t weights;

    DEVICE Stage(const Job &job)
        : left(job.stages), fold(job.first_fold), chunk(job.first_chunk), weights(job.weights) {}

    /* The last stage of a fold may be short. */
    DEVICE uint32_t steps(const tile_arguments &a) const {
        return chunk + 1 == a.chunks.value ? a.last_steps : a.steps;
    }

    DEVICE void advance(const tile_arguments &a) {
        weights += steps(a) * a.step_bytes;
        left--;
        if (++chunk == a.chunks.value) chunk = 0, fold++;
    }
};

/* A tile's rows, in the order in which lanes hold their sums. */
struct Rows {
    float2 terms[HOPPER_ROWS];
    int64_t bytes[HOPPER_ROWS];
    uint32_t flags[HOPPER_ROWS];
};

struct Header {
    Job jobs[MAX_BLOCK_JOBS + 1];
    Rows rows[MAX_TEAMS];
    uint64_t full[MAX_RING], empty[MAX_RING], lead;
    /* Comes with a job's last stage: what undoes the scale of x, or zero if the sums are useless and the job repeats.
     */
    float unscale[MAX_RING];
    uint32_t largest[2][MAX_TILE_THREADS / WARP]; /* of each loading warp, for this job and the next */
    uint32_t unused[2 * TEAM / WARP];
};
static_assert(sizeof(Header) <= TILE_HEADER_BYTES && MAX_BLOCK_JOBS + 1 == WARP);

DEVICE Header &header() { return *(Header *)shared_memory(); }

/* For sync_among. Each team has a name of its own. */
enum { EVERYONE, LOADERS, FIRST_TEAM };

/* Each thread calls it once, when it has done what it can without the jobs and the barriers. */
DEVICE void wait_for_header() { sync_among(EVERYONE, blockDim.x); }

/* A stage has the window of x, and then the weights. */
struct Ring {
    uint32_t slot = 0, lap = 0;

    DEVICE char *stage(const tile_arguments &a) const {
        return shared_memory() + TILE_HEADER_BYTES + slot * a.stage_bytes;
    }

    /* Each warp tells those of the other kind when it is done with the stage. */
    DEVICE void pass_on(const tile_arguments &a, uint64_t *barriers) {
        __syncwarp();
        if (thread_afresh() % WARP == 0) barrier_arrive(&barriers[slot]);
        if (++slot == a.ring) slot = 0, lap ^= 1;
    }
};
