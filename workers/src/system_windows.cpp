#include <windows.h>
// psapi.h needs windows.h first.
#include <psapi.h>

#include "spawnloader/workers/system.hpp"

namespace spawnloader::workers {

std::string describe_system_memory() {
  MEMORYSTATUSEX memory{.dwLength = sizeof(MEMORYSTATUSEX)};
  ::GlobalMemoryStatusEx(&memory);
  return "the commit charge is " + std::to_string((memory.ullTotalPageFile - memory.ullAvailPageFile) >> 20) +
         " MB and the commit limit " + std::to_string(memory.ullTotalPageFile >> 20) +
         " MB, which a larger paging file raises";
}

std::uint64_t commit_headroom() {
  MEMORYSTATUSEX memory{.dwLength = sizeof(MEMORYSTATUSEX)};
  ::GlobalMemoryStatusEx(&memory);
  return memory.ullAvailPageFile;
}

std::uint64_t private_memory() {
  PROCESS_MEMORY_COUNTERS counters{};
  ::K32GetProcessMemoryInfo(::GetCurrentProcess(), &counters, sizeof counters);
  return counters.PagefileUsage;
}

std::uint64_t descendant_mark() {
  JOBOBJECT_BASIC_ACCOUNTING_INFORMATION job{};
  ::QueryInformationJobObject(nullptr, JobObjectBasicAccountingInformation, &job, sizeof job, nullptr);
  return job.ActiveProcesses;
}

}  // namespace spawnloader::workers
