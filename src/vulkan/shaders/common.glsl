// What every kernel starts with: its constants and arguments, and memory by address.
#extension GL_EXT_buffer_reference : require
#extension GL_EXT_control_flow_attributes : require
#extension GL_EXT_shader_16bit_storage : require
#extension GL_EXT_shader_explicit_arithmetic_types_int32 : require
#extension GL_EXT_shader_explicit_arithmetic_types_int64 : require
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

// Macros, because the built-in functions are not allowed in the size of an array.
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define CEIL_DIV(a, b) (((a) + (b) - 1) / (b))
#define CROSS_LOW_BITS(index) ((index) & ~3 | (index) << 1 & 2 | (index) >> 1 & 1)
#define UNROLLED(i, count) [[unroll]] for (uint i = 0; i < (count); i++)
// With a count of 1 it leaves no loop behind, which a compiler that is told not to unroll otherwise does.
#define ROLLED(i, count) [[dont_unroll]] for (uint i = 0; i < (count); i = (count) == 1 ? 1 : i + 1)

// For outer loops over a ring of registers. Drivers refuse to unroll a large body, and then the ring goes to memory.
#define ONCE(i, value, count, statement) if (value < (count)) { const uint i = value; statement; }
#define UP_TO_THREE(i, count, statement) { ONCE(i, 0, count, statement) ONCE(i, 1, count, statement) ONCE(i, 2, count, statement) }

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

#define REFERENCE(Name, type, size, access) \
    layout(buffer_reference, buffer_reference_align = size) restrict access buffer Name { type value; };
REFERENCE(In16, uint16_t, 2, readonly)
REFERENCE(In32, uint, 4, readonly)
REFERENCE(In64, uvec2, 8, readonly)
REFERENCE(In128, uvec4, 16, readonly)
REFERENCE(Out16, uint16_t, 2, writeonly)
REFERENCE(Out32, uint, 4, writeonly)
REFERENCE(Out64, uvec2, 8, writeonly)
REFERENCE(Out128, uvec4, 16, writeonly)

#define ARRAY(Name, type, size) \
    layout(buffer_reference, buffer_reference_align = size) restrict readonly buffer Name { type at[]; };

// An address that all threads share and an index of each one's own go into a load as they are, with no arithmetic and no
// registers for the sum. The index must stay under 2^31 bytes.
ARRAY(Array16, uint16_t, 2)
ARRAY(Array32, uint, 4)
ARRAY(Array128, uvec4, 16)

uint load16(uint64_t address) { return uint(In16(address).value); }
uint load32(uint64_t address) { return In32(address).value; }
uvec2 load64(uint64_t address) { return In64(address).value; }
uvec4 load128(uint64_t address) { return In128(address).value; }
float load_f32(uint64_t address) { return uintBitsToFloat(load32(address)); }
void store_f32(uint64_t address, float value) { Out32(address).value = floatBitsToUint(value); }
