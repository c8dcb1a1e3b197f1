// Host functions that cover the argument rules. The host compiler builds it.
#include <complex>
#include <cstdint>
#include <cstring>
#include <stdexcept>
#include <string>

#define ECHO(type, name)           \
    type echo_##name(type value) { \
        return value;              \
    }
ECHO(bool, bool)
ECHO(int8_t, int8)
ECHO(uint8_t, uint8)
ECHO(int16_t, int16)
ECHO(uint16_t, uint16)
ECHO(int32_t, int32)
ECHO(uint32_t, uint32)
ECHO(int64_t, int64)
ECHO(size_t, uint64)
ECHO(float, float32)
ECHO(double, float64)
ECHO(std::complex<float>, complex64)
ECHO(std::complex<double>, complex128)

struct __half {
    unsigned short bits;
};
struct __nv_bfloat16 {
    unsigned short bits;
};
ECHO(__half, float16)
ECHO(__nv_bfloat16, bfloat16)

enum class Colour : uint8_t { Red, Blue = 200 };
ECHO(Colour, colour)

struct Mixed {
    char tag;
    float weight;
    double total;
};
struct Large {
    Mixed parts[2];
    alignas(16) int grid[2][2];
};
struct __attribute__((packed)) Packed {
    char tag;
    int count;
};
struct Derived : Mixed {
    int extra;
};
ECHO(Mixed, mixed)
ECHO(Large, large)
ECHO(Packed, packed)
ECHO(Derived, derived)

struct Span {
    const double *data;
    size_t count;
};

double sum(const double *x, size_t n) {
    double total = 0;
    for (size_t i = 0; i < n; i++)
        total += x[i];
    return total;
}

double sum_span(Span span) {
    return sum(span.data, span.count);
}

double sum_rows(const double **rows, int count, int n) {
    return count ? sum(rows[0], n) + sum_rows(rows + 1, count - 1, n) : 0;
}

double sum_mixed(const Mixed *items, int n) {
    return n ? items->weight + items->total + sum_mixed(items + 1, n - 1) : 0;
}

double by_reference(const Mixed &item, const double &factor) {
    return item.total * factor;
}

void copy(double *from, double *to, int n) {
    memcpy(to, from, n * sizeof(double));
}

void divide(int a, int b, int *quotient, int &remainder) {
    *quotient = a / b;
    remainder = a % b;
}

uintptr_t where(const void *pointer) {
    return (uintptr_t)pointer;
}

const char *skip(const char *text, int count) {
    return text ? text + count : nullptr;
}

struct Counter;
struct Other;
void open_counter(Counter **handle, long start) {
    *handle = (Counter *)new long(start);
}
long close_counter(Counter *handle) {
    long value = *(long *)handle;
    delete (long *)handle;
    return value;
}
Other *other() {
    return (Other *)16;
}

double many(int a, double b, int c, float d, long e, double f, short g, double h, int i, double j,
            int k, double l, int m, double n, int o, double p, int q, float r) {
    return a + b + c + d + (double)e + f + g + h + i + j + k + l + m + n + o + p + 100 * q +
           1000 * r;
}

void fail(int how) {
    if (how == 0)
        throw std::out_of_range("index 7 of 3");
    throw how;
}

namespace outer::inner {
const char *which(bool) {
    return "bool";
}
const char *which(int) {
    return "int";
}
const char *which(long) {
    return "long";
}
const char *which(float) {
    return "float";
}
const char *which(double) {
    return "double";
}
const char *which(const float *) {
    return "float *";
}
const char *which(int, int) {
    return "two";
}
} // namespace outer::inner

template <typename T> static T largest(const T *x, int n, T floor) {
    return n ? largest(x + 1, n - 1, *x > floor ? *x : floor) : floor;
}

template <typename T> T add(T a, T b) {
    return a + b;
}

struct Owner {
    int *data;
    ~Owner() {}
    int method();
};
int Owner::method() {
    return 0;
}
void takes_string(std::string) {} // NOLINT(performance-unnecessary-value-param)
void takes_owner(Owner) {}        // NOLINT(performance-unnecessary-value-param)
void takes_long_double(long double) {}
void takes_anything(int, ...) {}
