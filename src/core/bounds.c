#include "core/bounds.h"

#include <pthread.h>
#include <stdlib.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static hri_report *reports;
static size_t unknown; /* these need no memory, so that none is ever lost */
static atomic_size_t count;
static _Thread_local char this_thread;

static void forget(void) {
    lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    reports = NULL;
    count = unknown = 0;
}

__attribute__((constructor)) static void forget_in_children(void) {
    pthread_atfork(NULL, NULL, forget);
}

static void keep(hri_report *report) {
    pthread_mutex_lock(&lock);
    hri_report **at = &reports;
    while (report && *at && (*at)->failure.rank > report->failure.rank)
        at = &(*at)->next;
    if (report) {
        report->next = *at;
        *at = report;
    }
    unknown += !report;
    count++;
    pthread_mutex_unlock(&lock);
}

void hri_reports_add(const hri_checks *checks, const hri_record *record, bool is_own) {
    if (record->best == 0)
        return;
    const hri_failure *best = record->slots;
    for (int i = 1; i < HRI_REPORT_SLOTS && (uint64_t)i < record->slots_taken; i++)
        best = record->slots[i].rank > best->rank ? &record->slots[i] : best;
    hri_report *report = record->slots_taken ? malloc(sizeof *report) : NULL;
    if (report)
        *report = (hri_report){NULL, checks, is_own ? &this_thread : NULL, *best};
    keep(report);
}

void hri_reports_add_unknown(void) {
    keep(NULL);
}

bool hri_reports_kept(void) {
    return atomic_load_explicit(&count, memory_order_relaxed) > 0;
}

bool hri_reports_take(hri_report *report) {
    pthread_mutex_lock(&lock);
    hri_report **at = &reports;
    while (*at && (*at)->thread && (*at)->thread != &this_thread)
        at = &(*at)->next;
    hri_report *found = *at;
    const bool has_one = found || unknown > 0;
    *report = found ? *found : (hri_report){0};
    if (found)
        *at = found->next;
    else if (has_one)
        unknown--;
    count -= has_one;
    pthread_mutex_unlock(&lock);
    free(found);
    return has_one;
}
