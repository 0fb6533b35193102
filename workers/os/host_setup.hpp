// Prepares a new process to run as a host.
#pragma once

#include <cstdint>

namespace spawnloader::workers {

/// A host exits with this code if it cannot run when started this way. The pool then tries the next launch command.
inline constexpr int exit_cannot_serve = 78;

/// Makes this process end when the trainer does, whatever it is doing, and turns off crash dialogs and power
/// throttling. Call it once, with the two arguments that Process added to the command.
void become_host(std::int64_t trainer, std::int64_t crash_pipe);

/// Makes a failed assert() print its message and end the process, in each C runtime that is loaded. On Windows it would
/// otherwise wait on a dialog. become_host() does this; call it again after loading a library that may bring a runtime.
void report_assertions_on_stderr();

}  // namespace spawnloader::workers
