/* c10's exceptions, and the macros that check, assert and warn. */
#pragma once

#include <handrail/abi.h>
#include <handrail/macros.h>

#include <cassert>
#include <exception>
#include <optional>
#include <sstream>
#include <string>
#include <type_traits>
#include <utility>

namespace c10 {

struct SourceLocation {
    const char *function, *file;
    uint32_t line;
};

class Error : public std::exception {
  public:
    Error(std::string message) : message_(std::move(message)) {}
    Error(SourceLocation, std::string message) : message_(std::move(message)) {}

    const std::string &msg() const {
        return message_;
    }
    const char *what() const noexcept override {
        return message_.c_str();
    }
    const char *what_without_backtrace() const noexcept {
        return what();
    }
    virtual const char *python_type() const {
        return "RuntimeError";
    }

  private:
    std::string message_;
};

#define HR_LIGHT_ERROR(Name)                       \
    struct Name : Error {                          \
        using Error::Error;                        \
        const char *python_type() const override { \
            return #Name;                          \
        }                                          \
    };
HR_LIGHT_ERROR(IndexError)
HR_LIGHT_ERROR(ValueError)
HR_LIGHT_ERROR(TypeError)
HR_LIGHT_ERROR(NotImplementedError)
#undef HR_LIGHT_ERROR

struct OutOfMemoryError : Error {
    using Error::Error;
};

} // namespace c10

namespace handrail::light {

/* Stands for the exception of the last call to Python that failed. */
template <class Base> struct PythonError : Base {
    using Base::Base;
    const char *python_type() const override {
        return nullptr;
    }
};

[[noreturn]] inline void fail_as_python(const char *message, int64_t error_class) {
    switch (error_class) {
    case HR_EXT_INDEX_ERROR:
        throw PythonError<c10::IndexError>(message);
    case HR_EXT_VALUE_ERROR:
        throw PythonError<c10::ValueError>(message);
    case HR_EXT_TYPE_ERROR:
        throw PythonError<c10::TypeError>(message);
    case HR_EXT_NOT_IMPLEMENTED:
        throw PythonError<c10::NotImplementedError>(message);
    case HR_EXT_OUT_OF_MEMORY:
        throw PythonError<c10::OutOfMemoryError>(message);
    default:
        throw PythonError<c10::Error>(message);
    }
}

template <class T, class = void> inline constexpr bool is_printable = false;
template <class T>
inline constexpr bool is_printable<
    T, std::void_t<decltype(std::declval<std::ostream &>() << std::declval<const T &>())>> = true;

template <class T> void print_part(std::ostream &out, const T &part) {
    if constexpr (std::is_enum_v<T> && !is_printable<T>)
        out << static_cast<std::underlying_type_t<T>>(part);
    else
        out << part;
}

template <class T> void print_part(std::ostream &out, const std::optional<T> &part) {
    if (part)
        light::print_part(out, *part);
    else
        out << "std::nullopt";
}

/* A literal is passed on as a pointer, so that each length does not make functions of its own. */
template <class T>
using Part = std::conditional_t<std::is_array_v<T>, std::decay_t<const T>, const T &>;

template <class... Parts> std::string joined(Parts... parts) {
    std::ostringstream out;
    (light::print_part(out, parts), ...);
    return out.str();
}

template <class E> [[noreturn]] __attribute__((cold, noinline)) void fail(const char *message) {
    throw E(message);
}

template <class E> [[noreturn]] void fail(const std::string &message) {
    fail<E>(message.c_str());
}

inline const char *check_message(const char *otherwise) {
    return otherwise;
}
inline const char *check_message(const char *, const char *message) {
    return message;
}
template <class... Parts> std::string check_message(const char *, const Parts &...parts) {
    return light::joined<Part<Parts>...>(parts...);
}

inline void warn(const std::string &message) {
    static void *site;
    hr_ext_value text{}, result;
    text.tag = HR_EXT_STRING;
    text.count = static_cast<int64_t>(message.size());
    text.text = message.c_str();
    if (const char *failure =
            hri_extension_host->call(&site, "tensors:warn", false, &text, 1, &result))
        fail_as_python(failure, result.integer);
    hri_extension_host->discard(&result);
}

/* `Failure() & stream << ...` throws what was written, since << binds more tightly than &. */
struct Failure {
    std::ostringstream text;
    std::ostream &stream() {
        return text;
    }
    struct Thrower {
        [[noreturn]] void operator&(std::ostream &out) const {
            fail<c10::Error>(static_cast<std::ostringstream &>(out).str());
        }
    };
};

template <class T> T not_null(T &&pointer, const char *message) {
    if (pointer == nullptr)
        fail<c10::Error>(message);
    return std::forward<T>(pointer);
}

} // namespace handrail::light

namespace c10 {
template <class... Parts> std::string str(const Parts &...parts) {
    return handrail::light::joined<handrail::light::Part<Parts>...>(parts...);
}
} // namespace c10

#define C10_THROW_ERROR(Type, message) throw ::c10::Type(message)

/* These are bare `if` statements, as PyTorch's are: real code leaves out the semicolon. */
#define TORCH_CHECK_WITH(Type, condition, ...) \
    HR_LIGHT_CHECK(Type, (condition), #condition, ##__VA_ARGS__)
#define HR_LIGHT_CHECK(Type, condition, text, ...)                                  \
    if (!condition) {                                                               \
        ::handrail::light::fail<::c10::Type>(::handrail::light::check_message(      \
            "Expected " text                                                        \
            " to be true, but got false.  (Could this error message be improved?  " \
            "If so, please report an enhancement request to PyTorch.)",             \
            ##__VA_ARGS__));                                                        \
    }
#define TORCH_CHECK(condition, ...) TORCH_CHECK_WITH(Error, condition, ##__VA_ARGS__)
#define TORCH_CHECK_INDEX(...) TORCH_CHECK_WITH(IndexError, __VA_ARGS__)
#define TORCH_CHECK_VALUE(...) TORCH_CHECK_WITH(ValueError, __VA_ARGS__)
#define TORCH_CHECK_TYPE(...) TORCH_CHECK_WITH(TypeError, __VA_ARGS__)
#define TORCH_CHECK_NOT_IMPLEMENTED(...) TORCH_CHECK_WITH(NotImplementedError, __VA_ARGS__)
#define TORCH_CHECK_ARG(condition, position, ...) \
    TORCH_CHECK(condition, "invalid argument ", position, ": ", __VA_ARGS__)

#define TORCH_INTERNAL_ASSERT(condition, ...)                                                   \
    if (!(condition)) {                                                                         \
        ::handrail::light::fail<::c10::Error>(                                                  \
            #condition " INTERNAL ASSERT FAILED at " C10_STRINGIZE(__FILE__) ":" C10_STRINGIZE( \
                __LINE__) ", please report a bug to PyTorch. " +                                \
            ::c10::str(__VA_ARGS__));                                                           \
    }
#ifdef NDEBUG
#define HR_LIGHT_DEBUG_ONLY while (false)
#else
#define HR_LIGHT_DEBUG_ONLY
#endif
#define TORCH_INTERNAL_ASSERT_DEBUG_ONLY(...) HR_LIGHT_DEBUG_ONLY TORCH_INTERNAL_ASSERT(__VA_ARGS__)

#define AT_ASSERT(...)                     \
    do {                                   \
        TORCH_INTERNAL_ASSERT(__VA_ARGS__) \
    } while (false)
#define AT_ASSERTM(...) AT_ASSERT(__VA_ARGS__)
#define AT_ERROR(...) ::handrail::light::fail<::c10::Error>(::c10::str(__VA_ARGS__))

#define TORCH_WARN(...) ::handrail::light::warn(::c10::str(__VA_ARGS__));
#define TORCH_WARN_ONCE(...)                                          \
    {                                                                 \
        [[maybe_unused]] static const bool hr_warned =                \
            (::handrail::light::warn(::c10::str(__VA_ARGS__)), true); \
    }

/* More of the message may follow these, after <<. */
// NOLINTBEGIN(bugprone-macro-parentheses)
#define HR_LIGHT_UNLESS(condition) \
    (condition) ? (void)0          \
                : ::handrail::light::Failure::Thrower() & ::handrail::light::Failure().stream()
// NOLINTEND(bugprone-macro-parentheses)
#define TORCH_CHECK_OP(a, b, op)                                                                  \
    HR_LIGHT_UNLESS((a)op(b)) << "Check failed: " #a " " #op " " #b " (" << (a) << " vs. " << (b) \
                              << "). "
#define TORCH_CHECK_EQ(a, b) TORCH_CHECK_OP(a, b, ==)
#define TORCH_CHECK_NE(a, b) TORCH_CHECK_OP(a, b, !=)
#define TORCH_CHECK_LE(a, b) TORCH_CHECK_OP(a, b, <=)
#define TORCH_CHECK_LT(a, b) TORCH_CHECK_OP(a, b, <)
#define TORCH_CHECK_GE(a, b) TORCH_CHECK_OP(a, b, >=)
#define TORCH_CHECK_GT(a, b) TORCH_CHECK_OP(a, b, >)
#define TORCH_DCHECK_EQ(a, b) HR_LIGHT_DEBUG_ONLY TORCH_CHECK_EQ(a, b)
#define TORCH_DCHECK_NE(a, b) HR_LIGHT_DEBUG_ONLY TORCH_CHECK_NE(a, b)
#define TORCH_DCHECK_LE(a, b) HR_LIGHT_DEBUG_ONLY TORCH_CHECK_LE(a, b)
#define TORCH_DCHECK_LT(a, b) HR_LIGHT_DEBUG_ONLY TORCH_CHECK_LT(a, b)
#define TORCH_DCHECK_GE(a, b) HR_LIGHT_DEBUG_ONLY TORCH_CHECK_GE(a, b)
#define TORCH_DCHECK_GT(a, b) HR_LIGHT_DEBUG_ONLY TORCH_CHECK_GT(a, b)
#define TORCH_CHECK_NOTNULL(pointer) \
    ::handrail::light::not_null((pointer), "Check failed: '" #pointer "' must be non NULL. ")

/* Unlike assert, these stay under NDEBUG, which hides the C library's declaration. */
#ifdef NDEBUG
extern "C" C10_HOST_DEVICE void __assert_fail(const char *, const char *, unsigned,
                                              const char *) noexcept __attribute__((noreturn));
#endif
#define CUDA_KERNEL_ASSERT_MSG(condition, message)            \
    if (!(condition)) {                                       \
        __assert_fail(message, __FILE__, __LINE__, __func__); \
    }
#define CUDA_KERNEL_ASSERT(condition) CUDA_KERNEL_ASSERT_MSG(condition, #condition)

/* Names that PyTorch has dropped, or that end the process there. Many extensions define their own.
 */
#ifndef AT_CHECK
#define AT_CHECK TORCH_CHECK
#endif
#ifndef AT_WARN
#define AT_WARN TORCH_WARN
#endif
#ifndef AT_INDEX_ERROR
#define AT_INDEX_ERROR(...) TORCH_CHECK_INDEX(false, __VA_ARGS__)
#endif
#ifndef CHECK
#define CHECK(condition) HR_LIGHT_UNLESS(condition) << "Check failed: " #condition " "
#endif
#ifndef CHECK_EQ
#define CHECK_EQ TORCH_CHECK_EQ
#define CHECK_NE TORCH_CHECK_NE
#define CHECK_LE TORCH_CHECK_LE
#define CHECK_LT TORCH_CHECK_LT
#define CHECK_GE TORCH_CHECK_GE
#define CHECK_GT TORCH_CHECK_GT
#endif
