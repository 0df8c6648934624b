/* Convolution and matmul on matrix cores. A thread block stays, and works through its jobs. One half of it fills a ring
 * of stages with weights and with a window of x; the other multiplies. All taps read the one window: a tap is no more
 * than another start address for the matrix instruction, which is why one kernel serves every shape. */
#include "tile_load.cuh"
#include "tile_store.cuh"

/* The same in all lanes, in a way that the compiler can see, so that addresses stay in uniform registers. */
DEVICE uint32_t team_index() { return __shfl_sync(ALL_LANES, threadIdx.x / TEAM, 0); }

#if HOPPER

template <int ROWS, int BLOCKS, int TURNS>
DEVICE void multiply_turns(const tile_arguments &a, Operand x, Operand w, uint32_t first, float *sums) {
    team_begin();
    UNROLLED (t, TURNS)
        UNROLLED (b, BLOCKS)
            team_multiply<ROWS>(sums + b * BLOCK_SUMS, {x.start + a.turn_cells[first + t][b], x.eight_pitch},
                                {w.start + (first + t) * STEP_CELLS * ROWS, w.eight_pitch});
    team_commit();
}

template <int ROWS, int BLOCKS>
DEVICE void multiply_stage(const tile_arguments &a, uint32_t window, uint32_t weights, uint32_t turns, float *sums) {
    const Operand x = operand(window, a.window.cell_pitch, a.stripe.cells), w = operand(weights, ROWS, 8);
    uint32_t turn = 0;
    ROLLED for (; turn + 4 <= turns; turn += 4) multiply_turns<ROWS, BLOCKS, 4>(a, x, w, turn, sums);
    ROLLED for (; turn < turns; turn++) multiply_turns<ROWS, BLOCKS, 1>(a, x, w, turn, sums);
    team_wait();
    UNROLLED (b, BLOCKS) keep_below<ROWS / 2>(sums + b * BLOCK_SUMS);
}

#else

/* A warp has two stripes of each block, which leaves the sums where Hopper's instruction does. */
template <int ROWS, int BLOCKS>
DEVICE void multiply_stage(const tile_arguments &a, uint32_t window, uint32_t weights, uint32_t turns, float *sums) {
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
                warp_multiply(sums + b * BLOCK_SUMS + 8 * n, inputs[b], columns.x, columns.y);
                warp_multiply(sums + b * BLOCK_SUMS + 8 * n + 4, inputs[b], columns.z, columns.w);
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

/* Returns what the loading half says of the job: see Header::unscale. */
template <int ROWS, int BLOCKS>
DEVICE float sweep(const tile_arguments &a, const Job &job, Progress &progress, float *sums) {
    float unscale = 0;
    Ring &ring = progress.ring;
    const uint32_t team_cells = team_index() * a.team.cells;
    ROLLED for (uint32_t stage = job.first_stage; stage < job.end_stage; stage++) {
        uint32_t fold = stage;
        const uint32_t steps = steps_in(a, take(fold, a.chunks)), start = shared_address(ring.stage(a)) / CELL_BYTES;
        barrier_wait(&header().full[ring.slot], ring.lap);
        multiply_stage<ROWS, BLOCKS>(a, start + team_cells, start + a.window_bytes / CELL_BYTES, steps * a.halo_taps,
                                     sums);
        unscale = header().unscale[ring.slot];
        ring.pass_on(a, header().empty);
        if (progress.lead_left && !--progress.lead_left && thread_afresh() == 0) barrier_arrive(&header().lead);
    }
    return unscale;
}

template <int ROWS> DEVICE float sweep(const tile_arguments &a, const Job &job, Progress &progress, float *sums) {
    if constexpr (ROWS > LEAST_ROWS)
        if (a.rows < ROWS) return sweep<ROWS / 2>(a, job, progress, sums);
    return a.blocks == 1 ? sweep<ROWS, 1>(a, job, progress, sums) : sweep<ROWS, 2>(a, job, progress, sums);
}

DEVICE void multiply_jobs(const tile_arguments &a) {
    const uint32_t team = team_index();
    Progress progress = {{}, a.lead};
    wait_for_earlier_kernels();
    if (team && a.lead) barrier_wait(&header().lead, 0);
    for (uint32_t index = blockIdx.x, turn = 0; index < a.jobs;) {
        const Job job = job_of(a, index);
        Destination &to = header().destinations[team][turn];
        const uint32_t own_row = thread_afresh() % TEAM;
        if (own_row == 0) describe(a, job, to);
        float2 terms = {};
        if (own_row < a.rows) terms = global<float2>(a.row_terms + 8 * ((uint64_t)job.weight_panel * a.rows + own_row));
        float sums[MAX_BLOCKS * BLOCK_SUMS] = {};
        const float unscale = sweep<2 * BLOCK_SUMS>(a, job, progress, sums);
        if (__all_sync(ALL_LANES, unscale == 0)) continue;

        to.row_terms[thread_afresh() % TEAM] = {terms.x, job.split ? 0 : terms.y};
        sync_among(FIRST_TEAM + team, TEAM);
        store_sums(a, to, sums, unscale);
        index += gridDim.x, turn ^= 1;
    }
}

KERNEL __launch_bounds__(2 * MAX_TEAMS * TEAM, 1) tile(GIVEN(tile_arguments) a) {
    let_next_kernel_start();
    if (threadIdx.x < MAX_RING) {
        barrier_init(&header().full[threadIdx.x], half_threads() / WARP);
        barrier_init(&header().empty[threadIdx.x], half_threads() / WARP);
        if (threadIdx.x == 0) barrier_init(&header().lead, 1);
        publish_shared_stores();
    }
    __syncthreads();
    if (team_index() < half_threads() / TEAM) {
        take_registers<176>();
        multiply_jobs(a);
    } else {
        give_up_registers<80>();
        if (a.panels)
            copy_jobs(a);
        else
            convert_jobs(a);
    }
}
