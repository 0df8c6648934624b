// Brings x from global into shared memory, a stage of channels at a time, and guards the range of f16 on the way.
//
// The sum runs over terms: (folded tap, channel), channel fastest. Taps that are not folded are served by a halo around
// the tile. Depth is always folded; with GATHER so is every axis, and the tile is any run of positions.
//
// The includer defines `group`, and window_spot(): the input that a pixel of the window reads through tap 0.

const uint FOLDS = TAPS_D * FOLD_H * FOLD_W;
SIZED uint TERMS = FOLDS * CHANNELS, ALL_STEPS = CEIL_DIV(TERMS, FRAGMENT_K);
const uint STAGE_STEPS = STEPS * TEAMS_K, STAGE_CELLS = STAGE_STEPS * STEP_CELLS, STAGE_TERMS = STAGE_CELLS * CELL;
SIZED uint STAGES = CEIL_DIV(ALL_STEPS, STAGE_STEPS);

// A strided window is stored as one plane for each remainder, so that a tap is a plain shift inside one plane.
const uint PLANES_H = GATHER ? 1 : STRIDE_H / SKIP_H, PLANES_W = GATHER ? 1 : STRIDE_W / SKIP_W;

uint shared_pixel(uint y, uint x) {
    return (y % PLANES_H * PLANES_W + x % PLANES_W) * PLANE + y / PLANES_H * PITCH + x / PLANES_W;
}

// An item is one cell of one pixel. Neighbouring threads take what is adjacent in x.
const uint WINDOW = WINDOW_H * WINDOW_W, ALL_ITEMS = WINDOW * STAGE_CELLS;

// For quantised weights the terms are permuted, so that those of one lane of a matrix make a block: see spans.glsl.
// A thread loads a run of neighbours from each block of a span, and deals them out over a bundle of adjacent items.
const bool PERMUTED = K_CLASSES > 0;
const uint CLASSES = MAX(K_CLASSES, 1), OWN_K = FRAGMENT_K / CLASSES, SPAN_TERMS = CLASSES * 32, RUN_TERMS = MAX(OWN_K, 4);
const uint BUNDLE = PERMUTED ? CLASSES * RUN_TERMS / CELL : 1, ITEMS = CEIL_DIV(ALL_ITEMS, THREADS * BUNDLE) * BUNDLE;

uint item_index(uint i) { return (thread_index() + i / BUNDLE * THREADS) * BUNDLE; } // of the first in its bundle
bool item_exists(uint i) { return (i / BUNDLE + 1) * THREADS * BUNDLE <= ALL_ITEMS || item_index(i) < ALL_ITEMS; }
uint item_pixel(uint i) { return IS_PLANAR ? item_index(i) % WINDOW : item_index(i) / STAGE_CELLS; }
uint item_cell(uint i) { return IS_PLANAR ? item_index(i) / WINDOW : item_index(i) % STAGE_CELLS + i % BUNDLE; }

// glslang makes invalid SPIR-V of a constant && or || whose right side has arithmetic in it, so that has its own name.
const bool EVEN_CELLS = CHANNEL_UNIT % CELL == 0, CELL_IS_WIDE = CELL * X_BYTES >= 16;
SIZED bool EVEN_STAGES = TERMS % STAGE_TERMS == 0;
const bool WHOLE_CELLS = FOLDS == 1 || EVEN_CELLS; // a cell is a run of channels of one tap
const bool WIDE_LOADS = WHOLE_CELLS && EVEN_CELLS && CELL_IS_WIDE && !IS_PLANAR;
const bool PAIRED = WIDE_LOADS && X_BYTES == 2; // two values to a word

// Where no taps are folded, an item reads the same pixel in every stage. Then padding needs no branch: the item loads
// the nearest pixel, and commit() puts zeros in its place. Nor does an item that does not exist: it loads cell 0.
const bool FIXED_PIXELS = FOLDS == 1 && SMALL_X && !PERMUTED;
uint item_element[ITEMS]; // in stage 0
bool item_is_padding[ITEMS];
uint fetched[ITEMS][CELL];

void locate_items() {
    UNROLLED(i, ITEMS) {
        item_is_padding[i] = false;
        if (!FIXED_PIXELS) continue;
        Spot spot = window_spot(item_pixel(i));
        uint pixel, pixels = volume(in_size()), image = BATCHED ? min(spot.image, batch_size() - 1) : 0;
        item_is_padding[i] = !find_pixel(spot.at, pixel) || !spot.exists;
        item_element[i] = uint(element_index(image, group, CHANNELS, pixel, pixels));
        if (item_exists(i)) item_element[i] += item_cell(i) * CELL * (IS_PLANAR ? pixels : 1);
    }
}

// The shift of a term's tap, and its channel, which is CHANNELS or more past the last term.
ivec4 decode_term(uint term) {
    if (FOLDS == 1) return ivec4(0, 0, 0, term);
    uint fold = term / CHANNELS;
    ivec3 shift = unflatten(fold, ivec3(TAPS_D, FOLD_H, FOLD_W)) * AXES(DILATION);
    return ivec4(shift, fold < FOLDS ? term % CHANNELS : CHANNELS);
}

bool find_term(Spot spot, ivec4 term, out uint64_t address) {
    uint pixel;
    bool found = find_pixel(spot.at + term.xyz, pixel) && spot.exists;
    address = x_address(spot.image, group, term.w, pixel);
    return found && (EVEN_STAGES || term.w < CHANNELS);
}

void fetch_cell(uint i, uint64_t address, uint element, uint channel, bool wide) {
    if (wide) UNROLLED(piece, CELL * X_BYTES / 16) {
        uvec4 loaded = element128(address + 16 * piece, element / (16 / X_BYTES));
        UNROLLED(word, 4) fetched[i][(4 * piece + word) % CELL] = loaded[word];
    }
    else UNROLLED(j, CELL) {
        uint bits = EVEN_CELLS || channel + j < CHANNELS ? load_element(X_TYPE, address, element) : 0;
        fetched[i][PAIRED ? j / 2 : j] |= PAIRED ? bits << j % 2 * 16 : bits;
        address += x_channel_bytes();
    }
}

void fetch_terms(uint i, Spot spot, uint first) {
    // With SHUFFLED_INDEX the whole team is on one cell, and its lanes decode a term each.
    ivec4 own = decode_term(first + lane_index() % CELL);
    UNROLLED(j, CELL) {
        ivec4 term = decode_term(first + j);
#ifdef MATRIX
        if (SHUFFLED_INDEX) term = subgroupShuffle(own, j);
#endif
        uint64_t address;
        if (find_term(spot, term, address)) fetched[i][j] = load_bits(X_TYPE, address);
    }
}

// A stage is whole spans. Each item of a bundle loads its share of the runs, four values at a time. Past the last
// row of x it loads that again, for sums that are dropped.
void fetch_runs(uint i, uint stage, bool wide) {
    uint permuted = (item_cell(i) - i % BUNDLE) * CELL, pixel;
    uint own = permuted / SPAN_TERMS * SPAN_TERMS + permuted % SPAN_TERMS / CLASSES;
    find_pixel(window_spot(item_pixel(i)).at, pixel);
    UNROLLED(side, 2) {
        uint place = i % BUNDLE * CELL + 4 * side, on = stage * STAGE_TERMS + (place / RUN_TERMS * 32 + place % RUN_TERMS);
        if (CHANNELS % (STAGE_TERMS * MAX(SPLITS * UNROLL, 1)) != 0 && own + on >= CHANNELS) continue;
        uint64_t address = x_address(0, group, own, pixel) + uint64_t(on) * X_BYTES;
        uvec4 words = !wide ? uvec4(0) : PAIRED ? load64(address).xyxy : load128(address);
        if (!wide) UNROLLED(j, 4) words[PAIRED ? j / 2 : j] |= load_bits(X_TYPE, address + j * X_BYTES) << (PAIRED ? j % 2 * 16 : 0);
        UNROLLED(word, X_BYTES) fetched[i][(X_BYTES * side + word) % CELL] = words[word];
    }
}

void fetch_items(uint stage, bool wide) {
    UNROLLED(i, ITEMS) {
        uint first = stage * STAGE_TERMS + item_cell(i) * CELL;
        uint64_t address;
        UNROLLED(j, CELL) fetched[i][j] = 0;
        if (FIXED_PIXELS) {
            address = args.x + stage * STAGE_TERMS * x_channel_bytes();
            if (EVEN_STAGES || first < TERMS) fetch_cell(i, address, item_element[i], first, wide);
            continue;
        }
        Spot spot = window_spot(item_pixel(i));
        spot.exists = spot.exists && item_exists(i);
        ivec4 term = decode_term(first);
        if (PERMUTED) fetch_runs(i, stage, wide);
        else if (!WHOLE_CELLS) fetch_terms(i, spot, first);
        else if (find_term(spot, term, address)) fetch_cell(i, address, 0, term.w, wide);
    }
}

// Starts the loads of a stage. Nothing waits for them until commit().
void fetch(uint stage) {
    if (!WIDE_LOADS) fetch_items(stage, false);
    else [[dont_flatten]] if (args.x % 16 == 0) fetch_items(stage, true);
    else fetch_items(stage, false);
}

// Where in a bundle's runs one of its permuted terms is.
uint place_in_runs(uint term) {
    uint k = term % FRAGMENT_K, role = (k < 8 ? K_ORDER_LOW : K_ORDER_HIGH) >> k % 8 * 4 & 15;
    uint value = term / FRAGMENT_K * OWN_K + role % OWN_K;
    return role / OWN_K * RUN_TERMS + CROSS_LOW_BITS(value); // in the pairs of decode_pair()
}

// Above a value of 16 bits may be its neighbour.
uint fetched_bits(uint i, uint j) {
    if (PERMUTED) {
        j = place_in_runs(i % BUNDLE * CELL + j);
        i = i / BUNDLE * BUNDLE + j / CELL;
        j %= CELL;
    }
    return PAIRED ? fetched[i][j / 2] >> j % 2 * 16 : fetched[i][j];
}

float fetched_value(uint i, uint j) { return number_of(X_TYPE, fetched_bits(i, j)); }

void store_cell(uint buffer_cell, uint i, uvec4 cell) {
    uint place = shared_pixel(item_pixel(i) / WINDOW_W, item_pixel(i) % WINDOW_W) * CELL_PITCH + item_cell(i);
    if (item_exists(i)) cells[buffer_cell + place] = item_is_padding[i] ? uvec4(0) : cell;
}

#ifdef MATRIX

// The range guard. A sweep converts x as it is, and notes the largest magnitude. In the rare case that f16 could not
// hold that, the sweep is done again with a power-of-two scale. Gathered positions may come from different images or
// rows, so each has a scale of its own; the positions of a halo share their pixels, and so share a scale.
const bool GUARDED = X_TYPE != F16 || AS_WEIGHTS;
const uint SCALES = GATHER ? WINDOW : 1, OWN_SCALES = GATHER ? ITEMS / BUNDLE : 1;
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

// Once in a sweep: after its last commit(), and after a barrier.
void guard_report() {
    bool checking = GUARDED && !rescaled;
    if (checking && GATHER) {
        UNROLLED(i, OWN_SCALES) if (item_exists(i * BUNDLE)) atomicMax(largest_bits[item_pixel(i * BUNDLE) % SCALES], floatBitsToUint(largest[i]));
    } else if (checking) {
        uint bits = subgroupMax(floatBitsToUint(largest[0]));
        if (lane_index() == 0) atomicMax(largest_bits[0], bits);
    }
}

// Ends a sweep, with a barrier. True if it must be done again.
bool guard_wants_redo() {
    barrier();
    if (!GUARDED || rescaled) return false;
    bool outside = AS_WEIGHTS; // small weights matter as much as large ones, so they always get the whole range
    UNROLLED(s, CEIL_DIV(SCALES, LANES)) {
        float magnitude = uintBitsToFloat(largest_bits[(s * LANES + lane_index()) % SCALES]);
        outside = outside || magnitude > 65504 || (magnitude < 1.0 / 512 && magnitude != 0);
    }
    rescaled = subgroupAny(outside);
    if (rescaled) UNROLLED(i, OWN_SCALES) scale[i] = power_of_two(shift_for(largest_bits[item_pixel(i * BUNDLE) % SCALES]));
    return rescaled;
}

float unscale_of(uint position) {
    float unscale = power_of_two(-shift_for(largest_bits[GATHER ? position : 0]));
    return GUARDED && rescaled ? unscale : 1;
}

void commit(uint buffer_cell, bool scaled) {
    UNROLLED(i, ITEMS) {
        uint own = GATHER ? i / BUNDLE : 0;
        uvec4 cell;
        UNROLLED(word, 4) {
            vec2 pair = vec2(fetched_value(i, 2 * word), fetched_value(i, 2 * word + 1));
            if (GUARDED) {
                largest[own] = max(largest[own], max(abs(pair.x), abs(pair.y)));
                cell[word] = packFloat2x16(f16vec2(scaled ? pair * scale[own] : pair));
            } else if (PERMUTED) {
                cell[word] = bitfieldInsert(fetched_bits(i, 2 * word), fetched_bits(i, 2 * word + 1), 16, 16);
            } else {
                cell[word] = PAIRED ? fetched[i][word] : fetched[i][2 * word] | fetched[i][2 * word + 1] << 16;
            }
        }
        // No magnitude has all its bits set. Needing it here keeps the compiler from putting the maximum off until after
        // the stage, which would keep this stage's x in registers beside the next one's.
        bool never = !scaled && GUARDED && floatBitsToUint(largest[own]) == ~args.first_row;
        if (!never) store_cell(buffer_cell, i, cell);
    }
}

#else

void stage_begin() { locate_items(); }
void guard_report() {}

bool guard_wants_redo() {
    barrier();
    return false;
}

float unscale_of(uint position) { return 1; }

void commit(uint buffer_cell, bool scaled) {
    UNROLLED(i, ITEMS) {
        vec4 cell;
        UNROLLED(j, 4) cell[j] = fetched_value(i, j);
        store_cell(buffer_cell, i, floatBitsToUint(cell));
    }
}

#endif
