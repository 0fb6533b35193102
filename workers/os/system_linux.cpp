// Reads the state of this process and this machine from /proc and system calls.
#include <sched.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <fstream>
#include <limits>
#include <map>
#include <thread>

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

std::uint64_t memory_headroom() { return system_megabytes()["MemAvailable:"] << 20U; }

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
