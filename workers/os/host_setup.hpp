#pragma once

#include <cstdint>

namespace spawnloader::workers {

/// With this code a host says that it cannot serve when started this way, so that the next command is tried.
inline constexpr int exit_cannot_serve = 78;

/// Makes this process a host: it ends when the trainer does, whatever it is doing, shows no crash dialog and is not
/// throttled. Call it once, with the two arguments that Process added.
void become_host(std::int64_t trainer, std::int64_t crash_pipe);

}  // namespace spawnloader::workers
