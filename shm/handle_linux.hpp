// Owns Linux file descriptors and turns errno into exceptions.
#pragma once

#include <unistd.h>

#include <cerrno>
#include <system_error>
#include <utility>

namespace spawnloader::shm {

/// Throws errno as std::system_error. `attempt` names the call and its purpose.
[[noreturn]] inline void throw_last_error(const char* attempt) {
  const int code = errno;
  throw std::system_error(code, std::generic_category(), attempt);
}

/// Owns a file descriptor.
class Handle {
 public:
  explicit Handle(int descriptor = -1) noexcept : descriptor_(descriptor) {}
  Handle(Handle&& other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)) {}
  Handle& operator=(Handle&& other) noexcept {
    std::swap(descriptor_, other.descriptor_);
    return *this;
  }
  ~Handle() {
    if (*this) ::close(descriptor_);
  }

  int get() const noexcept { return descriptor_; }
  explicit operator bool() const noexcept { return descriptor_ >= 0; }

 private:
  int descriptor_;
};

}  // namespace spawnloader::shm
