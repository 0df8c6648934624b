#include "pack/rows.h"

#include "base/number.h"
#include "base/status.h"

#include <math.h>
#include <stdlib.h>

struct sum_order lt_sum_order(const struct form *form, enum fold fold) {
    const int64_t taps_h = form->axis[HEIGHT].taps, taps_w = form->axis[WIDTH].taps;
    const int64_t fold_h = fold >= FOLD_HEIGHT ? taps_h : 1, fold_w = fold == FOLD_ALL ? taps_w : 1;
    return (struct sum_order){fold_h, fold_w, form->axis[DEPTH].taps * fold_h * fold_w * form->channels,
                              taps_h / fold_h * (taps_w / fold_w)};
}

float lt_row_gain(const float *values, int64_t count) {
    uint32_t largest = 0;
    for (int64_t i = 0; i < count; i++) {
        const uint32_t magnitude = f32_bits(values[i]) & 0x7fffffffU;
        largest = magnitude > largest && magnitude < 0x7f800000U ? magnitude : largest;
    }
    return ldexpf(1, (int)min64(127 + 14 - (int64_t)(largest >> 23), 126));
}

static lathe_status pack_columns(const struct task *task, const struct packing *packing, const void *w,
                                 const float *bias, void *packed) {
    const struct form *form = &task->form;
    const int64_t padded_rows = packing->parameter[0], all_rows = form->groups * padded_rows;
    const int64_t length = form->channels * form->taps;
    float *values = malloc(length * sizeof *values), *out = memset(packed, 0, packing->bytes);
    if (!values) return lt_out_of_memory();
    for (int64_t group = 0; group < form->groups; group++)
        for (int64_t row = 0; row < form->rows; row++) {
            float *column = out + group * padded_rows + row;
            if (bias) column[0] = bias[group * form->bias_group_stride + row / form->phases];
            lt_form_row(form, task->problem.w_type, w, group, row, values);
            for (int64_t i = 0; i < length; i++) column[(1 + i) * all_rows] = values[i];
        }
    free(values);
    return lt_ok();
}

struct packing lt_column_packing(const struct task *task, int64_t padded_rows) {
    const struct form *form = &task->form;
    const int64_t values = (1 + form->channels * form->taps) * form->groups * padded_rows;
    return (struct packing){pack_columns, values * (int64_t)sizeof(float), {(int32_t)padded_rows}};
}
