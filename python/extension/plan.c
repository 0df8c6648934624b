/* Plans and weights, and a run on any mix of host arrays and device buffers. */
#include "extension.h"

#ifdef LATHE_HAS_CUDA
#include <lathe/cuda.h>
#endif

struct plan {
    PyObject base;
    struct device *device;
    struct lathe_plan *handle;
    struct lathe_shape shape;
};

struct weights {
    PyObject base;
    struct device *device;
    struct lathe_weights *handle;
};

/* A converter for PyArg_ParseTuple. */
static int weights_or_none(PyObject *object, const struct lathe_weights **weights) {
    if (object != Py_None && !PyObject_TypeCheck(object, weights_type)) {
        PyErr_SetString(PyExc_TypeError, "weights must come from Plan.pack, or be None");
        return false;
    }
    *weights = object == Py_None ? NULL : ((struct weights *)object)->handle;
    return true;
}

static PyObject *plan_new(PyTypeObject *type, PyObject *arguments, PyObject *Py_UNUSED(keywords)) {
    PyObject *device;
    const char *text;
    int measure;
    struct lathe_plan_options options = lathe_plan_defaults();
    if (!PyArg_ParseTuple(arguments, "O!spO&", device_type, &device, &text, &measure, weights_or_none,
                          &options.weights))
        return NULL;
    options.effort = measure ? LATHE_MEASURE : LATHE_ESTIMATE;
    struct plan *plan = (struct plan *)PyType_GenericAlloc(type, 0);
    if (!plan) return NULL;
    plan->device = (struct device *)Py_NewRef(device);
    struct lathe_problem problem;
    if (succeeded(lathe_problem_parse(text, &problem)) && succeeded(lathe_problem_shape(&problem, &plan->shape)) &&
        WITHOUT_GIL(lathe_plan_create(plan->device->handle, &problem, &options, &plan->handle)))
        return &plan->base;
    Py_DECREF(&plan->base);
    return NULL;
}

static void plan_dealloc(struct plan *plan) {
    lathe_plan_destroy(plan->handle);
    Py_DECREF(&plan->device->base);
    object_free(plan);
}

static PyObject *plan_describe(PyObject *self, PyObject *Py_UNUSED(nothing)) {
    const struct lathe_plan_info *info = lathe_plan_describe(((struct plan *)self)->handle);
    return Py_BuildValue("ssNs", info->solver, info->config, PyBool_FromLong(info->origin == LATHE_ORIGIN_TUNED),
                         info->passed_over);
}

/* None is empty. */
static bool borrow(PyObject *array, int flags, Py_buffer *view) {
    return array == Py_None || !PyObject_GetBuffer(array, view, flags);
}

static PyObject *plan_pack(PyObject *self, PyObject *arguments) {
    const struct plan *plan = (struct plan *)self;
    PyObject *w_array, *bias_array;
    if (!PyArg_ParseTuple(arguments, "OO", &w_array, &bias_array)) return NULL;
    struct weights *weights = (struct weights *)PyType_GenericAlloc(weights_type, 0);
    if (!weights) return NULL;
    weights->device = (struct device *)Py_NewRef(&plan->device->base);
    Py_buffer w = {0}, bias = {0};
    const bool packed = borrow(w_array, PyBUF_SIMPLE, &w) && borrow(bias_array, PyBUF_SIMPLE, &bias) &&
                        WITHOUT_GIL(lathe_weights_pack(plan->handle, (struct lathe_bytes){w.buf, w.len},
                                                       (struct lathe_bytes){bias.buf, bias.len}, &weights->handle));
    PyBuffer_Release(&w);
    PyBuffer_Release(&bias);
    if (packed) return &weights->base;
    Py_DECREF(&weights->base);
    return NULL;
}

static void weights_dealloc(struct weights *weights) {
    lathe_weights_destroy(weights->handle);
    Py_DECREF(&weights->device->base);
    object_free(weights);
}

/* ---- Running ---- */

enum role { Y, X, RESIDUAL, W, BIAS, ROLES };

struct operand {
    struct lathe_buffer *buffer; /* what the kernel sees */
    Py_buffer host;              /* if the caller gave an array: the CPU uses it in place, and others a copy */
    struct block copy;
};

static bool has_size(enum role role, size_t size, const struct lathe_shape *shape) {
    static const char *const names[ROLES] = {"y", "x", "residual", "w", "bias"};
    const size_t sizes[ROLES] = {shape->y_bytes, shape->x_bytes, shape->y_bytes, shape->w_bytes, shape->bias_bytes};
    if (size == sizes[role]) return true;
    PyErr_Format(PyExc_ValueError, "%s has %zu bytes, but the problem's has %zu", names[role], size, sizes[role]);
    return false;
}

static bool operand_open(const struct plan *plan, enum role role, PyObject *object, struct operand *operand) {
    if (object == Py_None) return true;
    if (Py_IS_TYPE(object, buffer_type)) {
        operand->buffer = ((struct buffer *)object)->block.buffer;
        return has_size(role, ((struct buffer *)object)->size, &plan->shape);
    }
    Py_buffer *host = &operand->host;
    if (!borrow(object, role == Y ? PyBUF_WRITABLE : PyBUF_SIMPLE, host) || !has_size(role, host->len, &plan->shape))
        return false;
    if (plan->device->is_host)
        return succeeded(lathe_buffer_wrap(plan->device->handle, host->buf, host->len, &operand->buffer));
    if (!block_take(plan->device, host->len, &operand->copy)) return false;
    operand->buffer = operand->copy.buffer;
    return true;
}

static void operand_close(struct device *device, struct operand *operand) {
    if (operand->host.obj && device->is_host) lathe_buffer_destroy(operand->buffer);
    block_give_back(device, operand->copy);
    PyBuffer_Release(&operand->host);
}

static lathe_status run_and_wait(const struct lane *lane, const struct lathe_plan *plan,
                                 const struct lathe_weights *weights, const struct operand of[ROLES]) {
    lathe_status status = {LATHE_OK};
    for (const struct operand *input = &of[X]; input < of + ROLES && !status.code; input++)
        if (input->copy.buffer)
            status = lathe_buffer_write(lane->stream, input->buffer, 0, input->host.buf, input->host.len);
    const struct lathe_args args = {.x = of[X].buffer,
                                    .y = of[Y].buffer,
                                    .weights = weights,
                                    .scratch = lane->scratch.buffer,
                                    .residual = of[RESIDUAL].buffer,
                                    .w = of[W].buffer,
                                    .bias = of[BIAS].buffer};
    if (!status.code) status = lathe_run(lane->stream, plan, &args);
    if (!status.code && of[Y].copy.buffer)
        status = lathe_buffer_read(lane->stream, of[Y].buffer, 0, of[Y].host.buf, of[Y].host.len);
    /* After a failure too, since Python may free any of the operands next. */
    const lathe_status waited = lathe_stream_wait(lane->stream);
    return status.code ? status : waited;
}

static PyObject *plan_run(PyObject *self, PyObject *arguments) {
    const struct plan *plan = (struct plan *)self;
    PyObject *given[ROLES];
    const struct lathe_weights *weights;
    if (!PyArg_ParseTuple(arguments, "OOOO&OO", &given[Y], &given[X], &given[RESIDUAL], weights_or_none, &weights,
                          &given[W], &given[BIAS]))
        return NULL;
    struct lane *lane = lane_take(plan->device, lathe_plan_describe(plan->handle)->scratch_bytes);
    if (!lane) return NULL;
    struct operand operands[ROLES] = {0};
    bool fine = true;
    for (int role = 0; role < ROLES && fine; role++) fine = operand_open(plan, role, given[role], &operands[role]);
    fine = fine && WITHOUT_GIL(run_and_wait(lane, plan->handle, weights, operands));
    for (int role = 0; role < ROLES; role++) operand_close(plan->device, &operands[role]);
    lane_give_back(plan->device, lane);
    return fine ? Py_NewRef(Py_None) : NULL;
}

static PyObject *plan_scratch_bytes(PyObject *self, PyObject *Py_UNUSED(nothing)) {
    return PyLong_FromSize_t(lathe_plan_describe(((struct plan *)self)->handle)->scratch_bytes);
}

/* ---- Running on a caller's CUDA stream and memory ---- */

enum { SCRATCH = ROLES, LENT };

struct lent {
    void *data;
    Py_ssize_t size;
};

/* Two more converters. */
static int as_pointer(PyObject *number, void **pointer) {
    return (*pointer = PyLong_AsVoidPtr(number)) || !PyErr_Occurred();
}
static int as_lent(PyObject *pair, struct lent *lent) {
    return PyArg_Parse(pair, "(O&n)", as_pointer, &lent->data, &lent->size);
}

static lathe_status launch(const struct plan *plan, void *stream, const struct lathe_weights *weights,
                           const struct lent lent[LENT]) {
#ifdef LATHE_HAS_CUDA
    struct lathe_buffer *of[LENT] = {0};
    lathe_status status = {LATHE_OK};
    for (int i = 0; i < LENT && !status.code; i++)
        if (lent[i].size) status = lathe_cuda_buffer_wrap(plan->device->handle, lent[i].data, lent[i].size, &of[i]);
    const struct lathe_args args = {of[X], of[Y], weights, of[SCRATCH], of[RESIDUAL], of[W], of[BIAS]};
    if (!status.code) status = lathe_cuda_run(stream, plan->handle, &args);
    for (int i = 0; i < LENT; i++) lathe_buffer_destroy(of[i]);
    return status;
#else
    (void)plan, (void)stream, (void)weights, (void)lent;
    return (lathe_status){LATHE_UNSUPPORTED, "x is on a CUDA device, but this build has no CUDA"};
#endif
}

static PyObject *plan_launch(PyObject *self, PyObject *arguments) {
    void *stream;
    const struct lathe_weights *weights;
    struct lent lent[LENT];
    const bool launched = PyArg_ParseTuple(arguments, "O&O&O&O&O&O&O&O&", as_pointer, &stream, weights_or_none,
                                           &weights, as_lent, &lent[Y], as_lent, &lent[X], as_lent, &lent[RESIDUAL],
                                           as_lent, &lent[W], as_lent, &lent[BIAS], as_lent, &lent[SCRATCH]) &&
                          WITHOUT_GIL(launch((struct plan *)self, stream, weights, lent));
    return launched ? Py_NewRef(Py_None) : NULL;
}

static PyMethodDef plan_methods[] = {{"scratch_bytes", plan_scratch_bytes, METH_NOARGS},
                                     {"launch", plan_launch, METH_VARARGS},
                                     {"describe", plan_describe, METH_NOARGS},
                                     {"pack", plan_pack, METH_VARARGS},
                                     {"run", plan_run, METH_VARARGS},
                                     {NULL}};
static PyType_Slot plan_slots[] = {
    {Py_tp_new, plan_new}, {Py_tp_dealloc, plan_dealloc}, {Py_tp_methods, plan_methods}, {0}};
PyType_Spec plan_spec = {"lathe._core.Plan", sizeof(struct plan), 0, Py_TPFLAGS_DEFAULT, plan_slots};

static PyType_Slot weights_slots[] = {{Py_tp_dealloc, weights_dealloc}, {0}};
PyType_Spec weights_spec = {"lathe._core.Weights", sizeof(struct weights), 0,
                            Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, weights_slots};
