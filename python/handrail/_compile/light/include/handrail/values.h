// C++ values to and from Python's, and calls of Python functions.
#pragma once

#include <handrail/abi.h>
#include <handrail/options.h>
#include <handrail/scalar.h>

#include <array>
#include <tuple>

// Calls a Python function by name: HR_CALL(Result, "module:function", arguments...). A Result with
// a comma in it needs an alias.
#define HR_CALL(Result, ...)         \
    ::handrail::light::call<Result>( \
        [] {                         \
            static void *hr_site;    \
            return &hr_site;         \
        }(),                         \
        __VA_ARGS__)

namespace handrail::light {

// Owns the items of the lists that go to Python.
class Arena {
  public:
    Arena() = default;
    Arena(const Arena &) = delete;
    Arena &operator=(const Arena &) = delete;
    ~Arena() {
        while (const hr_ext_value *block = last_) {
            last_ = block->items;
            delete[] block;
        }
    }
    hr_ext_value *allocate(size_t count) {
        hr_ext_value *block = new hr_ext_value[count + 1];
        block->items = last_;
        last_ = block;
        return block + 1;
    }

  private:
    const hr_ext_value *last_ = nullptr;
};

// A type with no specialization cannot pass. `from` takes what `accepts` does, and gives a T or
// something that owns storage and converts to one. What `to` gives borrows from its argument.
template <class T, class = void> struct Convert;

template <class T> using Held = decltype(Convert<T>::from(std::declval<const hr_ext_value &>()));

// One call of a Python function. It owns the arguments' lists, and the result.
class Call {
  public:
    Call() = default;
    __attribute__((noinline)) ~Call() {
        if (has_result_)
            hri_extension_host->discard(&result_);
    }
    template <class T> hr_ext_value operator()(const T &argument) {
        return Convert<T>::to(argument, arena_);
    }
    __attribute__((noinline)) const hr_ext_value &
    run(void **site, const char *name, std::initializer_list<hr_ext_value> arguments) {
        if (const char *failure =
                hri_extension_host->call(site, name, HR_CPU_DEVICE, arguments.begin(),
                                         static_cast<int>(arguments.size()), &result_))
            fail_as_python(failure, result_.integer);
        has_result_ = true;
        return result_;
    }

  private:
    Arena arena_;
    hr_ext_value result_{};
    bool has_result_ = false;
};

template <class Result, class... Arguments>
Result call(void **site, const char *name, const Arguments &...arguments) {
    Call one;
    [[maybe_unused]] const hr_ext_value &result = one.run(site, name, {one(arguments)...});
    if constexpr (!std::is_void_v<Result>) {
        static_assert(std::is_same_v<Held<Result>, Result>, "a result must own its items");
        return Convert<Result>::from(result);
    }
}

inline hr_ext_value tagged(hr_ext_tag tag, int64_t integer = 0) {
    hr_ext_value value{};
    value.tag = tag;
    value.integer = integer;
    return value;
}

inline hr_ext_value sequence(hr_ext_tag tag, const hr_ext_value *items, size_t count) {
    hr_ext_value value = tagged(tag);
    value.items = items;
    value.count = static_cast<int64_t>(count);
    return value;
}

inline bool is_sequence(const hr_ext_value &value) {
    return value.tag == HR_EXT_LIST || value.tag == HR_EXT_TUPLE;
}

// A value as the plain number or list that it stands for, if it is a NumPy scalar, a tensor, a
// range or the like. That is None if Python's protocols give nothing.
class Plain {
  public:
    enum Kind { Index, Integer, Float, Bool, List };

    Plain(const hr_ext_value &given, Kind kind) : value_(&given) {
        static void *site;
        if (given.tag == HR_EXT_TENSOR || given.tag == HR_EXT_OBJECT)
            value_ = &call_.run(&site, "tensors:plain", {given, tagged(HR_EXT_INT, kind)});
    }
    const hr_ext_value *operator->() const {
        return value_;
    }
    const hr_ext_value &operator*() const {
        return *value_;
    }
    bool is_integer() const {
        return value_->tag == HR_EXT_INT || value_->tag == HR_EXT_BOOL ||
               value_->tag == HR_EXT_UNSIGNED;
    }

  private:
    Call call_;
    const hr_ext_value *value_;
};

#define HR_TYPE_NAMES(python, schema)  \
    static std::string python_name() { \
        return python;                 \
    }                                  \
    static std::string schema_name() { \
        return schema;                 \
    }

template <> struct Convert<hr_ext_value> {
    static hr_ext_value to(const hr_ext_value &value, Arena &) {
        return value;
    }
};

template <> struct Convert<std::nullopt_t> {
    static hr_ext_value to(std::nullopt_t, Arena &) {
        return tagged(HR_EXT_NONE);
    }
    HR_TYPE_NAMES("None", "NoneType")
};

template <> struct Convert<bool> {
    static bool accepts(const hr_ext_value &value, bool convert) {
        if (value.tag == HR_EXT_BOOL || !convert)
            return value.tag == HR_EXT_BOOL;
        Plain plain(value, Plain::Bool);
        return value.tag == HR_EXT_NONE || plain.is_integer() || value.tag == HR_EXT_FLOAT;
    }
    static bool from(const hr_ext_value &value) {
        if (value.tag == HR_EXT_FLOAT)
            return value.real[0] != 0;
        return value.tag != HR_EXT_NONE && Plain(value, Plain::Bool)->integer != 0;
    }
    static hr_ext_value to(bool value, Arena &) {
        return tagged(HR_EXT_BOOL, value);
    }
    HR_TYPE_NAMES("bool", "bool")
};

// pybind11 takes a char for a string of one, so that is left out.
template <class T>
struct Convert<T, std::enable_if_t<std::is_integral_v<T> && !std::is_same_v<T, char>>> {
    static bool accepts(const hr_ext_value &value, bool convert) {
        Plain plain(value, convert ? Plain::Integer : Plain::Index);
        if (!plain.is_integer())
            return false;
        if (plain->tag == HR_EXT_UNSIGNED)
            return std::is_unsigned_v<T> && sizeof(T) == 8;
        return (std::is_signed_v<T> || plain->integer >= 0) &&
               static_cast<int64_t>(static_cast<T>(plain->integer)) == plain->integer;
    }
    static T from(const hr_ext_value &value) {
        return static_cast<T>(value.tag == HR_EXT_INT ? value.integer
                                                      : Plain(value, Plain::Integer)->integer);
    }
    static hr_ext_value to(T value, Arena &) {
        return c10::Scalar(value).python_value();
    }
    HR_TYPE_NAMES("int", "int")
};

inline bool ints_are_exact_floats() {
    // An initializer's lock could deadlock with the GIL.
    static signed char known = -1;
    if (__atomic_load_n(&known, __ATOMIC_RELAXED) < 0)
        __atomic_store_n(&known, HR_CALL(bool, "overloads:ints_are_exact_floats"),
                         __ATOMIC_RELAXED);
    return __atomic_load_n(&known, __ATOMIC_RELAXED);
}

template <class T> struct Convert<T, std::enable_if_t<std::is_floating_point_v<T>>> {
    static bool accepts(const hr_ext_value &value, bool convert) {
        if (value.tag == HR_EXT_FLOAT)
            return true;
        if (!convert)
            return (value.tag == HR_EXT_INT || value.tag == HR_EXT_BOOL ||
                    value.tag == HR_EXT_UNSIGNED) &&
                   ints_are_exact_floats();
        Plain plain(value, Plain::Float);
        return plain->tag == HR_EXT_FLOAT || plain.is_integer();
    }
    static T from(const hr_ext_value &value) {
        Plain plain(value, Plain::Float);
        if (plain->tag == HR_EXT_UNSIGNED)
            return static_cast<T>(static_cast<double>(static_cast<uint64_t>(plain->integer)));
        return static_cast<T>(plain.is_integer() ? static_cast<double>(plain->integer)
                                                 : plain->real[0]);
    }
    static hr_ext_value to(T value, Arena &) {
        return c10::Scalar(static_cast<double>(value)).python_value();
    }
    HR_TYPE_NAMES("float", "float")
};

template <> struct Convert<c10::Scalar> {
    static bool accepts(const hr_ext_value &value, bool) {
        return value.tag == HR_EXT_BOOL || value.tag == HR_EXT_INT ||
               value.tag == HR_EXT_UNSIGNED || value.tag == HR_EXT_FLOAT ||
               value.tag == HR_EXT_COMPLEX;
    }
    static c10::Scalar from(const hr_ext_value &value) {
        return c10::Scalar::of(value);
    }
    static hr_ext_value to(const c10::Scalar &value, Arena &) {
        return value.python_value();
    }
    HR_TYPE_NAMES("Number", "Scalar")
};

template <class Text> struct ConvertText {
    static bool accepts(const hr_ext_value &value, bool) {
        return value.tag == HR_EXT_STRING;
    }
    static Text from(const hr_ext_value &value) {
        return Text(value.text, static_cast<size_t>(value.count));
    }
    static hr_ext_value to(std::string_view text, Arena &) {
        hr_ext_value value = tagged(HR_EXT_STRING);
        value.text = text.empty() ? "" : text.data();
        value.count = static_cast<int64_t>(text.size());
        return value;
    }
    HR_TYPE_NAMES("str", "str")
};
template <> struct Convert<std::string> : ConvertText<std::string> {};
template <> struct Convert<std::string_view> : ConvertText<std::string_view> {};

template <> struct Convert<const char *> : ConvertText<std::string_view> {
    static bool accepts(const hr_ext_value &value, bool convert) {
        return value.tag == HR_EXT_STRING || (convert && value.tag == HR_EXT_NONE);
    }
    static const char *from(const hr_ext_value &value) {
        return value.tag == HR_EXT_NONE ? nullptr : value.text;
    }
    static hr_ext_value to(const char *text, Arena &arena) {
        return text ? ConvertText::to(text, arena) : tagged(HR_EXT_NONE);
    }
};
template <size_t N> struct Convert<char[N]> : Convert<const char *> {};

template <class Enum, hr_ext_tag tag> struct ConvertEnum {
    static bool accepts(const hr_ext_value &value, bool) {
        return value.tag == tag;
    }
    static Enum from(const hr_ext_value &value) {
        return static_cast<Enum>(value.integer);
    }
    static hr_ext_value to(Enum value, Arena &) {
        return tagged(tag, static_cast<int64_t>(value));
    }
};
template <> struct Convert<c10::ScalarType> : ConvertEnum<c10::ScalarType, HR_EXT_SCALAR_TYPE> {
    HR_TYPE_NAMES("torch.dtype", "ScalarType")
};
template <> struct Convert<c10::Layout> : ConvertEnum<c10::Layout, HR_EXT_LAYOUT> {
    HR_TYPE_NAMES("torch.layout", "Layout")
};
template <>
struct Convert<c10::MemoryFormat> : ConvertEnum<c10::MemoryFormat, HR_EXT_MEMORY_FORMAT> {
    HR_TYPE_NAMES("torch.memory_format", "MemoryFormat")
};

template <> struct Convert<c10::Device> {
    static bool accepts(const hr_ext_value &value, bool) {
        return value.tag == HR_EXT_DEVICE;
    }
    static c10::Device from(const hr_ext_value &value) {
        return {static_cast<c10::DeviceType>(value.device[0]), value.device[1]};
    }
    static hr_ext_value to(c10::Device device, Arena &) {
        hr_ext_value value = tagged(HR_EXT_DEVICE);
        value.device[0] = static_cast<int8_t>(device.type());
        value.device[1] = device.index();
        return value;
    }
    HR_TYPE_NAMES("torch.device", "Device")
};

template <class T> struct Convert<Setting<T>> {
    static hr_ext_value to(const Setting<T> &setting, Arena &arena) {
        return setting.is_set ? Convert<T>::to(setting.value, arena) : tagged(HR_EXT_NONE);
    }
};

template <class Optional, class T> struct ConvertOptional {
    struct Holder {
        std::optional<Held<T>> held;
        operator Optional() const {
            return held ? Optional(static_cast<T>(*held)) : Optional();
        }
    };
    static bool accepts(const hr_ext_value &value, bool convert) {
        return value.tag == HR_EXT_NONE || Convert<T>::accepts(value, convert);
    }
    static auto from(const hr_ext_value &value) {
        if constexpr (std::is_same_v<Held<T>, T>)
            return value.tag == HR_EXT_NONE ? Optional() : Optional(Convert<T>::from(value));
        else
            return value.tag == HR_EXT_NONE ? Holder{} : Holder{Convert<T>::from(value)};
    }
    static hr_ext_value to(const Optional &value, Arena &arena) {
        return value ? Convert<T>::to(*value, arena) : tagged(HR_EXT_NONE);
    }
    HR_TYPE_NAMES("Optional[" + Convert<T>::python_name() + "]", Convert<T>::schema_name() + "?")
};
template <class T> struct Convert<std::optional<T>> : ConvertOptional<std::optional<T>, T> {};
template <class T>
struct Convert<c10::OptionalArrayRef<T>>
    : ConvertOptional<c10::OptionalArrayRef<T>, c10::ArrayRef<T>> {};

template <class T> struct ConvertList {
    static bool accepts(const hr_ext_value &value, bool convert) {
        Plain list(value, Plain::List);
        if (!is_sequence(*list))
            return false;
        for (int64_t i = 0; i < list->count; i++)
            if (!Convert<T>::accepts(list->items[i], convert))
                return false;
        return true;
    }
    static std::vector<T> from(const hr_ext_value &value) {
        static_assert(std::is_same_v<Held<T>, T>, "a list's items must own their own");
        Plain list(value, Plain::List);
        std::vector<T> items;
        items.reserve(static_cast<size_t>(list->count));
        for (int64_t i = 0; i < list->count; i++)
            items.push_back(Convert<T>::from(list->items[i]));
        return items;
    }
    template <class List> static hr_ext_value to(const List &list, Arena &arena) {
        hr_ext_value *items = arena.allocate(list.size());
        for (size_t i = 0; i < list.size(); i++)
            items[i] = Convert<T>::to(list[i], arena);
        return sequence(HR_EXT_LIST, items, list.size());
    }
    HR_TYPE_NAMES("list[" + Convert<T>::python_name() + "]", Convert<T>::schema_name() + "[]")
};
template <class T> struct Convert<std::vector<T>> : ConvertList<T> {};

template <class T> struct Convert<c10::ArrayRef<T>> : ConvertList<T> {
    static bool accepts(const hr_ext_value &value, bool) {
        return is_sequence(value) && ConvertList<T>::accepts(value, true);
    }
    static hr_ext_value to(c10::ArrayRef<T> list, Arena &arena) {
        if constexpr (std::is_same_v<T, int64_t>) {
            hr_ext_value value = sequence(HR_EXT_INTEGERS, nullptr, list.size());
            value.integers = list.data();
            return value;
        } else {
            return ConvertList<T>::to(list, arena);
        }
    }
};

template <class T, size_t N> struct Convert<std::array<T, N>> : ConvertList<T> {
    static bool accepts(const hr_ext_value &value, bool convert) {
        Plain list(value, Plain::List);
        return ConvertList<T>::accepts(*list, convert) && static_cast<size_t>(list->count) == N;
    }
    static std::array<T, N> from(const hr_ext_value &value) {
        static_assert(std::is_same_v<Held<T>, T>, "an array's items must own their own");
        Plain list(value, Plain::List);
        std::array<T, N> items{};
        for (size_t i = 0; i < N; i++)
            items[i] = Convert<T>::from(list->items[i]);
        return items;
    }
    static std::string schema_name() {
        return Convert<T>::schema_name() + "[" + std::to_string(N) + "]";
    }
};

inline std::string listed(std::initializer_list<std::string> names) {
    std::string text;
    for (const std::string &name : names)
        text.append(text.empty() ? "" : ", ").append(name);
    return text;
}

template <class Tuple, class Indices, class... Items> struct ConvertTuple;
template <class Tuple, size_t... I, class... Items>
struct ConvertTuple<Tuple, std::index_sequence<I...>, Items...> {
    static bool accepts(const hr_ext_value &value, [[maybe_unused]] bool convert) {
        Plain list(value, Plain::List);
        return is_sequence(*list) && list->count == sizeof...(I) &&
               (Convert<Items>::accepts(list->items[I], convert) && ...);
    }
    static Tuple from(const hr_ext_value &value) {
        static_assert((std::is_same_v<Held<Items>, Items> && ...),
                      "a tuple's items must own their own");
        Plain list(value, Plain::List);
        return Tuple(Convert<Items>::from(list->items[I])...);
    }
    static hr_ext_value to([[maybe_unused]] const Tuple &tuple, Arena &arena) {
        hr_ext_value *items = arena.allocate(sizeof...(I));
        ((items[I] = Convert<Items>::to(std::get<I>(tuple), arena)), ...);
        return sequence(HR_EXT_TUPLE, items, sizeof...(I));
    }
    HR_TYPE_NAMES("tuple[" + listed({Convert<Items>::python_name()...}) + "]",
                  "(" + listed({Convert<Items>::schema_name()...}) + ")")
};
template <class... Items>
struct Convert<std::tuple<Items...>>
    : ConvertTuple<std::tuple<Items...>, std::index_sequence_for<Items...>,
                   std::decay_t<Items>...> {};
template <class A, class B>
struct Convert<std::pair<A, B>>
    : ConvertTuple<std::pair<A, B>, std::index_sequence<0, 1>, std::decay_t<A>, std::decay_t<B>> {};

inline c10::ScalarType default_dtype() {
    return HR_CALL(c10::ScalarType, "tensors:default_dtype");
}

inline c10::Device parse_device(const std::string &text) {
    return HR_CALL(c10::Device, "tensors:parse_device", text);
}

} // namespace handrail::light
