// Starts, kills and waits for a child process.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace spawnloader::workers {

/// Says how to start a process. Strings are UTF-8 on Windows, and the file system's bytes on Linux.
struct Command {
  std::string program;                   ///< The full path of the executable.
  std::vector<std::string> arguments;    ///< The arguments after the program's own name.
  std::vector<std::string> environment;  ///< Entries of the form NAME=value. Nothing else is inherited.
};

struct Exit {
  std::int64_t code = 0;  ///< The exit code as Python's multiprocessing gives it, so a signal is negative.
  bool crashed = false;
  std::string description;
  std::string crash_report;  ///< What the process wrote to its crash pipe.
};

/// A child in a process group of its own, which Ctrl+C does not reach. Its descendants end when it does.
///
/// It shares this process's output. Two arguments are added to its command: this process's id, and the descriptor or
/// handle of a pipe for its crash report.
class Process {
 public:
  /// Throws std::system_error.
  explicit Process(const Command& command);
  Process(Process&&) = delete;
  ~Process();

  std::int64_t id() const noexcept;
  /// May be called while another thread waits.
  void kill() const noexcept;
  Exit wait() const;

 private:
  struct Body;
  std::unique_ptr<Body> body_;
};

}  // namespace spawnloader::workers
