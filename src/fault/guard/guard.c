#include "fault/guard/guard.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "cpu/machine/signals.h"
#include "fault/guard/recovery.h"

static const int signals[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGABRT};

static bool installed;
static struct sigaction own_action, earlier_actions[NSIG];

/* One thread at a time examines a fault, and owns what follows. Meanwhile no guard goes away. */
static atomic_long examiner;
static sigjmp_buf abandon;
static hri_fault fault;

static void wait_for_examiner(void) {
    while (examiner)
        nanosleep(&(struct timespec){.tv_nsec = 100000}, NULL);
}

static void become_examiner(long thread) {
    while (!atomic_compare_exchange_strong(&examiner, &(long){0}, thread))
        wait_for_examiner();
}

static void forget_examiner(void) {
    examiner = 0;
}

static hri_guard *own_guard(void) {
    const hri_watch *own = hri_watch_own();
    return own ? own->guard : NULL;
}

hri_holds *hri_guard_holds(void) {
    hri_guard *guard = own_guard();
    return guard ? &guard->holds : NULL;
}

/* Code often prints its reason just before it stops. */
static void flush_output(void) {
    if (ftrylockfile(stdout) == 0) {
        fflush(stdout);
        funlockfile(stdout);
    }
}

static void report_fatal(hri_incident incident, const char *obstacle) {
    if (sigsetjmp(abandon, 1) == 0)
        flush_output();
    if (sigsetjmp(abandon, 1) != 0)
        return;
    hri_fault_hide_own_frames(&fault, false);
    hri_report_fatal_fault(&incident, obstacle);
}

/* `is_final` says that the process is sure to end. Then any call is named, unless Python code that
 * has nothing to do with it is to blame. */
static void report_if_from_a_call(const hri_ending *ending, bool is_final) {
    const hri_watch *own = hri_watch_own(), *found = NULL;
    const bool is_native = is_final && !hri_fault_is_under_python(&fault);
    const hri_guard *guard = NULL;
    for (const hri_watch *each = hri_watch_first(); each; each = each->next) {
        const hri_guard *running = each->guard;
        const bool started_it = running && own && own->crew && own->crew == running->crew;
        if (running &&
            ((is_native && (started_it || !found)) || hri_fault_is_workers(&fault, running))) {
            found = each;
            guard = running;
        }
        if (started_it && guard == running)
            break;
    }
    if (found)
        report_fatal((hri_incident){found->name, guard->call, &fault, ending},
                     "on another thread than the call's");
}

/* Whether this thread's guard should take `fault`. `known` is an obstacle, or NULL. */
static bool examine(const hri_ending *ending, const void *context, const char *known,
                    bool is_final) {
    if (sigsetjmp(abandon, 1) != 0)
        return false;
    hri_guard *own = own_guard();
    if (!own) {
        report_if_from_a_call(ending, is_final);
        return false;
    }
    hri_incident incident = {hri_watch_own()->name, NULL, &fault, ending};
    if (own->self != own) {
        report_fatal(incident, "after an overrun of the stack");
        return false;
    }
    incident.call = own->call;
    const char *obstacle = known ? known : hri_recovery_obstacle(&fault, context, own);
    if (obstacle) {
        report_fatal(incident, obstacle);
        return false;
    }
    hri_fault_hide_own_frames(&fault, false);
    own->call->fault_record = hri_fault_record(&incident, "");
    hri_holds_forget(&own->holds, fault.stack_pointer, (uintptr_t)own);
    return true;
}

static bool examine_signal(const siginfo_t *info, void *context) {
    hri_fault_read(&fault, info, context);
    const uintptr_t interrupted = fault.frames[0];
    if (sigsetjmp(abandon, 1) == 0)
        hri_fault_unwind(&fault, context);
    else
        hri_fault_rewind(&fault, context);
    /* A sent signal stands for a fault only if a later handler has raised it again. */
    if (fault.code <= 0 && fault.frames[0] == interrupted && fault.signal != SIGABRT)
        return false;
    const bool is_final = hri_handler_is_final(&earlier_actions[fault.signal]);
    if (!hri_fault_is_in_generated_code(&fault))
        return examine(NULL, context, NULL, is_final);
    return is_final && examine(NULL, context, "in code that belongs to no library", true);
}

static void end(const hri_ending *ending, const char *obstacle) {
    const long thread = syscall(SYS_gettid);
    if (examiner == thread || !hri_watch_any_call())
        return;
    become_examiner(thread);
    if (sigsetjmp(abandon, 1) == 0)
        hri_fault_read_here(&fault);
    hri_fault_hide_own_frames(&fault, true);
    const bool recovers = examine(ending, NULL, obstacle, true);
    examiner = 0;
    if (recovers)
        siglongjmp(own_guard()->landing, HR_ERROR_ABORT);
}

void hri_guard_end(const hri_ending *ending) {
    end(ending, NULL);
}

/* For an exit that no stand-in saw. It has gone too far to be undone. */
static void report_exit(int status, void *unused) {
    (void)unused;
    char deed[32];
    snprintf(deed, sizeof deed, "called exit(%d)", status);
    end(&(hri_ending){.deed = deed}, "in a library that was being loaded, or that is not watched");
}

/* Does what the kernel would have done without this handler. */
static void pass_on(int signal, siginfo_t *info, void *context) {
    const struct sigaction earlier = earlier_actions[signal];
    const bool sent = info->si_code <= 0;
    if (earlier.sa_handler == SIG_IGN && sent)
        return;
    if (earlier.sa_handler == SIG_DFL || earlier.sa_handler == SIG_IGN) {
        sigaction(signal, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
        if (sent || signal == SIGTRAP) /* A fault repeats by itself. */
            raise(signal);
        return;
    }
    if (earlier.sa_flags & SA_RESETHAND)
        earlier_actions[signal].sa_handler = SIG_DFL;
    sigset_t blocked = earlier.sa_mask;
    if (!(earlier.sa_flags & SA_NODEFER))
        sigaddset(&blocked, signal);
    pthread_sigmask(SIG_BLOCK, &blocked, NULL);
    if (earlier.sa_flags & SA_SIGINFO)
        earlier.sa_sigaction(signal, info, context);
    else
        earlier.sa_handler(signal);
}

static void handle(int signal, siginfo_t *info, void *context) {
    const int error = errno;
    const long thread = syscall(SYS_gettid);
    if (examiner == thread && info->si_code > 0) /* It has read damaged state. */
        siglongjmp(abandon, 1);
    if ((signal == SIGSEGV || signal == SIGBUS) &&
        (info->si_code > 0 || info->si_code == SI_TKILL) && hri_cpu_is_in_kernel()) {
        hri_fault_restore(context);
        hri_cpu_abandon_kernel(info->si_code > 0 ? info->si_addr : NULL);
    }
    if (examiner != thread && (info->si_code > 0 || info->si_code == SI_TKILL) &&
        hri_watch_any_call()) {
        become_examiner(thread);
        const bool recovers = examine_signal(info, context);
        examiner = 0;
        if (recovers) {
            hri_fault_restore(context);
            siglongjmp(own_guard()->landing, signal == SIGSEGV || signal == SIGBUS
                                                 ? HR_ERROR_MEMORY_FAULT
                                                 : HR_ERROR_ABORT);
        }
    }
    errno = error;
    pass_on(signal, info, context);
}

static void claim(int signal, bool first) {
    struct sigaction present;
    /* A later handler passes faults here, so going in front of it would make a loop. */
    if (sigaction(signal, NULL, &present) == 0 && (first || present.sa_handler == SIG_DFL)) {
        earlier_actions[signal] = present;
        sigaction(signal, &own_action, NULL);
    }
}

static hr_status refuse_set_up(void) {
    return HRI_FAIL(HR_ERROR_HOST_MEMORY, "The fault guard could not be set up: the process is "
                                          "out of memory or of thread-specific keys.");
}

hr_status hri_guard_install(void) {
    const bool first = !installed;
    if (first) {
        if (!hri_watch_prepare())
            return refuse_set_up();
        pthread_atfork(NULL, NULL, forget_examiner);
        on_exit(report_exit, NULL);
        own_action = hri_fault_action(handle);
    }
    for (size_t i = 0; i < sizeof signals / sizeof *signals; i++)
        claim(signals[i], first);
    installed = true;
    return HR_OK;
}

/* Locks are released even so, or else other threads and the library's destructors would hang. */
static hr_status clean_up(hri_guard *guard, const hri_host_function *function,
                          hri_exception_report *report, hr_status status) {
    const char *name = guard->call->signature->name;
    if (hri_holds_include(&guard->holds, HRI_HOLD_CATCH))
        function->trampoline(NULL, NULL, NULL, report);
    hri_watched_spoil_holders(function->library, name, &guard->holds);
    hri_holds_undo(&guard->holds);
    fflush(stdout);
    fflush(stderr);
    if (status == HR_ERROR_ABORT)
        return HRI_FAIL(status, "It tried to end the process.");
    return HRI_FAIL(status, "%s made an invalid memory access. Check its pointers and indices.",
                    name);
}

hr_status hri_guard_run(hri_call *call, const hri_host_function *function,
                        hri_exception_report *report) {
    HRI_TRY(hri_watched_check(function->library));
    hri_watch *const volatile own = hri_watch_take();
    if (!own)
        return refuse_set_up();
    const char *const volatile outer_name = own->name;
    hri_guard guard;
    guard.self = &guard;
    guard.outer = own->guard;
    guard.call = call;
    guard.function = (uintptr_t)function->address;
    guard.library = function->library;
    guard.caller = (uintptr_t)__builtin_return_address(0);
    guard.crew = guard.holds.count = guard.holds.untracked = 0;
    volatile hr_status status = HR_OK;
    switch (sigsetjmp(guard.landing, 0)) { /* Saving the signal mask would be a system call. */
    case HR_OK:
        own->name = call->signature->name;
        atomic_store_explicit(&own->guard, &guard, memory_order_release);
        function->trampoline(function->address, call->values, call->result, report);
        break;
    case HR_ERROR_ABORT:
        status = HR_ERROR_ABORT;
        break;
    default:
        status = HR_ERROR_MEMORY_FAULT;
    }
    own->guard = guard.outer;
    wait_for_examiner();
    own->name = outer_name;
    if (status != HR_OK)
        return clean_up(&guard, function, report, status);
    return hri_watched_check(function->library); /* Another thread may have spoiled it meanwhile. */
}
