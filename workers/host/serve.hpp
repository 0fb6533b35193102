// Declares the host's main loop, and the interface through which it runs a dataset.
#pragma once

#include <string_view>

#include "workers/host/workspace.hpp"

namespace spawnloader::workers {

/// Runs a Python or native dataset for the main loop. An exception from any method ends the host.
class Handler {
 public:
  virtual ~Handler() = default;

  /// Does ahead of need a part of what begin() is expected to do.
  virtual void preload(std::string_view /*payload*/) {}
  /// Returns whether this host would give the same results as a new one. If not, it exits and another takes its place.
  virtual bool accepts(std::string_view payload) = 0;
  virtual void begin(std::string_view payload) = 0;
  virtual Answer run(std::string_view payload) = 0;
  virtual void begin_epoch(std::string_view payload) = 0;
  /// Destroys the dataset. The trainer may be waiting for this.
  virtual void drop() = 0;
  /// Undoes the iterator's other effects on the process. Returns false if the host must not serve again.
  virtual bool reset() = 0;
};

/// Serves one iterator after another: loads its dataset, answers its tasks, and resets. Returns when the host should
/// exit.
void serve(Connection& connection, Workspace& workspace, Handler& handler);

}  // namespace spawnloader::workers
