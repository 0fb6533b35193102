// Exports a C++ class from a shared library as a dataset. There is nothing to link.
//
//   struct Squares {
//     explicit Squares(const std::string& argument);
//     std::int64_t size() const;
//     void get(std::int64_t index, spawnloader::Sample& sample);
//   };
//   SPAWNLOADER_DATASET(Squares)
#pragma once

#include <cstddef>
#include <cstdlib>
#include <exception>
#include <initializer_list>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>

#include "spawnloader/data_type.hpp"

namespace spawnloader {

/// Gives one sample its memory in the batch. Every sample must add the same fields. Their memory is not initialised.
class Sample {
 public:
  using Shape = std::initializer_list<std::int64_t>;

  explicit Sample(spawnloader_sample& sample) noexcept : sample_(&sample) {}

  /// Returns a seed for this sample's random choices. It is the same with any number of workers.
  std::uint64_t seed() const noexcept { return sample_->seed; }

  /// Adds a field that has this shape in every sample of the batch.
  template <class T>
  std::span<T> field(const char* name, Shape shape) {
    return typed<T>(name, shape, false);
  }

  /// Adds a field whose shape differs between samples.
  template <class T>
  std::span<T> ragged(const char* name, Shape shape) {
    return typed<T>(name, shape, true);
  }

  template <class T>
  void scalar(const char* name, T value) {
    field<T>(name, {})[0] = value;
  }

  /// Adds a field of a type that C++ lacks, or whose number of dimensions is known only at run time.
  void* add(const char* name, DataType type, std::span<const std::int64_t> shape, bool is_ragged = false) {
    const spawnloader_field description{name,      shape.data(), static_cast<std::uint32_t>(shape.size()),
                                        type.kind, type.bits,    is_ragged ? 1U : 0U};
    void* const data = sample_->add(sample_, &description);
    if (data == nullptr) throw std::runtime_error("the batch has no place for this field");
    return data;
  }

 private:
  friend class ImageFolder;

  template <class T>
  std::span<T> typed(const char* name, Shape shape, bool is_ragged) {
    void* const data = add(name, DataType::of<T>(), {shape.begin(), shape.size()}, is_ragged);
    std::size_t count = 1;
    for (const std::int64_t length : shape) count *= static_cast<std::size_t>(length);
    return {static_cast<T*>(data), count};
  }

  spawnloader_sample* sample_;
};

namespace detail {

int guarded(spawnloader_error* error, const auto& work) noexcept {
  const auto fail = [&](std::string_view text) {
    error->message[text.copy(error->message, sizeof error->message - 1)] = '\0';
    return 1;
  };
  try {
    work();
    return 0;
  } catch (const std::exception& thrown) {
    return fail(thrown.what());
  } catch (...) {
    return fail("the dataset threw something that is not a std::exception");
  }
}

template <class Dataset>
struct Functions {
  static int open(const char* argument, void** dataset, std::int64_t* size, spawnloader_error* error) noexcept {
    return guarded(error, [&] {
#if defined(_MSC_VER) && !defined(_DLL)
      // With /MT the C runtime is private to this library, so only the library can turn off the dialog of assert().
      _set_error_mode(_OUT_TO_STDERR);
#endif
      std::unique_ptr<Dataset> made;
      if constexpr (std::is_constructible_v<Dataset, std::string>) {
        made = std::make_unique<Dataset>(std::string(argument));
      } else {
        made = std::make_unique<Dataset>();
      }
      *size = static_cast<std::int64_t>(made->size());
      *dataset = made.release();
    });
  }

  static int get(void* dataset, std::int64_t index, spawnloader_sample* place, spawnloader_error* error) noexcept {
    return guarded(error, [&] {
      Sample sample(*place);
      static_cast<Dataset*>(dataset)->get(index, sample);
    });
  }

  static void close(void* dataset) noexcept { delete static_cast<Dataset*>(dataset); }
};

}  // namespace detail
}  // namespace spawnloader

/// Use it once in a library, outside any namespace. The constructor takes the loader's argument, or nothing.
#define SPAWNLOADER_DATASET(Class)                                                                         \
  extern "C" SPAWNLOADER_EXPORT const spawnloader_dataset_functions* spawnloader_dataset() {               \
    using Own = ::spawnloader::detail::Functions<Class>;                                                   \
    static constexpr spawnloader_dataset_functions table{SPAWNLOADER_DATASET_VERSION, Own::open, Own::get, \
                                                         Own::close};                                      \
    return &table;                                                                                         \
  }
