/* What ggml sees of the plug-in: one registry entry, its devices, and their back ends. */
#include "claim.h"
#include "compute.h"
#include "memory.h"
#include "tally.h"

#include <stdlib.h>

enum { MOST_DEVICES = 32 };

struct device {
    struct ggml_device table;
    char name[24];
    struct lathe_device_info info;
    struct memory_type memory_type; /* this and the engine are a GPU's */
    struct engine engine;
};

struct backend {
    struct ggml_backend table;
    struct engine *engine;
    struct ggml_backend *stock; /* on the CPU */
    struct engine own_engine;   /* likewise, since each back end has its own number of threads */
};

static struct device devices[MOST_DEVICES]; /* the CPU first */
static size_t device_count;

static struct device *device_of(struct ggml_device *table) { return (struct device *)table; }
static struct backend *backend_of(struct ggml_backend *table) { return (struct backend *)table; }
static bool is_cpu(const struct ggml_device *table) { return table == &devices->table; }

/* ---- Back ends ---- */

static const char *backend_name(struct ggml_backend *table) { return device_of(table->device)->name; }

static int backend_compute(struct ggml_backend *table, struct graph *graph) {
    return compute(backend_of(table)->engine, backend_of(table)->stock, graph);
}

static void backend_release(struct ggml_backend *table) {
    struct backend *backend = backend_of(table);
    if (backend->stock) {
        engine_close(backend->engine);
        backend->stock->release(backend->stock);
    } else {
        engine_release(backend->engine);
    }
    free(backend);
}

static unused_call stock_call(const char *name) { return host.cpu->registration->find(host.cpu->registration, name); }

/* The next graph for Lathe opens the device again, if the number has changed by then. */
static void set_threads(struct ggml_backend *table, int threads) {
    struct backend *backend = backend_of(table);
    if (!backend->stock || threads < 1) return;
    backend->engine->wanted_threads = threads;
    ((void (*)(struct ggml_backend *, int))stock_call(SET_THREADS))(backend->stock, threads);
}

static void set_abort_callback(struct ggml_backend *table, unused_call callback, void *context) {
    struct ggml_backend *stock = backend_of(table)->stock;
    if (stock)
        ((void (*)(struct ggml_backend *, unused_call, void *))stock_call(SET_ABORT_CALLBACK))(stock, callback,
                                                                                               context);
}

static lathe_status equip(struct backend *backend, struct device *device) {
    if (!is_cpu(&device->table)) return engine_retain(backend->engine = &device->engine);
    backend->own_engine = (struct engine){PTHREAD_MUTEX_INITIALIZER, device->info.name, .on_cpu = true};
    backend->engine = &backend->own_engine;
    if (!(backend->stock = host.cpu->start(host.cpu, NULL))) return out_of_memory();
    set_threads(&backend->table, (int)device->info.cores);
    return ok();
}

static struct ggml_backend *start_backend(struct ggml_device *table, const char *options) {
    static const uint8_t guid[16] = {0x6c, 0x61, 0x74, 0x68, 0x65, 0x9d, 0x41, 0x07,
                                     0xb3, 0x5e, 0x28, 0xc4, 0x70, 0xe9, 0x1a, 0x86};
    (void)options;
    struct backend *backend = calloc(1, sizeof *backend);
    const lathe_status status = backend ? equip(backend, device_of(table)) : out_of_memory();
    if (status.code) {
        COMPLAIN("%s does not start: %s", device_of(table)->name, status.message);
        free(backend);
        return NULL;
    }
    backend->table =
        (struct ggml_backend){&guid, backend_name, backend_release, .compute = backend_compute, .device = table};
    return &backend->table;
}

/* ---- Devices ---- */

static const char *device_name(struct ggml_device *table) { return device_of(table)->name; }
static const char *device_description(struct ggml_device *table) { return device_of(table)->info.description; }
static int device_type(struct ggml_device *table) { return is_cpu(table) ? DEVICE_ACCELERATOR : DEVICE_BY_NAME; }

/* What other users of a GPU have taken is not known. */
static void device_memory(struct ggml_device *table, size_t *free_bytes, size_t *total_bytes) {
    struct device *device = device_of(table);
    pthread_mutex_lock(&device->engine.lock);
    *total_bytes = device->info.memory_bytes;
    *free_bytes = *total_bytes > device->engine.allocated_bytes ? *total_bytes - device->engine.allocated_bytes : 0;
    pthread_mutex_unlock(&device->engine.lock);
}

static void device_properties(struct ggml_device *table, struct ggml_properties *properties) {
    properties->name = device_name(table);
    properties->description = device_description(table);
    properties->type = device_type(table);
    properties->id = NULL;
    memset(properties->capabilities, false, sizeof properties->capabilities);
    device_memory(table, &properties->free_bytes, &properties->total_bytes);
}

static union ggml_buffer_type *device_buffer_type(struct ggml_device *table) {
    return is_cpu(table) ? host.cpu->buffer_type(host.cpu) : &device_of(table)->memory_type.table;
}

static bool device_supports(struct ggml_device *table, const struct tensor *node) {
    return is_cpu(table) ? cpu_claims(node) : gpu_claims(node);
}

static bool device_can_use(struct ggml_device *table, union ggml_buffer_type *type) {
    return is_cpu(table) ? host.backend_buft_is_host(type) : type == device_buffer_type(table);
}

/* ---- The registry entry ---- */

static const char *registration_name(struct ggml_registration *table) {
    (void)table;
    return "Lathe";
}

static size_t count_devices(struct ggml_registration *table) {
    (void)table;
    return device_count;
}

static struct ggml_device *device_at(struct ggml_registration *table, size_t index) {
    (void)table;
    return index < device_count ? &devices[index].table : NULL;
}

static unused_call find_call(struct ggml_registration *table, const char *name) {
    (void)table;
    if (!strcmp(name, SET_THREADS)) return (unused_call)set_threads;
    return !strcmp(name, SET_ABORT_CALLBACK) ? (unused_call)set_abort_callback : NULL;
}

static struct ggml_registration registration = {0, registration_name, count_devices, device_at, find_call};

static void add_device(const struct lathe_device_info *info) {
    struct device *device = &devices[device_count];
    device->table = (struct ggml_device){device_name,        device_description,
                                         device_memory,      device_type,
                                         device_properties,  start_backend,
                                         device_buffer_type, .supports = device_supports,
                                         device_can_use,     .registration = &registration};
    device->info = *info;
    device->engine = (struct engine){PTHREAD_MUTEX_INITIALIZER, device->info.name};
    (void)snprintf(device->name, sizeof device->name, device_count ? "Lathe%zu" : "LatheCPU", device_count - 1);
    memory_type_init(&device->memory_type, &device->table, device->name, &device->engine);
    device_count++;
}

static bool add_devices(void) {
    static struct lathe_device_info infos[MOST_DEVICES];
    size_t count;
    const lathe_status status = lathe_device_list(infos, MOST_DEVICES, &count);
    if (status.code) {
        COMPLAIN("no devices: %s", status.message);
        return false;
    }
    add_device(&infos[0]);
    for (int software = 0; software <= 1; software++)
        for (size_t i = 1; i < count && i < MOST_DEVICES; i++)
            if (infos[i].software == software && !strncmp(infos[i].name, "vulkan", strlen("vulkan")))
                add_device(&infos[i]);
    return true;
}

LATHE_API struct ggml_registration *ggml_backend_init(void);

/* Applications load their back ends more than once. */
struct ggml_registration *ggml_backend_init(void) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static bool has_tried;
    pthread_mutex_lock(&lock);
    if (!has_tried && host_connect(__builtin_return_address(0)) && add_devices()) {
        registration.version = host.table_version;
        tally_start();
    }
    has_tried = true;
    pthread_mutex_unlock(&lock);
    return registration.version ? &registration : NULL;
}
