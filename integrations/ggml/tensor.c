#include "tensor.h"

#include <stdatomic.h>

static const struct {
    const char *name;
    int parameters, sources;
} kinds[KIND_OTHER] = {
#define KIND(name, parameters, sources) [KIND_##name] = {#name, parameters, sources},
    KINDS(KIND)
#undef KIND
};

/* ggml cannot be asked how many operations it has, so each number is looked up when it is first met. */
enum { NUMBERS = 256, BY_PARAMETER = KIND_OTHER + 1 };
static _Atomic uint8_t by_op[NUMBERS], by_unary_op[NUMBERS];

static int named(const char *name) {
    for (int kind = KIND_NONE; kind < KIND_OTHER; kind++)
        if (!strcmp(name, kinds[kind].name)) return kind;
    return strcmp(name, "UNARY") ? KIND_OTHER : BY_PARAMETER;
}

static enum kind operation_of(const struct tensor *tensor) {
    const unsigned op = tensor->op, unary_op = tensor->parameter[0];
    if (op >= NUMBERS) return KIND_OTHER;
    if (!by_op[op]) by_op[op] = named(host.op_name(tensor->op));
    if (by_op[op] != BY_PARAMETER) return by_op[op];
    if (unary_op >= NUMBERS) return KIND_OTHER;
    if (!by_unary_op[unary_op]) by_unary_op[unary_op] = named(host.op_desc(tensor));
    return by_unary_op[unary_op];
}

enum kind kind_of(const struct tensor *tensor) {
    const enum kind kind = operation_of(tensor);
    if (kind == KIND_OTHER || kind <= KIND_TRANSPOSE) return kind;
    for (int i = kinds[kind].parameters; i < PARAMETERS; i++)
        if (tensor->parameter[i]) return KIND_OTHER;
    for (int i = kinds[kind].sources; i < SOURCES; i++)
        if (tensor->source[i]) return KIND_OTHER;
    return kind;
}

bool type_of(const struct tensor *tensor, enum lathe_type *type) {
    /* GGUF files hold these numbers, so they never change. */
    static const int numbers[] = {[LATHE_F32] = 0,  [LATHE_F16] = 1,  [LATHE_BF16] = 30, [LATHE_Q4_0] = 2,
                                  [LATHE_Q5_0] = 6, [LATHE_Q8_0] = 8, [LATHE_Q4_K] = 12, [LATHE_Q6_K] = 14};
    for (*type = LATHE_F32; *type <= LATHE_Q6_K; ++*type)
        if (numbers[*type] == tensor->type) return true;
    return false;
}
