// Static and inline functions, default arguments, constants, globals and unions.
#include <stdint.h>
#include <string.h>

#include <string>

#define SMALL_HELPER static inline
#define WIDTH (4 * 8)

struct Point {
    float x, y;
};
enum class Mode { Slow, Fast };

constexpr int TILE = WIDTH / 2, HALF_TILE = TILE / 2;
constexpr uint64_t LARGE = ~0ull;
const double RATE = 1.0 / 8;
constexpr Point ORIGIN{1, 2};
static const int PRIMES[] = {2, 3, 5};
constexpr char TITLE[] = "members";
const char *const AUTHOR = "nobody";
int counter = 3;
static float weights[2][3], bias = 0.5f;
const float *source;
thread_local int per_thread;
static std::string label = "not plain";

namespace physics {
constexpr float GRAVITY = 9.5f;
inline float fall(float seconds, float pull = GRAVITY * 2) {
    return seconds * pull;
}
namespace {
int hidden(int x) {
    return x + 1;
}
} // namespace
} // namespace physics

static int twice(int x) {
    return 2 * x;
}
static double twice(double x) {
    return 2 * x + 0.25;
}
SMALL_HELPER int by_macro(int (*step)(int value), int start = 7) {
    return step ? step(start) : start;
}
constexpr int square(int x) {
    return x * x;
}
#ifdef NEVER_DEFINED
static int absent(int x) {
    return x;
}
constexpr int ABSENT = 1;
#endif

static int (*chosen)(int) = twice;

int bump() {
    return ++counter;
}
float weighted() {
    return weights[1][2] + bias + (source ? source[0] : 0);
}

class Math {
    static int secret() {
        return 1;
    }
    static int other_secret();

  public:
    static constexpr int BASE = 10;
    static const int OLD_STYLE = 11;
    static int calls;
    static int add(int a, int b = BASE + 1) {
        return ++calls, a + b + secret() - other_secret();
    }
    static int outside(int a, int b = 4);
    template <class T> static void fill(T *out, T value = 9) {
        *out = value;
    }
    int method() {
        return 0;
    }
    int other_method();
    struct Inner {
        static int depth() {
            return 2;
        }
    };
};
int Math::calls;
int Math::other_secret() {
    return 1;
}
int Math::outside(int a, int b) {
    return a - b;
}
int Math::other_method() {
    return 0;
}

double mixed(int n, double a = 0.1f, Mode mode = Mode::Fast, const char *name = "a, b",
             Point p = {3, 4}, const float *extra = nullptr, unsigned mask = -1, int bits = 1 << 4,
             const Point &q = ORIGIN);
double mixed(int n, double a, Mode mode, const char *text, Point p, const float *extra,
             unsigned mask, int bits, const Point &q) {
    return n + a + (int)mode + (int)strlen(text) + p.y + (extra ? *extra : 0) + mask + bits + q.y;
}
int changing(int a = counter, int b = 2) {
    return a + b;
}
int either(int a, int b = 1) {
    return a + b;
}
int either(double a) {
    return (int)a;
}
int either(double a, double b = 100) {
    return (int)(a + b);
}
int qualified(const int *, int b = 1) {
    return b;
}
int qualified(int *, int b = 2) {
    return b;
}
enum Flag { Read = 1, Write = 2 };
int flagged(Flag flags = Flag(Flag::Read | Flag::Write),
            Mode mode = true ? Mode::Slow : Mode::Fast) {
    return flags + 10 * (int)mode;
}
int either(const char *a, int b = 2) {
    return (int)strlen(a) + b;
}

template <class T> struct alignas(16) Padded { T value; };
template <class T, int STEP, bool DOWN = false> void ramp(T *out, int n = 3) {
    for (int i = 0; i < n; i++)
        out[i] = (DOWN ? -STEP : STEP) * i;
}

struct Colour {
    union {
        float x, r;
    };
    union {
        float y, g;
    };
    union {
        float z, b;
    };
};
union Bits {
    float real;
    uint32_t whole;
};
struct Resource {
    int kind;
    union {
        struct {
            const float *data;
            int count;
        } linear;
        const int *table;
        double constant;
    };
};
struct Pair {
    union {
        float floats[2];
        double wide;
    };
    float tail;
};
float brightest(const Colour *colours, int n) {
    return colours[n - 1].b;
}
Colour swapped(Colour c) {
    return {{c.z}, {c.y}, {c.x}};
}
Bits negated(Bits bits) {
    return bits.whole ^= 1u << 31, bits;
}
double resolve(const Resource *r) {
    return r->kind == 0   ? r->linear.data[r->linear.count - 1]
           : r->kind == 1 ? *r->table
                          : r->constant;
}
double widened(Pair pair, double more) {
    return pair.wide + pair.tail + more;
}
