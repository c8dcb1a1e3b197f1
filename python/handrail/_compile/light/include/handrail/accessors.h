/* Views that index a tensor's elements by its strides. A packed one holds the sizes and strides
 * itself, so that it can be a kernel's parameter. */
#pragma once

#include <handrail/errors.h>

#include <cstddef>

namespace c10 {
template <class T> class ArrayRef;
}

namespace handrail::light {

// `Lengths` is a pointer to index_t, or an array of them.
template <class T, class PtrType, class index_t, class Lengths> class AccessorFields {
  public:
    C10_HOST_DEVICE index_t size(index_t axis) const {
        return sizes_[axis];
    }
    C10_HOST_DEVICE index_t stride(index_t axis) const {
        return strides_[axis];
    }
    C10_HOST_DEVICE T *data() const {
        return data_;
    }

  protected:
    PtrType data_;
    Lengths sizes_, strides_;
};

} // namespace handrail::light

namespace at {

template <class T> struct DefaultPtrTraits { using PtrType = T *; };
template <class T> struct RestrictPtrTraits { using PtrType = T *__restrict__; };

template <class T, size_t N, template <class> class PtrTraits = DefaultPtrTraits,
          class index_t = int64_t>
class TensorAccessor : public handrail::light::AccessorFields<T, typename PtrTraits<T>::PtrType,
                                                              index_t, const index_t *> {
    using Row = TensorAccessor<T, N - 1, PtrTraits, index_t>;

  public:
    using PtrType = typename PtrTraits<T>::PtrType;

    C10_HOST_DEVICE TensorAccessor(PtrType data, const index_t *sizes, const index_t *strides) {
        this->data_ = data;
        this->sizes_ = sizes;
        this->strides_ = strides;
    }

    c10::ArrayRef<index_t> sizes() const {
        return {this->sizes_, N};
    }
    c10::ArrayRef<index_t> strides() const {
        return {this->strides_, N};
    }
    C10_HOST_DEVICE std::conditional_t<N == 1, T &, Row> operator[](index_t i) {
        if constexpr (N == 1)
            return this->data_[this->strides_[0] * i];
        else
            return Row(this->data_ + this->strides_[0] * i, this->sizes_ + 1, this->strides_ + 1);
    }
    C10_HOST_DEVICE std::conditional_t<N == 1, const T &, const Row> operator[](index_t i) const {
        return TensorAccessor(*this)[i];
    }
};

template <class T, size_t N, template <class> class PtrTraits = DefaultPtrTraits,
          class index_t = int64_t>
class GenericPackedTensorAccessor
    : public handrail::light::AccessorFields<T, typename PtrTraits<T>::PtrType, index_t,
                                             index_t[N]> {
    using Whole = TensorAccessor<T, N, PtrTraits, index_t>;
    using Row = TensorAccessor<T, N - 1, PtrTraits, index_t>;

  public:
    using PtrType = typename PtrTraits<T>::PtrType;

    template <class Index>
    GenericPackedTensorAccessor(PtrType data, const Index *sizes, const Index *strides) {
        this->data_ = data;
        for (size_t axis = 0; axis < N; axis++) {
            this->sizes_[axis] = static_cast<index_t>(sizes[axis]);
            this->strides_[axis] = static_cast<index_t>(strides[axis]);
        }
    }

    C10_HOST_DEVICE std::conditional_t<N == 1, T &, Row> operator[](index_t i) {
        return Whole(this->data_, this->sizes_, this->strides_)[i];
    }
    C10_HOST_DEVICE std::conditional_t<N == 1, const T &, const Row> operator[](index_t i) const {
        return Whole(this->data_, this->sizes_, this->strides_)[i];
    }

    GenericPackedTensorAccessor transpose(index_t a, index_t b) const {
        for (index_t axis : {a, b})
            TORCH_CHECK_INDEX(axis >= 0 && static_cast<size_t>(axis) < N, "Index ", axis,
                              " is not within bounds of a tensor of dimension ", N);
        GenericPackedTensorAccessor result = *this;
        std::swap(result.sizes_[a], result.sizes_[b]);
        std::swap(result.strides_[a], result.strides_[b]);
        return result;
    }
};

template <class T, size_t N, template <class> class PtrTraits = DefaultPtrTraits,
          class index_t = int64_t>
using PackedTensorAccessor = GenericPackedTensorAccessor<T, N, PtrTraits, index_t>;
template <class T, size_t N, template <class> class PtrTraits = DefaultPtrTraits>
using PackedTensorAccessor32 = GenericPackedTensorAccessor<T, N, PtrTraits, int32_t>;
template <class T, size_t N, template <class> class PtrTraits = DefaultPtrTraits>
using PackedTensorAccessor64 = GenericPackedTensorAccessor<T, N, PtrTraits, int64_t>;

} // namespace at
