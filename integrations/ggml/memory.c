#include "memory.h"

#include <stdatomic.h>
#include <stdlib.h>

enum { ALIGNMENT = 256, FILLED_AT_ONCE = 16 << 20 };

static size_t offset_in(const struct memory *memory, const struct tensor *tensor) {
    return (uintptr_t)tensor->data - memory->range.start;
}

void memory_note_write(struct memory *memory, size_t offset, size_t size) {
    if (memory->has_weights)
        cache_forget_contents(&memory->engine->cache, (struct range){memory->range.start + offset, size});
}

static void note_outcome(struct engine *engine, lathe_status status) {
    if (!status.code || engine->damage.code) return;
    COMPLAIN("a copy to or from %s failed: %s", engine->name, status.message);
    engine->damage = status;
}

/* With no data, it fails for want of the memory that should have held them. */
static void write_bytes(struct memory *memory, size_t offset, const void *data, size_t size) {
    struct engine *engine = memory->engine;
    pthread_mutex_lock(&engine->lock);
    memory_note_write(memory, offset, size);
    note_outcome(engine,
                 data ? lathe_buffer_write(engine->stream, memory->space.buffer, offset, data, size) : out_of_memory());
    pthread_mutex_unlock(&engine->lock);
}

static void fill_bytes(struct memory *memory, size_t offset, uint8_t value, size_t size) {
    const size_t piece = size < FILLED_AT_ONCE ? size : FILLED_AT_ONCE;
    void *bytes = malloc(piece + 1);
    if (bytes) memset(bytes, value, piece);
    for (size_t done = 0; done < size; done += piece)
        write_bytes(memory, offset + done, bytes, size - done < piece ? size - done : piece);
    free(bytes);
}

static void write_tensor(struct ggml_buffer *buffer, struct tensor *tensor, const void *data, size_t offset,
                         size_t size) {
    struct memory *memory = buffer_context(buffer);
    write_bytes(memory, offset_in(memory, tensor) + offset, data, size);
}

static void read_tensor(struct ggml_buffer *buffer, const struct tensor *tensor, void *data, size_t offset,
                        size_t size) {
    const struct memory *memory = buffer_context(buffer);
    struct engine *engine = memory->engine;
    pthread_mutex_lock(&engine->lock);
    note_outcome(engine, lathe_buffer_read(engine->stream, memory->space.buffer, offset_in(memory, tensor) + offset,
                                           data, size));
    if (engine->damage.code) memset(data, 0xff, size); /* NaN, which cannot pass for a result */
    pthread_mutex_unlock(&engine->lock);
}

static void fill_tensor(struct ggml_buffer *buffer, struct tensor *tensor, uint8_t value, size_t offset, size_t size) {
    struct memory *memory = buffer_context(buffer);
    fill_bytes(memory, offset_in(memory, tensor) + offset, value, size);
}

static void clear(struct ggml_buffer *buffer, uint8_t value) {
    struct memory *memory = buffer_context(buffer);
    fill_bytes(memory, 0, value, memory->range.size);
}

static void *base_of(struct ggml_buffer *buffer) {
    return (void *)((struct memory *)buffer_context(buffer))->range.start; /* NOLINT(performance-no-int-to-ptr) */
}

/* Applications free their buffer after each image, and a driver can take longer to free and allocate it than the image
 * takes. But they do so to make room, so only a small share of the device's memory stays with the plug-in. */
static void recycle(struct engine *engine, struct workspace freed) {
    enum { SHARE = 16 };
    if (freed.size > engine->spare.size) {
        workspace_free(&engine->spare);
        engine->spare = freed;
    } else {
        workspace_free(&freed);
    }
    const size_t kept = engine->spare.size + engine->arena.size + engine->scratch.size;
    if (kept > lathe_device_describe(engine->device)->memory_bytes / SHARE) engine_make_room(engine);
}

static void release(struct ggml_buffer *buffer) {
    struct memory *memory = buffer_context(buffer);
    struct engine *engine = memory->engine;
    pthread_mutex_lock(&engine->lock);
    if (memory->has_weights) cache_drop(&engine->cache, memory->range);
    engine->allocated_bytes -= memory->space.size;
    recycle(engine, memory->space);
    pthread_mutex_unlock(&engine->lock);
    free(memory);
    engine_release(engine);
}

static lathe_status fill_in(struct memory *memory, struct engine *engine, size_t size) {
    static _Atomic uintptr_t unused_addresses = ALIGNMENT;
    TRY(engine_retain(engine));
    *memory = (struct memory){engine,
                              .range = {atomic_fetch_add(&unused_addresses, (size / ALIGNMENT + 1) * ALIGNMENT), size}};
    pthread_mutex_lock(&engine->lock);
    if (size <= engine->spare.size && size > engine->spare.size / 2) {
        memory->space = engine->spare;
        engine->spare = (struct workspace){0};
    }
    const lathe_status status = workspace_reserve(engine, &memory->space, size);
    engine->allocated_bytes += memory->space.size;
    pthread_mutex_unlock(&engine->lock);
    if (status.code) engine_release(engine);
    return status;
}

static struct ggml_buffer *allocate(union ggml_buffer_type *table, size_t size) {
    static const struct ggml_buffer_calls calls = {release,      base_of,     .fill = fill_tensor,
                                                   write_tensor, read_tensor, .clear = clear};
    const struct memory_type *type = (struct memory_type *)table;
    struct memory *memory = malloc(sizeof *memory);
    const lathe_status status = memory ? fill_in(memory, type->engine, size) : out_of_memory();
    if (!status.code) return host.backend_buffer_init(table, calls, memory, size);
    COMPLAIN("no buffer on %s: %s", type->name, status.message);
    free(memory);
    return NULL;
}

static const char *name_of(union ggml_buffer_type *table) { return ((struct memory_type *)table)->name; }

static size_t alignment_of(union ggml_buffer_type *table) {
    (void)table;
    return ALIGNMENT;
}

void memory_type_init(struct memory_type *type, struct ggml_device *device, const char *name, struct engine *engine) {
    *type = (struct memory_type){.name = name, .engine = engine};
    if (host.table_version == 2)
        type->table = (union ggml_buffer_type){.version_2 = {name_of, allocate, alignment_of, .device = device}};
    else
        type->table =
            (union ggml_buffer_type){.version_3 = {name_of, allocate, .alignment = alignment_of, .device = device}};
}

lathe_status memory_of(const struct engine *engine, const struct tensor *tensor, struct memory **memory,
                       size_t *offset) {
    struct ggml_buffer *buffer = owner_of(tensor)->buffer;
    const union ggml_buffer_type *table = buffer ? host.backend_buffer_get_type(buffer) : NULL;
    if (!table || table->version_2.allocate != allocate || ((const struct memory_type *)table)->engine != engine)
        return (lathe_status){LATHE_BAD_ARGUMENT, "a tensor of the graph is not in the device's memory"};
    *memory = buffer_context(buffer);
    *offset = offset_in(*memory, owner_of(tensor)) + tensor->view_offset;
    return ok();
}
