/* Operands and steps, as chain.h describes them. */
#include "chain.h"

#include <stdlib.h>

bool place_of(const struct program *program, const struct tensor *tensor, struct place *place, enum lathe_type *type) {
    const struct tensor *owner = owner_of(tensor);
    /* The stock back end has buffers in which it keeps weights in orders of its own. */
    if (program->on_cpu && owner->buffer && !host.backend_buffer_is_host(owner->buffer)) return false;
    *place = (struct place){owner, .offset = tensor->view_offset, .size = host.nbytes(tensor)};
    return type_of(tensor, type) && place->size && place->offset % (is_dense(*type) ? bytes_in(*type) : 16) == 0;
}

bool view_of(const struct program *program, const struct tensor *tensor, struct view *view) {
    if (!place_of(program, tensor, &view->place, &view->type) || !is_dense(view->type)) return false;
    for (int d = 0; d < DIMS; d++) {
        if (tensor->stride[d] % bytes_in(view->type)) return false;
        view->size[d] = tensor->size[d];
        view->step[d] = (int64_t)(tensor->stride[d] / bytes_in(view->type));
    }
    return true;
}

struct place new_temporary(struct program *program, size_t size) {
    return (struct place){.temporary = program->temporaries++, .size = size};
}

/* Drops axes of one element, and joins those that continue each other. Returns how many are left. */
static int simplify(struct view *view) {
    int axes = 0;
    for (int d = 0; d < DIMS; d++) {
        if (view->size[d] == 1) continue;
        if (axes && view->step[d] == view->size[axes - 1] * view->step[axes - 1]) {
            view->size[axes - 1] *= view->size[d];
        } else {
            view->size[axes] = view->size[d];
            view->step[axes++] = view->step[d];
        }
    }
    if (!axes) view->size[0] = view->step[0] = 1;
    return axes ? axes : 1;
}

struct step copy_step(struct view from) {
    const int axes = simplify(&from);
    const bool only_moves = axes == 1 && from.step[0] == 1;
    struct step step = {.problem = lathe_problem_defaults(only_moves ? LATHE_ELEMENTWISE : LATHE_COPY),
                        .at[X] = from.place,
                        .only_moves = only_moves};
    struct lathe_problem *p = &step.problem;
    p->x_type = p->y_type = from.type;
    p->rank = axes < DIMS ? axes : DIMS - 1;
    for (int d = 0; d < p->rank; d++) {
        p->in[p->rank - 1 - d] = from.size[d];
        p->step[p->rank - 1 - d] = from.step[d];
    }
    if (axes == DIMS) {
        p->in_channels = from.size[DIMS - 1];
        p->channel_step = from.step[DIMS - 1];
    }
    return step;
}

struct step move_step(struct place from, enum lathe_type type) {
    return copy_step((struct view){from, type, {(int64_t)(from.size / bytes_in(type)), 1, 1, 1}, {1}});
}

bool in_order(struct program *program, const struct view *view, struct place *place) {
    struct step copy = copy_step(*view);
    *place = view->place;
    if (copy.only_moves) return true;
    const int64_t elements = view->size[0] * view->size[1] * view->size[2] * view->size[3];
    *place = copy.at[Y] = new_temporary(program, elements * bytes_in(view->type));
    return add_step(program, copy);
}

bool set_input(struct chain *chain, const struct tensor *tensor) {
    struct view view;
    if (!view_of(chain->program, tensor, &view)) return false;
    chain->step.problem.x_type = view.type;
    return in_order(chain->program, &view, &chain->step.at[X]);
}

bool set_output(struct chain *chain) {
    struct step *step = &chain->step;
    return (step->problem.layout == LATHE_CHANNELS_LAST || host.is_contiguous(chain->result)) &&
           place_of(chain->program, chain->result, &step->at[Y], &step->problem.y_type);
}

struct step *append_step(struct program *program) {
    if (program->count == program->capacity) {
        const int capacity = 2 * program->capacity + 1;
        struct step *grown = realloc(program->steps, capacity * sizeof *grown);
        program->out_of_memory |= !grown;
        if (!grown) return NULL;
        program->steps = grown;
        program->capacity = capacity;
    }
    return &program->steps[program->count++];
}

static uintptr_t address_of(const struct place *place) { return (uintptr_t)place->owner->data + place->offset; }

/* ggml's allocator gives an input's memory away after its last reader, and knows nothing of the rest of a chain. */
static bool is_overwritten(const struct step *step, enum operand input) {
    const struct lathe_problem *p = &step->problem;
    const struct place *in = &step->at[input], *y = &step->at[Y];
    if (!in->owner || !y->owner || !y->owner->data) return false;
    const bool works_in_place = (p->op == LATHE_ELEMENTWISE || p->op >= LATHE_GROUP_NORM) && p->x_type == p->y_type;
    if (address_of(in) == address_of(y) && (input == RESIDUAL || (input == X && works_in_place))) return false;
    return address_of(in) < address_of(y) + y->size && address_of(y) < address_of(in) + in->size;
}

static bool store_step(struct program *program, const struct step *step) {
    struct lathe_shape shape;
    if (lathe_problem_shape(&step->problem, &shape).code || shape.x_bytes != step->at[X].size ||
        shape.y_bytes != step->at[Y].size)
        return false;
    struct step *stored = append_step(program);
    if (stored) *stored = *step;
    return stored;
}

bool add_step(struct program *program, struct step step) {
    const struct lathe_problem *p = &step.problem;
    const enum lathe_type types[OPERANDS] = {p->y_type, p->x_type, p->w_type, LATHE_F32, p->y_type};
    if (is_convolution(p) && !is_verbatim(&step.recipe)) step.problem.w_type = LATHE_F32;
    step.only_moves &= p->x_type == p->y_type;
    for (enum operand input = X; input < OPERANDS; input++) {
        if (!is_overwritten(&step, input)) continue;
        struct step copy = move_step(step.at[input], types[input]);
        step.at[input] = copy.at[Y] = new_temporary(program, copy.at[X].size);
        if (!is_dense(types[input]) || !store_step(program, &copy)) return false;
    }
    return store_step(program, &step);
}
