/* Follows a step's recipe, from the bytes of ggml's tensors to packed weights. */
#ifndef LATHE_GGML_RECIPE_H
#define LATHE_GGML_RECIPE_H

#include "cache.h"
#include "program.h"

/* Equal for steps whose recipes do the same to the bytes that they are given. */
struct digest recipe_digest(const struct step *step);

/* `w` and `bias` are all the bytes of the recipe's tensors, in host memory. */
lathe_status recipe_pack(const struct step *step, const struct lathe_plan *plan, const void *w, const float *bias,
                         struct lathe_weights **weights);

#endif
