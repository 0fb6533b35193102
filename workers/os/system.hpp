// Answers questions about this process and this machine.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace spawnloader::workers {

/// Describes the system's memory use and its limit, for an out-of-memory message.
std::string describe_system_memory();
/// Returns how many more bytes may be mapped copy-on-write. Only Windows charges for them before they are written.
/// It includes what the paging file may still grow by.
std::uint64_t commit_headroom();
/// Returns how much more private memory the system has now: commit on Windows, and on Linux the available memory,
/// within the limit of the control group.
std::uint64_t memory_headroom();
/// Returns memory_headroom() plus what the system could add to it: a larger paging file on Windows, and swap on Linux.
std::uint64_t memory_limit_headroom();
/// Returns how much of memory_headroom() a host takes once it has imported torch.
std::uint64_t typical_host_memory();
/// Returns the number of cores that this process may run on.
std::size_t usable_cores();

std::uint64_t private_memory();

/// Reads this process's memory through the kernel, so that a bad address gives nothing in place of a crash.
std::optional<std::uint64_t> read_word(std::uintptr_t address);
/// Returns how many handles or descriptors this process has open.
std::size_t count_handles();
bool is_under_wine() noexcept;

std::filesystem::path own_program();

/// Returns this process's variables in the form NAME=value.
std::vector<std::string> own_environment();
/// Returns a number that is higher while this process has a child or, on Windows, another process in its job.
std::uint64_t descendant_mark();

}  // namespace spawnloader::workers
