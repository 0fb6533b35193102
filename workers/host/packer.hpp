// Places a batch's arrays in leased blocks or in its message, in the worker. memory/unpack.hpp undoes it.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "workers/host/workspace.hpp"
#include "workers/protocol/layout.hpp"

namespace spawnloader::workers {

/// Allocates a contiguous array for a batch. It lies in a leased block, unless it is small enough to travel in the
/// message. Throws OutOfSharedMemory.
Array allocate_leaf(Workspace& workspace, Format format);

/// Turns leaves into an answer. Leaves that overlap still do when they arrive, and strides are kept.
///
/// A leaf that already lies in a block of this task is not copied, provided that only these leaves refer to the block.
/// Throws OutOfSharedMemory.
Answer pack(Workspace& workspace, Outcome outcome, std::string_view structure, std::vector<Array> leaves);

/// Copies rows of one size into a contiguous array.
void stack(std::span<const std::byte* const> rows, std::size_t row_size, std::byte* target) noexcept;

/// Copies the items of an array to contiguous memory.
void gather(const std::byte* source, const Format& format, std::byte* target);

}  // namespace spawnloader::workers
