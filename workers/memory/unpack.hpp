// Turns a delivered payload and its blocks into arrays, in the trainer. It undoes host/packer.hpp.
#pragma once

#include <string_view>
#include <vector>

#include "workers/memory/block.hpp"
#include "workers/protocol/layout.hpp"

namespace spawnloader::workers {

struct Unpacked {
  std::string_view structure;  ///< Points into the payload.
  std::vector<Array> leaves;   ///< Each keeps its block alive. Inline leaves are copied to private memory.
};

/// Checks the layout against the blocks, and throws shm::Corruption if it does not fit them.
Unpacked unpack(std::string_view payload, std::vector<Block> blocks);

}  // namespace spawnloader::workers
