// What every kernel starts with: its constants and arguments, and memory by address.
#extension GL_EXT_control_flow_attributes : require
#extension GL_EXT_shader_explicit_arithmetic_types_int32 : require
#ifdef BOUND
#define uint64_t uint
#else
#extension GL_EXT_buffer_reference : require
#extension GL_EXT_shader_16bit_storage : require
#extension GL_EXT_shader_explicit_arithmetic_types_int64 : require
#endif
#if defined(MATRIX) || defined(SUBGROUPS)
#extension GL_KHR_shader_subgroup_arithmetic : require
#extension GL_KHR_shader_subgroup_shuffle : require
#extension GL_KHR_shader_subgroup_vote : require
#endif
#ifdef MATRIX
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#endif

// The defaults only have to give every array a size.
#define NUMBER(id, name) layout(constant_id = id) const uint name = 16;
#define FLAG(id, name) layout(constant_id = id) const bool name = false;
#include "constants.h"

#include "arguments.h"
layout(push_constant) uniform Push { arguments args; };
layout(local_size_x_id = 0) in;

// With ANY_SHAPE a matmul's k and m are arguments. The constant is then only a divisor of k, and what follows from the
// two, which is declared SIZED, is worked out as the kernel starts.
#ifdef ANY_SHAPE
const uint CHANNEL_UNIT = CHANNELS;
#define CHANNELS uint(args.extent[0])
#define FILTERS uint(args.extent[1])
#define SIZED
#else
#define CHANNEL_UNIT CHANNELS
#define SIZED const
#endif

// Macros, because the built-in functions are not allowed in the size of an array.
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define CEIL_DIV(a, b) (((a) + (b) - 1) / (b))
#define CROSS_LOW_BITS(index) ((index) & ~3 | (index) << 1 & 2 | (index) >> 1 & 1)
#define UNROLLED(i, count) [[unroll]] for (uint i = 0; i < (count); i++)
// With a count of 1 it leaves no loop behind, which a compiler that is told not to unroll otherwise does.
#define ROLLED(i, count) [[dont_unroll]] for (uint i = 0; i < (count); i = (count) == 1 ? 1 : i + 1)

// For outer loops, which drivers refuse to unroll if the body is large. A copy that the count rules out is still slow to
// compile, so a shader has long rows of them only in a build of its own.
#define ONCE(i, value, count, statement) if (value < (count)) { const uint i = value; statement; }
#define TWICE(i, first, count, statement) ONCE(i, first, count, statement) ONCE(i, first + 1, count, statement)
#define FOUR_TIMES(i, first, count, statement) TWICE(i, first, count, statement) TWICE(i, first + 2, count, statement)
#define EIGHT_TIMES(i, first, count, statement) FOUR_TIMES(i, first, count, statement) FOUR_TIMES(i, first + 4, count, statement)
#define SIXTEEN_TIMES(i, first, count, statement) EIGHT_TIMES(i, first, count, statement) EIGHT_TIMES(i, first + 8, count, statement)
#define UP_TO_THREE(i, count, statement) { TWICE(i, 0, count, statement) ONCE(i, 2, count, statement) }

// A value that does not matter. Assigning it frees a register, where the compiler cannot see that the old one is dead.
uint anything() {
    uint unset;
    return unset;
}

uint workgroup_index() { return args.first_workgroup + gl_WorkGroupID.x; }

// Takes the fastest digit off a mixed-radix index.
uint take(inout uint index, uint radix) {
    uint rest = index / radix, digit = index - rest * radix;
    index = rest;
    return digit;
}

#ifdef BOUND
#include "bindings.glsl"
#else
#include "addresses.glsl"
#endif

float load_f32(uint64_t address) { return uintBitsToFloat(load32(address)); }
void store_f32(uint64_t address, float value) { store32(address, floatBitsToUint(value)); }
