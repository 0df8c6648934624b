/* The passes before and after a product. */
#include "matrix.cuh"

DEVICE uint32_t line_in_block(const panels &to) { return threadIdx.x & (to.block_lines.value - 1); }
DEVICE uint32_t line_index(const panels &to) { return blockIdx.x * to.block_lines.value + line_in_block(to); }

DEVICE float largest_of_line(const panels &to, float largest) {
    const auto of_warps = (float(*)[PANEL_LINES])shared_memory();
    ROLLED for (uint32_t apart = to.block_lines.value; apart < WARP; apart *= 2) largest =
        fmaxf(largest, __shfl_xor_sync(ALL_LANES, largest, apart));
    if (threadIdx.x % WARP < to.block_lines.value) of_warps[threadIdx.x / WARP][threadIdx.x % WARP] = largest;
    __syncthreads();
    UNROLLED (warp, PASS_THREADS / WARP) largest = fmaxf(largest, of_warps[warp][line_in_block(to)]);
    return largest;
}

/* A block reads each of its lines twice, unless the registers hold it: for its largest magnitude, and to scale that to
 * fit f16. */
template <int DEPTH, class Load, class Decode>
DEVICE void fill_panel(const panels &to, uint32_t panel, uint32_t line, uint32_t terms_line, float bias, Load load,
                       Decode decode) {
    const uint32_t at_once = PASS_THREADS >> to.block_lines.shift;
    decltype(load(0)) cells[DEPTH];
    float largest = 0;
    int shift = 0;
    ROLLED for (int sweep = 0; sweep < 2; sweep++) {
        ROLLED for (uint32_t first = threadIdx.x >> to.block_lines.shift; first < to.cells; first += DEPTH * at_once) {
            if (!sweep || to.cells > DEPTH * at_once)
                UNROLLED (d, DEPTH)
                    if (first + d * at_once < to.cells) cells[d] = load(first + d * at_once);
            UNROLLED (d, DEPTH) {
                if (first + d * at_once >= to.cells) break;
                Values values = decode(cells[d]);
                largest = largest_of(values, largest);
                UNROLLED (j, CELL) values.of[j] *= power_of_two(shift);
                const uint64_t place = ((uint64_t)panel * to.cells + first + d * at_once) * to.lines.value + line;
                if (sweep) global<uint4>(to.address + place * CELL_BYTES) = f16_cell(values);
            }
        }
        if (!sweep) shift = shift_for(largest_of_line(to, largest));
    }
    if (threadIdx.x < to.block_lines.value)
        global<float2>(to.terms + ((uint64_t)panel * to.lines.value + terms_line) * 8) = {power_of_two(-shift), bias};
}

/* im2col: a line is the terms of one position, channel fastest. */
KERNEL __launch_bounds__(PASS_THREADS) columns(GIVEN(columns_arguments) a) {
    let_next_kernel_start();
    uint32_t panel = line_index(a.to);
    const uint32_t line = take(panel, a.to.lines);
    const Tile tile = tile_of(a.grid, panel);
    const uint32_t terms = tile.corner.x + line < a.positions ? a.terms : 0;
    const Point position = unflatten(tile.corner.x + line, a.height, a.width);
    const auto find_term = [&](uint32_t term, uint64_t &address) {
        uint32_t tap = term;
        const uint32_t channel = take(tap, a.channels);
        const int pixel = pixel_at(a.x, input_point(a.x, position, unflatten(tap, a.taps_h, a.taps_w)), a.x.pad_mode);
        address = first_channel(a.x, tile.image, tile.group) + channel * a.x.channel + (uint32_t)pixel * a.x.pixel;
        return term < terms && pixel >= 0;
    };
    const bool cell_has_one_tap = a.x.channels % CELL == 0 || a.terms == (uint32_t)a.x.channels;
    wait_for_earlier_kernels();
    const auto decode = [&](const Cell &cell) { return values_of(a.x.type, a.x.wide, cell); };
    const auto load_of_one_tap = [&](uint32_t index) {
        uint64_t address;
        const bool exists = find_term(index * CELL, address);
        return load_cell(a.x.type, a.x.wide, address, a.x.channel, exists ? terms - index * CELL : 0);
    };
    const auto load_of_any_taps = [&](uint32_t index) {
        uint64_t address;
        Cell cell = {};
        UNROLLED (j, CELL)
            if (find_term(index * CELL + j, address)) cell.word[j] = load_bits(a.x.type, address);
        return cell;
    };
    if (cell_has_one_tap)
        fill_panel<PANEL_DEPTH>(a.to, panel, line, line, 0, load_of_one_tap, decode);
    else
        fill_panel<1>(a.to, panel, line, line, 0, load_of_any_taps, decode);
}

/* Weights that were not packed as f16. */
KERNEL __launch_bounds__(PASS_THREADS) rows(GIVEN(rows_arguments) a) {
    let_next_kernel_start();
    uint32_t panel = line_index(a.to);
    const uint32_t line = take(panel, a.to.lines);
    uint32_t group = panel;
    const uint32_t in_tile = ROW_OF_COLUMN(a.run, line);
    const uint32_t row = a.first_row + take(group, a.row_tiles) * a.to.lines.value + in_tile;
    const bool exists = row < (uint32_t)a.w.rows;
    wait_for_earlier_kernels();
    fill_panel<1>(
        a.to, panel, line, in_tile, exists ? bias_of(a.w, row) : 0,
        [&](uint32_t cell) { return exists ? matrix_values(a.w, group, row, cell) : Values{}; },
        [](const Values &values) { return values; });
}

DEVICE int64_t element_index() { return (int64_t)blockIdx.x * PASS_THREADS + threadIdx.x; }

/* Adds in a fixed order, so that a split sum gives the same bits on every run. */
KERNEL __launch_bounds__(PASS_THREADS) finish(GIVEN(finish_arguments) a) {
    let_next_kernel_start();
    const int64_t element = element_index();
    wait_for_earlier_kernels();
    if (element >= a.count) return;
    float sum = 0;
#pragma unroll 8
    for (uint32_t part = 0; part < a.parts; part++) sum += global<float>(a.sums + (part * a.count + element) * 4);
    write_one(a.y, element, sum);
}

KERNEL __launch_bounds__(PASS_THREADS) unscale(GIVEN(unscale_arguments) a) {
    let_next_kernel_start();
    uint32_t batch = element_index();
    const uint32_t minor = take(batch, a.minors), major = take(batch, a.majors), row = a.planar ? major : minor;
    const uint32_t line = batch * a.batch_lines + (a.planar ? minor : major);
    const Tile tile = tile_of(a.grid, line);
    wait_for_earlier_kernels();
    if (line >= a.lines || row >= (uint32_t)a.y.rows || (uint32_t)tile.corner.x >= a.positions) return;
    const float2 of_row = global<float2>(a.row_terms + ((uint64_t)tile.group * a.group_rows + row) * 8);
    const float sum = global<float>(a.sums + element_index() * 4) * of_row.x;
    write_one(a.y, tile.image * a.y.image + tile.group * a.y.group + row * a.y.filter + tile.corner.x * a.y.pixel,
              fmaf(sum, global<float>(a.position_terms + (uint64_t)line * 8), of_row.y));
}

/* One axis of an output of a transposed convolution. */
struct Reach {
    const col2im_arguments &a;
    int axis;
    uint32_t position, phase;

    DEVICE Reach(const col2im_arguments &arguments, int of_axis, uint32_t at) : a(arguments), axis(of_axis) {
        position = at + a.y.crop[axis];
        phase = take(position, a.y.phases[axis]);
    }

    /* Which input and which place in the kernel meet in the output through a tap, if any do. */
    DEVICE bool meet(int tap, int &input, int &index) const {
        uint32_t distance = (a.taps[axis] - 1 - tap) * a.columns.dilation[axis] * a.y.phases[axis].value + phase;
        const bool between = take(distance, a.kernel_dilation[axis]);
        input = input_coordinate(a.columns, axis, position, tap);
        index = distance;
        return !between && index < a.kernel[axis] && (uint32_t)input < (uint32_t)a.columns.size[axis];
    }
};

/* Each output gathers the products that fall on it. */
KERNEL __launch_bounds__(PASS_THREADS) col2im(GIVEN(col2im_arguments) a) {
    let_next_kernel_start();
    const int64_t element = element_index();
    const uint32_t pixels = a.y.extent[0] * a.y.extent[1] * a.y.extent[2], channels = a.groups * a.filters;
    const uint32_t image = element / a.y.image, in_image = element - image * a.y.image;
    const uint32_t pixel = a.planar ? in_image % pixels : in_image / channels;
    const uint32_t channel = a.planar ? in_image / pixels : in_image % channels, line = pixel / a.y.extent[2];
    const Reach z(a, 0, line / a.y.extent[1]), y(a, 1, line % a.y.extent[1]), x(a, 2, pixel % a.y.extent[2]);
    const uint64_t first = first_channel(a.columns, image, channel / a.filters) +
                           channel % a.filters * (a.kernel[0] * a.kernel[1] * a.kernel[2]) * a.columns.channel;
    wait_for_earlier_kernels();
    if (element >= a.count) return;
    float sum = global<float>(a.bias + channel * 4ULL);
    Point input, index;
    ROLLED for (int tap_z = 0; tap_z < a.taps[0]; tap_z++) if (z.meet(tap_z, input.z, index.z))
        ROLLED for (int tap_y = 0; tap_y < a.taps[1]; tap_y++) if (y.meet(tap_y, input.y, index.y))
            ROLLED for (int tap_x = 0; tap_x < a.taps[2]; tap_x++) if (x.meet(tap_x, input.x, index.x)) sum +=
        global<float>(first + flatten(index, a.kernel) * a.columns.channel +
                      flatten(input, a.columns.size) * a.columns.pixel);
    write_one(a.y, element, sum);
}
