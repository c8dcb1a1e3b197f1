#include "cpu/machine/print.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "cpu/machine/stop.h"

#define MOST_HELD_BYTES (8 << 20)

typedef struct hri_line {
    uint64_t block;
    size_t order, length;
    char *text;
} hri_line;

typedef struct printer {
    hri_worker *worker;
    const char *arguments;
    size_t taken, length;
    int count;
} printer;

static __attribute__((format(printf, 2, 3))) void append(printer *p, const char *format, ...) {
    hri_worker *worker = p->worker;
    for (size_t length = p->length;;) {
        if (length >= worker->text_room) {
            const size_t room = 2 * length + 256;
            worker->text = hri_worker_need(worker, realloc(worker->text, room), room);
            worker->text_room = room;
        }
        va_list values;
        va_start(values, format);
        /* NOLINTBEGIN(clang-analyzer-valist.Uninitialized): it misses the va_start */
        const int added =
            vsnprintf(worker->text + p->length, worker->text_room - p->length, format, values);
        /* NOLINTEND(clang-analyzer-valist.Uninitialized) */
        va_end(values);
        length = p->length + (size_t)hri_max(added, 0);
        if (length < worker->text_room) {
            p->length = length;
            return;
        }
    }
}

/* Each argument is aligned to its size. */
static uint64_t take(printer *p, size_t bytes) {
    uint64_t value = 0;
    p->taken = (p->taken + bytes - 1) / bytes * bytes + bytes;
    p->count++;
    memcpy(&value, p->arguments + p->taken - bytes, bytes);
    return value;
}

/* A width or a precision. */
static int number(printer *p, const char **at) {
    if (**at == '*') {
        ++*at;
        return (int)take(p, 4);
    }
    int value = 0;
    for (; **at >= '0' && **at <= '9'; ++*at)
        value = (int)hri_min(value * INT64_C(10) + (**at - '0'), 1 << 20);
    return value;
}

/* Prints the conversion at `start`, and gives its end. One that is unknown stays as it is. */
static const char *convert(printer *p, const char *start) {
    const char *flags = start + 1, *at = flags + strspn(flags, "#0 +-");
    const int flag_count = (int)hri_min(at - flags, 8), width = number(p, &at);
    const int precision = *at == '.' ? (at++, number(p, &at)) : -1;
    const char *size = at;
    at += strspn(at, "hlzjt");
    const char kind = *at;
    const bool is_integer = kind && strchr("diouxX", kind), is_long = at > size && *size != 'h';
    char spec[24];
    snprintf(spec, sizeof spec, "%%%.*s*.*%.*s%c", flag_count, flags,
             is_integer ? (int)hri_min(at - size, 2) : 0, is_long ? "l" : size, kind);
    if (kind == '%') {
        append(p, "%%");
    } else if (is_integer && is_long) {
        append(p, spec, width, precision, take(p, 8));
    } else if (is_integer || kind == 'c') {
        append(p, spec, width, precision, (int)take(p, 4));
    } else if (kind == 's' || kind == 'p') {
        append(p, spec, width, precision, (char *)take(p, 8));
    } else if (kind && strchr("aAeEfFgG", kind)) {
        double value;
        memcpy(&value, &(uint64_t){take(p, 8)}, sizeof value);
        append(p, spec, width, precision, value);
    } else {
        append(p, "%.*s", (int)(at - start) + (kind != 0), start);
    }
    return at + (kind != 0);
}

static int compare(const void *one, const void *other) {
    const hri_line *a = one, *b = other;
    return a->block != b->block ? (a->block > b->block ? 1 : -1)
                                : (a->order > b->order) - (a->order < b->order);
}

void hri_print_flush(hri_run *run) {
    if (!run->lines)
        return;
    qsort(run->lines, run->line_count, sizeof *run->lines, compare);
    for (size_t i = 0; i < run->line_count; i++) {
        fwrite(run->lines[i].text, 1, run->lines[i].length, stdout);
        free(run->lines[i].text);
    }
    fflush(stdout);
    free(run->lines);
    run->lines = NULL;
    run->line_count = run->line_room = run->printed_bytes = 0;
}

static bool hold(hri_run *run, hri_line line) {
    if (run->line_count == run->line_room) {
        const size_t room = 2 * run->line_room + 64;
        hri_line *lines = realloc(run->lines, room * sizeof *lines);
        if (!lines)
            return false;
        run->lines = lines;
        run->line_room = room;
    }
    line.order = run->line_count;
    run->lines[run->line_count++] = line;
    run->printed_bytes += line.length + sizeof line;
    if (run->printed_bytes > MOST_HELD_BYTES)
        hri_print_flush(run);
    return true;
}

int hri_print(hr_thread *thread, const char *format, const char *arguments) {
    if (!format)
        return -1;
    const hri_block *block = hri_block_of(thread);
    hri_worker *worker = block->worker;
    printer p = {.worker = worker, .arguments = arguments};
    do {
        const size_t plain = strcspn(format, "%");
        append(&p, "%.*s", (int)plain, format);
        format = format[plain] ? convert(&p, format + plain) : format + plain;
    } while (*format);
    char *text = hri_worker_need(worker, malloc(p.length + 1), p.length + 1);
    memcpy(text, worker->text, p.length);
    pthread_mutex_lock(&worker->run->lock);
    const bool is_held = hold(worker->run, (hri_line){block->number, 0, p.length, text});
    pthread_mutex_unlock(&worker->run->lock);
    if (!is_held) {
        free(text);
        hri_worker_need(worker, NULL, sizeof(hri_line));
    }
    return p.count;
}
