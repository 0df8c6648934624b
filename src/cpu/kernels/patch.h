/* Where the coordinates of a patch lie in x. */
#ifndef LATHE_CPU_KERNELS_PATCH_H
#define LATHE_CPU_KERNELS_PATCH_H

#include "cpu/kernels/simd.h"
#include "problem/form.h"

/* The part [begin, end) of a span that needs no padding. */
struct inside {
    int64_t begin, end;
};

static inline struct inside inside_of(const struct span *span) {
    const int64_t before = max64(-span->first, 0), within = max64(span->size - span->first, 0);
    if (span->step == 1) return (struct inside){min64(before, span->count), min64(within, span->count)};
    return (struct inside){min64(ceil_div(before, span->step), span->count),
                           min64(ceil_div(within, span->step), span->count)};
}

/* The element offset of a span's i-th coordinate; negative for a zero. */
INLINE int64_t source_of(const struct patch *patch, const struct span *span, int64_t i) {
    return patch->data ? form_source(patch->pad_mode, span->first + i * span->step, span->size) * span->stride : -1;
}

#endif
