// Implements Process with posix_spawn and process groups.
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <map>

#include "shm/handle_linux.hpp"
#include "workers/os/process.hpp"

namespace spawnloader::workers {
namespace {

constexpr int crash_descriptor = 3;

std::vector<char*> pointers(std::vector<std::string>& words) {
  std::vector<char*> list;
  list.reserve(words.size() + 1);
  for (std::string& word : words) list.push_back(word.data());
  list.push_back(nullptr);
  return list;
}

Exit killed_by(int signal) {
  static const std::map<int, const char*> crashes{
      {SIGSEGV, "access violation or stack overflow (SIGSEGV)"},
      {SIGBUS, "bus error (SIGBUS): a mapped file shrank, or memory ran out"},
      {SIGABRT, "aborted (SIGABRT)"},
      {SIGFPE, "arithmetic error (SIGFPE)"},
      {SIGILL, "illegal instruction (SIGILL)"}};
  if (crashes.contains(signal)) return {.code = -signal, .crashed = true, .description = crashes.at(signal)};
  if (signal == SIGKILL) {
    return {.code = -signal, .description = "killed (SIGKILL) by another process, or by the system when out of memory"};
  }
  return {.code = -signal, .description = "killed by signal " + std::to_string(signal)};
}

}  // namespace

struct Process::Body {
  pid_t id = 0;
  shm::Handle crash_pipe;
};

Process::Process(const Command& command) : body_(std::make_unique<Body>()) {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK) != 0) shm::throw_last_error("pipe2 for a crash report");
  body_->crash_pipe = shm::Handle(ends[0]);
  const shm::Handle writing(ends[1]);

  std::vector<std::string> words{command.program};
  words.insert(words.end(), command.arguments.begin(), command.arguments.end());
  words.push_back(std::to_string(::getpid()));
  words.push_back(std::to_string(crash_descriptor));
  std::vector<std::string> environment = command.environment;
  const auto argv = pointers(words);
  const auto envp = pointers(environment);

  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_adddup2(&actions, writing.get(), crash_descriptor);
  ::posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawnattr_t attributes;
  ::posix_spawnattr_init(&attributes);
  sigset_t none;
  ::sigemptyset(&none);
  ::posix_spawnattr_setsigmask(&attributes, &none);
  ::posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK);
  const int code = ::posix_spawn(&body_->id, command.program.c_str(), &actions, &attributes, argv.data(), envp.data());
  ::posix_spawnattr_destroy(&attributes);
  ::posix_spawn_file_actions_destroy(&actions);
  if (code != 0) throw std::system_error(code, std::generic_category(), "starting " + command.program);
}

Process::~Process() {
  kill();
  while (::waitpid(body_->id, nullptr, 0) < 0 && errno == EINTR) {
  }
}

std::int64_t Process::id() const noexcept { return body_->id; }

void Process::kill() const noexcept {
  ::kill(-body_->id, SIGKILL);
  ::kill(body_->id, SIGKILL);  // The child may have left its process group.
}

Exit Process::wait() const {
  // The child is not reaped until the destructor. Otherwise an unrelated process could get its id, and kill() would
  // kill that one.
  siginfo_t info{};
  int outcome = 0;
  do {
    outcome = ::waitid(P_PID, static_cast<id_t>(body_->id), &info, WEXITED | WNOWAIT);
  } while (outcome != 0 && errno == EINTR);
  Exit exit{.code = 1, .description = "ended, and other code in this process took its exit status"};
  if (outcome == 0 && info.si_code == CLD_EXITED) {
    exit = {.code = info.si_status, .description = "exited with code " + std::to_string(info.si_status)};
  } else if (outcome == 0) {
    exit = killed_by(info.si_status);
  }
  std::array<char, 4096> chunk{};
  for (ssize_t count = 0; (count = ::read(body_->crash_pipe.get(), chunk.data(), chunk.size())) > 0;) {
    exit.crash_report.append(chunk.data(), static_cast<std::size_t>(count));
  }
  return exit;
}

}  // namespace spawnloader::workers
