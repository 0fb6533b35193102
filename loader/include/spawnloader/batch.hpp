// Declares the batches that a Loader returns, and the views of their fields. This header is installed.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "spawnloader/data_type.hpp"

struct DLManagedTensor;

namespace spawnloader {

/// A contiguous array. It keeps its memory alive, so it stays valid after its batch and its loader are gone.
class View {
 public:
  View(std::shared_ptr<std::byte> data, DataType type, std::vector<std::int64_t> shape,
       std::optional<int> cuda_device = {});

  DataType type() const noexcept { return type_; }
  const std::vector<std::int64_t>& shape() const noexcept { return shape_; }
  std::size_t size() const noexcept;  ///< Returns the number of items.
  std::size_t bytes() const noexcept { return size() * type_.bits / 8; }
  /// Returns the address of the first item. It is a device address if cuda_device() has a value.
  void* data() const noexcept { return data_.get(); }
  std::optional<int> cuda_device() const noexcept { return cuda_device_; }

  /// Throws std::invalid_argument if the items are of another type, or are on a device.
  template <class T>
  std::span<T> as() const {
    require_on_host(DataType::of<T>());
    return {static_cast<T*>(data()), size()};
  }

  /// Returns the view at this position along the first dimension.
  View row(std::size_t position) const;
  /// Exports the array without a copy. The receiver must call the result's deleter.
  DLManagedTensor* to_dlpack() const;

 private:
  void require_on_host(DataType wanted) const;

  std::shared_ptr<std::byte> data_;
  DataType type_;
  std::vector<std::int64_t> shape_;
  std::optional<int> cuda_device_;
};

/// The fields of some samples. Its memory is reused once it and the views that were copied from it have been dropped.
class Batch {
 public:
  struct Field {
    std::string name;
    bool ragged = false;
    std::vector<View> views;  ///< A ragged field has one view for each sample. Any other has one stacked view.
  };

  Batch(std::vector<std::int64_t> indices, std::vector<Field> fields) noexcept
      : indices_(std::move(indices)), fields_(std::move(fields)) {}
  Batch(Batch&&) noexcept = default;
  Batch& operator=(Batch&&) noexcept = default;
  ~Batch() = default;

  std::size_t size() const noexcept { return indices_.size(); }
  const std::vector<std::int64_t>& indices() const noexcept { return indices_; }
  const std::vector<Field>& fields() const noexcept { return fields_; }
  /// Returns a field that is not ragged. Its first dimension is the batch's size.
  const View& operator[](std::string_view name) const;
  /// Returns one sample's part of any field.
  View sample(std::string_view name, std::size_t position) const;

 private:
  const Field& find(std::string_view name) const;

  std::vector<std::int64_t> indices_;
  std::vector<Field> fields_;
};

}  // namespace spawnloader
