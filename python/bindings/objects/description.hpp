// A StateGraph's description is the number of nodes, a header for each node, and then all their entries.
#pragma once

#include <algorithm>

#include "state_graph.hpp"

namespace spawnloader::python {

struct Header {
  std::uint64_t label;
  std::uint64_t summary;
  std::uint32_t first_entry;
  std::uint32_t count;
  std::uint32_t layout;
  NodeKind kind;
  std::array<std::uint8_t, 3> padding{};  // It is spelled out, so that equal state graphs give equal bytes.
};

struct Description {
  /// It refers to these bytes, which may come from another process.
  explicit Description(const workers::Array& bytes) {
    const auto* const words = reinterpret_cast<const std::uint64_t*>(bytes.data.get());
    const std::size_t room = bytes.format.bytes() - std::min(bytes.format.bytes(), sizeof(std::uint64_t));
    if (room < sizeof(Header) || words[0] == 0 || words[0] > room / sizeof(Header)) refuse();
    headers = {reinterpret_cast<const Header*>(words + 1), words[0]};
    entries = {reinterpret_cast<const Entry*>(headers.data() + headers.size()),
               (room - headers.size_bytes()) / sizeof(Entry)};
  }

  const Header& header(std::uint32_t node) const {
    if (node >= headers.size()) refuse();
    return headers[node];
  }
  std::span<const Entry> entries_of(std::uint32_t node) const {
    const Header& found = header(node);
    if (std::size_t{found.first_entry} + found.count > entries.size()) refuse();
    return entries.subspan(found.first_entry, found.count);
  }

  std::span<const Header> headers;
  std::span<const Entry> entries;

 private:
  [[noreturn]] static void refuse() { throw py::value_error("a worker's description of its state is damaged"); }
};

}  // namespace spawnloader::python
