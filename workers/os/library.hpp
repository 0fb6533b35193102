// Loads shared libraries, and converts paths to and from UTF-8.
#pragma once

#include <filesystem>
#include <stdexcept>
#include <string>
#include <string_view>

namespace spawnloader::workers {

std::string to_utf8(const std::filesystem::path& path);
std::filesystem::path from_utf8(std::string_view text);

/// A shared library, loaded into this process.
class Library {
 public:
  /// Throws std::runtime_error, naming the cause: the file, its architecture or what it depends on.
  explicit Library(const std::filesystem::path& path);
  Library(Library&&) = delete;
  ~Library() { unload(); }

  /// Returns null if the library does not export the name.
  void* symbol(const char* name) const noexcept;

 private:
  /// Returns why loading failed, or an empty string.
  std::string load(const std::filesystem::path& path);
  void unload() noexcept;

  void* handle_ = nullptr;
};

}  // namespace spawnloader::workers
