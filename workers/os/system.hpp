#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

// Questions about this process and this machine.
namespace spawnloader::workers {

/// The system's memory and its limit, in words, for a message about running out.
std::string describe_system_memory();
/// How much more may be mapped copy-on-write. Only Windows charges for that before it is written.
std::uint64_t commit_headroom();
/// How much more private memory the system can give: commit on Windows, and available memory on Linux.
std::uint64_t memory_headroom();
/// How much of memory_headroom() a host takes once it has imported torch.
std::uint64_t typical_host_memory();
/// The number of cores that this process may run on.
std::size_t usable_cores();

std::uint64_t private_memory();

std::filesystem::path own_program();

/// As Command takes it.
std::vector<std::string> own_environment();
/// Rises when this process has a child or, on Windows, any new process in its job.
std::uint64_t descendant_mark();

}  // namespace spawnloader::workers
