// Words the messages that the Python and the C++ loader give for a slow or a dead worker.
#include "workers/scheduling/activity.hpp"

#include <algorithm>
#include <array>

namespace spawnloader::workers {
namespace {

std::string bracketed(const std::vector<std::string>& indices) {
  constexpr std::size_t max_shown = 16;
  std::string text = "[" + indices.front();
  for (std::size_t at = 1; at < std::min(indices.size(), max_shown); ++at) text += ", " + indices[at];
  return text + (indices.size() > max_shown ? ", ...]" : "]");
}

std::string doing(const Activity& activity, const std::vector<std::string>& indices) {
  constexpr std::array stages{"starting",
                              "loading the dataset and the code that it needs",
                              "running worker_init_fn or the dataset's __iter__",
                              "waiting for work",
                              "fetching samples",
                              "collating",
                              "sending its batch",
                              "waiting for shared memory",
                              "dropping the dataset"};
  static_assert(stages.size() == static_cast<std::size_t>(Stage::count));
  std::string text = stages.at(static_cast<std::size_t>(activity.stage));
  if (indices.empty()) return text;
  const std::uint64_t position = indices.size() == 1 ? 0 : activity.position;
  if (activity.stage == Stage::sample && position < indices.size()) text = "fetching sample " + indices[position];
  return text + ", in the batch with indices " + bracketed(indices);
}

}  // namespace

std::string Activity::describe(const std::vector<std::string>& indices) const {
  const std::string process = pid == 0 ? "" : " (pid " + std::to_string(pid) + ")";
  return "worker " + std::to_string(worker) + process + " is " + doing(*this, indices);
}

std::string Activity::describe_death(const std::vector<std::string>& indices, const std::string& advice) const {
  const Exit end = exit.value_or(Exit());
  // The opening is that of torch's DataLoader, which people search for and their tests match.
  std::string text = "DataLoader worker (pid(s) " + std::to_string(pid) + ") exited unexpectedly: " + end.description +
                     ". It was worker " + std::to_string(worker) + ", and was " + doing(*this, indices) + ".";
  if (!advice.empty()) text += " " + advice;
  constexpr const char* blanks = " \r\n";
  if (const std::size_t first = end.crash_report.find_first_not_of(blanks); first != std::string::npos) {
    text += "\n" + end.crash_report.substr(first, end.crash_report.find_last_not_of(blanks) + 1 - first);
  }
  return text;
}

}  // namespace spawnloader::workers
