// Prepares a host on Windows: turns off dialogs and throttling, and ends the host when the trainer dies.
#include <windows.h>

#include <array>
#include <bit>
#include <system_error>

#include "workers/os/host_setup.hpp"

namespace spawnloader::workers {
namespace {

/// Calls a function of a C runtime by its name, if that runtime is loaded. It need not be the one this code links.
template <class... Arguments>
void call_in(const wchar_t* runtime, const char* function, Arguments... arguments) {
  HMODULE module = ::GetModuleHandleW(runtime);
  const FARPROC found = module != nullptr ? ::GetProcAddress(module, function) : nullptr;
  if (found != nullptr) std::bit_cast<void (*)(Arguments...)>(found)(arguments...);
}

/// ExitProcess kills the other threads and then detaches each DLL, which may wait for ever on a lock that one of them
/// held. Fiber-local callbacks run between those two steps, so this one ends the process there.
void skip_detaching_at_exit(HANDLE other_thread) {
  const DWORD slot = ::FlsAlloc([](void* thread) {
    DWORD code = STILL_ACTIVE;  // ExitProcess gives its own code to the threads that it kills.
    ::GetExitCodeThread(thread, &code);
    if (code != STILL_ACTIVE) ::TerminateProcess(::GetCurrentProcess(), code);
  });
  ::FlsSetValue(slot, other_thread);
  // This runtime flushes its streams only when it is detached, and exit() must still do that.
  if (HMODULE runtime = ::GetModuleHandleW(L"ucrtbase.dll")) {
    call_in(L"ucrtbase.dll", "_crt_atexit", ::GetProcAddress(runtime, "_flushall"));
  }
}

}  // namespace

void report_assertions_on_stderr() {
  // A program's start-up code tells only its own runtime that it is a console program. Any other shows a dialog for a
  // failed assert(), and its dup2() does not update the standard handles that child processes get.
  constexpr int console_program = 1;
  call_in(L"ucrtbase.dll", "_set_app_type", console_program);
  call_in(L"ucrtbased.dll", "_set_app_type", console_program);
  call_in(L"msvcrt.dll", "__set_app_type", console_program);
  // The debug runtime, which a dataset from Visual Studio's Debug configuration uses, has more dialogs: for abort(),
  // and for its own checks.
  constexpr int to_a_file = 1;
  for (const int kind : {1, 2}) {  // _CRT_ERROR and _CRT_ASSERT
    call_in(L"ucrtbased.dll", "_CrtSetReportMode", kind, to_a_file);
    call_in(L"ucrtbased.dll", "_CrtSetReportFile", kind, ::GetStdHandle(STD_ERROR_HANDLE));
  }
}

void become_host(std::int64_t trainer, std::int64_t crash_pipe) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): a handle is a number
  ::SetHandleInformation(reinterpret_cast<HANDLE>(crash_pipe), HANDLE_FLAG_INHERIT, 0);
  ::SetErrorMode(SEM_FAILCRITICALERRORS | SEM_NOGPFAULTERRORBOX | SEM_NOOPENFILEERRORBOX);
  // Python and most datasets will use this runtime. From Windows 10 on, only the system's copy is ever loaded.
  ::LoadLibraryExW(L"ucrtbase.dll", nullptr, LOAD_LIBRARY_SEARCH_SYSTEM32);
  report_assertions_on_stderr();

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
  static const std::array ends{::OpenThread(SYNCHRONIZE | THREAD_QUERY_INFORMATION, FALSE, ::GetCurrentThreadId()),
                               ::OpenProcess(SYNCHRONIZE, FALSE, static_cast<DWORD>(trainer))};
  const LPTHREAD_START_ROUTINE watch = [](void* /*unused*/) -> DWORD {
    const DWORD ended = ::WaitForMultipleObjects(ends[1] != nullptr ? 2 : 1, ends.data(), FALSE, INFINITE);
    DWORD code = 1;
    if (ended == WAIT_OBJECT_0) ::GetExitCodeThread(ends[0], &code);
    if (ended != WAIT_FAILED) ::TerminateProcess(::GetCurrentProcess(), code);
    return STILL_ACTIVE;  // So that its end is not taken for that of the process.
  };
  HANDLE watcher = ::CreateThread(nullptr, 0, watch, nullptr, 0, nullptr);
  if (watcher == nullptr) {
    throw std::system_error(static_cast<int>(::GetLastError()), std::system_category(),
                            "a host cannot watch its trainer: CreateThread");
  }
  skip_detaching_at_exit(watcher);
}

}  // namespace spawnloader::workers
