// Works out how far Windows may enlarge its paging files, and with them the commit limit.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace spawnloader::workers {

struct Volume {
  std::uint64_t size = 0;
  std::uint64_t free = 0;
};

struct PagingFiles {
  /// The lines of the registry value PagingFiles: a path, and unless Windows manages the size, its least and most MB.
  std::vector<std::wstring> settings;
  std::uint64_t physical_memory = 0;
  std::uint64_t size = 0;  ///< The present size of all the files together.
  /// It gets a drive's letter, or '?' for the system's.
  std::function<Volume(wchar_t)> volume;

  /// Reads this machine's settings.
  static PagingFiles current();
  /// Returns how many more bytes the files may take.
  std::uint64_t possible_growth() const;
};

}  // namespace spawnloader::workers
