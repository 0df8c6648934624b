/* Devices, what they keep between calls, and buffers on them. */
#include "extension.h"

#include <string.h>

PyObject *device_info_as_dict(const struct lathe_device_info *info) {
    PyObject *features = PyList_New(0);
    for (uint32_t feature = 1; features && lathe_feature_name(feature); feature <<= 1) {
        if (!(info->features & feature)) continue;
        PyObject *name = PyUnicode_FromString(lathe_feature_name(feature));
        if (!name || PyList_Append(features, name)) Py_CLEAR(features);
        Py_XDECREF(name);
    }
    return Py_BuildValue("{ss ss ss sN sN sI sK}", "name", info->name, "description", info->description, "driver",
                         info->driver, "software", PyBool_FromLong(info->software), "features", features, "cores",
                         info->cores, "memory_bytes", (unsigned long long)info->memory_bytes);
}

/* ---- Blocks and lanes ---- */

static void drop_spare_blocks(struct device *device) {
    for (int i = 0; i < SPARE_BLOCKS; i++) lathe_buffer_destroy(device->spare[i].buffer);
    memset(device->spare, 0, sizeof device->spare);
}

bool block_take(struct device *device, size_t size, struct block *block) {
    for (struct block *spare = device->spare, *last = spare + SPARE_BLOCKS - 1; spare <= last; spare++) {
        if (!spare->buffer || spare->capacity < size || spare->capacity / 2 > size) continue;
        *block = *spare;
        memmove(spare, spare + 1, (last - spare) * sizeof *spare);
        *last = (struct block){0};
        return true;
    }
    lathe_status status = lathe_buffer_create(device->handle, size, &block->buffer);
    if (status.code == LATHE_OUT_OF_MEMORY) {
        drop_spare_blocks(device);
        status = lathe_buffer_create(device->handle, size, &block->buffer);
    }
    block->capacity = block->buffer ? size : 0;
    return succeeded(status);
}

void block_give_back(struct device *device, struct block block) {
    if (!block.buffer) return;
    lathe_buffer_destroy(device->spare[SPARE_BLOCKS - 1].buffer);
    memmove(device->spare + 1, device->spare, (SPARE_BLOCKS - 1) * sizeof block);
    device->spare[0] = block;
}

static struct lane *lane_create(struct device *device) {
    struct lane *lane = PyMem_Calloc(1, sizeof *lane);
    if (!lane) return (struct lane *)PyErr_NoMemory();
    if (succeeded(lathe_stream_create(device->handle, &lane->stream))) return lane;
    PyMem_Free(lane);
    return NULL;
}

struct lane *lane_take(struct device *device, size_t scratch_bytes) {
    struct lane *lane = device->idle ? device->idle : lane_create(device);
    if (!lane) return NULL;
    device->idle = lane->next;
    if (lane->scratch.capacity >= scratch_bytes) return lane;
    lathe_buffer_destroy(lane->scratch.buffer);
    if (block_take(device, scratch_bytes, &lane->scratch)) return lane;
    lane_give_back(device, lane);
    return NULL;
}

void lane_give_back(struct device *device, struct lane *lane) {
    lane->next = device->idle;
    device->idle = lane;
}

/* ---- Device ---- */

static PyObject *device_new(PyTypeObject *type, PyObject *arguments, PyObject *Py_UNUSED(keywords)) {
    const char *name;
    int threads;
    if (!PyArg_ParseTuple(arguments, "si", &name, &threads)) return NULL;
    if (threads < 0) return PyErr_Format(PyExc_ValueError, "threads=%d: must not be negative", threads);
    struct device *device = (struct device *)PyType_GenericAlloc(type, 0);
    if (!device) return NULL;
    const struct lathe_device_options options = {.threads = threads};
    if (!WITHOUT_GIL(lathe_device_open(name, &options, &device->handle))) {
        Py_DECREF(&device->base);
        return NULL;
    }
    device->is_host = !strcmp(lathe_device_describe(device->handle)->name, "cpu");
    return &device->base;
}

static void device_dealloc(struct device *device) {
    while (device->idle) {
        struct lane *lane = device->idle;
        device->idle = lane->next;
        lathe_stream_destroy(lane->stream);
        lathe_buffer_destroy(lane->scratch.buffer);
        PyMem_Free(lane);
    }
    drop_spare_blocks(device);
    lathe_device_close(device->handle);
    object_free(device);
}

static PyObject *device_describe(PyObject *self, PyObject *Py_UNUSED(nothing)) {
    return device_info_as_dict(lathe_device_describe(((struct device *)self)->handle));
}

static PyObject *device_attach_wisdom(PyObject *self, PyObject *arguments) {
    const char *folder;
    const bool attached = PyArg_ParseTuple(arguments, "y", &folder) &&
                          WITHOUT_GIL(lathe_wisdom_attach(((struct device *)self)->handle, folder));
    return attached ? Py_NewRef(Py_None) : NULL;
}

static PyObject *device_save_wisdom(PyObject *self, PyObject *Py_UNUSED(nothing)) {
    return WITHOUT_GIL(lathe_wisdom_save(((struct device *)self)->handle)) ? Py_NewRef(Py_None) : NULL;
}

static PyMethodDef device_methods[] = {{"describe", device_describe, METH_NOARGS},
                                       {"attach_wisdom", device_attach_wisdom, METH_VARARGS},
                                       {"save_wisdom", device_save_wisdom, METH_NOARGS},
                                       {NULL}};
static PyType_Slot device_slots[] = {
    {Py_tp_new, device_new}, {Py_tp_dealloc, device_dealloc}, {Py_tp_methods, device_methods}, {0}};
PyType_Spec device_spec = {"lathe._core.Device", sizeof(struct device), 0, Py_TPFLAGS_DEFAULT, device_slots};

/* ---- Buffer ---- */

static PyObject *buffer_new(PyTypeObject *type, PyObject *arguments, PyObject *Py_UNUSED(keywords)) {
    PyObject *device;
    Py_ssize_t size;
    if (!PyArg_ParseTuple(arguments, "O!n", device_type, &device, &size)) return NULL;
    struct buffer *buffer = (struct buffer *)PyType_GenericAlloc(type, 0);
    if (!buffer) return NULL;
    buffer->device = (struct device *)Py_NewRef(device);
    buffer->size = size;
    if (block_take(buffer->device, size, &buffer->block)) return &buffer->base;
    Py_DECREF(&buffer->base);
    return NULL;
}

static void buffer_dealloc(struct buffer *buffer) {
    block_give_back(buffer->device, buffer->block);
    Py_DECREF(&buffer->device->base);
    object_free(buffer);
}

static PyObject *transfer(struct buffer *buffer, PyObject *array, bool to_host) {
    Py_buffer host;
    if (PyObject_GetBuffer(array, &host, to_host ? PyBUF_WRITABLE : PyBUF_SIMPLE)) return NULL;
    struct lane *lane = lane_take(buffer->device, 0);
    struct lathe_buffer *memory = buffer->block.buffer;
    const bool done = lane && WITHOUT_GIL(to_host ? lathe_buffer_read(lane->stream, memory, 0, host.buf, host.len)
                                                  : lathe_buffer_write(lane->stream, memory, 0, host.buf, host.len));
    if (lane) lane_give_back(buffer->device, lane);
    PyBuffer_Release(&host);
    return done ? Py_NewRef(Py_None) : NULL;
}

static PyObject *buffer_write(PyObject *self, PyObject *from) { return transfer((struct buffer *)self, from, false); }
static PyObject *buffer_read(PyObject *self, PyObject *into) { return transfer((struct buffer *)self, into, true); }

static PyMethodDef buffer_methods[] = {{"write", buffer_write, METH_O}, {"read", buffer_read, METH_O}, {NULL}};
static PyType_Slot buffer_slots[] = {
    {Py_tp_new, buffer_new}, {Py_tp_dealloc, buffer_dealloc}, {Py_tp_methods, buffer_methods}, {0}};
PyType_Spec buffer_spec = {"lathe._core.Buffer", sizeof(struct buffer), 0, Py_TPFLAGS_DEFAULT, buffer_slots};
