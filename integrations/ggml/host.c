/* ggml's tables have changed with no rise in their version, so the plug-in measures the running ggml: it builds a graph
 * through public calls, starts the stock CPU back end, and looks for what it knows to be there where abi.h says. */
#include "host.h"

#include <dlfcn.h>
#include <string.h>

struct host host;

/* It came with the tables of April 2026. */
#define LANDMARK "ggml_backend_tensor_set_2d"

static const char *find_calls(void *library) {
#define FIND(result, name, arguments)                                                                                  \
    if (!(*(void **)&host.name = dlsym(library, "ggml_" #name))) return "it lacks ggml_" #name;
    HOST_CALLS(FIND)
#undef FIND
    return dlsym(library, LANDMARK) ? NULL : "it is from before April 2026";
}

struct sample {
    _Alignas(64) char memory[16 << 10];
};

static bool holds(const struct sample *sample, const void *array, size_t bytes) {
    const size_t offset = (uintptr_t)array - (uintptr_t)sample->memory;
    return offset <= sizeof sample->memory && bytes <= sizeof sample->memory - offset;
}

static bool counts_readers(const struct sample *sample, const struct graph *graph, const struct tensor *tensor,
                           int readers) {
    const size_t slots = graph->slots;
    if (slots > sizeof sample->memory || !holds(sample, graph->readers, slots * sizeof(int32_t)) ||
        !holds(sample, graph->occupied, (slots + 31) / 32 * sizeof(uint32_t)) ||
        !holds(sample, graph->occupants, slots * sizeof(struct tensor *)))
        return false;
    for (size_t slot = 0; slot < slots; slot++)
        if (slot_is_occupied(graph, slot) && graph->occupants[slot] == tensor) return graph->readers[slot] == readers;
    return false;
}

static const char *check_graphs(void) {
    enum { F32 = 0, OFFSET = 8, AXIS = 1, CAPACITY = 4 };
    struct sample sample;
    struct ggml_context *context = host.init((struct ggml_context_options){sizeof sample.memory, sample.memory});
    struct tensor *whole = host.new_tensor_2d(context, F32, 5, 3), *part = host.view_1d(context, whole, 7, OFFSET);
    struct tensor *twice = host.concat(context, part, part, AXIS);
    struct graph *graph = host.new_graph_custom(context, CAPACITY, false);
    host.build_forward_expand(graph, twice);
    const bool tensors = whole->size[1] == 3 && whole->stride[1] == 5 * sizeof(float) && twice->parameter[0] == AXIS &&
                         twice->flags == FLAG_COMPUTE && twice->source[1] == part && part->viewed == whole &&
                         part->view_offset == OFFSET && holds(&sample, whole->data, 1) &&
                         part->data == whole->data + OFFSET;
    const bool graphs = graph->capacity == CAPACITY && graph->node_count == 2 &&
                        graph->nodes == host.graph_nodes(graph) && counts_readers(&sample, graph, part, 2);
    host.free(context);
    return !tensors  ? "its tensors are laid out in an unknown way"
           : !graphs ? "its graphs are laid out in an unknown way"
                     : NULL;
}

/* The stock type has none of the optional sizes, and belongs to no device. */
static bool buffers_are_known(void) {
    union ggml_buffer_type *type = host.cpu->buffer_type(host.cpu);
    if (host.table_version == 2 ? !type->version_2.alignment || !type->version_2.is_host || type->version_2.device
                                : !type->version_3.alignment || !type->version_3.is_host || type->version_3.device)
        return false;
    struct ggml_buffer *buffer = host.backend_buft_alloc_buffer(type, 1);
    if (!buffer) return false;
    const size_t fewest = offsetof(struct ggml_buffer_calls, since_version_3) / sizeof(void *);
    host.buffer_calls = ((void **)buffer)[fewest] == type ? fewest : sizeof(struct ggml_buffer_calls) / sizeof(void *);
    const bool known = ((void **)buffer)[host.buffer_calls] == type;
    host.backend_buffer_free(buffer);
    return known;
}

static const char *check_tables(void) {
    static const char unknown[] = "its back ends have tables of an unknown layout";
    host.cpu = host.backend_dev_by_type(DEVICE_CPU);
    if (!host.cpu) return "its CPU back end is not loaded";
    struct ggml_registration *stock = host.backend_dev_backend_reg(host.cpu);
    host.table_version = stock->version;
    if (host.table_version < 2 || host.table_version > 3 || host.cpu->registration != stock) return unknown;
    if (!stock->find(stock, SET_THREADS) || !stock->find(stock, SET_ABORT_CALLBACK)) return unknown;
    struct ggml_backend *backend = host.cpu->start(host.cpu, NULL);
    if (!backend) return "its CPU back end does not start";
    const bool known = backend->device == host.cpu && backend->compute;
    backend->release(backend);
    return known && buffers_are_known() ? NULL : unknown;
}

bool host_connect(const void *caller) {
    /* Python and others keep a library's symbols to themselves. A program's own are found by default. */
    Dl_info place;
    void *library = dladdr(caller, &place) ? dlopen(place.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    const char *fault = find_calls(library ? library : RTLD_DEFAULT);
    if (library) dlclose(library);
    if (!fault) fault = check_graphs();
    if (!fault) fault = check_tables();
    if (fault)
        COMPLAIN("no devices for %s%s: %s", host.version ? "ggml " : "this program", host.version ? host.version() : "",
                 fault);
    return !fault;
}
