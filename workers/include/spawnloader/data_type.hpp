// Describes the item type of an array. This header is installed.
#pragma once

#include <cstdint>
#include <type_traits>

#include "spawnloader/dataset.h"

namespace spawnloader {

/// The type of an array's items. For half precision, write {SPAWNLOADER_FLOAT, 16}.
struct DataType {
  std::uint32_t kind;
  std::uint32_t bits;

  bool operator==(const DataType&) const = default;

  template <class T>
    requires std::is_arithmetic_v<T>
  static constexpr DataType of() noexcept {
    constexpr auto size = static_cast<std::uint32_t>(sizeof(T) * 8);
    if constexpr (std::is_same_v<std::remove_cv_t<T>, bool>) {
      return {SPAWNLOADER_BOOL, size};
    } else if constexpr (std::is_floating_point_v<T>) {
      return {SPAWNLOADER_FLOAT, size};
    } else {
      return {std::is_signed_v<T> ? SPAWNLOADER_INT : SPAWNLOADER_UINT, size};
    }
  }
};

}  // namespace spawnloader
