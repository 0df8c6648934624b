/* From the caller's quantised formats to the layout of quantised.h. The rows' bytes are transposed first, so that each
 * lane then decodes its own row. That is fast enough to be done in every run, for weights that are not packed. */
#include "cpu/kernels/quantised.h"

enum { MAX_UNIT_BYTES = UNIT_BLOCKS * 34, SQUARE_BYTES = sizeof(vec) };

/* Up to eight blocks of each row, as the caller stores them. */
struct unit {
    uvec word[(MAX_UNIT_BYTES + SQUARE_BYTES - 1) / SQUARE_BYTES * LANES + 1];
};

/* `readable` bytes of each row may be read, if that is quicker. */
static void read_unit(const char *from, int64_t pitch, int64_t rows, int64_t bytes, int64_t readable,
                      struct unit *unit) {
    for (int64_t at = 0; at < bytes; at += SQUARE_BYTES) {
        vec *square = (vec *)unit->word + at / 4, held[LANES];
        if (rows == LANES && at + SQUARE_BYTES <= readable) {
            UNROLLED for (int r = 0; r < LANES; r++) memcpy(&held[r], from + r * pitch + at, SQUARE_BYTES);
        } else {
            memset(square, 0, sizeof held);
            for (int64_t r = 0; r < rows; r++)
                memcpy(square + r, from + r * pitch + at, min64(bytes - at, SQUARE_BYTES));
            UNROLLED for (int r = 0; r < LANES; r++) held[r] = square[r];
        }
        transpose(held);
        UNROLLED for (int r = 0; r < LANES; r++) square[r] = held[r];
    }
}

/* The four bytes from an even place; the two; the one from any place. */
INLINE uvec word_at(const struct unit *unit, int64_t at) {
    const uvec *word = unit->word + (at >> 2);
    return at & 2 ? word[0] >> 16 | word[1] << 16 : word[0];
}
INLINE uvec pair_at(const struct unit *unit, int64_t at) { return unit->word[at >> 2] >> (at & 2) * 8 & 0xffff; }
INLINE uvec byte_at(const struct unit *unit, int64_t at) { return unit->word[at >> 2] >> (at & 3) * 8 & 0xff; }

/* Four nibbles, in the low half of each lane, into a byte each. */
INLINE uvec spread_nibbles(uvec nibbles) {
    const uvec bytes = (nibbles & 0xff) | (nibbles & 0xff00) << 8;
    return bytes | bytes << 4;
}

INLINE uvec k_scale_and_offset(const struct unit *unit, int64_t b) {
    const uvec scale = byte_at(unit, 4 + b % 4), offset = byte_at(unit, 8 + b % 4), low = byte_at(unit, 12 + b % 4);
    if (b < 4) return (scale & 63) | (offset & 63) << 8;
    return (low & 15) | scale >> 6 << 4 | (low >> 4 | offset >> 6 << 4) << 8;
}

/* One step of block b. Bits above the format's may be anything. */
INLINE uvec step_of(enum lathe_type type, const struct unit *unit, int64_t b, int64_t s) {
    switch (type) {
    case LATHE_Q4_0: return word_at(unit, b * 18 + 2 + s % 4 * 4) >> s / 4 * 4;
    case LATHE_Q5_0:
        /* The product puts each of four bits at bit 4 of a byte of its own. */
        return (word_at(unit, b * 22 + 6 + s % 4 * 4) >> s / 4 * 4 & EACH_BYTE(0x0f)) |
               ((word_at(unit, b * 22 + 2) >> 4 * s & 15) * 0x02040810 & EACH_BYTE(0x10));
    case LATHE_Q8_0: return word_at(unit, b * 34 + 2 + s * 4) ^ EACH_BYTE(0x80);
    case LATHE_Q4_K: return word_at(unit, 16 + b / 2 * 32 + s * 4) >> b % 2 * 4;
    case LATHE_Q6_K:
        return (word_at(unit, b / 4 * 64 + b % 2 * 32 + s * 4) >> b % 4 / 2 * 4 & EACH_BYTE(0x0f)) |
               (word_at(unit, 128 + b / 4 * 32 + s * 4) >> b % 4 * 2 & EACH_BYTE(0x03)) << 4;
    default: return spread_nibbles(pair_at(unit, b * 16 + s * 2));
    }
}

/* int4 with its nibbles along m needs no transposing: a lane picks its own from the words of each column. */
static uvec step_along_m(const char *nibbles, int64_t m, int64_t row, int64_t rows, int64_t column) {
    const uvec place = (uvec)lane_numbers() + (uint32_t)(row % 8);
    uvec codes = {0};
    UNROLLED for (int i = 0; i < 4; i++) {
        uint32_t word[2] = {0};
        const char *from = nibbles + (column + i) * (m / 2) + row / 8 * 4;
        memcpy(&word[0], from, sizeof *word);
        if (rows > 8) memcpy(&word[1], from + sizeof *word, sizeof *word);
        const uvec own = (uvec)choose(place < 8, (vec)((uvec){0} + word[0]), (vec)((uvec){0} + word[1]));
        codes |= (own >> place % 8 * 4 & 15) << 8 * i;
    }
    return codes;
}

INLINE char *put(char *to, uvec words) {
    memcpy(to, &words, sizeof words);
    return to + sizeof words;
}

INLINE char *put_pairs(char *to, uvec pairs) {
    const halves bits = __builtin_convertvector(pairs, halves);
    memcpy(to, &bits, sizeof bits);
    return to + sizeof bits;
}

INLINE char *put_codes(char *to, int bits, const uvec codes[STEPS]) {
    if (bits == 8) {
        UNROLLED for (int s = 0; s < STEPS; s++) to = put(to, codes[s]);
        return to;
    }
    UNROLLED for (int s = 0; s < 4; s++) to =
        put(to, (codes[s] & EACH_BYTE(0x0f)) | (codes[s + 4] << 4 & EACH_BYTE(0xf0)));
    const int extra = bits - 4;
    UNROLLED for (int plane = 0; plane < extra; plane++) {
        uvec top = {0};
        UNROLLED for (int s = 0; s < STEPS / extra; s++) {
            top |= (codes[plane * 4 + s] >> 4 & EACH_BYTE(extra == 1 ? 1 : 3)) << s * extra;
        }
        to = put(to, top);
    }
    return to;
}

INLINE void repack(const struct quant_matrix *matrix, enum lathe_type type, int64_t row, int64_t rows, int64_t begin,
                   int64_t end, char *to) {
    const struct quant_format *format = lt_quant_format(type);
    const int64_t m = matrix->m, k = matrix->k;
    const bool int4 = type == LATHE_INT4, along_m = int4 && matrix->nibbles == LATHE_NIBBLES_ALONG_M;
    const int64_t stored_bytes = int4 ? QUANT_BLOCK / 2 : format->bytes, pitch = k / format->values * stored_bytes;
    const int64_t unit_bytes = has_units(type) ? stored_bytes : UNIT_BLOCKS * stored_bytes;
    const char *data = (const char *)matrix->data + row / m * m * (k / format->values * format->bytes);
    row %= m;
    const int64_t readable = (m - row - rows + 1) * pitch;
    struct unit unit;
    for (int64_t first = begin; first < end; first += UNIT_BLOCKS) {
        const int64_t at = first / UNIT_BLOCKS * unit_bytes;
        if (!along_m) {
            read_unit(data + row * pitch + at, pitch, rows, min64(unit_bytes, pitch - at), readable - at, &unit);
            /* The next vector of rows is one stretch of memory, which a straight walk fetches best. */
            const char *next = data + (row + LANES) * pitch + at * LANES;
            for (int64_t i = 0; i < unit_bytes * LANES; i += CACHE_LINE) prefetch_far(next + i);
        }
        if (has_units(type)) to = put_pairs(to, pair_at(&unit, format->factors_at));
        if (type == LATHE_Q4_K) to = put_pairs(to, pair_at(&unit, 2));
        for (int64_t b = 0; b < min64(UNIT_BLOCKS, end - first); b++) {
            uvec codes[STEPS];
            UNROLLED for (int64_t s = 0; s < STEPS; s++) {
                codes[s] = along_m ? step_along_m(data, m, row, rows, (first + b) * QUANT_BLOCK + 4 * s)
                                   : step_of(type, &unit, b, s);
            }
            to = put_codes(to, bits_of(type), codes);
            if (int4)
                to = put(to, (uvec)load_first((const float *)(data + m * pitch) + (first + b) * m + row, rows));
            else
                to = put_pairs(to, type == LATHE_Q4_K   ? k_scale_and_offset(&unit, b)
                                   : type == LATHE_Q6_K ? pair_at(&unit, 192 + 2 * b)
                                                        : pair_at(&unit, b * (4 * bits_of(type) + 2)));
        }
    }
}

static void repack_blocks(const struct quant_matrix *matrix, int64_t row, int64_t rows, int64_t begin, int64_t end,
                          void *to) {
#define BODY(type) repack(matrix, type, row, rows, begin, end, to)
    WITH_QUANTISED_TYPE(matrix->type, BODY)
#undef BODY
}

void KERNEL(repack)(const struct quant_matrix *matrix, int64_t row, int64_t rows, void *to) {
    repack_blocks(matrix, row, rows, 0, matrix->k / QUANT_BLOCK, to);
}

INLINE void expand(enum lathe_type type, const char *w, int64_t blocks, float *to, int64_t pitch) {
    const int32_t zero = lt_quant_format(type)->zero;
    struct factors factors = {0};
    for (int64_t b = 0; b < blocks; b++, w += block_bytes(type)) {
        w = enter_block(type, b, w, &factors);
        const char *tail = w + bits_of(type) * sizeof(vec);
        const vec offset = type == LATHE_Q4_K ? offset_of(tail, &factors) : splat(0);
        for (int s = 0; s < STEPS; s++) {
            const uvec codes = codes_of(w, bits_of(type), s);
            const vec scale = scale_of(type, tail, &factors, 2 * s / STEPS);
            UNROLLED for (int i = 0; i < 4; i++, to += pitch) { store(to, weight_of(codes, i, zero, scale, offset)); }
        }
    }
}

void KERNEL(dequantise)(const struct quant_matrix *matrix, int64_t row, int64_t rows, int64_t first, int64_t count,
                        float *to, int64_t pitch) {
    const int64_t end = (first + count) / QUANT_BLOCK;
    for (int64_t begin = first / QUANT_BLOCK; begin < end; begin += UNIT_BLOCKS, to += QUANTISED_UNIT * pitch) {
        const int64_t blocks = min64(UNIT_BLOCKS, end - begin);
        vec repacked[MAX_UNIT_BYTES / 4];
        repack_blocks(matrix, row, rows, begin, begin + blocks, repacked);
#define BODY(type) expand(type, (const char *)repacked, blocks, to, pitch)
        WITH_QUANTISED_TYPE(matrix->type, BODY)
#undef BODY
    }
}
