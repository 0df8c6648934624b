/* What the two halves of tile.cu share: the jobs, and the ring of stages in shared memory. */
#pragma once

#include "form.cuh"

/* A tile of positions, against a tile of rows, over one split of the sum. */
struct Job {
    Tile tile;
    uint32_t split, row_tile, panel;
    uint32_t weight_panel; /* counts tiles of rows through the groups */
    uint32_t first_stage, end_stage;
};

/* Jobs that run at the same time share their x. */
DEVICE Job job_of(const tile_arguments &a, uint32_t index) {
    Job job;
    job.row_tile = take(index, a.row_tiles);
    job.split = take(index, a.splits);
    job.panel = index;
    job.tile = tile_of(a.grid, index);
    job.weight_panel = job.tile.group * a.row_tiles.value + job.row_tile;
    job.first_stage = job.split * a.split_stages;
    job.end_stage = min(job.first_stage + a.split_stages, a.stages);
    return job;
}

/* The last stage of a fold may be short. */
DEVICE uint32_t steps_in(const tile_arguments &a, uint32_t chunk) {
    return min(a.steps, a.fold_steps - chunk * a.steps);
}

/* What a team needs to store its sums. Its registers are too full to hold this. */
struct alignas(16) Destination {
    float2 row_terms[HOPPER_ROWS];
    int64_t first_byte;      /* of the image, group and split */
    uint64_t position_terms; /* of the tile, or 0 */
    Point corner;
    uint32_t first_row;
};

struct Header {
    Destination destinations[MAX_TEAMS][2]; /* for this job and the next */
    uint64_t full[MAX_RING], empty[MAX_RING], lead;
    /* Comes with a job's last stage: what undoes the scale of x, or zero if the sums are useless and the job repeats.
     */
    float unscale[MAX_RING];
    uint32_t largest[2][MAX_TEAMS * TEAM / WARP]; /* of each loading warp, for this job and the next */
};
static_assert(sizeof(Header) <= TILE_HEADER_BYTES);

/* For sync_among. Each team has a name of its own. */
enum { LOADERS = 1, FIRST_TEAM };

DEVICE Header &header() { return *(Header *)shared_memory(); }

/* Of either half of the block. */
DEVICE uint32_t half_threads() { return blockDim.x / 2; }

/* A stage has the window of x, and then the weights. */
struct Ring {
    uint32_t slot = 0, lap = 0;

    DEVICE char *stage(const tile_arguments &a) const {
        return shared_memory() + TILE_HEADER_BYTES + slot * a.stage_bytes;
    }

    /* Each warp of one half tells the other half when it is done with the stage. */
    DEVICE void pass_on(const tile_arguments &a, uint64_t *barriers) {
        __syncwarp();
        if (thread_afresh() % WARP == 0) barrier_arrive(&barriers[slot]);
        if (++slot == a.ring) slot = 0, lap ^= 1;
    }
};
