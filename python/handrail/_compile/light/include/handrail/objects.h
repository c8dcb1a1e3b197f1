// pybind11's wrappers of Python objects. Each holds a Box of handrail._call.extensions.objects, so
// that a list, say, stays the caller's own list and is not copied on its way.
#pragma once

#include <handrail/binding.h>

namespace pybind11 {
class object;
class accessor;
class iterator;
template <class T> object cast(T &&value);

#define HR_PYTHON_ERROR(name, type)                                       \
    struct name : c10::Error {                                            \
        explicit name(const std::string &text = "") : c10::Error(text) {} \
        const char *python_type() const override {                        \
            return type;                                                  \
        }                                                                 \
    };
HR_PYTHON_ERROR(value_error, "ValueError")
HR_PYTHON_ERROR(type_error, "TypeError")
HR_PYTHON_ERROR(index_error, "IndexError")
HR_PYTHON_ERROR(key_error, "KeyError")
HR_PYTHON_ERROR(attribute_error, "AttributeError")
HR_PYTHON_ERROR(stop_iteration, "StopIteration")
#undef HR_PYTHON_ERROR

struct cast_error : std::runtime_error {
    using std::runtime_error::runtime_error;
};
} // namespace pybind11

namespace py = pybind11;

namespace handrail::light {

// Whether T is a class or an enum of the extension's own: see classes.h.
template <class T, class = void> inline constexpr bool is_exposed = false;

// Calls a function of the objects module, all of which take and return boxes.
template <class... A> py::object operate(const char *operation, const A &...operands);

// What an object and `x.attr("a")` or `x[i]` have in common.
template <class Self> class ObjectMethods {
  public:
    template <class Name> py::accessor attr(const Name &name) const;
    template <class Key> py::accessor operator[](const Key &key) const;
    template <class... A> py::object operator()(A &&...arguments) const;
    template <class T> T cast() const;
    template <class T> bool contains(const T &item) const;
    bool is(const py::object &other) const;
    bool is_none() const;
};

} // namespace handrail::light

namespace pybind11 {

class object : public handrail::light::ObjectMethods<object> {
  public:
    static constexpr const char *python_class = "object";
    object() = default;
    explicit object(handrail::light::Opaque box) : box_(box) {}
    explicit operator bool() const {
        return static_cast<bool>(box_);
    }
    const handrail::light::Opaque &box() const {
        return box_;
    }

  private:
    handrail::light::Opaque box_;
};

using handle = object;

// An attribute or an item, which is read when it is used, or else assigned to.
class accessor : public handrail::light::ObjectMethods<accessor> {
  public:
    accessor(const object &owner, const object &key, bool is_item)
        : owner_(owner), key_(key), is_item_(is_item) {}
    accessor(const accessor &) = default;
    void operator=(const accessor &) = delete;
    template <class T> void operator=(T &&value) && {
        handrail::light::operate(is_item_ ? "setitem" : "setattr", owner_, key_,
                                 pybind11::cast(std::forward<T>(value)));
    }
    operator object() const {
        return handrail::light::operate(is_item_ ? "getitem" : "getattr", owner_, key_);
    }

  private:
    object owner_, key_;
    bool is_item_;
};

} // namespace pybind11

namespace handrail::light {

inline bool is_instance(const Opaque &box, const char *python_class) {
    return HR_CALL(bool, "objects:is_instance", box, python_class);
}

template <class T> struct ConvertObject {
    static bool accepts(const hr_ext_value &value, bool) {
        return value.tag == HR_EXT_OBJECT && is_instance(Opaque(value), T::python_class);
    }
    static T from(const hr_ext_value &value) {
        return T(Opaque(value));
    }
    static hr_ext_value to(const T &object, Arena &) {
        return object.box().value();
    }
    // The prefix tells Python to box the argument.
    static std::string python_name() {
        return std::string("py::") + T::python_class;
    }
};

template <> struct Convert<py::object> : ConvertObject<py::object> {};

template <class... A> py::object operate(const char *operation, const A &...operands) {
    return py::object(HR_CALL(Opaque, "objects:operate", operation, operands...));
}

template <class Self>
template <class Name>
py::accessor ObjectMethods<Self>::attr(const Name &name) const {
    return {static_cast<const Self &>(*this), py::cast(name), false};
}

template <class Self>
template <class Key>
py::accessor ObjectMethods<Self>::operator[](const Key &key) const {
    return {static_cast<const Self &>(*this), py::cast(key), true};
}

template <class Self>
template <class... A>
py::object ObjectMethods<Self>::operator()(A &&...arguments) const {
    const py::object &self = static_cast<const Self &>(*this);
    return py::object(
        HR_CALL(Opaque, "objects:call", self, py::cast(std::forward<A>(arguments))...));
}

template <class Self> template <class T> T ObjectMethods<Self>::cast() const {
    const py::object &self = static_cast<const Self &>(*this);
    const auto convert = [](const hr_ext_value &value) -> T {
        if (!Bind<Bare<T>>::accepts(value, true))
            throw py::cast_error("cannot cast the Python object to " +
                                 Bind<Bare<T>>::python_name());
        return Bind<Bare<T>>::from(value);
    };
    if constexpr (std::is_base_of_v<py::object, T>) {
        return T(self);
    } else if constexpr (is_exposed<Bare<T>>) {
        return convert(self.box().value());
    } else {
        static_assert(std::is_same_v<Held<T>, T> && !std::is_pointer_v<T> &&
                          !std::is_same_v<T, std::string_view>,
                      "the light headers cast only to types that own their data");
        static void *hr_site;
        return convert(Call().run(&hr_site, "objects:unbox", {self.box().value()}));
    }
}

template <class Self> template <class T> bool ObjectMethods<Self>::contains(const T &item) const {
    const py::object &self = static_cast<const Self &>(*this);
    return operate("contains", self, py::cast(item)).template cast<bool>();
}

template <class Self> bool ObjectMethods<Self>::is(const py::object &other) const {
    const py::object &self = static_cast<const Self &>(*this);
    return operate("is", self, other).template cast<bool>();
}

template <class Self> bool ObjectMethods<Self>::is_none() const {
    const py::object &self = static_cast<const Self &>(*this);
    return self && is_instance(self.box(), "None");
}

} // namespace handrail::light

namespace pybind11 {

template <class T> object cast(T &&value) {
    using namespace handrail::light;
    using Value = Bare<T>;
    if constexpr (std::is_base_of_v<object, Value> || std::is_same_v<Value, accessor>)
        return value;
    else if constexpr (is_exposed<Value>)
        return Bind<Value>::wrap(std::forward<T>(value));
    else if constexpr (std::is_same_v<Value, std::nullptr_t>)
        return operate("value", Opaque());
    else if constexpr (std::is_array_v<Value>)
        return operate("value", static_cast<const char *>(value));
    else
        return operate("value", value);
}

template <class T, class From,
          class = std::enable_if_t<std::is_convertible_v<const From &, object> &&
                                   !std::is_same_v<handrail::light::Bare<T>, From>>>
T cast(const From &from) {
    return from.template cast<T>();
}

inline size_t len(const object &sized) {
    return static_cast<size_t>(HR_CALL(int64_t, "objects:length", sized));
}

template <class T> bool isinstance(const object &instance) {
    return handrail::light::is_instance(instance.box(), T::python_class);
}

inline bool hasattr(const object &owner, const char *name) {
    return HR_CALL(bool, "objects:has_attribute", owner, name);
}

// Walks a list or a tuple.
class iterator {
  public:
    iterator(const object &sequence, size_t at) : sequence_(sequence), at_(at) {}
    object operator*() const {
        return handrail::light::operate("getitem", sequence_, static_cast<int64_t>(at_));
    }
    iterator &operator++() {
        ++at_;
        return *this;
    }
    bool operator!=(const iterator &other) const {
        return at_ != other.at_;
    }

  private:
    object sequence_;
    size_t at_;
};

// From another object, each converts as the Python class of its name does.
#define HR_PYTHON_CLASS(name, python)                                                          \
    static constexpr const char *python_class = python;                                        \
    explicit name(handrail::light::Opaque box) : object(box) {}                                \
    name(const object &other) : object(handrail::light::operate("as", other, python_class)) {} \
    name(const accessor &other) : name(object(other)) {}

struct none : object {
    HR_PYTHON_CLASS(none, "None")
    none() : object(handrail::light::operate("value", handrail::light::Opaque())) {}
};

struct function : object {
    HR_PYTHON_CLASS(function, "Callable")
    function() = default;
};

struct str : object {
    HR_PYTHON_CLASS(str, "str")
    str(const char *text = "") : object(handrail::light::operate("value", text)) {}
    str(const std::string &text) : object(handrail::light::operate("value", text)) {}
    operator std::string() const {
        return HR_CALL(std::string, "objects:unbox", box());
    }
};

#define HR_PYTHON_SEQUENCE      \
    size_t size() const {       \
        return len(*this);      \
    }                           \
    bool empty() const {        \
        return size() == 0;     \
    }                           \
    iterator begin() const {    \
        return {*this, 0};      \
    }                           \
    iterator end() const {      \
        return {*this, size()}; \
    }

struct tuple : object {
    HR_PYTHON_CLASS(tuple, "tuple")
    HR_PYTHON_SEQUENCE
    tuple() : object(handrail::light::operate("tuple")) {}
    // A tuple cannot be assigned to.
    const object operator[](size_t at) const {
        return *iterator(*this, at);
    }
};

struct list : object {
    HR_PYTHON_CLASS(list, "list")
    HR_PYTHON_SEQUENCE
    list() : object(handrail::light::operate("list")) {}
    template <class T> void append(T &&item) const {
        attr("append")(std::forward<T>(item));
    }
};

struct dict : object {
    HR_PYTHON_CLASS(dict, "dict")
    dict() : object(handrail::light::operate("dict")) {}
    size_t size() const {
        return len(*this);
    }
    bool empty() const {
        return size() == 0;
    }
};

#undef HR_PYTHON_CLASS
#undef HR_PYTHON_SEQUENCE

template <class... A> tuple make_tuple(A &&...items) {
    return tuple(
        handrail::light::operate("tuple", pybind11::cast(std::forward<A>(items))...).box());
}

template <class... A> void print(A &&...items) {
    handrail::light::operate("print", pybind11::cast(std::forward<A>(items))...);
}

} // namespace pybind11

namespace handrail::light {
template <> struct Convert<py::none> : ConvertObject<py::none> {};
template <> struct Convert<py::function> : ConvertObject<py::function> {};
template <> struct Convert<py::str> : ConvertObject<py::str> {};
template <> struct Convert<py::tuple> : ConvertObject<py::tuple> {};
template <> struct Convert<py::list> : ConvertObject<py::list> {};
template <> struct Convert<py::dict> : ConvertObject<py::dict> {};
} // namespace handrail::light
