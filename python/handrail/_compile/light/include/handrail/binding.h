// A C++ callable as something that Python can call, and the blocks that run when an extension
// loads. pybind.h and library.h are built on it. Its Python half is
// handrail._call.extensions.binding.
#pragma once

#include <handrail/aten.h>

#include <new>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <utility>

// Otherwise the loader would make one variable serve all extensions.
#define HR_PER_EXTENSION __attribute__((visibility("hidden")))

// For what runs once: optimizing it would only lengthen the build.
#define HR_AT_START __attribute__((cold, noinline))

namespace handrail::light {

// A counted reference to a Python object that has no C++ form.
class Opaque {
  public:
    Opaque() = default;
    explicit Opaque(const hr_ext_value &value) : handle_(value.handle) {
        retain();
    }
    Opaque(const Opaque &other) : handle_(other.handle_) {
        retain();
    }
    Opaque &operator=(Opaque other) {
        std::swap(handle_, other.handle_);
        return *this;
    }
    ~Opaque() {
        if (handle_ && __atomic_sub_fetch(&handle_->references, 1, __ATOMIC_ACQ_REL) == 0)
            hri_extension_host->release(handle_);
    }
    explicit operator bool() const {
        return handle_ != nullptr;
    }
    hr_ext_value value() const {
        hr_ext_value result{};
        result.tag = handle_ ? HR_EXT_OBJECT : HR_EXT_NONE;
        result.handle = handle_;
        return result;
    }

  private:
    void retain() {
        if (handle_)
            __atomic_add_fetch(&handle_->references, 1, __ATOMIC_RELAXED);
    }
    hr_ext_handle *handle_ = nullptr;
};

template <> struct Convert<Opaque> {
    static bool accepts(const hr_ext_value &value, bool) {
        return value.tag == HR_EXT_OBJECT;
    }
    static Opaque from(const hr_ext_value &value) {
        return Opaque(value);
    }
    static hr_ext_value to(const Opaque &object, Arena &) {
        return object.value();
    }
    static std::string python_name() {
        return "object";
    }
};

// How a bound function takes a T. classes.h adds the types that the extension itself exposes, which
// pass only on their own and not in containers.
template <class T, class = void> struct Bind : Convert<T> {};

template <class T> using Bare = std::remove_cv_t<std::remove_reference_t<T>>;

// And how it returns one.
template <class R, class = void> struct Give {
    static void give(const Bare<R> &result) {
        Arena arena;
        const hr_ext_value value = Convert<Bare<R>>::to(result, arena);
        hri_extension_host->give(&value);
    }
};

// PyTorch puts Python's names for tensor types in place of C++'s.
__attribute__((cold)) inline void raise_error(const c10::Error &error) noexcept {
    std::string message = error.what_without_backtrace();
    try {
        if (error.python_type() && message.find("Type") != std::string::npos)
            message = HR_CALL(std::string, "tensors:reworded", message);
    } catch (const c10::Error &) { // NOLINT(bugprone-empty-catch): it is not UTF-8, and stays
    }
    hri_extension_host->raise(error.python_type(), message.c_str());
}

// Raises the exception being handled, as the class that pybind11 or PyTorch would choose.
__attribute__((cold)) inline void raise_current_exception() noexcept {
    const auto raise = hri_extension_host->raise;
    try {
        throw;
    } catch (const c10::Error &error) {
        raise_error(error);
    } catch (const std::bad_alloc &error) {
        raise("MemoryError", error.what());
    } catch (const std::domain_error &error) {
        raise("ValueError", error.what());
    } catch (const std::invalid_argument &error) {
        raise("ValueError", error.what());
    } catch (const std::length_error &error) {
        raise("ValueError", error.what());
    } catch (const std::range_error &error) {
        raise("ValueError", error.what());
    } catch (const std::out_of_range &error) {
        raise("IndexError", error.what());
    } catch (const std::overflow_error &error) {
        raise("OverflowError", error.what());
    } catch (const std::exception &error) {
        raise("RuntimeError", error.what());
    } catch (...) {
        raise("RuntimeError", "the extension threw something that is not a std::exception");
    }
}

inline void give_none() {
    const hr_ext_value none = tagged(HR_EXT_NONE);
    hri_extension_host->give(&none);
}

// What `from` made, as the argument for a parameter of type A. It lasts until the call has
// returned.
template <class A, class H> decltype(auto) as_argument(H &&held) {
    if constexpr (!std::is_same_v<Bare<H>, Bare<A>>) {
        Bare<A> view = held;
        return view;
    } else if constexpr (std::is_lvalue_reference_v<A>) {
        return static_cast<A>(held);
    } else {
        return static_cast<H &&>(held);
    }
}

struct Parameter {
    bool (*accepts)(const hr_ext_value &, bool);
    std::string (*type)();
};

// Plain data, so that it can be made before Python can be called.
struct Callable {
    hr_ext_accepts *accepts;
    hr_ext_invoke *invoke;
    void *closure;
    const void *address;         // of the user's function, unless it is a lambda
    const Parameter *parameters; // ends with an empty one
    std::string (*result)();
    bool has_captures;
};

template <class R, class... A> struct Signature {
    using Result = R;
    static constexpr size_t count = sizeof...(A);

    static int accepts([[maybe_unused]] const hr_ext_value *arguments,
                       [[maybe_unused]] bool convert) {
        int at = -1;
        try {
            return (Bind<Bare<A>>::accepts(arguments[++at], convert) && ...) ? -1 : at;
        } catch (...) {
            return at;
        }
    }

    template <class F, size_t... I>
    static void run(F &function, [[maybe_unused]] const hr_ext_value *arguments,
                    std::index_sequence<I...>) {
        if constexpr (std::is_void_v<R>) {
            function(as_argument<A>(Bind<Bare<A>>::from(arguments[I]))...);
            give_none();
        } else {
            Give<R>::give(function(as_argument<A>(Bind<Bare<A>>::from(arguments[I]))...));
        }
    }

    template <class F> static void invoke(void *closure, const hr_ext_value *arguments) {
        try {
            run(*static_cast<F *>(closure), arguments, std::index_sequence_for<A...>());
        } catch (...) {
            raise_current_exception();
        }
    }

    // `Names::of<T>` spells a type, for Python or for a schema. The closure is never freed.
    template <class Names, class F> static Callable callable(F function) {
        static const Parameter parameters[] = {
            {&Bind<Bare<A>>::accepts, &Names::template of<Bare<A>>}..., {nullptr, nullptr}};
        const void *address = nullptr;
        if constexpr (std::is_pointer_v<F>)
            address = reinterpret_cast<const void *>(function);
        return {&accepts,
                &invoke<F>,
                new F(std::move(function)),
                address,
                parameters,
                &Names::template of<Bare<R>>,
                !std::is_pointer_v<F> && !std::is_empty_v<F>};
    }
};

template <class R, class C, class... A> Signature<R, A...> call_signature(R (C::*)(A...));
template <class R, class C, class... A> Signature<R, A...> call_signature(R (C::*)(A...) const);
template <class R, class... A> Signature<R, A...> signature_of(R (*)(A...));
template <class F> auto signature_of(const F &) -> decltype(call_signature(&F::operator()));
template <class F> using SignatureOf = decltype(signature_of(std::declval<F>()));

template <class T> int64_t address_of(T *pointer) {
    return reinterpret_cast<int64_t>(pointer);
}

// Python's record of a callable, which binding:define or library:implement then takes.
HR_AT_START inline Opaque describe(const Callable &callable) {
    Opaque overload =
        HR_CALL(Opaque, "binding:describe", address_of(callable.accepts),
                address_of(callable.invoke), address_of(callable.closure),
                address_of(callable.address), callable.result(), callable.has_captures);
    for (const Parameter *each = callable.parameters; each->type; ++each)
        HR_CALL(void, "binding:add_parameter", overload, each->type(), address_of(each->accepts));
    return overload;
}

// A static one adds a block to those that hr_extension_start runs, in the order they were made.
class HR_PER_EXTENSION Block {
  public:
    explicit Block(void (*run)(void *), void *closure = nullptr) : run_(run), closure_(closure) {
        *end_ = this;
        end_ = &next_;
    }
    static void run_all() {
        for (const Block *block = first_; block; block = block->next_)
            block->run_(block->closure_);
    }

  private:
    static inline Block *first_ = nullptr;
    static inline Block **end_ = &first_;
    void (*run_)(void *);
    void *closure_;
    Block *next_ = nullptr;
};

} // namespace handrail::light

extern "C" __attribute__((used, visibility("default"))) inline void
hr_extension_start(void *, const hr_ext_value *) {
    try {
        handrail::light::Block::run_all();
        handrail::light::give_none();
    } catch (...) {
        handrail::light::raise_current_exception();
    }
}
