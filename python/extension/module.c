/* The module, its exceptions and the functions that need no device. python/lathe/_core.pyi describes them. */
#include "extension.h"
#include "wisdom_folder.h"

#include <limits.h>
#include <omp.h>

PyTypeObject *device_type, *buffer_type, *plan_type, *weights_type;
static PyObject *unsupported_error;

bool succeeded(lathe_status status) {
    PyObject *exception;
    switch (status.code) {
    case LATHE_OK: return true;
    case LATHE_BAD_ARGUMENT: exception = PyExc_ValueError; break;
    case LATHE_UNSUPPORTED: exception = unsupported_error; break;
    case LATHE_OUT_OF_MEMORY: exception = PyExc_MemoryError; break;
    default: exception = PyExc_RuntimeError;
    }
    PyErr_Format(exception, "%s", status.message); /* which bears a message cut in the middle of a character */
    return false;
}

void object_free(void *object) {
    PyObject *type = (PyObject *)Py_TYPE((PyObject *)object);
    PyObject_Free(object);
    Py_DECREF(type);
}

static PyObject *devices(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing)) {
    enum { MAX_DEVICES = 64 };
    struct lathe_device_info infos[MAX_DEVICES];
    size_t count;
    if (!WITHOUT_GIL(lathe_device_list(infos, MAX_DEVICES, &count))) return NULL;
    PyObject *list = PyList_New((Py_ssize_t)Py_MIN(count, MAX_DEVICES));
    for (Py_ssize_t i = 0; list && i < PyList_Size(list); i++) {
        PyObject *info = device_info_as_dict(&infos[i]);
        if (!info || PyList_SetItem(list, i, info)) Py_CLEAR(list);
    }
    return list;
}

static PyObject *parse(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *text;
    struct lathe_problem problem;
    struct lathe_shape shape;
    char canonical[LATHE_PROBLEM_TEXT_SIZE];
    if (!PyArg_ParseTuple(arguments, "s", &text) || !succeeded(lathe_problem_parse(text, &problem)) ||
        !succeeded(lathe_problem_shape(&problem, &shape)) || !succeeded(lathe_problem_print(&problem, canonical)))
        return NULL;
    PyObject *sizes = PyTuple_New(shape.rank);
    for (int a = 0; sizes && a < shape.rank; a++) {
        PyObject *size = PyLong_FromLongLong(shape.out[a]);
        if (!size || PyTuple_SetItem(sizes, a, size)) Py_CLEAR(sizes);
    }
    return Py_BuildValue("ssN", canonical, shape.family, sizes);
}

static PyObject *wisdom_folder(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing)) {
    char path[PATH_MAX];
    return usual_wisdom_folder(path, sizeof path) ? PyUnicode_DecodeFSDefault(path) : Py_NewRef(Py_None);
}

static PyObject *release_threads(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing)) {
    (void)omp_pause_resource_all(omp_pause_soft); /* which fails only if there is nothing to release */
    return Py_NewRef(Py_None);
}

static PyObject *address(PyObject *Py_UNUSED(module), PyObject *array) {
    Py_buffer view;
    if (PyObject_GetBuffer(array, &view, PyBUF_SIMPLE)) return NULL;
    PyObject *number = PyLong_FromVoidPtr(view.buf);
    PyBuffer_Release(&view);
    return number;
}

/* The beginnings of DLPack's two structs, as far as the element type. */
struct dlpack_tensor {
    void *data;
    int32_t device_type, device_id, rank;
    uint8_t type_code, bits;
};

struct dlpack_versioned {
    uint32_t major, minor;
    void *manager, *deleter;
    uint64_t flags;
    struct dlpack_tensor tensor;
};

static PyObject *relabel_bfloat16(PyObject *Py_UNUSED(module), PyObject *capsule) {
    enum { DLPACK_UINT = 1, DLPACK_BFLOAT = 4 };
    struct dlpack_tensor *tensor = NULL;
    if (PyCapsule_IsValid(capsule, "dltensor")) tensor = PyCapsule_GetPointer(capsule, "dltensor");
    if (PyCapsule_IsValid(capsule, "dltensor_versioned")) {
        struct dlpack_versioned *versioned = PyCapsule_GetPointer(capsule, "dltensor_versioned");
        if (versioned->major == 1) tensor = &versioned->tensor;
    }
    const bool is_bfloat16 = tensor && tensor->type_code == DLPACK_BFLOAT && tensor->bits == 16;
    if (is_bfloat16) tensor->type_code = DLPACK_UINT;
    return PyBool_FromLong(is_bfloat16);
}

static bool add_type(PyObject *module, PyType_Spec *spec, PyTypeObject **type) {
    *type = (PyTypeObject *)PyType_FromSpec(spec);
    return *type && !PyModule_AddType(module, *type);
}

static bool fill(PyObject *module) {
    unsupported_error =
        PyErr_NewExceptionWithDoc("lathe.UnsupportedError", "Valid, but not on this device.", PyExc_ValueError, NULL);
    return !PyModule_AddObjectRef(module, "UnsupportedError", unsupported_error) &&
           !PyModule_AddStringConstant(module, "version", lathe_version()) &&
           add_type(module, &device_spec, &device_type) && add_type(module, &buffer_spec, &buffer_type) &&
           add_type(module, &plan_spec, &plan_type) && add_type(module, &weights_spec, &weights_type);
}

PyMODINIT_FUNC PyInit__core(void);
PyMODINIT_FUNC PyInit__core(void) {
    static PyMethodDef functions[] = {{"devices", devices, METH_NOARGS},
                                      {"parse", parse, METH_VARARGS},
                                      {"wisdom_folder", wisdom_folder, METH_NOARGS},
                                      {"release_threads", release_threads, METH_NOARGS},
                                      {"address", address, METH_O},
                                      {"relabel_bfloat16", relabel_bfloat16, METH_O},
                                      {NULL}};
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "lathe._core", NULL, -1, functions};
    PyObject *module = PyModule_Create(&definition);
    if (module && !fill(module)) Py_CLEAR(module);
    return module;
}
