// Explains why a shared library does not load, in the same way on every system.
#include "workers/os/library.hpp"

#include <cstdint>
#include <fstream>
#include <map>

#include "workers/os/system.hpp"

namespace spawnloader::workers {
namespace {

// Returns the system and processor named in the file's header. The OS reports a library for another processor only as
// missing or invalid.
std::string built_for(const std::filesystem::path& path) {
  std::ifstream file(path, std::ios::binary);
  const auto number = [&](std::streamoff offset, std::streamsize size) {
    std::uint32_t value = 0;
    file.seekg(offset).read(reinterpret_cast<char*>(&value), size);
    return value;
  };
  const auto name = [](const std::map<std::uint32_t, const char*>& known, std::uint32_t machine) {
    return known.contains(machine) ? known.at(machine) : "another architecture";
  };
  constexpr std::uint32_t elf = 0x464C457F;
  constexpr std::uint32_t dos = 0x5A4D;
  constexpr std::uint32_t portable_executable = 0x4550;
  if (number(0, 4) == elf) {
    return std::string("Linux on ") + name({{3, "32-bit x86"}, {62, "x86-64"}, {183, "ARM64"}}, number(18, 2));
  }
  const std::uint32_t header = number(0, 2) == dos ? number(0x3C, 4) : 0;
  if (header == 0 || number(header, 4) != portable_executable) return {};
  return std::string("Windows on ") +
         name({{0x14C, "32-bit x86"}, {0x8664, "x86-64"}, {0xAA64, "ARM64"}}, number(header + 4, 2));
}

}  // namespace

std::string to_utf8(const std::filesystem::path& path) {
  const std::u8string text = path.u8string();
  return {text.begin(), text.end()};
}

std::filesystem::path from_utf8(std::string_view text) { return std::u8string(text.begin(), text.end()); }

Library::Library(const std::filesystem::path& path) {
  const auto failure = [&](const std::string& why) {
    return std::runtime_error("cannot load " + to_utf8(path) + ": " + why);
  };
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path, ignored)) throw failure("there is no such file");
  const std::string why = load(std::filesystem::absolute(path).make_preferred());
  if (handle_ != nullptr) return;
  const std::string theirs = built_for(path);
  const std::string ours = built_for(own_program());
  if (theirs.empty()) throw failure("it is not a shared library, or cannot be read");
  if (theirs == ours) throw failure(why);
  throw failure("it has the wrong architecture: it is built for " + theirs + ", and this program for " + ours);
}

}  // namespace spawnloader::workers
