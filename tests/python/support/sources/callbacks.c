#include "callbacks.h"

#include <pthread.h>
#include <stdlib.h>

int visits;
const int limits[3] = {1, 2, 3};
const char banner[] = "callbacks";
const char *motto = "call me";
int (*hook)(int);

double visit(visitor each, int count) {
    double sum = 0;
    for (int i = 0; i < count; i++, visits++)
        sum += each(&(record){i, 0.5}, "name", 2);
    return sum;
}

void set_hook(int (*function)(int)) {
    hook = function;
}

int run_hook(int value) {
    return hook(value);
}

static void *work(void *value) {
    *(int *)value = hook(*(int *)value);
    return NULL;
}

int run_hook_on_a_thread(int value) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, work, &value) == 0)
        pthread_join(thread, NULL);
    return value;
}

int run_table(const table *steps) {
    return steps->step(steps->start);
}

int by_value(int (*function)(record)) {
    return function((record){4, 0});
}

float *numbers(int count) {
    float *values = calloc((size_t)count, sizeof *values);
    for (int i = 0; values && i < count; i++)
        values[i] = (float)i;
    return values;
}

const float *middle(const float *values) {
    return values + 2;
}

void numbers_free(void *numbers) {
    free(numbers);
}
