// at::Tensor: a counted handle. What reads its fields is here, and what computes is generated.
#pragma once

#include <handrail/accessors.h>
#include <handrail/values.h>

namespace c10 {
class Stream;
template <class T> class List;
} // namespace c10

namespace at {

class Tensor;
using TensorBase = Tensor;
using TensorList = ArrayRef<Tensor>;

namespace indexing {
class TensorIndex;
}

namespace Reduction {
enum Reduction { None, Mean, Sum, END };
}

// Only its absence can be passed.
struct Generator {
    Generator() = delete;
    explicit Generator(const Generator *) = delete;
};

// What Tensor::type() gives. As options, it has no device index.
class DeprecatedTypeProperties : public TensorOptions {
  public:
    DeprecatedTypeProperties(DeviceType type, ScalarType dtype, Layout layout = kStrided)
        : TensorOptions(TensorOptions(dtype).device(type).layout(layout)) {}

    ScalarType scalarType() const {
        return dtype_.value;
    }
    operator ScalarType() const {
        return scalarType();
    }
    caffe2::TypeMeta typeMeta() const {
        return dtype();
    }
    DeviceType device_type() const {
        return device().type();
    }
    bool is_cuda() const {
        return device_type() == kCUDA;
    }
    TensorOptions options(int16_t index = -1) const {
        return device(device_type(), static_cast<DeviceIndex>(index));
    }
    DeprecatedTypeProperties toScalarType(ScalarType other) const {
        return {device_type(), other, layout()};
    }
    DeprecatedTypeProperties cpu() const {
        return {kCPU, scalarType(), layout()};
    }
    DeprecatedTypeProperties cuda() const {
        return {kCUDA, scalarType(), layout()};
    }
    bool operator==(const DeprecatedTypeProperties &other) const {
        return scalarType() == other.scalarType() && device_type() == other.device_type() &&
               layout() == other.layout();
    }
    bool operator!=(const DeprecatedTypeProperties &other) const {
        return !(*this == other);
    }
    std::string toString() const {
        if (scalarType() == ScalarType::Undefined)
            return "UndefinedType";
        std::string text = layout() == kStrided ? "" : is_sparse() ? "Sparse" : "SparseCsr";
        text.append(device_type() == kMeta ? "Meta" : DeviceTypeName(device_type()));
        return text.append(c10::toString(scalarType())).append("Type");
    }
};

inline DeprecatedTypeProperties CPU(ScalarType dtype) {
    return {kCPU, dtype};
}
inline DeprecatedTypeProperties CUDA(ScalarType dtype) {
    return {kCUDA, dtype};
}

} // namespace at

namespace handrail::light {

struct OptionalTensors;

// For the checks that every source has, since c10::str's streams are slow to compile.
template <class E, class... Parts>
[[noreturn]] __attribute__((cold, noinline)) void refuse(const char *format, Parts... parts) {
    char message[160];
    __builtin_snprintf(message, sizeof message, format, parts...);
    fail<E>(static_cast<const char *>(message));
}

[[noreturn]] __attribute__((cold)) inline void refuse_dimension(int64_t dim, int64_t rank) {
    if (rank <= 0)
        refuse<c10::IndexError>("Dimension specified as %ld but tensor has no dimensions", dim);
    refuse<c10::IndexError>(
        "Dimension out of range (expected to be in range of [%ld, %ld], but got %ld)", -rank,
        rank - 1, dim);
}

} // namespace handrail::light

namespace c10 {

inline int64_t maybe_wrap_dim(int64_t dim, int64_t rank, bool wrap_scalar = true) {
    if (rank == 0 && wrap_scalar)
        rank = 1;
    if (dim < -rank || dim >= rank)
        handrail::light::refuse_dimension(dim, rank);
    return dim < 0 ? dim + rank : dim;
}

} // namespace c10

namespace at {

class Tensor {
  public:
    Tensor() = default;
    Tensor(const Tensor &other) noexcept : handle_(other.handle_) {
        if (handle_)
            __atomic_fetch_add(&handle_->references, 1, __ATOMIC_RELAXED);
    }
    Tensor(Tensor &&other) noexcept : handle_(other.handle_) {
        other.handle_ = nullptr;
    }
    ~Tensor() {
        reset();
    }

    // Assigning to a variable rebinds it. Assigning to a temporary, such as t[0], writes elements.
    Tensor &operator=(const Tensor &other) &noexcept {
        return *this = Tensor(other);
    }
    Tensor &operator=(Tensor &&other) &noexcept {
        hr_ext_handle *taken = other.handle_;
        other.handle_ = nullptr;
        reset();
        handle_ = taken;
        return *this;
    }
    inline Tensor &operator=(const Tensor &other) &&;
    // NOLINTNEXTLINE(bugprone-exception-escape,performance-noexcept-move-constructor)
    inline Tensor &operator=(Tensor &&other) &&;
    inline Tensor &operator=(const Scalar &number) &&;

    // handrail's own. A null handle is an undefined tensor.
    static Tensor sharing(hr_ext_handle *handle) {
        Tensor result;
        result.handle_ = handle;
        if (handle)
            __atomic_fetch_add(&handle->references, 1, __ATOMIC_RELAXED);
        return result;
    }
    hr_ext_handle *python_handle() const {
        return handle_;
    }

    bool defined() const {
        return handle_ && handle_->is_tensor;
    }
    void reset() {
        if (handle_ && __atomic_sub_fetch(&handle_->references, 1, __ATOMIC_ACQ_REL) == 0)
            hri_extension_host->release(handle_);
        handle_ = nullptr;
    }

    // Shape. An undefined tensor has that of an empty vector.
    int64_t dim() const {
        return handle_ ? fields().rank : 1;
    }
    int64_t ndimension() const {
        return dim();
    }
    int64_t numel() const {
        return handle_ ? fields().numel : 0;
    }
    IntArrayRef sizes() const {
        static const int64_t nothing = 0;
        return {handle_ ? fields().sizes : &nothing, static_cast<size_t>(dim())};
    }
    int64_t size(int64_t axis) const {
        return sizes()[maybe_wrap_dim(axis, dim(), false)];
    }
    IntArrayRef strides() const {
        note(HR_EXT_SAW_STRIDES);
        return unnoted_strides();
    }
    int64_t stride(int64_t axis) const {
        return strides()[maybe_wrap_dim(axis, dim(), false)];
    }
    bool is_contiguous(MemoryFormat format = MemoryFormat::Contiguous) const {
        note(HR_EXT_SAW_STRIDES);
        return is_laid_out(format);
    }
    inline bool is_non_overlapping_and_dense() const;
    inline MemoryFormat suggest_memory_format(bool exact_match = false) const;
    inline int64_t storage_offset() const;

    // Type.
    ScalarType scalar_type() const {
        return handle_ ? static_cast<ScalarType>(fields().scalar_type) : ScalarType::Undefined;
    }
    caffe2::TypeMeta dtype() const {
        return scalarTypeToTypeMeta(scalar_type());
    }
    int64_t element_size() const {
        return static_cast<int64_t>(itemsize());
    }
    size_t itemsize() const {
        return elementSize(scalar_type());
    }
    size_t nbytes() const {
        return static_cast<size_t>(numel()) * itemsize();
    }
    bool is_floating_point() const {
        return isFloatingType(scalar_type());
    }
    bool is_complex() const {
        return isComplexType(scalar_type());
    }

    // Place.
    Device device() const {
        TORCH_CHECK(defined(), "tensor does not have a device");
        return {static_cast<DeviceType>(fields().device_type), fields().device_index};
    }
    DeviceIndex get_device() const {
        return device().index();
    }
#define HR_IS_ON(name, type)                                                 \
    bool name() const {                                                      \
        return handle_ && fields().device_type == static_cast<int8_t>(type); \
    }
    HR_IS_ON(is_cpu, kCPU)
    HR_IS_ON(is_cuda, kCUDA)
    HR_IS_ON(is_hip, kHIP)
    HR_IS_ON(is_xpu, kXPU)
    HR_IS_ON(is_mps, kMPS)
    HR_IS_ON(is_meta, kMeta)
#undef HR_IS_ON
    inline Layout layout() const;
    bool is_sparse() const {
        return layout() == kSparse;
    }
    bool is_sparse_csr() const {
        return layout() == kSparseCsr;
    }
    bool is_mkldnn() const {
        return layout() == kMkldnn;
    }
    TensorOptions options() const {
        TensorOptions result(scalar_type());
        result.device_ = {device(), true};
        result.layout_ = {layout(), true};
        return result;
    }
    // It is const so that `auto &` binds to it, as to the reference that PyTorch gives.
    const DeprecatedTypeProperties type() const { // NOLINT(readability-const-return-type)
        return {defined() ? device().type() : kCPU, scalar_type(), layout()};
    }
    std::string toString() const {
        return type().toString();
    }

    // Elements.
    void *data_ptr() const {
        note(HR_EXT_TOOK_POINTER);
        return handle_ && fields().data ? fields().data : no_data(false);
    }
    void *mutable_data_ptr() const {
        return data_ptr();
    }
    const void *const_data_ptr() const {
        return data_ptr();
    }
    template <class T> T *data_ptr() const {
        return static_cast<T *>(typed_data(CppTypeToScalarType<std::remove_const_t<T>>::value));
    }
    template <class T> T *mutable_data_ptr() const {
        return data_ptr<T>();
    }
    template <class T> const T *const_data_ptr() const {
        return data_ptr<T>();
    }
    template <class T> T *data() const {
        return data_ptr<T>();
    }
    inline Scalar item() const;
    template <class T> T item() const {
        return item().to<T>();
    }

    // An accessor does not keep its tensor alive, so a temporary has none.
    template <class T, size_t N> TensorAccessor<T, N> accessor() const & {
        return make_accessor<TensorAccessor<T, N>, T, N>();
    }
    template <class T, size_t N> void accessor() && = delete;
#define HR_PACKED_ACCESSOR(name)                                                        \
    template <class T, size_t N, template <class> class Traits = DefaultPtrTraits,      \
              class Index = int64_t>                                                    \
    GenericPackedTensorAccessor<T, N, Traits, Index> name() const & {                   \
        return make_accessor<GenericPackedTensorAccessor<T, N, Traits, Index>, T, N>(); \
    }                                                                                   \
    template <class T, size_t N, template <class> class Traits = DefaultPtrTraits,      \
              class Index = int64_t>                                                    \
    void name() && = delete;
    HR_PACKED_ACCESSOR(generic_packed_accessor)
    HR_PACKED_ACCESSOR(packed_accessor)
    HR_PACKED_ACCESSOR(packed_accessor64)
#undef HR_PACKED_ACCESSOR
    template <class T, size_t N, template <class> class Traits = DefaultPtrTraits>
    GenericPackedTensorAccessor<T, N, Traits, int32_t> packed_accessor32() const & {
        TORCH_CHECK(numel() <= INT32_MAX, "numel needs to be smaller than int32_t max; otherwise, "
                                          "please use packed_accessor64");
        return generic_packed_accessor<T, N, Traits, int32_t>();
    }
    template <class T, size_t N, template <class> class Traits = DefaultPtrTraits>
    void packed_accessor32() && = delete;

    // Conversions, which make no call if there is nothing to do.
    inline Tensor contiguous(MemoryFormat format = MemoryFormat::Contiguous) const;
    inline MaybeOwned<Tensor>
    expect_contiguous(MemoryFormat format = MemoryFormat::Contiguous) const;
    inline Tensor to(TensorOptions options = {}, bool non_blocking = false, bool copy = false,
                     std::optional<MemoryFormat> format = std::nullopt) const;
#define HR_TO(options, ...)                                              \
    Tensor to(__VA_ARGS__, bool non_blocking = false, bool copy = false, \
              std::optional<MemoryFormat> format = std::nullopt) const { \
        return to(options, non_blocking, copy, format);                  \
    }
    HR_TO(TensorOptions(dtype), ScalarType dtype)
    HR_TO(TensorOptions(dtype), caffe2::TypeMeta dtype)
    HR_TO(TensorOptions(dtype).device(device), Device device, ScalarType dtype)
    HR_TO(TensorOptions(dtype).device(device), Device device, caffe2::TypeMeta dtype)
    HR_TO(other.options(), const Tensor &other)
#undef HR_TO
    Tensor toType(ScalarType dtype) const {
        return to(dtype);
    }
    Tensor cpu() const {
        return to(TensorOptions(kCPU));
    }
    Tensor cuda() const {
        return to(TensorOptions(kCUDA));
    }

    // In operators.h and indexing.h.
#define HR_UPDATE(symbol)                                \
    inline Tensor &operator symbol(const Tensor &other); \
    inline Tensor &operator symbol(const Scalar &other);
    HR_UPDATE(+=)
    HR_UPDATE(-=)
    HR_UPDATE(*=)
    HR_UPDATE(/=)
#undef HR_UPDATE
    inline Tensor &operator&=(const Tensor &other);
    inline Tensor &operator|=(const Tensor &other);
    inline Tensor &operator^=(const Tensor &other);
    inline Tensor operator[](int64_t index) const;
    inline Tensor operator[](const Scalar &index) const;
    inline Tensor operator[](const Tensor &index) const;
    inline Tensor index(ArrayRef<indexing::TensorIndex> indices) const;
    inline Tensor index(std::initializer_list<indexing::TensorIndex> indices) const;
    inline Tensor &index_put_(ArrayRef<indexing::TensorIndex> indices, const Tensor &values);
    inline Tensor &index_put_(ArrayRef<indexing::TensorIndex> indices, const Scalar &value);
    inline Tensor &index_put_(std::initializer_list<indexing::TensorIndex> indices,
                              const Tensor &values);
    inline Tensor &index_put_(std::initializer_list<indexing::TensorIndex> indices,
                              const Scalar &value);

    inline Tensor data() const;

    // The operations that the source mentions.
    inline void record_stream(Stream stream) const; // in cuda.h

#if __has_include(<handrail/methods.inc>)
#include <handrail/methods.inc>
#endif

  private:
    // Out of line, since a branch at every use would lengthen the build.
    __attribute__((noinline)) const hr_ext_handle &fields() const noexcept {
        if (__atomic_load_n(&handle_->is_stale, __ATOMIC_ACQUIRE))
            hri_extension_host->refresh(handle_);
        return *handle_;
    }
    void note(uint8_t use) const {
        if (handle_ && !(__atomic_load_n(&handle_->uses, __ATOMIC_RELAXED) & use))
            __atomic_fetch_or(&handle_->uses, use, __ATOMIC_RELAXED);
    }
    IntArrayRef unnoted_strides() const {
        TORCH_CHECK(handle_ && (fields().strides || !dim()), "This tensor does not have strides");
        return {fields().strides, static_cast<size_t>(dim())};
    }
    inline bool is_laid_out(MemoryFormat format) const;
    inline void *no_data(bool is_typed) const;
    void *typed_data(ScalarType expected) const {
        if (scalar_type() != expected)
            handrail::light::refuse<Error>("expected scalar type %s but found %s",
                                           c10::toString(expected), c10::toString(scalar_type()));
        note(HR_EXT_TOOK_POINTER);
        return fields().data ? fields().data : no_data(true);
    }
    template <class Accessor, class T, size_t N> Accessor make_accessor() const {
        static_assert(N > 0, "a tensor with no dimensions has no accessor: use *data_ptr<T>()");
        if (dim() != static_cast<int64_t>(N))
            handrail::light::refuse<Error>("TensorAccessor expected %zu dims but tensor has %ld", N,
                                           dim());
        T *first = data_ptr<T>();
        return Accessor(first, sizes().data(), strides().data());
    }

    hr_ext_handle *handle_ = nullptr;
};

} // namespace at

namespace handrail::light {

template <> struct Convert<at::Tensor> {
    static bool accepts(const hr_ext_value &value, bool) {
        return value.tag == HR_EXT_TENSOR;
    }
    static at::Tensor from(const hr_ext_value &value) {
        return at::Tensor::sharing(value.tag == HR_EXT_TENSOR ? value.handle : nullptr);
    }
    static hr_ext_value to(const at::Tensor &tensor, Arena &) {
        hr_ext_value value = tagged(tensor.defined() ? HR_EXT_TENSOR : HR_EXT_NONE);
        value.handle = tensor.python_handle();
        return value;
    }
    HR_TYPE_NAMES("torch.Tensor", "Tensor")
};

// A schema's Tensor?[], which can only be written in braces.
struct OptionalTensors {
    OptionalTensors(std::initializer_list<std::optional<at::Tensor>> given) : items(given) {}
    template <class T> OptionalTensors(const c10::List<T> &list) : items(list.borrowed_items()) {}
    c10::ArrayRef<std::optional<at::Tensor>> items;
};

// The format for an operation that takes it either way.
inline Setting<c10::MemoryFormat> one_format(const c10::TensorOptions &options,
                                             std::optional<c10::MemoryFormat> format) {
    TORCH_CHECK(!options.requires_grad(),
                "Operators taking TensorOptions cannot take a TensorOptions with "
                "options.requires_grad set as true. This isn't implemented yet.");
    TORCH_CHECK(!format || !options.has_memory_format(),
                "Cannot set memory_format both in TensorOptions and explicit argument; please "
                "delete the redundant setter.");
    return format ? Setting<c10::MemoryFormat>{*format, true} : options.memory_format_;
}

// What the factories in torch:: do to the results of those in at::.
inline at::Tensor variable(at::Tensor tensor, const c10::TensorOptions &options) {
    if (options.requires_grad())
        HR_CALL(void, "tensors:set_requires_grad", tensor, true);
    return tensor;
}

// The axes of a channels-last tensor, from the one that varies fastest.
inline int64_t channels_last_axis(int64_t position, int64_t rank) {
    return position == 0 ? 1 : position == rank - 1 ? 0 : rank - position;
}

} // namespace handrail::light

namespace at {

inline Layout Tensor::layout() const {
    return !defined() || fields().data ? kStrided : HR_CALL(Layout, "tensors:layout", *this);
}

inline void *Tensor::no_data(bool is_typed) const {
    TORCH_CHECK(defined(), "Cannot access data pointer of Tensor that doesn't have storage");
    if (numel())
        HR_CALL(void, "tensors:check_data", *this, is_typed);
    return nullptr;
}

inline bool Tensor::is_laid_out(MemoryFormat format) const {
    if (format == MemoryFormat::Contiguous || format == MemoryFormat::Preserve)
        return !handle_ || fields().is_contiguous;
    if (dim() != (format == MemoryFormat::ChannelsLast ? 4 : 5))
        return false;
    int64_t dense = 1;
    for (int64_t position = 0; position < dim(); position++) {
        int64_t axis = handrail::light::channels_last_axis(position, dim());
        if (sizes()[axis] != 1 && unnoted_strides()[axis] != dense)
            return false;
        dense *= sizes()[axis];
    }
    return true;
}

inline bool Tensor::is_non_overlapping_and_dense() const {
    if (is_contiguous())
        return true;
    // Each axis of two or more must step over just those that are faster.
    for (int64_t axis = 0; axis < dim(); axis++) {
        if (size(axis) < 2)
            continue;
        int64_t faster = 1;
        for (int64_t other = 0; other < dim(); other++)
            if (other != axis && size(other) > 1 && stride(other) <= stride(axis))
                faster *= size(other);
        if (stride(axis) != faster)
            return false;
    }
    return true;
}

inline MemoryFormat Tensor::suggest_memory_format(bool exact_match) const {
    note(HR_EXT_SAW_STRIDES);
    if ((dim() != 4 && dim() != 5) || layout() != kStrided || stride(1) == 0)
        return MemoryFormat::Contiguous;
    int64_t least = 0, dense = 1;
    for (int64_t position = 0; position < dim(); position++) {
        int64_t axis = handrail::light::channels_last_axis(position, dim());
        // With one element to a batch, the strides suit either format.
        bool is_ambiguous = axis == 0 && least == stride(1);
        if (size(axis) == 0 || stride(axis) < least || is_ambiguous ||
            (exact_match && stride(axis) != dense))
            return MemoryFormat::Contiguous;
        least = stride(axis) * size(axis);
        dense *= size(axis);
    }
    return dim() == 4 ? MemoryFormat::ChannelsLast : MemoryFormat::ChannelsLast3d;
}

inline int64_t Tensor::storage_offset() const {
    return HR_CALL(int64_t, "aten::storage_offset", *this);
}

inline Scalar Tensor::item() const {
    return HR_CALL(Scalar, "tensors:item", *this);
}

inline Tensor Tensor::data() const {
    return HR_CALL(Tensor, "tensors:data", *this);
}

inline Tensor Tensor::contiguous(MemoryFormat format) const {
    if (!is_laid_out(format))
        return HR_CALL(Tensor, "aten::contiguous", *this, format);
    note(HR_EXT_SAW_STRIDES);
    return *this;
}

inline MaybeOwned<Tensor> Tensor::expect_contiguous(MemoryFormat format) const {
    return MaybeOwned<Tensor>::owned(contiguous(format));
}

inline Tensor Tensor::to(TensorOptions options, bool non_blocking, bool copy,
                         std::optional<MemoryFormat> format) const {
    auto wanted = handrail::light::one_format(options, format);
    if (defined() && !copy && !wanted.is_set &&
        (!options.has_dtype() || options.dtype_.value == scalar_type()) &&
        (!options.has_device() || options.device() == device()) &&
        (!options.has_layout() || options.layout() == layout()))
        return *this;
    return HR_CALL(Tensor, "aten::to.dtype_layout", *this, options.dtype_, options.layout_,
                   options.device_, options.pinned_memory_, non_blocking, copy, wanted);
}

// NOLINTBEGIN(bugprone-*,performance-noexcept-move-constructor): these copy elements
inline Tensor &Tensor::operator=(const Tensor &other) && {
    HR_CALL(void, "aten::copy_", *this, other, false);
    return *this;
}
inline Tensor &Tensor::operator=(Tensor &&other) && {
    return std::move(*this) = other;
}
// NOLINTEND(bugprone-*,performance-noexcept-move-constructor)
inline Tensor &Tensor::operator=(const Scalar &number) && {
    HR_CALL(void, "aten::fill_.Scalar", *this, number);
    return *this;
}

inline std::optional<Device> device_of(const Tensor &tensor) {
    return tensor.defined() ? std::optional<Device>(tensor.device()) : std::nullopt;
}
template <class T> std::optional<Device> device_of(const std::optional<T> &tensor) {
    return tensor ? device_of(*tensor) : std::nullopt;
}
inline std::optional<Device> device_of(TensorList tensors) {
    return tensors.empty() ? std::nullopt : device_of(tensors[0]);
}

template <class T = Tensor>
MaybeOwned<T> borrow_from_optional_tensor(const std::optional<std::decay_t<T>> &tensor) {
    return MaybeOwned<T>::owned(tensor ? T(*tensor) : T());
}

inline int64_t numel(const Tensor &tensor) {
    return tensor.numel();
}
inline int64_t size(const Tensor &tensor, int64_t axis) {
    return tensor.size(axis);
}
inline int64_t stride(const Tensor &tensor, int64_t axis) {
    return tensor.stride(axis);
}
inline bool is_floating_point(const Tensor &tensor) {
    return tensor.is_floating_point();
}
inline bool is_complex(const Tensor &tensor) {
    return tensor.is_complex();
}

template <class Char>
std::basic_ostream<Char> &operator<<(std::basic_ostream<Char> &out,
                                     const DeprecatedTypeProperties &type) {
    return out << type.toString();
}

template <class Char>
std::basic_ostream<Char> &operator<<(std::basic_ostream<Char> &out, const Tensor &tensor) {
    if (!tensor.defined())
        return out << "[ Tensor (undefined) ]";
    return out << HR_CALL(std::string, "tensors:text", tensor);
}

} // namespace at
