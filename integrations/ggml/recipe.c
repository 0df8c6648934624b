#include "recipe.h"

#include <stdlib.h>

struct digest recipe_digest(const struct step *step) {
    const struct recipe *r = &step->recipe;
    int64_t words[2 * DIMS + 4] = {r->w ? r->w->type : -1, r->transposed + 2 * r->upscaled};
    memcpy(&words[2], &r->w_scale, sizeof r->w_scale);
    memcpy(&words[3], &r->bias_scale, sizeof r->bias_scale);
    for (int d = 0; r->w && d < DIMS; d++) {
        words[4 + d] = r->w->size[d];
        words[4 + DIMS + d] = (int64_t)r->w->stride[d];
    }
    return digest_of(words, sizeof words);
}

/* `values` are laid out as the tensor's elements are. */
static void gather(const struct recipe *r, const float *values, size_t element_bytes, float *to) {
    const int64_t *size = r->w->size, rows = elements_of(r->w) / size[0];
    int64_t step[DIMS], row = 0;
    for (int d = 0; d < DIMS; d++) step[d] = (int64_t)(r->w->stride[d] / element_bytes);
    for (int64_t outer = 0; outer < size[2] * size[3]; outer++) {
        const float *from = values + outer % size[2] * step[2] + outer / size[2] * step[3];
        for (int64_t inner = 0; inner < size[1]; inner++, row++, from += step[1])
            for (int64_t i = 0; i < size[0]; i++)
                to[r->transposed ? i * rows + row : row * size[0] + i] = r->w_scale * from[i * step[0]];
    }
}

/* Adds each tap of a convolution to those of the transposed one that read the same pixel of the small image. */
static void spread(const struct lathe_problem *p, const float *w, float *to) {
    int64_t taps = 1, own_taps = 1, copies = 1;
    for (int a = 0; a < p->rank; a++) {
        taps *= p->kernel[a] - p->stride[a] + 1;
        own_taps *= p->kernel[a];
        copies *= p->stride[a];
    }
    for (int64_t channel = 0; channel < p->in_channels; channel++)
        for (int64_t pair = 0; pair < taps * copies; pair++) {
            int64_t tap = pair % taps, copy = pair / taps, own_tap = 0;
            for (int64_t a = p->rank - 1, unit = 1; a >= 0; unit *= p->kernel[a--]) {
                const int64_t length = p->kernel[a] - p->stride[a] + 1;
                own_tap += unit * (length - 1 - tap % length + copy % p->stride[a]);
                tap /= length;
                copy /= p->stride[a];
            }
            const float *from = w + channel * taps + pair % taps;
            for (int64_t filter = 0; filter < p->out_channels; filter++)
                to[(channel * p->out_channels + filter) * own_taps + own_tap] += from[filter * p->in_channels * taps];
        }
}

/* `to` starts as zeros. */
static bool work_out(const struct step *step, const void *w, float *to, size_t count) {
    const struct lathe_problem *p = &step->problem;
    const struct recipe *r = &step->recipe;
    if (!r->w) {
        for (size_t i = 0; i < count; i += p->in_channels * p->out_channels + 1) to[i] = 1;
        return true;
    }
    enum lathe_type type;
    type_of(r->w, &type);
    const int64_t reach = type == LATHE_F32 ? 0 : (int64_t)(host.nbytes(r->w) / bytes_in(type));
    float *widened = malloc((reach + (r->upscaled ? elements_of(r->w) : 1)) * sizeof(float));
    if (!widened) return false;
    if (reach) (type == LATHE_F16 ? host.fp16_to_fp32_row : host.bf16_to_fp32_row)(w, widened, reach);
    gather(r, reach ? widened : w, bytes_in(type), r->upscaled ? widened + reach : to);
    if (r->upscaled) spread(p, widened + reach, to);
    free(widened);
    return true;
}

lathe_status recipe_pack(const struct step *step, const struct lathe_plan *plan, const void *w, const float *bias,
                         struct lathe_weights **weights) {
    struct lathe_shape shape;
    TRY(lathe_problem_shape(&step->problem, &shape));
    const bool verbatim = is_verbatim(&step->recipe);
    const size_t biases = shape.bias_bytes / sizeof(float), count = verbatim ? 0 : shape.w_bytes / sizeof(float);
    float *made = calloc(biases + count + 1, sizeof(float));
    lathe_status status = out_of_memory();
    if (made && (verbatim || work_out(step, w, made + biases, count))) {
        for (size_t i = 0; i < biases; i++) made[i] = step->recipe.bias_scale * bias[i];
        status = lathe_weights_pack(plan, (struct lathe_bytes){verbatim ? w : made + biases, shape.w_bytes},
                                    (struct lathe_bytes){made, shape.bias_bytes}, weights);
    }
    free(made);
    return status;
}
