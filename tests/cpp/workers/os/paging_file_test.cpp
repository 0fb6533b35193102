// Tests the estimate of how far the paging files may grow.
#include <gtest/gtest.h>

#include "workers/os/paging_file_windows.hpp"

namespace spawnloader::workers {
namespace {

std::uint64_t growth_in_gigabytes(std::vector<std::wstring> settings, Volume gigabytes) {
  const auto volume = [=](wchar_t /*drive*/) { return Volume{gigabytes.size << 30U, gigabytes.free << 30U}; };
  const PagingFiles files{std::move(settings), std::uint64_t{16} << 30U, std::uint64_t{2} << 30U, volume};
  return files.possible_growth() >> 30U;
}

TEST(PagingFiles, GrowWithinTheirSettingsAndTheirVolumes) {
  EXPECT_EQ(growth_in_gigabytes({L"?:\\pagefile.sys"}, {1000, 500}), 46U);
  EXPECT_EQ(growth_in_gigabytes({L"c:\\pagefile.sys 0 0"}, {256, 100}), 30U);
  EXPECT_EQ(growth_in_gigabytes({L"?:\\pagefile.sys"}, {1000, 5}), 5U);
  EXPECT_EQ(growth_in_gigabytes({L"c:\\pagefile.sys 2048 2048"}, {1000, 500}), 0U);
  EXPECT_EQ(growth_in_gigabytes({L"c:\\pagefile.sys 1024 4096", L"d:\\pagefile.sys 1024 8192"}, {1000, 500}), 10U);
  EXPECT_EQ(growth_in_gigabytes({}, {1000, 500}), 0U);
  EXPECT_EQ(growth_in_gigabytes({L" "}, {1000, 500}), 0U);
}

TEST(PagingFiles, TheSystemsVolumeIsMeasured) {
  const PagingFiles files = PagingFiles::current();
  EXPECT_GT(files.physical_memory, 0U);
  EXPECT_GT(files.volume(L'?').size, files.volume(L'?').free);
}

}  // namespace
}  // namespace spawnloader::workers
