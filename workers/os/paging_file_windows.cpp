// Reads the paging files' settings from the registry, and applies the limits that Microsoft documents.
#include "workers/os/paging_file_windows.hpp"

#include <windows.h>

#include <algorithm>
#include <array>
#include <sstream>

namespace spawnloader::workers {
namespace {

Volume measure(wchar_t drive) {
  std::array<wchar_t, MAX_PATH> system{};
  if (drive == L'?' && ::GetSystemDirectoryW(system.data(), MAX_PATH) != 0) drive = system[0];
  ULARGE_INTEGER size{};
  ULARGE_INTEGER free{};
  if (!::GetDiskFreeSpaceExW((drive + std::wstring(L":\\")).c_str(), &free, &size, nullptr)) return {};
  return {.size = size.QuadPart, .free = free.QuadPart};
}

}  // namespace

PagingFiles PagingFiles::current() {
  MEMORYSTATUSEX memory{.dwLength = sizeof(MEMORYSTATUSEX)};
  ::GlobalMemoryStatusEx(&memory);
  PagingFiles files{.physical_memory = memory.ullTotalPhys,
                    .size = memory.ullTotalPageFile - std::min(memory.ullTotalPageFile, memory.ullTotalPhys),
                    .volume = measure};
  std::vector<wchar_t> lines(8192);
  auto bytes = static_cast<DWORD>((lines.size() - 2) * sizeof(wchar_t));
  if (::RegGetValueW(HKEY_LOCAL_MACHINE, L"SYSTEM\\CurrentControlSet\\Control\\Session Manager\\Memory Management",
                     L"PagingFiles", RRF_RT_REG_MULTI_SZ, nullptr, lines.data(), &bytes) == ERROR_SUCCESS) {
    for (const wchar_t* line = lines.data(); *line != 0; line += files.settings.back().size() + 1) {
      files.settings.emplace_back(line);
    }
  }
  return files;
}

std::uint64_t PagingFiles::possible_growth() const {
  std::uint64_t largest = 0;
  std::uint64_t free = 0;
  for (const std::wstring& setting : settings) {
    std::wstring path;
    std::uint64_t least_megabytes = 0;
    std::uint64_t most_megabytes = 0;
    if (std::wistringstream words(setting); words >> path) {
      words >> least_megabytes >> most_megabytes;
      const Volume drive = volume(path[0]);
      // A file that Windows manages grows to three times the memory or 4 GB, but to no more than an eighth of its
      // volume.
      const std::uint64_t managed = std::min(std::max(3 * physical_memory, std::uint64_t{4} << 30U), drive.size / 8);
      largest += most_megabytes != 0 ? most_megabytes << 20U : managed;
      free += drive.free;
    }
  }
  return std::min(largest - std::min(largest, size), free);
}

}  // namespace spawnloader::workers
