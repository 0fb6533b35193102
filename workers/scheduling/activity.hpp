// Declares what a worker is doing, and puts it into words for timeouts and deaths.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "workers/os/process.hpp"
#include "workers/protocol/status.hpp"

namespace spawnloader::workers {

/// What a worker is doing, or was when it died.
///
/// Only the caller can decode a task, so the methods take the text of each index in it.
struct Activity {
  std::size_t worker = 0;
  /// Zero until a host has accepted the work, because until then another may take its place.
  std::int64_t pid = 0;
  Stage stage = Stage::starting;
  std::uint64_t position = 0;
  std::uint64_t progress = 0;
  std::optional<std::string> task;  ///< The payload of its oldest unanswered task.
  std::optional<Exit> exit;

  bool is_starting() const noexcept { return stage == Stage::starting || stage == Stage::loading; }
  /// Returns whether it has begun to work on `task`.
  bool has_batch() const noexcept { return task && !is_starting() && stage != Stage::initialising; }

  /// Returns a line for a timeout's message, such as "worker 0 (pid 12) is collating".
  std::string describe(const std::vector<std::string>& indices) const;
  /// Returns the message of a WorkerDied. The advice, if any, comes before the crash report.
  std::string describe_death(const std::vector<std::string>& indices, const std::string& advice = {}) const;
};

}  // namespace spawnloader::workers
