// Reads the state of this process and this machine from /proc and system calls.
#include <fcntl.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <limits>
#include <map>
#include <thread>

#include "shm/handle_linux.hpp"
#include "workers/os/system.hpp"

namespace spawnloader::workers {

namespace {

std::map<std::string, std::uint64_t> system_megabytes() {
  std::map<std::string, std::uint64_t> megabytes;
  std::ifstream file("/proc/meminfo");
  std::string key;
  std::string rest;
  for (std::uint64_t kilobytes = 0; file >> key >> kilobytes && std::getline(file, rest);) {
    megabytes[key] = kilobytes >> 10;
  }
  return megabytes;
}

// Returns what is left under one control group's limit. Cached files do not count, because the kernel drops them first.
std::uint64_t headroom_in(const std::filesystem::path& group, bool is_version_2) {
  std::uint64_t limit = 0;
  std::uint64_t used = 0;
  if (!(std::ifstream(group / (is_version_2 ? "memory.max" : "memory.limit_in_bytes")) >> limit))
    return std::numeric_limits<std::uint64_t>::max();
  std::ifstream(group / (is_version_2 ? "memory.current" : "memory.usage_in_bytes")) >> used;
  std::ifstream statistics(group / "memory.stat");
  const std::string prefix = is_version_2 ? "" : "total_";
  std::string key;
  for (std::uint64_t bytes = 0; statistics >> key >> bytes;) {
    if (key == prefix + "active_file" || key == prefix + "inactive_file") used -= std::min(used, bytes);
  }
  return limit - std::min(limit, used);
}

std::uint64_t group_headroom() {
  std::uint64_t least = std::numeric_limits<std::uint64_t>::max();
  std::ifstream groups("/proc/self/cgroup");
  // Each line is number:controllers:path, and version 2 names no controllers.
  for (std::string controllers, path;
       groups.ignore(8, ':') && std::getline(groups, controllers, ':') && std::getline(groups, path);) {
    if (!controllers.empty() && controllers != "memory") continue;
    std::filesystem::path group = "/sys/fs/cgroup/" + controllers;
    least = std::min(least, headroom_in(group, controllers.empty()));
    for (const auto& part : std::filesystem::path(path).relative_path())
      least = std::min(least, headroom_in(group /= part, controllers.empty()));
  }
  return least;
}

}  // namespace

std::string describe_system_memory() {
  auto megabytes = system_megabytes();
  rlimit files{};
  ::getrlimit(RLIMIT_NOFILE, &files);
  return "the commit charge is " + std::to_string(megabytes["Committed_AS:"]) + " MB and the commit limit " +
         std::to_string(megabytes["CommitLimit:"]) + " MB; " + std::to_string(megabytes["MemAvailable:"]) +
         " MB are available; ulimit -n is " + std::to_string(files.rlim_cur);
}

std::uint64_t commit_headroom() { return std::numeric_limits<std::uint64_t>::max(); }

std::uint64_t memory_headroom() { return std::min(system_megabytes()["MemAvailable:"] << 20U, group_headroom()); }

std::uint64_t memory_limit_headroom() {
  auto megabytes = system_megabytes();
  return std::min(megabytes["MemAvailable:"] << 20U, group_headroom()) + (megabytes["SwapFree:"] << 20U);
}

std::uint64_t typical_host_memory() { return std::uint64_t{300} << 20U; }

std::size_t usable_cores() {
  cpu_set_t allowed{};
  if (::sched_getaffinity(0, sizeof allowed, &allowed) != 0) return std::thread::hardware_concurrency();
  return static_cast<std::size_t>(CPU_COUNT(&allowed));
}

std::uint64_t private_memory() {
  std::uint64_t total = 0;
  std::uint64_t resident = 0;
  std::uint64_t shared = 0;
  std::ifstream("/proc/self/statm") >> total >> resident >> shared;
  return (resident - shared) * static_cast<std::uint64_t>(::sysconf(_SC_PAGESIZE));
}

std::optional<std::uint64_t> read_word(std::uintptr_t address) {
  std::uint64_t word = 0;
  const shm::Handle memory(::open("/proc/self/mem", O_RDONLY | O_CLOEXEC));
  if (::pread(memory.get(), &word, sizeof word, static_cast<off_t>(address)) != sizeof word) return {};
  return word;
}

std::size_t count_handles() {
  const std::filesystem::directory_iterator descriptors("/proc/self/fd");
  return static_cast<std::size_t>(std::distance(descriptors, {}));
}

bool is_under_wine() noexcept { return false; }

std::filesystem::path own_program() { return std::filesystem::read_symlink("/proc/self/exe"); }

std::vector<std::string> own_environment() {
  std::vector<std::string> variables;
  for (char** entry = environ; *entry != nullptr; ++entry) variables.emplace_back(*entry);
  return variables;
}

std::uint64_t descendant_mark() {
  siginfo_t info{};
  return ::waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT) == 0 ? 1 : 0;
}

}  // namespace spawnloader::workers
