// Reads the state of this process and this machine through Win32.
#include <windows.h>
// psapi.h needs windows.h first.
#include <psapi.h>
#include <tlhelp32.h>

#include <bit>
#include <thread>

#include "shm/handle_windows.hpp"
#include "workers/os/paging_file_windows.hpp"
#include "workers/os/system.hpp"

namespace spawnloader::workers {

std::string describe_system_memory() {
  MEMORYSTATUSEX memory{.dwLength = sizeof(MEMORYSTATUSEX)};
  ::GlobalMemoryStatusEx(&memory);
  return "the commit charge is " + std::to_string((memory.ullTotalPageFile - memory.ullAvailPageFile) >> 20) +
         " MB and the commit limit " + std::to_string(memory.ullTotalPageFile >> 20) +
         " MB, which a larger paging file raises";
}

std::uint64_t commit_headroom() {
  // A job's limit on memory stays as it is when the paging file grows.
  JOBOBJECT_EXTENDED_LIMIT_INFORMATION job{};
  ::QueryInformationJobObject(nullptr, JobObjectExtendedLimitInformation, &job, sizeof job, nullptr);
  const DWORD limits = JOB_OBJECT_LIMIT_JOB_MEMORY | JOB_OBJECT_LIMIT_PROCESS_MEMORY;
  const bool is_limited = (job.BasicLimitInformation.LimitFlags & limits) != 0;
  return memory_headroom() + (is_limited ? 0 : PagingFiles::current().possible_growth());
}

std::uint64_t memory_headroom() {
  // This counts the paging file at its present size.
  MEMORYSTATUSEX memory{.dwLength = sizeof(MEMORYSTATUSEX)};
  ::GlobalMemoryStatusEx(&memory);
  return memory.ullAvailPageFile;
}

std::uint64_t memory_limit_headroom() { return commit_headroom(); }

std::uint64_t typical_host_memory() { return std::uint64_t{750} << 20U; }

std::size_t usable_cores() {
  DWORD_PTR allowed = 0;
  DWORD_PTR all = 0;
  ::GetProcessAffinityMask(::GetCurrentProcess(), &allowed, &all);
  // The mask is empty for a process whose threads are in several processor groups.
  return allowed == 0 ? std::thread::hardware_concurrency() : static_cast<std::size_t>(std::popcount(allowed));
}

std::uint64_t private_memory() {
  PROCESS_MEMORY_COUNTERS counters{};
  ::K32GetProcessMemoryInfo(::GetCurrentProcess(), &counters, sizeof counters);
  return counters.PagefileUsage;
}

std::optional<std::uint64_t> read_word(std::uintptr_t address) {
  std::uint64_t word = 0;
  if (!::ReadProcessMemory(::GetCurrentProcess(), std::bit_cast<void*>(address), &word, sizeof word, nullptr))
    return {};
  return word;
}

std::size_t count_handles() {
  // Every value is tried, because GetProcessHandleCount gives 0 under Wine.
  std::size_t count = 0;
  for (std::uintptr_t value = 4; value < 32768; value += 4) {
    if (DWORD flags = 0; ::GetHandleInformation(std::bit_cast<HANDLE>(value), &flags)) ++count;
  }
  return count;
}

bool is_under_wine() noexcept {
  return ::GetProcAddress(::GetModuleHandleW(L"ntdll.dll"), "wine_get_version") != nullptr;
}

std::filesystem::path own_program() {
  constexpr DWORD longest_path = 32768;
  std::wstring path(longest_path, L'\0');
  path.resize(::GetModuleFileNameW(nullptr, path.data(), longest_path));
  return path;
}

std::vector<std::string> own_environment() {
  std::vector<std::string> variables;
  wchar_t* const block = ::GetEnvironmentStringsW();
  for (std::wstring_view entry = block; !entry.empty(); entry = entry.data() + entry.size() + 1) {
    std::string& variable = variables.emplace_back(entry.size() * 3, '\0');
    const int size = ::WideCharToMultiByte(CP_UTF8, 0, entry.data(), static_cast<int>(entry.size()), variable.data(),
                                           static_cast<int>(variable.size()), nullptr, nullptr);
    variable.resize(static_cast<std::size_t>(size));
  }
  ::FreeEnvironmentStringsW(block);
  return variables;
}

std::uint64_t descendant_mark() {
  JOBOBJECT_BASIC_ACCOUNTING_INFORMATION job{};
  if (::QueryInformationJobObject(nullptr, JobObjectBasicAccountingInformation, &job, sizeof job, nullptr)) {
    return job.ActiveProcesses;
  }
  // This process is in no job. Listing all processes to count its children also works, but is much slower.
  const shm::Handle processes(::CreateToolhelp32Snapshot(TH32CS_SNAPPROCESS, 0));
  PROCESSENTRY32W entry{.dwSize = sizeof(PROCESSENTRY32W)};
  std::uint64_t children = 0;
  for (BOOL more = ::Process32FirstW(processes.get(), &entry); more; more = ::Process32NextW(processes.get(), &entry)) {
    if (entry.th32ParentProcessID == ::GetCurrentProcessId()) ++children;
  }
  return children;
}

}  // namespace spawnloader::workers
