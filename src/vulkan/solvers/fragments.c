#include "vulkan/solvers/fragments.h"

#include "base/number.h"

#include <math.h>
#include <stdlib.h>

struct fragments lt_vk_fragments(const struct gpu *gpu, bool on_matrices) {
    const struct hardware *hardware = &gpu->hardware;
    if (!on_matrices) {
        const int64_t lanes = clamp64(hardware->info.subgroup_size, 8, 32); /* need not be a real subgroup */
        return (struct fragments){false,
                                  4,
                                  lanes,
                                  4,
                                  lanes,
                                  .cell = 4,
                                  .weight_words = 16,
                                  .input_words = 4,
                                  .weight_bytes = 64,
                                  .input_bytes = 16 * lanes};
    }
    const int64_t lanes = hardware->info.subgroup_size;
    const int64_t weight_words = gpu->lanes.weight_elements / 2, input_words = gpu->lanes.input_elements / 2;
    return (struct fragments){
        true,        hardware->matrix_m,       hardware->matrix_n,      hardware->matrix_k, lanes, 8, weight_words,
        input_words, 4 * lanes * weight_words, 4 * lanes * input_words, gpu->lanes.crossed};
}

const char *lt_vk_fragments_refusal(const struct task *task, bool on_matrices) {
    const bool exact = task->problem.precision == LATHE_EXACT;
    if (on_matrices && !gpu_has(gpu_of(task->device), LATHE_FEATURE_COOPMAT)) return "needs coopmat";
    if (on_matrices && exact) return "rounds to f16, which precision=exact forbids";
    if (exact && task->form.has_holes) return "fills gaps in the kernel with zeros, which precision=exact forbids";
    if (task->form.batch * task->form.positions > MAX_SIZE) return "there are 2^31 positions or more";
    return lt_vk_too_large(task);
}

void lt_vk_fragment_constants(const struct fragments *fragments, struct constants *constants) {
    constants->CROSSED_WORDS = fragments->crossed;
    constants->LANES = fragments->lanes;
    constants->FRAGMENT_M = fragments->m;
    constants->FRAGMENT_N = fragments->n;
    constants->FRAGMENT_K = fragments->k;
    constants->WEIGHT_WORDS = fragments->weight_words;
    constants->INPUT_WORDS = fragments->input_words;
}

enum { ON_MATRICES, FOLD, TAPS_H, TAPS_W, PLAIN_ROWS };

struct packer {
    const struct form *form;
    const struct gpu *gpu;
    struct fragments fragments;
    struct sum_order order;
    int64_t steps;
};

/* From the order of lt_form_row to [halo tap][term], with zeros up to a whole step. */
static void reorder_row(const struct packer *p, const float *row, float gain, float *ordered) {
    const int64_t channels = p->form->channels, taps = p->form->taps, taps_w = p->form->axis[WIDTH].taps;
    const int64_t down = p->order.halo_taps / (taps_w / p->order.fold_w), padded_terms = p->steps * p->fragments.k;
    for (int64_t halo_tap = 0; halo_tap < p->order.halo_taps; halo_tap++, ordered += padded_terms) {
        for (int64_t fold = 0; fold < p->order.terms / channels; fold++) {
            const int64_t z = fold / p->order.fold_w / p->order.fold_h, x = fold % p->order.fold_w + halo_tap / down;
            const int64_t y = fold / p->order.fold_w % p->order.fold_h + halo_tap % down;
            const float *from = row + (z * p->form->axis[HEIGHT].taps + y) * taps_w + x;
            for (int64_t c = 0; c < channels; c++) ordered[fold * channels + c] = gain * from[c * taps];
        }
        for (int64_t term = p->order.terms; term < padded_terms; term++) ordered[term] = 0;
    }
}

static void write_fragment(const struct packer *p, const float *corner, int64_t pitch, void *fragment) {
    const struct fragments *f = &p->fragments;
    if (!f->on_matrices) {
        for (int64_t row = 0; row < f->m; row++)
            memcpy((float *)fragment + row * f->k, corner + row * pitch, f->k * sizeof(float));
        return;
    }
    uint16_t halves[UINT8_MAX + 1], *out = fragment;
    for (int64_t row = 0; row < f->m; row++)
        for (int64_t k = 0; k < f->k; k++) halves[row * f->k + k] = f32_to_f16(corner[row * pitch + k]);
    const int64_t piece = f->weight_words % 4 == 0 ? 8 : 2;
    for (int64_t first = 0; first < 2 * f->weight_words; first += piece)
        for (int64_t lane = 0; lane < f->lanes; lane++)
            for (int64_t i = first; i < first + piece; i++)
                *out++ = halves[p->gpu->lanes.weight[lane][f->crossed ? (i & ~6) | (i << 1 & 4) | (i >> 1 & 2) : i]];
}

static lathe_status pack(const struct task *task, const struct packing *packing, const void *w, const float *bias,
                         void *packed) {
    const struct form *form = &task->form;
    struct packer p = {form, gpu_of(task->device)};
    p.fragments = lt_vk_fragments(p.gpu, packing->parameter[ON_MATRICES]);
    p.order = lt_sum_order(form, packing->parameter[FOLD]);
    p.steps = ceil_div(p.order.terms, p.fragments.k);
    const int64_t m = p.fragments.m, strips = ceil_div(form->rows, m), length = form->channels * form->taps;
    const int64_t pitch = p.order.halo_taps * p.steps * p.fragments.k, head = row_terms_bytes(form->groups, strips * m);
    struct row_terms *terms = memset(packed, 0, head);
    bool allocated = true;
#pragma omp parallel for reduction(&& : allocated) if (packing->bytes > MIB / 8)
    for (int64_t strip = 0; strip < form->groups * strips; strip++) {
        float *ordered = calloc(m * pitch + length, sizeof *ordered);
        if (!ordered) {
            allocated = false;
            continue;
        }
        float *values = ordered + m * pitch;
        const int64_t group = strip / strips, first = strip % strips * m;
        for (int64_t row = first; row < min64(first + m, form->rows); row++) {
            lt_form_row(form, task->problem.w_type, w, group, row, values);
            const float gain = p.fragments.on_matrices ? lt_row_gain(values, length) : 1;
            reorder_row(&p, values, gain, ordered + (row - first) * pitch);
            terms[group * strips * m + row] =
                (struct row_terms){1 / gain, bias ? bias[group * form->bias_group_stride + row / form->phases] : 0};
        }
        char *fragment = (char *)packed + head + strip * p.steps * p.order.halo_taps * p.fragments.weight_bytes;
        for (int64_t i = 0; packing->parameter[PLAIN_ROWS] && i < m * pitch; i++)
            number_store(LATHE_F16, fragment, i, ordered[i]);
        for (int64_t step = 0; !packing->parameter[PLAIN_ROWS] && step < p.steps; step++)
            for (int64_t tap = 0; tap < p.order.halo_taps; tap++, fragment += p.fragments.weight_bytes)
                write_fragment(&p, ordered + (tap * p.steps + step) * p.fragments.k, pitch, fragment);
        free(ordered);
    }
    return allocated ? lt_ok() : lt_out_of_memory();
}

struct packing lt_vk_fragment_packing(const struct task *task, const struct fragments *fragments, enum fold fold) {
    const struct form *form = &task->form;
    const struct sum_order order = lt_sum_order(form, fold);
    const int64_t strips = ceil_div(form->rows, fragments->m), steps = ceil_div(order.terms, fragments->k);
    /* Folding an axis of one tap changes nothing, and must not look like another packing. */
    const enum fold least = order.fold_w > 1 ? FOLD_ALL : order.fold_h > 1 ? FOLD_HEIGHT : FOLD_DEPTH;
    return (struct packing){pack,
                            row_terms_bytes(form->groups, strips * fragments->m) +
                                form->groups * strips * steps * order.halo_taps * fragments->weight_bytes,
                            {[ON_MATRICES] = fragments->on_matrices,
                             [FOLD] = least,

                             [TAPS_H] = (int32_t)form->axis[HEIGHT].taps,
                             [TAPS_W] = (int32_t)form->axis[WIDTH].taps}};
}

struct packing lt_vk_row_packing(const struct task *task, const struct fragments *fragments) {
    struct packing packing = lt_vk_fragment_packing(task, fragments, FOLD_ALL);
    packing.parameter[PLAIN_ROWS] = true;
    return packing;
}
