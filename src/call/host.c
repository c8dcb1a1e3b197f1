#include "call/host.h"

#include "call/arrays.h"
#include "call/tables.h"
#include "cuda/driver.h"
#include "fault/checked.h"
#include "fault/guard/guard.h"

static _Thread_local hri_frame *current;

hri_frame *hri_frame_current(void) {
    return current;
}

static void report_exception(const char *type, const char *what) {
    hri_outcome_note(&current->outcome, HRI_FAIL(HR_ERROR_LIBRARY, "C++ threw %s%s%s", type,
                                                 *what ? ": " : ".", what));
}

/* An exit or a fault often follows from an earlier failure, which the record must not hide. */
static void add_circumstances(hri_frame *frame, const hri_host_function *function) {
    const int record = frame->call->fault_record;
    hri_outcome_note(&frame->outcome, hri_sticky_or(HR_OK));
    if (hri_outcome_failed(&frame->outcome))
        hri_fault_add_remark(record, "Before that: ", frame->outcome.message);
    if (hri_watched_check(function->library) != HR_OK)
        hri_fault_add_remark(record, "It held a lock, so further calls of this code are refused.",
                             "");
}

/* The one place where the user's host code runs. */
static void invoke(hri_frame *frame, const hri_host_function *function) {
    frame->outer = current;
    current = frame;
    hr_status status = hri_guard_run(frame->call, function, report_exception);
    current = frame->outer;
    if (frame->call->fault_record >= 0)
        add_circumstances(frame, function);
    hri_outcome_note(&frame->outcome, status);
    if (!hri_outcome_failed(&frame->outcome))
        return;
    /* The next call's error check would take a leftover error for its own. */
    if (frame->program && frame->program->shim.clear_error)
        frame->program->shim.clear_error();
    hri_watched_clear_cuda_error(function->library);
}

static bool takes_stream(const hri_signature *signature) {
    for (size_t i = 0; i < signature->count; i++)
        if (signature->parameters[i].type->kind == HRI_KIND_STREAM)
            return true;
    return false;
}

/* The callee may have queued a copy to or from such an array. */
static bool may_have_pinned_array(const hri_call *call) {
    for (const hri_call_array *array = call->arrays; array; array = array->next)
        if (array->gpu == HRI_HOST && hri_streams_at(call->gpu)->may_be_pinned(array->begin))
            return true;
    return false;
}

static bool orders_default_stream(const hri_frame *frame) {
    return !frame->capturing && hri_may_use_default_stream(frame->call, frame->program);
}

static hr_status before(hri_frame *frame, const hri_scope *scope) {
    hri_call *call = frame->call;
    const hri_streams *streams = frame->device->streams;
    HRI_TRY(streams->is_capturing(call->gpu, call->stream, &frame->capturing));
    if (frame->capturing && !call->rules && !takes_stream(call->signature))
        return HRI_REFUSE("A host function cannot be captured in a CUDA graph unless it takes the "
                          "stream. Give it a cudaStream_t parameter and launch on that, or launch "
                          "its kernels from Python.");
    HRI_TRY(hri_tables_upload(call));
    if (frame->program)
        HRI_TRY(frame->device->lend_variables(scope, frame->program));
    return orders_default_stream(frame)
               ? streams->follow(call->gpu, HRI_LEGACY_STREAM, call->stream)
               : HR_OK;
}

static hr_status after(const hri_frame *frame) {
    const hri_call *call = frame->call;
    const hri_streams *streams = frame->device->streams;
    if (orders_default_stream(frame))
        HRI_TRY(streams->follow(call->gpu, call->stream, HRI_LEGACY_STREAM));
    if (!frame->capturing && may_have_pinned_array(call))
        HRI_TRY(streams->drain(call->gpu, call->stream));
    return HR_OK;
}

static void invoke_on_gpu(hri_frame *frame, const hri_host_function *function) {
    const hri_device *device = frame->device;
    hri_scope scope;
    hri_outcome_note(&frame->outcome, device->enter(&frame->call->gpu, &scope));
    if (hri_outcome_failed(&frame->outcome))
        return;
    hri_outcome_note(&frame->outcome, before(frame, &scope));
    if (!hri_outcome_failed(&frame->outcome)) {
        const char *name = frame->call->signature->name;
        device->streams->note_launch(name);
        invoke(frame, function);
        if (frame->call->checked) /* before any other call can meet its fault */
            hri_outcome_note(&frame->outcome, device->streams->settle(frame->call->stream, name));
        hri_outcome_note(&frame->outcome, after(frame));
    }
    hri_tables_free(frame->call);
    device->leave(&scope);
}

static hr_status choose_device(hri_call *call, const hri_program *program) {
    if (hri_program_is_for_cpu(program))
        return hri_call_place_on_cpu(call);
    bool borrows = program && program->borrowed_count > 0;
    if (call->gpu == HRI_UNCHOSEN &&
        (hri_tables_need_gpu(call) || (borrows && hri_cuda_start() == HR_OK)))
        HRI_TRY(hri_gpu_find_current(&call->gpu));
    if (call->gpu == HRI_UNCHOSEN)
        call->gpu = HRI_HOST;
    return HR_OK;
}

hr_status hri_host_call(hri_call *call, const hri_host_function *function) {
    hri_frame frame;
    memset(&frame, 0, offsetof(hri_frame, outcome.message));
    frame.call = call;
    frame.program = function->program;
    frame.host_memory_gpu = HRI_HOST;
    frame.device = frame.program ? frame.program->device : &hri_cuda_device;
    HRI_TRY(choose_device(call, frame.program));
    if (call->checked)
        HRI_TRY(hri_checked_begin(call));
    if (call->gpu == HRI_HOST)
        invoke(&frame, function);
    else
        invoke_on_gpu(&frame, function);
    if (frame.host_memory_gpu != HRI_HOST && !frame.capturing)
        hri_outcome_note(&frame.outcome, frame.device->streams->drain_all(frame.host_memory_gpu));
    return hri_checked_end(call, hri_outcome_result(&frame.outcome));
}
