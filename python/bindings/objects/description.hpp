// A StateGraph's description is the number of nodes, a header for each node, and then all their entries.
#pragma once

#include "state_graph.hpp"

namespace spawnloader::python {

struct Header {
  std::uint64_t label;
  std::uint64_t summary;
  std::uint32_t first_entry;
  std::uint32_t count;
  NodeKind kind;
  std::array<std::uint8_t, 7> padding{};  // It is spelled out, so that equal state graphs give equal bytes.
};

}  // namespace spawnloader::python
