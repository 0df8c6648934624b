/* How sums leave boxes.cu. If x and y have 16 bits, a warp puts them in an outbox in shared memory and goes on to its
 * next job, while the copy engine takes them to y. Of each band of LEAST_ROWS rows, a lane has eight at each place. */
#pragma once

#include "boxes.cuh"

constexpr int BOX_BANDS = BOX_HALVES / LEAST_ROWS;

DEVICE uint4 narrow_cell(int type, const float *v) {
    return {pair_of(type, v[0], v[1]), pair_of(type, v[2], v[3]), pair_of(type, v[4], v[5]), pair_of(type, v[6], v[7])};
}

template <class S>
DEVICE void post_band(const box_arguments &given, const BoxJob &job, uint32_t band, int type, float (*values)[CELL]) {
    const box_layout &a = given.layout;
    const uint32_t box = band / BOX_BANDS, line = S::first_line();
    const uint32_t outbox = a.outboxes.start + line / S::blocks * a.outboxes.bytes;
    if (band % BOX_BANDS == 0) {
        wait_for_stored_boxes();
        __syncwarp();
    }
    UNROLLED (place, S::places) {
        const uint32_t cell = band % BOX_BANDS * 4 + threadIdx.x % 4, column = S::first_column() + place % 2;
        cell_at(outbox + swizzled(column * BOX_ROW_BYTES + cell * CELL_BYTES) + place / 2 * BOX_LINE * BOX_ROW_BYTES) =
            narrow_cell(type, values[place]);
    }
    if (band % BOX_BANDS < BOX_BANDS - 1) return;
    publish_shared_stores();
    __syncwarp();
    const Point at = S::position(job, line, 0);
    if (threadIdx.x % WARP == 0)
        store_box(shared_memory() + outbox, &given.y_boxes,
                  {(int)(job.row_tile * S::rows + box * BOX_HALVES), at.x, at.y, (int)job.tile.image});
}

/* The scale and the bias of each row, and with an f32 x what undoes the scale of each place. */
template <class S> struct Factors {
    bool adds_bias;
    const float2 *of_rows;
    float of_places[S::places];
};

/* `held` is the band's place among the registers. The two scales are multiplied first, since a sum times either could
 * overflow. */
template <class S>
DEVICE void add_biases(const Factors<S> &factors, uint32_t band, const typename S::Sums &sums, int held,
                       float (*values)[CELL]) {
    UNROLLED (pair, CELL / 2) {
        const float4 two =
            *(const float4 *)&factors.of_rows[band * LEAST_ROWS + ROW_OF_SUM(S::run, threadIdx.x, 2 * pair)];
        UNROLLED (place, S::places) {
            const float *sum = &sums[place / 2][held * 2 * CELL + pair * 4 + place % 2 * 2];
            const float of_place = S::is_f32 ? factors.of_places[place] : 1;
            values[place][2 * pair] = fmaf(sum[0], two.x * of_place, factors.adds_bias ? two.y : 0);
            values[place][2 * pair + 1] = fmaf(sum[1], two.z * of_place, factors.adds_bias ? two.w : 0);
        }
    }
}

/* A quad is four of a lane's values that are adjacent in y: rows of one place, or if it is planar the places of one
 * row. This is where those of the first band start, and how many rows y has from there. */
template <class S> struct Quads {
    static constexpr int count = 2 * S::places, starts = S::is_planar ? 1 : S::places;
    int64_t bytes[starts];
    int rows_left[starts];

    DEVICE Quads(const box_layout &a, const BoxJob &job) {
        const int row = job.row_tile * S::rows + ROW_OF_SUM(S::run, threadIdx.x, 0);
        UNROLLED (place, starts) {
            const int pixel = flatten(S::position(job, place), a.y.out);
            rows_left[place] = pixel >= 0 ? a.y.rows - row : 0;
            bytes[place] =
                job.split * a.split_bytes +
                bytes_of(a.y.type) * (job.tile.image * a.y.image + row * a.y.filter + (uint32_t)pixel * a.y.pixel);
        }
    }

    DEVICE static int row(uint32_t band, int quad) {
        return band * LEAST_ROWS + ROW_OF_SUM(S::run, 0, S::is_planar ? quad : quad % 2 * 4);
    }

    DEVICE bool has(uint32_t band, int quad, int i) const {
        return row(band, quad) + (S::is_planar ? 0 : i) < rows_left[quad / 2 % starts];
    }

    template <int SIZE> DEVICE int64_t offset(const target &y, uint32_t band, int quad, int i) const {
        return bytes[quad / 2 % starts] + SIZE * (row(band, quad) * (S::is_planar ? y.filter : 1) + i);
    }

    DEVICE static float &value(float (*values)[CELL], int quad, int i) {
        return S::is_planar ? values[i][quad] : values[quad / 2][quad % 2 * 4 + i];
    }
};

template <int SIZE, bool WIDE, class Quads>
DEVICE void add_residual(const target &y, const Quads &quads, uint32_t band, float (*values)[CELL]) {
    uint32_t bits[Quads::count][4] = {};
    UNROLLED (q, Quads::count)
        UNROLLED (i, WIDE ? 1 : 4)
            load_if<WIDE ? 4 * SIZE : SIZE>(quads.has(band, q, i),
                                            y.residual + quads.template offset<SIZE>(y, band, q, i), bits[q] + i);
    UNROLLED (q, Quads::count)
        UNROLLED (i, 4)
            Quads::value(values, q, i) +=
                SIZE == 4 ? __uint_as_float(bits[q][i])
                          : narrow_number_of(y.type, WIDE ? bits[q][i / 2] >> i % 2 * 16 : bits[q][i]);
}

template <int SIZE, bool WIDE, class Quads>
DEVICE void store_band(const target &y, const Quads &quads, uint32_t band, float (*values)[CELL]) {
    UNROLLED (q, Quads::count)
        UNROLLED (i, WIDE ? 1 : 4) {
            const auto v = [&](int at) { return Quads::value(values, q, at); };
            const auto store = [&](auto bits) {
                store_unless(!quads.has(band, q, i), y.address + quads.template offset<SIZE>(y, band, q, i), bits);
            };
            if constexpr (WIDE && SIZE == 4) store(float4{v(0), v(1), v(2), v(3)});
            if constexpr (WIDE && SIZE == 2) store(uint2{pair_of(y.type, v(0), v(1)), pair_of(y.type, v(2), v(3))});
            if constexpr (!WIDE && SIZE == 4) store(v(i));
            if constexpr (!WIDE && SIZE == 2) store((uint16_t)pair_of(y.type, v(i), 0));
        }
}

template <int SIZE, bool WIDE> struct Access { static constexpr int size = SIZE, is_wide = WIDE; };

template <class Visit> DEVICE void with_access(const box_layout &a, Visit visit) {
    if (a.y.type == LATHE_F32) return a.y_is_wide ? visit(Access<4, true>()) : visit(Access<4, false>());
    return a.y_is_wide ? visit(Access<2, true>()) : visit(Access<2, false>());
}

/* The usual ending is straight code. Any other takes one band a turn, with the next moved into its place, which keeps
 * the sums in registers and the code short. */
template <class S>
DEVICE void store_job(const box_arguments &given, const BoxJob &job, const Factors<S> &factors,
                      typename S::Sums &sums) {
    const box_layout &a = given.layout;
    const bool posts = !S::is_f32 && a.outboxes.count;
    const Quads<S> quads(a, job);
    float values[S::places][CELL];
    if ((S::is_f32 ? a.y_is_wide && a.y.type == LATHE_F32 : posts && a.y.type == LATHE_F16) && !a.y.residual &&
        a.y.activation <= LATHE_LEAKY_RELU) {
        UNROLLED (band, S::rows / LEAST_ROWS) {
            add_biases<S>(factors, band, sums, band, values);
            if (a.y.activation) rectify<S::places * CELL>(a.y, values[0]);
            S::is_f32 ? store_band<4, true>(a.y, quads, band, values)
                      : post_band<S>(given, job, band, LATHE_F16, values);
        }
        return;
    }
    ROLLED for (uint32_t band = 0; band < S::rows / LEAST_ROWS; band++) {
        add_biases<S>(factors, band, sums, 0, values);
        UNROLLED (b, S::blocks)
            UNROLLED (i, S::rows / 2 - 2 * CELL) sums[b][i] = sums[b][i + 2 * CELL];
        if (a.y.residual)
            with_access(a, [&](auto way) { add_residual<way.size, way.is_wide>(a.y, quads, band, values); });
        activate<S::places * CELL>(a.y, values[0]);
        if (posts)
            post_band<S>(given, job, band, a.y.type, values);
        else
            with_access(a, [&](auto way) { store_band<way.size, way.is_wide>(a.y, quads, band, values); });
    }
}
