// Tests what Windows refuses and Wine does not, by way of tests/windows_double.
#include <algorithm>
#include <filesystem>

#include "shm/handle_windows.hpp"
#include "shm/segment.hpp"
#include "spawnloader/loader.hpp"
#include "support.hpp"
#include "windows_double.hpp"
#include "workers/os/files_windows.hpp"
#include "workers/os/library.hpp"
#include "workers/os/system.hpp"
#include "workers/os/write_guard.hpp"

namespace spawnloader::testing {
namespace {

constexpr std::size_t megabyte = std::size_t{1} << 20;

/// Fails any test of this program that breaks one of the double's rules.
class NoViolations final : public ::testing::EmptyTestEventListener {
  void OnTestEnd(const ::testing::TestInfo& /*test*/) override { EXPECT_EQ(windows_double::take_violations(), 0); }
};
[[maybe_unused]] const bool is_listening =
    (::testing::UnitTest::GetInstance()->listeners().Append(new NoViolations), true);

class StrictWindows : public ::testing::Test {
  void TearDown() override {
    windows_double::limit_commit(-1);
    windows_double::refuse_jobs(false);
    windows_double::refuse_patches(false);
    windows_double::hide_drive_letters(false);
    windows_double::mark_busy(nullptr);
  }
};

bool is_in_a_job(std::int64_t pid, HANDLE job) {
  const shm::Handle process(::OpenProcess(PROCESS_QUERY_INFORMATION, FALSE, static_cast<DWORD>(pid)));
  BOOL inside = FALSE;
  return ::IsProcessInJob(process.get(), job, &inside) != FALSE && inside != FALSE;
}

TEST_F(StrictWindows, SectionsAndCopyOnWriteViewsAreChargedInFull) {
  windows_double::limit_commit(25 * megabyte);
  const auto made = shm::Segment::create(10 * megabyte);
  const auto open = [&](shm::Access access) { return shm::Segment::open(made.name(), made.size(), access); };
  const auto first = open(shm::Access::copy_on_write);
  try {
    open(shm::Access::copy_on_write);
    ADD_FAILURE();
  } catch (const std::system_error& error) {
    EXPECT_EQ(error.code().value(), ERROR_COMMITMENT_LIMIT);
    EXPECT_TRUE(shm::is_exhaustion(error));
  }
  EXPECT_EQ(open(shm::Access::read_only).size(), made.size());
}

TEST_F(StrictWindows, AtTheCommitLimitOneBatchFailsAndTheNextComesOnceMemoryIsFree) {
  HostPool pool;
  WorkerGroup group(pool, options(1), payloads(1));
  pid_of(group, 0);
  windows_double::limit_commit(60 * megabyte);
  std::optional<Batch> held = round_trip(group, fill(40 * megabyte, 1));
  const Batch refused = round_trip(group, fill(40 * megabyte, 2));
  EXPECT_EQ(refused.outcome, Outcome::error);
  EXPECT_MENTIONS(refused.text, "commit limit");
  EXPECT_TRUE(held->is_filled_with(1));
  held.reset();
  EXPECT_TRUE(round_trip(group, fill(50 * megabyte, 3)).is_filled_with(3));
}

TEST_F(StrictWindows, AHostThatIsRefusedItsJobServesAndCanBeKilled) {
  windows_double::refuse_jobs(true);
  HostPool pool;
  WorkerGroup group(pool, options(1), payloads(1));
  EXPECT_TRUE(round_trip(group, fill(100'000, 1)).is_filled_with(1));
  group.submit("hang");
  group.kill(0);
  EXPECT_EQ(expect<Death>(group).activity.exit.value().description, "terminated");
}

TEST_F(StrictWindows, AHostsJobNestsInsideTheTrainers) {
  const shm::Handle outer(::CreateJobObjectW(nullptr, nullptr));
  ASSERT_TRUE(::AssignProcessToJobObject(outer.get(), ::GetCurrentProcess()));
  HostPool pool;
  WorkerGroup group(pool, options(1), payloads(1));
  EXPECT_TRUE(round_trip(group, fill(100'000, 1)).is_filled_with(1));
  EXPECT_TRUE(is_in_a_job(pid_of(group, 0), outer.get()));
}

TEST_F(StrictWindows, NoWaitEndsBeforeItsDeadlineWhateverTheTick) {
  HostPool pool;
  WorkerGroup group(pool, options(1), payloads(1));
  round_trip(group, "");
  group.submit("hang");
  for (int wait = 0; wait < 10; ++wait) {
    const auto deadline = shm::Clock::now() + 14ms;
    EXPECT_TRUE(std::holds_alternative<Nothing>(group.next(deadline)));
    EXPECT_GE(shm::Clock::now(), deadline);
  }
  group.kill(0);
}

TEST_F(StrictWindows, ALoaderThatHasGoneLeavesNoFileOrFolderInUse) {
  namespace fs = std::filesystem;
  const fs::path before = fs::current_path();
  const fs::path folder =
      fs::temp_directory_path() / (L"spawnloader \u6570\u636e " + std::to_wstring(::GetCurrentProcessId()));
  fs::create_directories(folder);
  fs::copy_file(own_program().parent_path() / "obedient.dll", folder / "copy.dll");
  fs::current_path(folder);
  {
    Loader loader(folder / "copy.dll", {.workers = 2});
    fs::current_path(before);
    EXPECT_TRUE(loader.next());
    EXPECT_FALSE(::DeleteFileW((folder / "copy.dll").c_str()));
  }
  EXPECT_TRUE(::DeleteFileW((folder / "copy.dll").c_str()));
  EXPECT_TRUE(::RemoveDirectoryW(folder.c_str()));
}

TEST_F(StrictWindows, AFileOnADriveThatTheMountManagerDoesNotKnowHasAPath) {
  const shm::Handle file(
      ::CreateFileW(own_program().c_str(), GENERIC_READ, FILE_SHARE_READ, nullptr, OPEN_EXISTING, 0, nullptr));
  windows_double::hide_drive_letters(true);
  const std::wstring path = workers::file_of_handle(file.get());
  windows_double::hide_drive_letters(false);
  EXPECT_TRUE(std::filesystem::equivalent(path, own_program()));
}

TEST_F(StrictWindows, OpenFilesAreListedWhileAnotherThreadWaitsOnOne) {
  const std::filesystem::path path = own_program().parent_path() / "obedient.dll";
  const auto is_listed = [&] {
    return std::ranges::any_of(workers::open_files(), [&](const std::filesystem::path& each) {
      return each.filename() == path.filename() && std::filesystem::equivalent(each, path);
    });
  };
  EXPECT_FALSE(is_listed());
  const shm::Handle file(
      ::CreateFileW(path.c_str(), GENERIC_READ, FILE_SHARE_READ, nullptr, OPEN_EXISTING, 0, nullptr));
  windows_double::mark_busy(file.get());
  EXPECT_TRUE(is_listed());
}

TEST_F(StrictWindows, TheWriteGuardReportsARefusedPatch) {
  windows_double::refuse_patches(true);
  EXPECT_THROW(workers::guard_writes(true), std::system_error);
  workers::guard_writes(false);
}

TEST_F(StrictWindows, TheDoubleRefusesAHandleWithoutTheRight) {
  const shm::Handle process(::OpenProcess(PROCESS_QUERY_INFORMATION, FALSE, ::GetCurrentProcessId()));
  EXPECT_EQ(::WaitForSingleObject(process.get(), 0), WAIT_FAILED);
  EXPECT_EQ(windows_double::take_violations(), 1);
}

}  // namespace
}  // namespace spawnloader::testing
