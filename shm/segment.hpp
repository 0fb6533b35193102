// Declares the segment, a mapping of named shared memory.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <system_error>

namespace spawnloader::shm {

enum class Access { read_write, read_only, copy_on_write };

/// A mapping of named shared memory. The kernel frees the memory with its last mapping, however the processes end.
/// Failures are thrown as std::system_error.
class Segment {
 public:
  /// Creates zeroed memory that only this user can open.
  static Segment create(std::size_t size);
  /// Maps the first `size` bytes of a segment whose creator still holds it.
  static Segment open(const std::string& name, std::size_t size, Access access = Access::read_write);

  Segment(Segment&&) noexcept;
  Segment& operator=(Segment&&) noexcept;
  ~Segment();

  const std::string& name() const noexcept;
  std::span<std::byte> bytes() const noexcept { return bytes_; }
  std::size_t size() const noexcept { return bytes_.size(); }

 private:
  struct Mapping;
  explicit Segment(std::unique_ptr<Mapping> mapping);

  std::unique_ptr<Mapping> mapping_;
  std::span<std::byte> bytes_;
};

/// Returns whether the error is a lack of memory, commit or descriptors, so that freeing some may help.
bool is_exhaustion(const std::system_error& error) noexcept;
/// Returns whether the error says that the process, or the system, has too many open files.
bool lacks_descriptors(const std::exception& error) noexcept;

}  // namespace spawnloader::shm
