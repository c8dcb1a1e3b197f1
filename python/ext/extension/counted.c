/* Counted handles to tensors and other Python objects. The GIL guards the lists. */
#include "ext/extension/extension.h"

/* Those that outlasted their calls, or had none, and are not stale. A stale one is in no list, so a
 * call pays only for those that were used since the last. */
static hri_call_array *kept;

/* c10's number for a type. */
static int8_t scalar_type_of(hri_type type) {
    static const int8_t numbers[HRI_USER_TYPES] = {
        [HRI_UINT8] = 0,     [HRI_INT8] = 1,        [HRI_INT16] = 2,   [HRI_INT32] = 3,
        [HRI_INT64] = 4,     [HRI_FLOAT16] = 5,     [HRI_FLOAT32] = 6, [HRI_FLOAT64] = 7,
        [HRI_COMPLEX64] = 9, [HRI_COMPLEX128] = 10, [HRI_BOOL] = 11,   [HRI_BFLOAT16] = 15,
        [HRI_UINT16] = 27,   [HRI_UINT32] = 28,     [HRI_UINT64] = 29};
    return numbers[type];
}

/* Room for the sizes, and after them the strides. */
static int64_t *set_rank(hrpy_counted *self, int64_t rank) {
    int64_t *room = self->usual;
    if (rank > HRPY_USUAL_RANK) {
        room = PyMem_Realloc(self->room, 2 * (size_t)rank * sizeof *room);
        if (!room)
            return (int64_t *)PyErr_NoMemory();
        self->room = room;
    }
    self->shown.rank = rank;
    self->shown.sizes = room;
    self->shown.strides = room + rank;
    return room;
}

/* 1 if it has read the tensor, and 0 for an unusual one. */
static int read_directly(hrpy_counted *self) {
    const hrpy_framework *framework = hrpy_framework_of(self->object, self->name);
    hr_array borrowed;
    hri_type type;
    if (!framework || framework->protocol != HRPY_TORCH ||
        !hrpy_borrow_torch(framework, self->object, &borrowed) ||
        !hri_type_from_dtype(borrowed.dtype, &type) ||
        (borrowed.device.type != HR_CPU && borrowed.device.type != HR_CUDA)) {
        PyErr_Clear();
        return 0;
    }
    int64_t *room = set_rank(self, borrowed.ndim);
    if (!room)
        return -1;
    for (int axis = 0; axis < borrowed.ndim; axis++) {
        room[axis] = borrowed.shape[axis];
        room[borrowed.ndim + axis] = borrowed.strides[axis];
    }
    const bool on_gpu = borrowed.device.type == HR_CUDA;
    self->shown.data = (char *)borrowed.data + borrowed.byte_offset;
    self->shown.scalar_type = scalar_type_of(type);
    self->shown.device_type = on_gpu ? HRPY_ON_CUDA : HRPY_ON_CPU;
    self->shown.device_index = (int8_t)(on_gpu ? borrowed.device.id : -1);
    self->array.type = type;
    return 1;
}

static int read_in_python(hrpy_counted *self) {
    PyObject *found = PyObject_CallFunction(hrpy_pytorch.describe, "Os", self->object, self->name);
    PyObject *lengths;
    const char *stand_in;
    int scalar_type, device_type, device_index;
    int64_t *room = NULL;
    if (found && PyArg_ParseTuple(found, "KiiisO!", &self->shown.data, &scalar_type, &device_type,
                                  &device_index, &stand_in, &PyTuple_Type, &lengths))
        room = set_rank(self, PyTuple_Size(lengths) / 2);
    if (room) {
        for (Py_ssize_t i = 0; i < PyTuple_Size(lengths); i++)
            room[i] = PyLong_AsLongLong(PyTuple_GetItem(lengths, i));
        self->shown.scalar_type = (int8_t)scalar_type;
        self->shown.device_type = (int8_t)device_type;
        self->shown.device_index = (int8_t)device_index;
        hri_type_from_name(stand_in, &self->array.type);
    }
    Py_XDECREF(found);
    return PyErr_Occurred() ? -1 : 0;
}

static void measure(hrpy_counted *self) {
    hr_ext_handle *shown = &self->shown;
    int64_t count = 1, last = 0;
    bool is_contiguous = true;
    for (int64_t axis = shown->rank - 1; axis >= 0; axis--) {
        is_contiguous &= shown->sizes[axis] == 1 || shown->strides[axis] == count;
        (void)__builtin_mul_overflow(count, shown->sizes[axis], &count);
        last += (shown->sizes[axis] - 1) * shown->strides[axis];
    }
    shown->numel = count;
    shown->is_contiguous = is_contiguous || count == 0;
    shown->data = count ? shown->data : NULL;
    hri_call_array *array = &self->array;
    array->data = array->begin = array->end = shown->data;
    if (shown->data)
        array->end += (last + 1) * hri_type_size(array->type);
    array->gpu = shown->device_type == HRPY_ON_CUDA ? shown->device_index : HRI_HOST;
}

static int read_tensor(hrpy_counted *self) {
    PyObject *undo;
    if (hrpy_overrides_off(hrpy_is_subclass(self->object), &undo) < 0)
        return -1;
    int result = read_directly(self);
    result = result == 0 ? read_in_python(self) : result;
    hrpy_overrides_on(undo);
    if (result < 0)
        return -1;
    measure(self);
    if (self->is_disguised)
        hrpy_show_disguise(&self->shown);
    return 0;
}

static void insert(hrpy_counted *self, hri_call_array **link) {
    self->link = link;
    self->array.next = *link;
    if (*link)
        hrpy_counted_at(*link)->link = &self->array.next;
    *link = &self->array;
}

static void take_out(hrpy_counted *self) {
    if (self->array.next)
        hrpy_counted_at(self->array.next)->link = self->link;
    *self->link = self->array.next;
    if (self->owner && self->owner->call.last_array == &self->array.next)
        self->owner->call.last_array = self->link;
}

/* It stays valid for `take_out`. */
static void unlist(hrpy_counted *self) {
    take_out(self);
    self->array.next = NULL;
    self->link = &self->array.next;
}

static void destroy(hrpy_counted *self) {
    Py_XDECREF(self->object);
    PyMem_Free(self->room);
    PyMem_Free(self);
}

hrpy_counted *hrpy_counted_new(PyObject *object, const char *name) {
    static const hri_ctype anything = {.kind = HRI_KIND_VOID};
    hrpy_counted *self = PyMem_Calloc(1, sizeof *self);
    if (!self)
        return (hrpy_counted *)PyErr_NoMemory();
    hrpy_running *owner = self->owner = hrpy_running_now;
    memcpy(self->name, name, strnlen(name, sizeof self->name - 1));
    self->object = Py_NewRef(object);
    self->array.name = self->name;
    self->array.target = &anything;
    self->shown.references = 1;
    self->shown.is_tensor = PyObject_TypeCheck(object, hrpy_pytorch.tensor_type);
    if (self->shown.is_tensor && read_tensor(self) < 0) {
        destroy(self);
        return NULL;
    }
    insert(self, !owner ? &kept : self->shown.is_tensor ? owner->call.last_array : &owner->objects);
    if (owner && self->shown.is_tensor)
        owner->call.last_array = &self->array.next;
    return self;
}

/* For a handle whose pointer was taken, as it leaves its call. */
static void tell_watcher(const hrpy_counted *handle) {
    PyObject *type, *value, *traceback;
    if (!handle->owner || !handle->owner->watcher || !handle->shown.data)
        return;
    PyErr_Fetch(&type, &value, &traceback);
    PyObject *answer =
        PyObject_CallMethod(handle->owner->watcher, "pointer", "Ki",
                            (unsigned long long)handle->shown.data, handle->array.gpu == HRI_HOST);
    if (!answer && PyErr_ExceptionMatches(PyExc_KeyboardInterrupt))
        PyErr_SetInterrupt();
    Py_XDECREF(answer);
    PyErr_Restore(type, value, traceback);
}

void hrpy_counted_release(hr_ext_handle *shown) {
    hrpy_counted *self = (hrpy_counted *)shown;
    if (!Py_IsInitialized()) /* A static variable is going, after Python. */
        return;
    PyGILState_STATE state = PyGILState_Ensure();
    if (self->owner && shown->uses & HR_EXT_TOOK_POINTER) {
        self->owner->may_have_written = true;
        tell_watcher(self);
    }
    if (self->owner && self->owner != hrpy_running_now) {
        /* That call reads its list without the GIL, so it frees the handle itself. */
        Py_CLEAR(self->object);
    } else if (self->owner && !shown->is_contiguous && shown->uses == HR_EXT_TOOK_POINTER) {
        /* Its strides are checked when the call returns. Another tensor may get its address. */
        self->array.begin = self->array.end = NULL;
        Py_CLEAR(self->object);
    } else {
        take_out(self);
        destroy(self);
    }
    PyGILState_Release(state);
}

int hrpy_counted_outdate(const hrpy_running *running) {
    while (kept) {
        hrpy_counted *each = hrpy_counted_at(kept);
        unlist(each);
        __atomic_store_n(&each->shown.is_stale, each->shown.is_tensor, __ATOMIC_RELAXED);
    }
    for (hri_call_array *array = running ? running->call.arrays : NULL; array;) {
        hrpy_counted *each = hrpy_counted_at(array);
        /* Python may run, and let another thread drop its last reference. */
        const bool is_live = __atomic_fetch_add(&each->shown.references, 1, __ATOMIC_ACQ_REL) > 0;
        const int result = is_live ? read_tensor(each) : 0;
        array = array->next;
        if (__atomic_sub_fetch(&each->shown.references, 1, __ATOMIC_ACQ_REL) == 0 && is_live)
            hrpy_counted_release(&each->shown);
        if (result < 0)
            return -1;
    }
    return 0;
}

void hrpy_counted_refresh(hr_ext_handle *shown) {
    hrpy_counted *self = (hrpy_counted *)shown;
    if (!Py_IsInitialized())
        return;
    PyGILState_STATE state = PyGILState_Ensure();
    if (shown->is_stale &&
        read_tensor(self) < 0) { /* Only code that takes its pointer need fail. */
        if (PyErr_ExceptionMatches(PyExc_KeyboardInterrupt))
            PyErr_SetInterrupt();
        PyErr_Clear();
        shown->data = NULL;
    }
    if (shown->is_stale) { /* unless another thread came first */
        insert(self, &kept);
        __atomic_store_n(&shown->is_stale, false, __ATOMIC_RELEASE);
    }
    PyGILState_Release(state);
}

static void end_list(hri_call_array **first, bool abandoned) {
    while (*first) {
        hrpy_counted *each = hrpy_counted_at(*first);
        if (each->object && each->shown.uses & HR_EXT_TOOK_POINTER)
            tell_watcher(each);
        unlist(each);
        each->owner = NULL;
        if (!each->object) {
            destroy(each);
        } else if (!abandoned || each->is_static) {
            insert(each, &kept);
        } else { /* Something may yet hold the handle, so that stays, as an undefined tensor. */
            each->shown = (hr_ext_handle){.references = each->shown.references};
            Py_CLEAR(each->object);
        }
    }
}

void hrpy_counted_end(hrpy_running *running, bool abandoned) {
    if (abandoned)
        hrpy_find_statics(running);
    end_list(&running->call.arrays, abandoned);
    end_list(&running->objects, abandoned);
}
