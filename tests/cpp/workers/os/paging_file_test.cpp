// Tests the estimate of how far the paging files may grow.
#include <gtest/gtest.h>

#include "shm/handle_windows.hpp"
#include "workers/os/paging_file_windows.hpp"
#include "workers/os/system.hpp"

namespace spawnloader::workers {
namespace {

std::uint64_t growth_in_gigabytes(std::vector<std::wstring> settings, Volume gigabytes) {
  const auto volume = [=](wchar_t /*drive*/) { return Volume{gigabytes.size << 30U, gigabytes.free << 30U}; };
  const PagingFiles files{std::move(settings), std::uint64_t{16} << 30U, std::uint64_t{2} << 30U, volume};
  return files.possible_growth() >> 30U;
}

/// Gives this process alone another setting for the paging files, in a key that takes the place of the machine's.
class OwnSetting {
 public:
  explicit OwnSetting(const std::wstring& line) {
    EXPECT_EQ(
        ::RegCreateKeyExW(HKEY_CURRENT_USER, name_.c_str(), 0, nullptr, 0, KEY_ALL_ACCESS, nullptr, &key_, nullptr),
        ERROR_SUCCESS);
    const std::wstring lines = line + L'\0' + L'\0';
    EXPECT_EQ(::RegSetKeyValueW(key_, L"SYSTEM\\CurrentControlSet\\Control\\Session Manager\\Memory Management",
                                L"PagingFiles", REG_MULTI_SZ, lines.data(),
                                static_cast<DWORD>(lines.size() * sizeof(wchar_t))),
              ERROR_SUCCESS);
    EXPECT_EQ(::RegOverridePredefKey(HKEY_LOCAL_MACHINE, key_), ERROR_SUCCESS);
  }
  OwnSetting(OwnSetting&&) = delete;
  ~OwnSetting() {
    ::RegOverridePredefKey(HKEY_LOCAL_MACHINE, nullptr);
    ::RegCloseKey(key_);
    ::RegDeleteTreeW(HKEY_CURRENT_USER, name_.c_str());
  }

 private:
  std::wstring name_ = L"Software\\spawnloader-test-" + std::to_wstring(::GetCurrentProcessId());
  HKEY key_ = nullptr;
};

TEST(PagingFiles, TheCommitHeadroomIncludesTheirGrowth) {
  const OwnSetting setting(L"?:\\pagefile.sys 16 100000000");
  const PagingFiles files = PagingFiles::current();
  ASSERT_EQ(files.settings.size(), 1U);
  // Only the volume's free space limits this file. Half of it leaves room for what other programs do meanwhile.
  EXPECT_GT(commit_headroom(), memory_headroom() + files.volume(L'?').free / 2);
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
