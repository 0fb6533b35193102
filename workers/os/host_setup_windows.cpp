// Prepares a host on Windows: turns off dialogs and throttling, and ends the host when the trainer dies.
#include <windows.h>

#include <array>
#include <thread>

#include "workers/os/host_setup.hpp"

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

  // This keeps enough stack to write the crash report after a stack overflow.
  ULONG spare_stack = 128 << 10;
  ::SetThreadStackGuarantee(&spare_stack);

  // The job object normally ends this process with the trainer, but Windows may have refused the job. This thread also
  // ends the process if a library ends only the serving thread.
  const std::array ends{::OpenThread(SYNCHRONIZE | THREAD_QUERY_INFORMATION, FALSE, ::GetCurrentThreadId()),
                        ::OpenProcess(SYNCHRONIZE, FALSE, static_cast<DWORD>(trainer))};
  std::thread([ends] {
    const DWORD ended = ::WaitForMultipleObjects(ends[1] != nullptr ? 2 : 1, ends.data(), FALSE, INFINITE);
    DWORD code = 1;
    if (ended == WAIT_OBJECT_0) ::GetExitCodeThread(ends[0], &code);
    if (ended != WAIT_FAILED) ::TerminateProcess(::GetCurrentProcess(), code);
  }).detach();
}

}  // namespace spawnloader::workers
