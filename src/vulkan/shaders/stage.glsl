// Brings x from global into shared memory, a stage of channels at a time, and guards the range of f16 on the way.
//
// The sum runs over terms: (folded tap, channel), channel fastest. Taps that are not folded are served by a halo around
// the tile. Depth is always folded; with GATHER so is every axis, and the tile is any run of positions.
//
// The includer defines `group`, and window_spot(): the input that a pixel of the window reads through tap 0.

const uint FOLDS = TAPS_D * FOLD_H * FOLD_W, TERMS = FOLDS * CHANNELS, ALL_STEPS = CEIL_DIV(TERMS, FRAGMENT_K);
const uint STAGE_STEPS = STEPS * TEAMS_K, STAGE_CELLS = STAGE_STEPS * STEP_CELLS, STAGE_TERMS = STAGE_CELLS * CELL;
const uint STAGES = CEIL_DIV(ALL_STEPS, STAGE_STEPS);

// A strided window is stored as one plane for each remainder, so that a tap is a plain shift inside one plane.
const uint PLANES_H = GATHER ? 1 : STRIDE_H / SKIP_H, PLANES_W = GATHER ? 1 : STRIDE_W / SKIP_W;
uint shared_pixel(uint y, uint x) { return (y % PLANES_H * PLANES_W + x % PLANES_W) * PLANE + y / PLANES_H * PITCH + x / PLANES_W; }

// An item is one cell of one pixel. Neighbouring threads take what is adjacent in x.
const uint WINDOW = WINDOW_H * WINDOW_W, ALL_ITEMS = WINDOW * STAGE_CELLS, ITEMS = CEIL_DIV(ALL_ITEMS, THREADS);
// Threads past the last item repeat it, which is cheaper than a branch.
uint item_index(uint i) {
    uint index = thread_index() + i * THREADS;
    return (i + 1) * THREADS <= ALL_ITEMS ? index : min(index, ALL_ITEMS - 1);
}
bool item_exists(uint i) { return (i + 1) * THREADS <= ALL_ITEMS || thread_index() + i * THREADS < ALL_ITEMS; }
uint item_pixel(uint i) { return IS_PLANAR ? item_index(i) % WINDOW : item_index(i) / STAGE_CELLS; }
uint item_cell(uint i) { return IS_PLANAR ? item_index(i) / WINDOW : item_index(i) % STAGE_CELLS; }

const bool PERMUTED = K_CLASSES > 0; // for quantised weights
// glslang makes invalid SPIR-V of a constant && or || whose right side has arithmetic in it, so that has its own name.
const bool EVEN_CELLS = CHANNELS % CELL == 0, CELL_IS_WIDE = CELL * X_BYTES >= 16;
const bool WHOLE_CELLS = (FOLDS == 1 || EVEN_CELLS) && !PERMUTED; // a cell is a run of channels of one tap
const bool WIDE_LOADS = WHOLE_CELLS && EVEN_CELLS && CELL_IS_WIDE && !IS_PLANAR;
const bool PAIRED = WIDE_LOADS && X_BYTES == 2; // two values to a word
uint fetched[ITEMS][CELL];

// Lanes of a matrix hold scattered values of k. The terms are put in the order that makes those one quantised block.
uint permuted(uint term) {
    const uint PER_LANE = FRAGMENT_K / MAX(K_CLASSES, 1), SPAN = MAX(K_CLASSES, 1) * 32;
    uint k = term % FRAGMENT_K, place = (k < 8 ? K_ORDER_LOW : K_ORDER_HIGH) >> k % 8 * 4 & 15;
    uint value = term % SPAN / FRAGMENT_K * PER_LANE + place % PER_LANE;
    return term / SPAN * SPAN + place / PER_LANE * 32 + (value & ~3 | value << 1 & 2 | value >> 1 & 1); // see decode_pair()
}

// The shift of a term's tap, and its channel, which is CHANNELS or more past the last term.
ivec4 decode_term(uint term) {
    if (PERMUTED) term = permuted(term);
    if (FOLDS == 1) return ivec4(0, 0, 0, term);
    uint fold = term / CHANNELS;
    return ivec4(unflatten(fold, ivec3(TAPS_D, FOLD_H, FOLD_W)) * AXES(DILATION), fold < FOLDS ? term % CHANNELS : CHANNELS);
}

bool find_term(Spot spot, ivec4 term, out uint64_t address) {
    uint pixel;
    bool found = find_pixel(spot.at + term.xyz, pixel) && spot.exists;
    address = x_address(spot.image, group, term.w, pixel);
    return found && (TERMS % STAGE_TERMS == 0 && !PERMUTED || term.w < CHANNELS);
}

// Splitting the address into a part for the thread and a part for the stage lets the loads add the two for free.
void fetch_run(uint i, uint64_t own, uint64_t common_part, uint channel) {
    if (WIDE_LOADS && args.x % 16 == 0) {
        UNROLLED(piece, CELL * X_BYTES / 16) {
            uvec4 loaded = load128(own + common_part + 16 * piece);
            UNROLLED(word, 4) fetched[i][(4 * piece + word) % CELL] = loaded[word];
        }
        return;
    }
    UNROLLED(j, CELL) {
        uint bits = EVEN_CELLS || channel + j < CHANNELS ? load_bits(X_TYPE, own + (common_part + j * x_channel_bytes())) : 0;
        fetched[i][PAIRED ? j / 2 : j] |= PAIRED ? bits << j % 2 * 16 : bits;
    }
}

// Where no taps are folded, an item reads the same pixel in every stage. Then padding needs no branch: the item loads
// the nearest pixel, and commit() puts zeros in its place.
const bool FIXED_PIXELS = FOLDS == 1 && !PERMUTED;
uint64_t item_address[ITEMS];
bool item_is_padding[ITEMS];

void locate_items() {
    UNROLLED(i, ITEMS) {
        item_is_padding[i] = false;
        if (!FIXED_PIXELS) continue;
        Spot spot = window_spot(item_pixel(i));
        uint pixel;
        item_is_padding[i] = !find_pixel(spot.at, pixel) || !spot.exists;
        item_address[i] = x_address(BATCHED ? min(spot.image, args.batch - 1) : 0, group, item_cell(i) * CELL, pixel);
    }
}

// Starts the loads of a stage. Nothing waits for them until commit().
void fetch(uint stage) {
    UNROLLED(i, ITEMS) {
        uint first = stage * STAGE_TERMS + item_cell(i) * CELL;
        UNROLLED(j, CELL) fetched[i][j] = 0;
        if (FIXED_PIXELS) {
            if (TERMS % STAGE_TERMS == 0 || first < TERMS) fetch_run(i, item_address[i], stage * STAGE_TERMS * x_channel_bytes(), first);
            continue;
        }
        Spot spot = window_spot(item_pixel(i));
        uint64_t address;
        if (WHOLE_CELLS) {
            ivec4 term = decode_term(first);
            if (find_term(spot, term, address)) fetch_run(i, address, 0, term.w);
            continue;
        }
#ifdef MATRIX
        ivec4 mine = decode_term(first + lane_index() % CELL); // the whole team is on one cell, so they share the work
#endif
        UNROLLED(j, CELL) {
            ivec4 term = decode_term(first + j);
#ifdef MATRIX
            if (SHUFFLED_INDEX) term = subgroupShuffle(mine, j);
#endif
            if (find_term(spot, term, address)) fetched[i][j] = load_bits(X_TYPE, address);
        }
    }
}

float fetched_value(uint i, uint j) { return number_of(X_TYPE, PAIRED ? fetched[i][j / 2] >> j % 2 * 16 : fetched[i][j]); }

uint item_place(uint i) {
    return shared_pixel(item_pixel(i) / WINDOW_W, item_pixel(i) % WINDOW_W) * CELL_PITCH + item_cell(i);
}

#ifdef MATRIX

// The range guard. A sweep converts x as it is, and notes the largest magnitude. In the rare case that f16 could not
// hold that, the sweep is done again with a power-of-two scale. Gathered positions may come from different images or
// rows, so each has a scale of its own; the positions of a halo share their pixels, and so share a scale.
const bool GUARDED = X_TYPE != F16 || AS_WEIGHTS || WINOGRAD;
const uint SCALES = GATHER ? WINDOW : 1, OWN_SCALES = GATHER ? ITEMS : 1;
shared uint largest_bits[SCALES];
float largest[OWN_SCALES], scale[OWN_SCALES];
bool rescaled;

void stage_begin() {
    locate_items();
    for (uint s = thread_index(); GUARDED && s < SCALES; s += THREADS) largest_bits[s] = 0;
    UNROLLED(i, OWN_SCALES) largest[i] = 0, scale[i] = 1;
    rescaled = false;
}

// The power of two that brings a magnitude into the middle of f16's range, or for weights to the top.
int shift_for(uint bits) { return bits >= 0x7f800000 ? 0 : min(127 + (AS_WEIGHTS ? 14 : 8) - int(bits >> 23), 126); }
float power_of_two(int exponent) { return intBitsToFloat((127 + exponent) << 23); }

// Ends a sweep, with a barrier. True if it must be done again.
bool guard_wants_redo() {
    bool checking = GUARDED && !rescaled;
    if (checking && GATHER) {
        UNROLLED(i, OWN_SCALES) if (item_exists(i)) atomicMax(largest_bits[item_pixel(i) % SCALES], floatBitsToUint(largest[i]));
    } else if (checking) {
        uint bits = subgroupMax(floatBitsToUint(largest[0]));
        if (lane_index() == 0) atomicMax(largest_bits[0], bits);
    }
    barrier();
    if (!checking) return false;
    bool outside = AS_WEIGHTS; // small weights matter as much as large ones, so they always get the whole range
    UNROLLED(s, CEIL_DIV(SCALES, LANES)) {
        float magnitude = uintBitsToFloat(largest_bits[(s * LANES + lane_index()) % SCALES]);
        outside = outside || magnitude > (WINOGRAD ? 32752 : 65504) || (magnitude < 1.0 / 512 && magnitude != 0);
    }
    rescaled = subgroupAny(outside);
    if (rescaled) UNROLLED(i, OWN_SCALES) scale[i] = power_of_two(shift_for(largest_bits[item_pixel(i) % SCALES]));
    return rescaled;
}

float unscale_of(uint position) {
    float unscale = power_of_two(-shift_for(largest_bits[GATHER ? position : 0]));
    return GUARDED && rescaled ? unscale : 1;
}

bool is_unscaled() { return !rescaled; }

void commit(uint first_cell) {
    UNROLLED(i, ITEMS) {
        uint own = GATHER ? i : 0;
        uvec4 cell;
        UNROLLED(word, 4) {
            vec2 pair = vec2(fetched_value(i, 2 * word), fetched_value(i, 2 * word + 1));
            if (GUARDED) {
                largest[own] = max(largest[own], max(abs(pair.x), abs(pair.y)));
                cell[word] = packFloat2x16(f16vec2(pair * scale[own]));
            } else {
                cell[word] = PAIRED ? fetched[i][word] : fetched[i][2 * word] | fetched[i][2 * word + 1] << 16;
            }
        }
        if (item_exists(i)) cells[first_cell + item_place(i)] = item_is_padding[i] ? uvec4(0) : cell;
    }
}

#else

void stage_begin() { locate_items(); }

bool guard_wants_redo() {
    barrier();
    return false;
}

float unscale_of(uint position) { return 1; }

void commit(uint first_cell) {
    UNROLLED(i, ITEMS) {
        vec4 cell;
        UNROLLED(j, 4) cell[j] = fetched_value(i, j);
        if (item_exists(i)) cells[first_cell + item_place(i)] = item_is_padding[i] ? uvec4(0) : floatBitsToUint(cell);
    }
}

#endif

// Makes a fetched stage visible to all, starts on the next, and returns the cell at which it begins.
uint advance(uint stage, uint first_stage, uint end_stage) {
    uint first_cell = stage % BUFFERS * BUFFER_CELLS;
    if (BUFFERS == 1 && stage != first_stage) barrier();
    commit(first_cell);
    barrier();
    if (stage + 1 < end_stage) fetch(stage + 1);
    return first_cell;
}
