/* Convolution and matmul on matrix cores. A thread block stays, and works through its jobs. Some of its threads fill a
 * ring of stages with weights and with a window of x; the others multiply. All taps read the one window: a tap is no
 * more than another start address for the matrix instruction, which is why one kernel serves every shape. */
#include "tile_decode.cuh"
#include "tile_load.cuh"
#include "tile_store.cuh"

DEVICE uint32_t team_index() { return uniform(thread_afresh() / TEAM); }

#if HOPPER

template <int ROWS, int BLOCKS, int TURNS>
DEVICE void multiply_turns(const tile_arguments &a, Operand x, Operand w, uint32_t first, Sums &sums) {
    team_begin();
    UNROLLED (t, TURNS)
        UNROLLED (b, BLOCKS)
            team_multiply<ROWS>(sums.of_block[b], {x.start + a.turn_cells[first + t][b], x.eight_pitch},
                                {w.start + (first + t) * STEP_CELLS * ROWS, w.eight_pitch});
    team_commit();
}

template <int ROWS, int BLOCKS>
DEVICE void multiply_stage(const tile_arguments &a, uint32_t window, uint32_t weights, uint32_t turns, Sums &sums) {
    const Operand x = operand(window, a.window.cell_pitch, a.stripe.cells), w = operand(weights, ROWS, 8);
    uint32_t turn = 0;
    ROLLED for (; turn + 4 <= turns; turn += 4) multiply_turns<ROWS, BLOCKS, 4>(a, x, w, turn, sums);
    ROLLED for (; turn < turns; turn++) multiply_turns<ROWS, BLOCKS, 1>(a, x, w, turn, sums);
    team_wait();
    UNROLLED (b, BLOCKS) keep_below<ROWS / 2>(sums.of_block[b]);
}

#else

/* A warp has two stripes of each block, which leaves the sums where Hopper's instruction does. */
template <int ROWS, int BLOCKS>
DEVICE void multiply_stage(const tile_arguments &a, uint32_t window, uint32_t weights, uint32_t turns, Sums &sums) {
    const uint32_t line = threadIdx.x % 8, odd = threadIdx.x / 8 % 2, high = threadIdx.x / 16 % 2;
    const uint32_t x =
        window + (threadIdx.x % TEAM / WARP * 2 + odd) * a.stripe.cells + line + high * a.window.cell_pitch;
    uint32_t w = weights + odd * ROWS + high * 8 + line;
    ROLLED for (uint32_t turn = 0; turn < turns; turn++, w += STEP_CELLS * ROWS) {
        uint4 inputs[BLOCKS];
        UNROLLED (b, BLOCKS) inputs[b] = load_matrices((x + a.turn_cells[turn][b]) * CELL_BYTES);
        UNROLLED (n, ROWS / 16) {
            const uint4 columns = load_matrices((w + 16 * n) * CELL_BYTES);
            UNROLLED (b, BLOCKS) {
                warp_multiply(sums.of_block[b] + 8 * n, inputs[b], columns.x, columns.y);
                warp_multiply(sums.of_block[b] + 8 * n + 4, inputs[b], columns.z, columns.w);
            }
        }
    }
}

#endif

/* Teams that start together also store together, while the matrix cores idle. So the first may get a lead. */
struct Progress {
    Ring ring;
    uint32_t lead_left;
};

/* Returns what the loaders say of the job: see Header::unscale. */
template <int ROWS, int BLOCKS>
DEVICE float sweep(const tile_arguments &a, const Job &job, Progress &progress, Sums &sums) {
    const uint32_t team_cells = team_index() * a.team.cells;
    Ring &ring = progress.ring;
    Stage stage(job);
    float unscale;
    ROLLED do {
        const uint32_t start = shared_address(ring.stage(a)) / CELL_BYTES, turns = stage.steps(a) * a.halo_taps;
        stage.advance(a);
        barrier_wait(&header().full[ring.slot], ring.lap);
        unscale = header().unscale[ring.slot];
        multiply_stage<ROWS, BLOCKS>(a, start + team_cells, start + a.window_bytes / CELL_BYTES, turns, sums);
        ring.pass_on(a, header().empty);
        if (progress.lead_left == 1 && thread_afresh() == 0) barrier_arrive(&header().lead);
        progress.lead_left -= progress.lead_left > 0;
    }
    while (stage.left)
        ;
    return unscale;
}

template <int ROWS> DEVICE float sweep(const tile_arguments &a, const Job &job, Progress &progress, Sums &sums) {
    if constexpr (ROWS > LEAST_ROWS)
        if (a.rows < ROWS) return sweep<ROWS / 2>(a, job, progress, sums);
    return a.blocks == 1 ? sweep<ROWS, 1>(a, job, progress, sums) : sweep<ROWS, 2>(a, job, progress, sums);
}

DEVICE void multiply_jobs(const tile_arguments &a) {
    const auto meet_team = [] { sync_among(FIRST_TEAM + thread_afresh() / TEAM, TEAM); };
    wait_for_header();
    if (a.panels) wait_for_earlier_kernels(); /* which may have written the row terms */
    describe_row(a, header().jobs[0]);
    meet_team();
    wait_for_earlier_kernels();
    if (a.lead && team_index()) barrier_wait(&header().lead, 0);
    Progress progress = {{}, a.lead};
    ROLLED for (const Job *job = header().jobs;;) {
        Sums sums = {};
        const float unscale = sweep<MOST_ROWS>(a, *job, progress, sums);
        if (__all_sync(ALL_LANES, unscale == 0)) continue;
        store_sums(a, *job++, unscale, sums);
        if (!job->stages) return;
        if (job[-1].weight_panel == job->weight_panel && job[-1].split == job->split) continue;
        meet_team();
        describe_row(a, *job);
        meet_team();
    }
}

/* The warps share this out. */
DEVICE void write_header(const tile_arguments &a) {
    constexpr uint32_t WARPS = 2 * TEAM / WARP, LINE_WORDS = 16, WORDS = sizeof a / sizeof(uint32_t);
    static_assert(WARPS > MAX_RING);
    const uint32_t warp = threadIdx.x / WARP, lane = threadIdx.x % WARP;
    if (warp >= WARPS) return;
    /* The arguments start in no cache, and would come one line after another as the code first needs them. */
    uint32_t words = 0;
    UNROLLED (i, (int)(WORDS / (WARPS * LINE_WORDS)) + 1)
        words ^= ((const uint32_t *)&a)[min((i * WARPS + warp) * LINE_WORDS, WORDS - 1)];
    if (lane == 0) header().unused[warp] = words;
    if (warp == 0) header().jobs[lane] = job_of(a, blockIdx.x + lane * gridDim.x);
    if (lane || warp == 0 || warp > MAX_RING) return;
    barrier_init(&header().full[warp - 1], a.loader_threads / WARP);
    barrier_init(&header().empty[warp - 1], a.team_threads / WARP);
    if (warp == 1) barrier_init(&header().lead, 1);
    publish_shared_stores();
}

template <class Load> DEVICE void run_jobs(const tile_arguments &a, Load load_jobs) {
    let_next_kernel_start();
    write_header(a);
    if (team_index() < a.team_threads / TEAM) {
        take_registers<176>();
        multiply_jobs(a);
    } else {
        give_up_registers<80>();
        load_jobs();
    }
}

KERNEL __launch_bounds__(MAX_TILE_THREADS, 1) tile(GIVEN(tile_arguments) a) {
    run_jobs(a, [&] {
        if (a.panels)
            copy_jobs(a);
        else
            convert_jobs(a);
    });
}

/* A kernel of its own, since small layers notice every line of code and of arguments that the other has. */
KERNEL __launch_bounds__(MAX_TILE_THREADS, 1) decoding_tile(GIVEN(decoding_arguments) a) {
    run_jobs(a.tile, [&] { decode_jobs(a.tile, a.w); });
}
