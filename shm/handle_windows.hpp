// Owns Windows kernel handles and turns GetLastError() into exceptions.
#pragma once

#include <windows.h>

#include <system_error>
#include <utility>

namespace spawnloader::shm {

/// Throws GetLastError() as std::system_error. `attempt` names the call and its purpose.
[[noreturn]] inline void throw_last_error(const char* attempt) {
  const auto code = static_cast<int>(::GetLastError());
  throw std::system_error(code, std::system_category(), attempt);
}

/// Returns security attributes that let only the current user open an object.
SECURITY_ATTRIBUTES* only_this_user();

/// Owns a kernel handle.
class Handle {
 public:
  explicit Handle(HANDLE handle = nullptr) noexcept : handle_(handle == INVALID_HANDLE_VALUE ? nullptr : handle) {}
  Handle(Handle&& other) noexcept : handle_(std::exchange(other.handle_, nullptr)) {}
  Handle& operator=(Handle&& other) noexcept {
    std::swap(handle_, other.handle_);
    return *this;
  }
  ~Handle() {
    if (*this) ::CloseHandle(handle_);
  }

  HANDLE get() const noexcept { return handle_; }
  explicit operator bool() const noexcept { return handle_ != nullptr; }

 private:
  HANDLE handle_;
};

}  // namespace spawnloader::shm
