// The unit of arithmetic: Sum[M x N] += Weights[M x K] . Inputs[K x N], held by one team. It is a cooperative matrix
// in f16 where MATRIX is defined. Elsewhere it is plain f32, 4 x LANES x 4, with one position for each lane. Everything
// built on it is written once for both.

// Shared memory holds x as [pixel][channel], in cells of 16 bytes. Later it carries the sums on their way out.
shared uvec4 cells[SHARED_CELLS];

#ifdef MATRIX

const bool ON_MATRICES = true;
const uint CELL = 8, WEIGHT_OWNERS = LANES;
#define Weights coopmat<float16_t, gl_ScopeSubgroup, FRAGMENT_M, FRAGMENT_K, gl_MatrixUseA>
#define Inputs coopmat<float16_t, gl_ScopeSubgroup, FRAGMENT_K, FRAGMENT_N, gl_MatrixUseB>
#define Sum coopmat<float, gl_ScopeSubgroup, FRAGMENT_M, FRAGMENT_N, gl_MatrixUseAccumulator>

uint team_index() { return gl_SubgroupID; }
uint lane_index() { return gl_SubgroupInvocationID; }

void team_barrier() {
    controlBarrier(gl_ScopeSubgroup, gl_ScopeSubgroup, gl_StorageSemanticsShared, gl_SemanticsAcquireRelease);
}

#define SET_WORD(fragment, index, word)       \
    {                                         \
        f16vec2 pair = unpackFloat2x16(word); \
        fragment[2 * index] = pair.x;         \
        fragment[2 * index + 1] = pair.y;     \
    }
#define CROSSED(index) (CROSSED_WORDS  ? CROSS_LOW_BITS(index) : (index))
#define SET_WEIGHT_WORD(fragment, index, word) SET_WORD(fragment, CROSSED(index), word)
#define INPUT_WORD(fragment, index) packFloat2x16(f16vec2(fragment[2 * (index)], fragment[2 * (index) + 1]))
#define WEIGHT_WORD(fragment, index) INPUT_WORD(fragment, CROSSED(index))

Inputs inputs_at(uint cell, uint pitch) {
    Inputs inputs;
    coopMatLoad(inputs, cells, cell, pitch, gl_CooperativeMatrixLayoutColumnMajor);
    return inputs;
}

Weights weights_at(uint cell, uint pitch) {
    Weights weights;
    coopMatLoad(weights, cells, cell, pitch, gl_CooperativeMatrixLayoutRowMajor);
    return weights;
}

Sum multiply_add(Weights weights, Inputs inputs, Sum sum) {
    // Never, but it ends a basic block. The time that LLVM takes to compile one goes with the square of its length.
    if (SOFTWARE) [[dont_flatten]] if (args.batch == 0) return sum;
    return coopMatMulAdd(weights, inputs, sum);
}

void store_sum(Sum sum, uint cell, uint pitch, bool by_position) {
    if (by_position)
        coopMatStore(sum, cells, cell, pitch, gl_CooperativeMatrixLayoutColumnMajor);
    else
        coopMatStore(sum, cells, cell, pitch, gl_CooperativeMatrixLayoutRowMajor);
}

#else

const bool ON_MATRICES = false;
const uint CELL = 4, WEIGHT_OWNERS = 1; // every lane needs all the weights
#define Weights mat4 // [row][k]
#define Inputs vec4
#define Sum vec4

uint team_index() { return gl_LocalInvocationID.x / LANES; }
uint lane_index() { return gl_LocalInvocationID.x % LANES; }
void team_barrier() { barrier(); }

#define SET_WORD(fragment, index, word) fragment[index % 4] = uintBitsToFloat(word);
#define SET_WEIGHT_WORD(fragment, index, word) fragment[index / 4 % 4][index % 4] = uintBitsToFloat(word);
#define INPUT_WORD(fragment, index) floatBitsToUint(fragment[index % 4])
#define WEIGHT_WORD(fragment, index) floatBitsToUint(fragment[index / 4 % 4][index % 4])

Inputs inputs_at(uint cell, uint pitch) { return uintBitsToFloat(cells[cell + lane_index() * pitch]); }

Weights weights_at(uint cell, uint pitch) {
    Weights weights;
    UNROLLED(row, 4) weights[row] = uintBitsToFloat(cells[cell + row * pitch]);
    return weights;
}

Sum multiply_add(Weights weights, Inputs inputs, Sum sum) {
    UNROLLED(k, 4) UNROLLED(row, 4) sum[row] = fma(weights[row][k], inputs[k], sum[row]);
    return sum;
}

// Always by position, so that a lane writes whole cells.
void store_sum(Sum sum, uint cell, uint pitch, bool by_position) { cells[cell + lane_index() * pitch] = floatBitsToUint(sum); }

#endif

uint thread_index() { return team_index() * LANES + lane_index(); }

// In global memory a fragment is in lane order: [piece][owner], in pieces of 16 bytes where an owner has that many.
#define PIECE_WORDS(words) ((words) % 4 == 0 ? 4 : 1)
#define OWN_OFFSET(words, owners) (lane_index() % (owners) * PIECE_WORDS(words) * 4)
const uint WEIGHT_BYTES = WEIGHT_WORDS * WEIGHT_OWNERS * 4, INPUT_BYTES = INPUT_WORDS * LANES * 4;
const uint STEP_CELLS = FRAGMENT_K / CELL;

// `address` includes OWN_OFFSET. The words stay raw until they are used, so nothing waits for the load before then.
#define LOAD_FRAGMENT(into, words, owners, address)                    \
    UNROLLED(piece, words / PIECE_WORDS(words)) {                      \
        if (PIECE_WORDS(words) == 4) {                                 \
            uvec4 loaded = load128(address + piece * owners * 16);     \
            UNROLLED(word, 4) into[(4 * piece + word) % words] = loaded[word]; \
        } else {                                                       \
            into[piece] = load32(address + piece * owners * 4);        \
        }                                                              \
    }

// Packed weights are a (scale, bias) pair for each row of each group, and then the fragments.
SIZED uint ROW_FRAGMENTS = CEIL_DIV(ROWS, FRAGMENT_M);
uint64_t row_terms_bytes(uint fragments) { return CEIL_DIV(uint64_t(GROUPS * FRAGMENT_M) * fragments * 8, 256) * 256; }
