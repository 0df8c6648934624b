/* 1x1 convolutions, matmuls and channels-last f16 3x3 convolutions, on Hopper. The copy engine brings boxes of x as
 * they are. Eight warps load their share of a box into registers, where the matrix instruction takes it from, so on the
 * way they can round f32, or add two lines. The latter is all that Winograd's F(2, 3) needs. For lines d and a column g
 * of the kernel:
 *
 *     p = (d1 + d2) (g1 + g0 + g2) / 2        upper output = p + q + (d0 - d2) g0
 *     q = (d1 - d2) (g1 - g0 - g2) / 2        lower output = p - q + (d3 - d1) g2
 *
 * A first sweep through the channels sums p and q. Their sum and difference then take their place, and a second sweep
 * adds the rest. So four products serve for six, with no more registers than the direct sum has. */
#include "form.cuh"

#if HOPPER

#include "boxes_load.cuh"
#include "boxes_store.cuh"

/* A multiplying warp's side of the rings. A test of a barrier takes long, so it asks after each slot one turn ahead. */
struct Intake {
    static constexpr uint32_t NONE = MAX_PIECES;
    Cursor window, piece;
    bool has_window = false, has_piece = false;
    uint32_t latest = NONE, spent = NONE; /* slots of pieces that it holds */

    DEVICE uint32_t open_window(const box_layout &a) {
        if (!has_window) barrier_wait(&box_header().window_full[window.slot], window.lap);
        return window.offset(a.windows);
    }

    DEVICE void leave_window(const box_layout &a, bool is_spent) {
        barrier_arrive_if(is_spent && threadIdx.x % WARP == 0, &box_header().window_empty[window.slot]);
        if (is_spent) window.advance(a.windows);
        has_window = barrier_test(&box_header().window_full[window.slot], window.lap);
    }

    DEVICE uint32_t take_piece(const box_layout &a) {
        const uint32_t offset = piece.offset(a.pieces);
        if (!has_piece) barrier_wait(&box_header().piece_full[piece.slot], piece.lap);
        spent = latest;
        latest = piece.slot;
        piece.advance(a.pieces);
        has_piece = barrier_test(&box_header().piece_full[piece.slot], piece.lap);
        return offset;
    }

    DEVICE void return_spent() {
        barrier_arrive_if(spent != NONE && threadIdx.x % WARP == 0, box_header().piece_empty + spent);
        spent = NONE;
    }

    DEVICE void return_all() {
        return_spent();
        spent = latest;
        latest = NONE;
        return_spent();
    }
};

/* A lane's cell of each of the pixels on one line that its two positions read. */
template <class S> struct Line {
    uint4 cell[S::taps + 1];

    DEVICE Line(uint32_t first, int line) {
        UNROLLED (column, S::taps + 1) {
            const int pixel = line * S::window_width + column;
            cell[column] = cell_at(swizzled(first + pixel % 8 * BOX_ROW_BYTES) + pixel / 8 * BOX_ALIGNMENT);
        }
    }

    /* The weights are packed in the order of channels that this makes. */
    DEVICE uint4 operand(int step, int tap) const {
        const uint4 &left = cell[tap], &right = cell[tap + 1];
        return step ? uint4{left.z, right.z, left.w, right.w} : uint4{left.x, right.x, left.y, right.y};
    }
};

DEVICE uint4 copied(const box_layout &a, uint4 v) {
    return {copied(v.x, a.zero), copied(v.y, a.zero), copied(v.z, a.zero), copied(v.w, a.zero)};
}

/* Starts the COUNT instructions of a piece, which is a new one or the last again. Those of the call before may still
 * run, unless that was this very code, since they read its registers. For the same reason `make` must write each word
 * with an instruction that stays below the wait: ptxas would let an earlier load write straight into those registers.
 */
template <class S, int COUNT, class Make>
DEVICE void multiply_piece(const box_layout &a, Intake &intake, bool is_new, uint32_t &piece, float *sums, Make make) {
    team_wait<S::blocks - 1>();
    intake.return_spent();
    uint4 inputs[COUNT];
    UNROLLED (i, COUNT) inputs[i] = make(i);
    if (is_new) piece = intake.take_piece(a);
    const Operand w = operand((shared_address(shared_memory()) + piece) / CELL_BYTES, S::rows, 8);
    team_begin();
    UNROLLED (i, COUNT)
        team_multiply_held<S::rows>(sums, inputs[i], {w.start + i * STEP_CELLS * S::rows, w.eight_pitch});
    team_commit();
}

/* Calls `multiply` for each slice of channels, with the place of the lane's first cell of it. */
template <class S, class Multiply>
DEVICE void sweep(const box_layout &a, const BoxJob &job, Intake &intake, typename S::Sums &sums, Multiply multiply) {
    const uint32_t quad = threadIdx.x % WARP / 4, in_quad = threadIdx.x % 4;
    const uint32_t row = S::first_line() * S::window_width + (S::is_planar ? 2 * in_quad : S::first_column());
    const uint32_t own = row * BOX_ROW_BYTES + (S::is_planar ? quad : in_quad) * CELL_BYTES;
    UNROLLED (b, S::blocks) keep_below<S::rows / 2>(sums[b]);
    ROLLED for (uint32_t slice = 0; slice < job.slices; slice++) {
        multiply(intake.open_window(a) + own + slice % S::window_slices * (BOX_ROW_BYTES / 2));
        intake.leave_window(a, (slice + 1) % S::window_slices == 0 || slice + 1 == job.slices);
    }
    team_wait();
    UNROLLED (b, S::blocks) keep_below<S::rows / 2>(sums[b]);
    intake.return_all();
}

template <class S>
DEVICE void sum_directly(const box_layout &a, const BoxJob &job, Intake &intake, typename S::Sums &sums) {
    sweep<S>(a, job, intake, sums, [&](uint32_t first) {
        uint32_t piece;
        if constexpr (S::taps == 1) {
            UNROLLED (b, S::blocks) {
                const Line<S> line(first, b);
                multiply_piece<S, 2>(a, intake, !b, piece, sums[b],
                                     [&](int step) { return copied(a, line.operand(step, 0)); });
            }
        } else {
            Line<S> upper(first, 0);
            UNROLLED (tap_y, S::taps) {
                const Line<S> lower(first, tap_y + 1);
                UNROLLED (step, 2)
                    UNROLLED (b, 2)
                        multiply_piece<S, 3>(a, intake, !b, piece, sums[b], [&](int tap) {
                            return copied(a, (b ? lower : upper).operand(step, tap));
                        });
                upper = lower;
            }
        }
    });
}

/* ---- An f32 x ---- */

constexpr int HEADROOM = 6; /* bits */

/* A lane's eight channels of a slice, at each of its places. */
template <class S> DEVICE void load_slice(uint32_t first, Values *x) {
    UNROLLED (i, 2 * S::places) {
        const int line = i / (S::is_planar ? 2 : 4), half = S::is_planar ? 0 : i / 2 % 2;
        const uint4 cell = cell_at(swizzled(first + i % 2 * BOX_ROW_BYTES + half * (BOX_ROW_BYTES / 2)) +
                                   line * (S::is_planar ? 8 : BOX_LINE) * BOX_ROW_BYTES);
        const uint32_t words[] = {cell.x, cell.y, cell.z, cell.w};
        UNROLLED (j, 4) (S::is_planar ? x[j].of[i] : x[2 * line + i % 2].of[4 * half + j]) = __uint_as_float(words[j]);
    }
}

/* Each position has a scale that fits it to f16. It starts high, and falls, with the sums so far, when a value would
 * overflow: on a job's first slice, and seldom after that, since it falls further than it must. */
template <class S> DEVICE void fit_scales(const Values *x, int *shifts, typename S::Sums &sums) {
    float largest[S::places];
    bool fits = true;
    UNROLLED (place, S::places) {
        largest[place] = largest_of(x[place], 0);
        fits &= largest[place] * power_of_two(shifts[place]) <= 65504;
    }
    if (__all_sync(ALL_LANES, fits)) return;
    team_wait();
    UNROLLED (b, S::blocks) keep_below<S::rows / 2>(sums[b]);
    UNROLLED (place, S::places) {
        UNROLLED (bit, 2) largest[place] = fmaxf(largest[place], __shfl_xor_sync(ALL_LANES, largest[place], 1 << bit));
        const int shift = min(shifts[place], shift_for(largest[place]) - HEADROOM);
        const float fall = power_of_two(max(shift - shifts[place], -127));
        shifts[place] = shift;
        UNROLLED (i, S::rows / 4) sums[place / 2][i / 2 * 4 + place % 2 * 2 + i % 2] *= fall;
    }
    UNROLLED (b, S::blocks) keep_below<S::rows / 2>(sums[b]);
}

template <class S>
DEVICE void sum_scaled(const box_layout &a, const BoxJob &job, Intake &intake, typename S::Sums &sums, float *unscale) {
    int shifts[S::places];
    UNROLLED (place, S::places) shifts[place] = shift_for(0) - HEADROOM;
    sweep<S>(a, job, intake, sums, [&](uint32_t first) {
        Values x[S::places];
        load_slice<S>(first, x);
        fit_scales<S>(x, shifts, sums);
        const auto pair = [&](int place, int index) {
            const float scale = power_of_two(shifts[place]);
            return to_f16_pair_here(x[place].of[2 * index] * scale, x[place].of[2 * index + 1] * scale);
        };
        uint32_t piece;
        UNROLLED (b, S::blocks)
            multiply_piece<S, 2>(a, intake, !b, piece, sums[b], [&](int step) {
                return uint4{pair(2 * b, 2 * step), pair(2 * b + 1, 2 * step), pair(2 * b, 2 * step + 1),
                             pair(2 * b + 1, 2 * step + 1)};
            });
    });
    UNROLLED (place, S::places) unscale[place] = power_of_two(-shifts[place]);
}

/* ---- Winograd ---- */

template <class S>
DEVICE void multiply_lines(const box_layout &a, Intake &intake, const Line<S> &one, uint32_t sign, const Line<S> &other,
                           float *sums) {
    uint32_t piece;
    UNROLLED (step, 2)
        multiply_piece<S, 3>(a, intake, true, piece, sums, [&](int tap) {
            const uint4 u = other.operand(step, tap), v = one.operand(step, tap);
            return uint4{fma_f16_pairs(sign, u.x, v.x), fma_f16_pairs(sign, u.y, v.y), fma_f16_pairs(sign, u.z, v.z),
                         fma_f16_pairs(sign, u.w, v.w)};
        });
}

/* Both sweeps are one loop, since ptxas sets registers aside for each loop that leaves instructions in flight. */
template <class S>
DEVICE void sum_by_winograd(const box_layout &a, const BoxJob &job, Intake &intake, typename S::Sums &sums) {
    constexpr uint32_t PLUS = 0x3c003c00, MINUS = 0xbc00bc00, LINE_BYTES = S::window_width * BOX_ROW_BYTES;
    ROLLED for (bool is_second = false;; is_second = true) {
        sweep<S>(a, job, intake, sums, [&](uint32_t first) {
            Line<S> one(first + (is_second ? 0 : LINE_BYTES), 0), other(first, 2);
            multiply_lines<S>(a, intake, one, is_second ? MINUS : PLUS, other, sums[0]);
            if (is_second) one = {first, 3}, other = {first, 1};
            multiply_lines<S>(a, intake, one, MINUS, other, sums[1]);
        });
        if (is_second) return;
        UNROLLED (i, S::rows / 2) { /* in this form it needs no spare registers */
            sums[0][i] += sums[1][i];
            sums[1][i] = fmaf(-2, sums[1][i], sums[0][i]);
        }
    }
}

/* Two values of x can add up to more than f16 holds. That spoils the sums of all rows at a position, so one tells. */
template <class S> DEVICE bool all_finite(const typename S::Sums &sums) {
    const float zero = 0 * sums[0][0] + 0 * sums[0][2] + 0 * sums[1][0] + 0 * sums[1][2];
    return __all_sync(ALL_LANES, zero == 0);
}

/* ---- All jobs ---- */

template <class S> DEVICE void multiply_jobs(const box_arguments &given, bool by_winograd) {
    const box_layout &a = given.layout;
    Intake intake;
    uint32_t owed = 0; /* jobs of which this warp has stored nothing, since y may be the residual too */
    wait_for_earlier_kernels();
    each_job<S>(a, by_winograd, [&](const BoxJob &job) {
        typename S::Sums sums = {};
        bool is_due = !job.is_repeat || owed & job.bit;
        Factors<S> factors = {job.split == 0};
        if constexpr (S::is_f32) {
            sum_scaled<S>(a, job, intake, sums, factors.of_places);
        } else if (S::taps == 1 || !job.by_winograd) {
            sum_directly<S>(a, job, intake, sums);
        } else if constexpr (S::taps > 1) {
            sum_by_winograd<S>(a, job, intake, sums);
            is_due = all_finite<S>(sums);
            if (!is_due) owed |= job.bit;
            if (!is_due && threadIdx.x % WARP == 0) atomicOr(&box_header().overflowed, job.bit);
        }
        factors.of_rows = (const float2 *)(shared_memory() + intake.take_piece(a));
        if (is_due) store_job<S>(given, job, factors, sums);
        __syncwarp();
        intake.return_all();
    });
    wait_for_stored_boxes();
}

template <class S> DEVICE void write_box_header(const box_arguments &given) {
    BoxHeader &header = box_header();
    const uint32_t thread = threadIdx.x;
    if (thread < MAX_WINDOWS) barrier_init(&header.window_full[thread], SENDERS<S>);
    if (thread < MAX_WINDOWS) barrier_init(&header.window_empty[thread], BOX_WARPS);
    if (thread < MAX_PIECES) barrier_init(&header.piece_full[thread], 1);
    if (thread < MAX_PIECES) barrier_init(&header.piece_empty[thread], BOX_WARPS);
    if (thread == 0) header.overflowed = 0;
    if (thread == X_THREAD && engine_reads_x(given.layout)) prefetch_description(&given.x_boxes);
    if (thread == WARP && given.layout.outboxes.count) prefetch_description(&given.y_boxes);
    publish_shared_stores();
}

template <class S> DEVICE void boxes(const box_arguments &given) {
    const box_layout &a = given.layout;
    let_next_kernel_start();
    const uint32_t suits_winograd = S::taps > 1 && a.suits_winograd ? global<uint32_t>(a.suits_winograd) : 0;
    write_box_header<S>(given);
    __syncthreads();
    if (uniform(threadIdx.x / WARP) < BOX_WARPS) {
        take_registers<232>();
        multiply_jobs<S>(given, uniform(suits_winograd));
    } else {
        give_up_registers<40>();
        load_jobs<S>(given, uniform(suits_winograd));
    }
}

/* They are found by the number of the kind. */
#define BOXES(kind, rows, blocks)                                                                                      \
    KERNEL __launch_bounds__(BOX_THREADS, 1) boxes_##kind##_##rows##x##blocks(GIVEN(box_arguments) a) {                \
        boxes<Shape<(box_kind)(kind), rows, blocks>>(a);                                                               \
    }
#define BOXES_OF(kind) BOXES(kind, 128, 2) BOXES(kind, 64, 2)

static_assert(F16_1X1 == 1 && F32_1X1 == 2);
BOXES_OF(0) BOXES_OF(1) BOXES_OF(2) BOXES_OF(3) BOXES(1, 128, 1) BOXES(2, 128, 1)

#endif
