// Declares the packed form of a large list, from which a worker makes single items without unpickling the rest.
#pragma once

#include <cstdint>

#include "bindings.hpp"

// The form is the number of items, the offset of each item and of the end, and then the items. A value is a tag and
// what the tag's comment gives. Counts and positions take four bytes, and numbers eight.
namespace spawnloader::python {

enum class PackedTag : std::uint8_t {
  none,
  yes,
  no,
  integer,   ///< the number
  floating,  ///< the number
  string,    ///< a count, and that many bytes of UTF-8
  bytes,     ///< a count, and that many bytes
  tuple,     ///< a count, and that many values
  list,      ///< a count, and that many values
  dict,      ///< a count, and that many keys and values
  instance,  ///< its class, and its attributes as for a dict
  call,      ///< a function, and a tuple of arguments
  entry,     ///< a position in the table, which holds whatever travels by pickle
};

/// This bit of an item's offset says that the item can change, so that a worker must keep the one that it has made.
inline constexpr std::uint64_t packed_mutable_bit = std::uint64_t{1} << 63U;

/// Returns the packed bytes, the table, whether any item can change, and the packed objects that something else also
/// refers to.
///
/// `describe(type)` says how to pack other types: None for the table, True for a class and its attributes, or a
/// function that takes a value and returns None or a tuple of a function, its arguments and whether the value can
/// change.
/// The strings and NaNs in `same_objects` go into the table too, because the program compares them by identity.
py::tuple pack_list(const py::list& items, const py::object& describe, const py::list& same_objects);
/// Makes the items from `start` to `stop`. Those that can change are kept in `made`, by position.
py::list unpack_items(py::handle packed, const py::list& table, const py::dict& made, std::size_t start,
                      std::size_t stop);

}  // namespace spawnloader::python
