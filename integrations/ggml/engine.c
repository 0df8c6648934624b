#include "engine.h"

#include "wisdom_folder.h"

#include <limits.h>

lathe_status engine_open(struct engine *engine) {
    if (engine->device && engine->threads == engine->wanted_threads) return ok();
    engine_close(engine);
    engine->threads = engine->wanted_threads;
    TRY(lathe_device_open(engine->name, &(struct lathe_device_options){engine->threads}, &engine->device));
    char folder[PATH_MAX];
    if (usual_wisdom_folder(folder, sizeof folder)) {
        const lathe_status attached = lathe_wisdom_attach(engine->device, folder);
        if (attached.code) COMPLAIN("going on without wisdom: %s", attached.message);
    }
    const lathe_status status = lathe_stream_create(engine->device, &engine->stream);
    if (status.code) engine_close(engine);
    return status;
}

void engine_close(struct engine *engine) {
    lathe_stream_destroy(engine->stream);
    cache_clear(&engine->cache);
    engine_make_room(engine);
    lathe_device_close(engine->device);
    engine->stream = NULL;
    engine->device = NULL;
    engine->damage = ok();
}

lathe_status engine_retain(struct engine *engine) {
    pthread_mutex_lock(&engine->lock);
    const lathe_status status = engine_open(engine);
    engine->users += !status.code;
    pthread_mutex_unlock(&engine->lock);
    return status;
}

void engine_release(struct engine *engine) {
    pthread_mutex_lock(&engine->lock);
    if (!--engine->users) engine_close(engine);
    pthread_mutex_unlock(&engine->lock);
}

void engine_make_room(struct engine *engine) {
    workspace_free(&engine->arena);
    workspace_free(&engine->scratch);
    workspace_free(&engine->spare);
}

lathe_status workspace_reserve(struct engine *engine, struct workspace *workspace, size_t size) {
    if (workspace->size >= size) return ok();
    if (workspace->buffer) TRY(lathe_stream_wait(engine->stream));
    workspace_free(workspace);
    if (lathe_buffer_create(engine->device, size, &workspace->buffer).code) {
        workspace_free(&engine->spare);
        TRY(lathe_buffer_create(engine->device, size, &workspace->buffer));
    }
    workspace->size = size;
    return ok();
}

void workspace_free(struct workspace *workspace) {
    lathe_buffer_destroy(workspace->buffer);
    *workspace = (struct workspace){0};
}
