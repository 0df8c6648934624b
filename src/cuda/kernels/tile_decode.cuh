/* The loaders of tile.cu for a matmul with quantised weights, which they turn to f16 on the way to the stage. A stage
 * is one unit of blocks for each band of rows, and x comes in panels. */
#pragma once

#include "matrix.cuh"
#include "tile_load.cuh"

/* One of a thread's blocks in every stage of a job. Neighbouring threads have neighbouring columns. */
struct Decoded {
    uint32_t first_unit, slot, first_cell;
    float gain;
    bool exists;
};

DEVICE Decoded decoded_of(const tile_arguments &a, const matrix &w, const Job &job, int item) {
    const uint32_t index = loader_index(a) + item * a.loader_threads;
    const uint32_t column = index / UNIT_SLOTS * BAND_ROWS + index % BAND_ROWS, block = index / BAND_ROWS % UNIT_BLOCKS;
    const uint32_t row = min(job.first_row + ROW_OF_COLUMN(a.run, column), (uint32_t)w.rows - 1);
    return {row / BAND_ROWS * w.units, row % BAND_ROWS * UNIT_BLOCKS + block, block * BLOCK_CELLS * a.rows + column,
            1 / global<float>(a.row_terms + sizeof(float2) * row), column < a.rows};
}

/* The next stage's blocks are on their way while these are decoded. */
template <int TYPE> DEVICE void decode_job(const tile_arguments &a, const matrix &w, const Job &job, Ring &ring) {
    Decoded own[MAX_DECODED];
    Block next[MAX_DECODED] = {};
    const auto load = [&](uint32_t unit) {
        UNROLLED (i, MAX_DECODED)
            if (own[i].exists) next[i] = load_block(w, TYPE, own[i].first_unit + unit, own[i].slot);
    };
    UNROLLED (i, MAX_DECODED) own[i] = decoded_of(a, w, job, i);
    load(job.first_chunk);
    wait_for_earlier_kernels();
    uint64_t x = job.x;
    ROLLED for (Stage stage(job); stage.left; stage.advance(a), x += a.steps * a.panel_step_bytes) {
        const Block blocks[] = {next[0], next[1]};
        if (stage.left > 1) load(stage.chunk + 1);
        barrier_wait(&header().empty[ring.slot], ring.lap ^ 1);
        copy_panel(a, ring, stage, x);
        uint4 *cells = (uint4 *)(ring.stage(a) + a.window_bytes);
        UNROLLED (i, MAX_DECODED)
            if (own[i].exists)
                UNROLLED (cell, BLOCK_CELLS)
                    cells[own[i].first_cell + cell * a.rows] =
                        f16_cell(block_values(TYPE, blocks[i], cell, own[i].gain));
        publish_shared_stores();
        ring.pass_on(a, header().full);
    }
}

template <int TYPE = LATHE_Q4_0>
DEVICE void decode_any_job(const tile_arguments &a, const matrix &w, const Job &job, Ring &ring) {
    if constexpr (TYPE != LATHE_INT4)
        if (w.type != TYPE) return decode_any_job<TYPE + 1>(a, w, job, ring);
    decode_job<TYPE>(a, w, job, ring);
}

DEVICE void decode_jobs(const tile_arguments &a, const matrix &w) {
    Ring ring;
    wait_for_header();
    ROLLED for (const Job *job = header().jobs; job->stages; job++) decode_any_job(a, w, *job, ring);
}
