/* lathe._core: the library's objects as Python's. Every call that can take long lets other threads run. */
#ifndef LATHE_PYTHON_EXTENSION_H
#define LATHE_PYTHON_EXTENSION_H

#include <Python.h>
#include <lathe/lathe.h>

extern PyTypeObject *device_type, *buffer_type, *plan_type, *weights_type;
extern PyType_Spec device_spec, buffer_spec, plan_spec, weights_spec;

/* Device memory that may be larger than what was asked for. */
struct block {
    struct lathe_buffer *buffer;
    size_t capacity;
};

/* What one call needs for itself, so that calls from several threads can run at once. */
struct lane {
    struct lathe_stream *stream;
    struct block scratch;
    struct lane *next;
};

enum { SPARE_BLOCKS = 8 };

/* The GIL guards the idle lanes and the spare blocks. */
struct device {
    PyObject base;
    struct lathe_device *handle;
    bool is_host;
    struct lane *idle;
    struct block spare[SPARE_BLOCKS]; /* newest first: a driver takes longer to allocate than a small kernel to run */
};

struct buffer {
    PyObject base;
    struct device *device;
    struct block block;
    size_t size;
};

/* Like all functions here that return false or NULL, it raises an exception then. */
bool succeeded(lathe_status status);

#define WITHOUT_GIL(call)                                                                                              \
    __extension__({                                                                                                    \
        PyThreadState *thread_ = PyEval_SaveThread();                                                                  \
        const lathe_status status_ = (call);                                                                           \
        PyEval_RestoreThread(thread_);                                                                                 \
        succeeded(status_);                                                                                            \
    })

/* The last step of a type's tp_dealloc. */
void object_free(void *object);

PyObject *device_info_as_dict(const struct lathe_device_info *info);

/* A lane with at least so much scratch. It must be given back with no work left on its stream. */
struct lane *lane_take(struct device *device, size_t scratch_bytes);
void lane_give_back(struct device *device, struct lane *lane);

bool block_take(struct device *device, size_t size, struct block *block);
void block_give_back(struct device *device, struct block block);

#endif
