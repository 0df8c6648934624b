#include "chain.h"

#include "fatal.h"

#include <lathe/measure.h>

/* One occurrence of a case, with all that it owns. */
struct link {
    const struct suite_case *item;
    const struct lathe_plan *plan;
    struct lathe_buffer *input; /* x is at its start, and so is the y of the link before */
    struct lathe_buffer *x, *y, *residual, *w, *bias;
    struct lathe_weights *weights;
};

struct chain {
    struct lathe_device *device;
    struct lathe_stream *stream;
    uint64_t seed;
    struct link *links;
    size_t length;
    struct lathe_buffer *scratch;
    struct lathe_sequence *sequence;
};

void chain_validate(const struct suite *suite) {
    const struct suite_case *first = suite->cases;
    for (const struct suite_case *item = first; item < first + suite->size; item++)
        if (item->problem.x_type != first->problem.x_type || item->problem.y_type != first->problem.x_type)
            errx(EXIT_BAD_INPUT, "--chain feeds each y to the next x, so all need one type: see %s in %s", item->name,
                 suite->name);
}

static void interleave(struct chain *chain, const struct suite *suite, const struct lathe_plan *const *plans) {
    size_t occurrences = 0;
    for (size_t i = 0; i < suite->size; i++) occurrences += suite->cases[i].count;
    chain->links = allocated(reallocarray(NULL, occurrences, sizeof *chain->links));
    const int passes = suite_passes(suite);
    for (int pass = 0; pass < passes; pass++)
        for (size_t i = 0; i < suite->size; i++)
            if (case_runs_in_pass(&suite->cases[i], pass, passes))
                chain->links[chain->length++] = (struct link){&suite->cases[i], plans[i]};
}

/* The caller frees the data. */
static struct lathe_bytes random_tensor(const struct chain *chain, const struct suite_case *item,
                                        enum lathe_tensor tensor, size_t size) {
    if (!size) return (struct lathe_bytes){0};
    void *data = allocated(malloc(size));
    must(lathe_fill_random(&item->problem, tensor, chain->seed, data, size));
    return (struct lathe_bytes){data, size};
}

/* A buffer of `size` bytes that begins with the contents; NULL without any. */
static struct lathe_buffer *upload(const struct chain *chain, struct lathe_bytes contents, size_t size) {
    if (!contents.size) return NULL;
    struct lathe_buffer *buffer;
    must(lathe_buffer_create(chain->device, size, &buffer));
    must(lathe_buffer_write(chain->stream, buffer, 0, contents.data, contents.size));
    return buffer;
}

/* One host copy of each tensor serves all the occurrences of a case. */
static void load_case(const struct chain *chain, const struct suite_case *item) {
    const struct lathe_shape *shape = &item->shape;
    const struct lathe_bytes x = random_tensor(chain, item, LATHE_TENSOR_X, shape->x_bytes);
    const struct lathe_bytes w = random_tensor(chain, item, LATHE_TENSOR_W, shape->w_bytes);
    const struct lathe_bytes bias = random_tensor(chain, item, LATHE_TENSOR_BIAS, shape->bias_bytes);
    const struct lathe_bytes residual =
        random_tensor(chain, item, LATHE_TENSOR_RESIDUAL, item->problem.residual ? shape->y_bytes : 0);
    for (struct link *link = chain->links; link < chain->links + chain->length; link++) {
        if (link->item != item) continue;
        const size_t written = link > chain->links ? link[-1].item->shape.y_bytes : 0;
        link->input = upload(chain, x, written > x.size ? written : x.size);
        link->residual = upload(chain, residual, residual.size);
        if (item->problem.packed) {
            must(lathe_weights_pack(link->plan, w, bias, &link->weights));
        } else {
            link->w = upload(chain, w, w.size);
            link->bias = upload(chain, bias, bias.size);
        }
    }
    free((void *)x.data);
    free((void *)w.data);
    free((void *)bias.data);
    free((void *)residual.data);
}

static void connect_links(const struct chain *chain) {
    for (size_t i = 0; i < chain->length; i++) {
        struct link *link = &chain->links[i];
        const struct lathe_shape *shape = &link->item->shape;
        must(lathe_buffer_view(link->input, 0, shape->x_bytes, &link->x));
        must(i + 1 < chain->length ? lathe_buffer_view(link[1].input, 0, shape->y_bytes, &link->y)
                                   : lathe_buffer_create(chain->device, shape->y_bytes, &link->y));
    }
}

static struct lathe_buffer *shared_scratch(const struct chain *chain) {
    size_t size = 0;
    for (size_t i = 0; i < chain->length; i++) {
        const size_t needed = lathe_plan_describe(chain->links[i].plan)->scratch_bytes;
        if (needed > size) size = needed;
    }
    struct lathe_buffer *scratch;
    must(lathe_buffer_create(chain->device, size, &scratch));
    return scratch;
}

static struct lathe_sequence *record(const struct chain *chain) {
    struct lathe_step *steps = zeroed(chain->length, sizeof *steps);
    for (size_t i = 0; i < chain->length; i++) {
        const struct link *link = &chain->links[i];
        steps[i].plan = link->plan;
        steps[i].args =
            (struct lathe_args){link->x, link->y, link->weights, chain->scratch, link->residual, link->w, link->bias};
    }
    struct lathe_sequence *sequence;
    must(lathe_sequence_create(chain->device, steps, chain->length, &sequence));
    free(steps);
    return sequence;
}

struct chain *chain_create(struct lathe_device *device, const struct suite *suite,
                           const struct lathe_plan *const *plans, uint64_t seed) {
    struct chain *chain = zeroed(1, sizeof *chain);
    *chain = (struct chain){.device = device, .seed = seed};
    must(lathe_stream_create(device, &chain->stream));
    interleave(chain, suite, plans);
    for (size_t i = 0; i < suite->size; i++) load_case(chain, &suite->cases[i]);
    connect_links(chain);
    chain->scratch = shared_scratch(chain);
    chain->sequence = record(chain);
    return chain;
}

/* In order, so that each view goes before the buffer that it looks into. */
void chain_destroy(struct chain *chain) {
    lathe_sequence_destroy(chain->sequence);
    lathe_buffer_destroy(chain->scratch);
    for (struct link *link = chain->links; link < chain->links + chain->length; link++) {
        struct lathe_buffer *owned[] = {link->x, link->y, link->input, link->residual, link->w, link->bias};
        for (size_t i = 0; i < sizeof owned / sizeof(struct lathe_buffer *); i++) lathe_buffer_destroy(owned[i]);
        lathe_weights_destroy(link->weights);
    }
    free(chain->links);
    lathe_stream_destroy(chain->stream);
    free(chain);
}

double chain_seconds(const struct chain *chain, uint32_t warmup, uint32_t runs) {
    double seconds;
    must(lathe_sequence_time(chain->stream, chain->sequence, warmup, runs, &seconds));
    return seconds;
}
