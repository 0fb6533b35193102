#pragma once

#include <string_view>

#include "workers/host/workspace.hpp"

namespace spawnloader::workers {

/// What a host does with its payloads. An exception from any of these ends the host.
class Handler {
 public:
  virtual ~Handler() = default;

  /// Whether this host can serve the iterator as a new one would. If not, it exits and another takes its place.
  virtual bool accepts(std::string_view payload) = 0;
  virtual void begin(std::string_view payload) = 0;
  virtual Answer run(std::string_view payload) = 0;
  virtual void begin_epoch(std::string_view payload) = 0;
  /// Lets go of the dataset. The trainer may be waiting for this.
  virtual void drop() = 0;
  /// Undoes the rest of the term. False if the host should not serve again.
  virtual bool reset() = 0;
};

/// The worker loop. Returns when the host should exit.
void serve(Connection& connection, Workspace& workspace, Handler& handler);

}  // namespace spawnloader::workers
