#include <windows.h>

#include <thread>

#include "spawnloader/workers/lifeline.hpp"

namespace spawnloader::workers {

void become_host(std::int64_t trainer, std::int64_t crash_pipe) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): a handle is a number
  ::SetHandleInformation(reinterpret_cast<HANDLE>(crash_pipe), HANDLE_FLAG_INHERIT, 0);
  ::SetErrorMode(SEM_FAILCRITICALERRORS | SEM_NOGPFAULTERRORBOX | SEM_NOOPENFILEERRORBOX);

  // Otherwise Windows slows the children of a minimized window.
  PROCESS_POWER_THROTTLING_STATE throttling{.Version = PROCESS_POWER_THROTTLING_CURRENT_VERSION,
                                            .ControlMask = PROCESS_POWER_THROTTLING_EXECUTION_SPEED,
                                            .StateMask = 0};
  ::SetProcessInformation(::GetCurrentProcess(), ProcessPowerThrottling, &throttling, sizeof throttling);

  // The job ends us first, unless the trainer was refused one.
  HANDLE process = ::OpenProcess(SYNCHRONIZE, FALSE, static_cast<DWORD>(trainer));
  if (process == nullptr) return;
  std::thread([process] {
    if (::WaitForSingleObject(process, INFINITE) == WAIT_OBJECT_0) ::TerminateProcess(::GetCurrentProcess(), 1);
  }).detach();
}

}  // namespace spawnloader::workers
