/* The end of every output: the residual, the activation, the rounding and the store. */
#ifndef LATHE_CPU_KERNELS_SINK_H
#define LATHE_CPU_KERNELS_SINK_H

#include "cpu/kernels/activation.h"

/* Writes the first `count` lanes to the elements `index`, `index + step`... of y. */
INLINE void pour(const struct sink *sink, int64_t index, int64_t step, int64_t count, vec value) {
    if (sink->residual) value += load_elements(sink->type, sink->residual, index, step, count);
    value = activate(sink->activation, sink->slope, value);
    if (sink->type == LATHE_F32) {
        float *to = (float *)sink->y + index;
        if (step == 1)
            store_first(to, value, count);
        else
            for (int i = 0; i < count; i++) to[i * step] = value[i];
        return;
    }
    uint16_t *to = (uint16_t *)sink->y + index;
    const halves bits = narrow(sink->type, value);
    if (step == 1 && count == LANES)
        memcpy(to, &bits, sizeof bits);
    else
        for (int i = 0; i < count; i++) to[i * step] = bits[i];
}

#endif
