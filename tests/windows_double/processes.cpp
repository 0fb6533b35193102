// Checks the rights and attributes of calls on processes and events, and ends timeouts on the clock's tick.
#include <algorithm>
#include <atomic>
#include <span>

#include "imports.hpp"
#include "windows_double.hpp"

namespace windows_double {
namespace {

constinit std::atomic<bool> jobs_are_refused{false};
constinit std::atomic<bool> patches_are_refused{false};
constinit thread_local const void* list_with_a_job = nullptr;

/// Windows counts a timeout in ticks from the last one, so it may end up to a tick early or late.
DWORD on_the_tick(DWORD milliseconds) {
  constexpr ULONGLONG tick = 16;
  if (milliseconds == 0 || milliseconds == INFINITE) return milliseconds;
  return static_cast<DWORD>((milliseconds + tick - 1) / tick * tick - ::GetTickCount64() % tick);
}

DWORD WINAPI wait_for_one(HANDLE, DWORD);
DWORD WINAPI wait_for_several(DWORD, const HANDLE*, BOOL, DWORD);
void WINAPI sleep_for(DWORD);
BOOL WINAPI set_event(HANDLE);
BOOL WINAPI protect(void*, SIZE_T, DWORD, DWORD*);
BOOL WINAPI terminate_process(HANDLE, UINT);
BOOL WINAPI exit_code_of_thread(HANDLE, DWORD*);
BOOL WINAPI set_pipe_state(HANDLE, DWORD*, DWORD*, DWORD*);
BOOL WINAPI set_attribute(LPPROC_THREAD_ATTRIBUTE_LIST, DWORD, DWORD_PTR, void*, SIZE_T, void*, SIZE_T*);
BOOL WINAPI create_process(const wchar_t*, wchar_t*, SECURITY_ATTRIBUTES*, SECURITY_ATTRIBUTES*, BOOL, DWORD, void*,
                           const wchar_t*, STARTUPINFOW*, PROCESS_INFORMATION*);

const auto real_wait_for_one = redirect("WaitForSingleObject", wait_for_one);
const auto real_wait_for_several = redirect("WaitForMultipleObjects", wait_for_several);
const auto real_sleep_for = redirect("Sleep", sleep_for);
const auto real_set_event = redirect("SetEvent", set_event);
[[maybe_unused]] const auto real_protect = redirect("VirtualProtect", protect);
const auto real_terminate_process = redirect("TerminateProcess", terminate_process);
const auto real_exit_code_of_thread = redirect("GetExitCodeThread", exit_code_of_thread);
const auto real_set_pipe_state = redirect("SetNamedPipeHandleState", set_pipe_state);
const auto real_set_attribute = redirect("UpdateProcThreadAttribute", set_attribute);
const auto real_create_process = redirect("CreateProcessW", create_process);

bool can_wait(HANDLE handle) { return has_rights(handle, SYNCHRONIZE, "a wait needs SYNCHRONIZE"); }

DWORD WINAPI wait_for_one(HANDLE handle, DWORD milliseconds) {
  return can_wait(handle) ? real_wait_for_one(handle, on_the_tick(milliseconds)) : WAIT_FAILED;
}

DWORD WINAPI wait_for_several(DWORD count, const HANDLE* handles, BOOL all, DWORD milliseconds) {
  if (!std::all_of(handles, handles + count, can_wait)) return WAIT_FAILED;
  return real_wait_for_several(count, handles, all, on_the_tick(milliseconds));
}

void WINAPI sleep_for(DWORD milliseconds) { real_sleep_for(on_the_tick(milliseconds)); }

BOOL WINAPI set_event(HANDLE event) {
  return has_rights(event, EVENT_MODIFY_STATE, "SetEvent needs EVENT_MODIFY_STATE") ? real_set_event(event) : FALSE;
}

// redirect() calls this before real_protect has its value.
BOOL WINAPI protect(void* address, SIZE_T size, DWORD protection, DWORD* before) {
  if (!patches_are_refused) return ::VirtualProtectEx(::GetCurrentProcess(), address, size, protection, before);
  ::SetLastError(ERROR_ACCESS_DENIED);
  return FALSE;
}

BOOL WINAPI terminate_process(HANDLE process, UINT code) {
  const bool may = has_rights(process, PROCESS_TERMINATE, "TerminateProcess needs PROCESS_TERMINATE");
  return may ? real_terminate_process(process, code) : FALSE;
}

BOOL WINAPI exit_code_of_thread(HANDLE thread, DWORD* code) {
  const bool may = has_rights(thread, THREAD_QUERY_LIMITED_INFORMATION, "GetExitCodeThread needs the right to query");
  return may ? real_exit_code_of_thread(thread, code) : FALSE;
}

BOOL WINAPI set_pipe_state(HANDLE pipe, DWORD* mode, DWORD* count, DWORD* timeout) {
  const bool may = has_rights(pipe, FILE_WRITE_ATTRIBUTES, "a pipe's mode needs FILE_WRITE_ATTRIBUTES");
  return may ? real_set_pipe_state(pipe, mode, count, timeout) : FALSE;
}

BOOL WINAPI set_attribute(LPPROC_THREAD_ATTRIBUTE_LIST list, DWORD flags, DWORD_PTR attribute, void* value, SIZE_T size,
                          void* previous, SIZE_T* returned) {
  const bool is_of_jobs = attribute == PROC_THREAD_ATTRIBUTE_JOB_LIST;
  const std::span handles(static_cast<HANDLE*>(value), size / sizeof(HANDLE));
  const auto is_usable = [&](HANDLE handle) {
    if (is_of_jobs) return has_rights(handle, JOB_OBJECT_ASSIGN_PROCESS, "a job may take processes");
    DWORD state = 0;
    ::GetHandleInformation(handle, &state);
    return rule((state & HANDLE_FLAG_INHERIT) != 0 && std::ranges::count(handles, handle) == 1,
                "each handle to inherit is inheritable, and listed once", ERROR_INVALID_PARAMETER);
  };
  if ((is_of_jobs || attribute == PROC_THREAD_ATTRIBUTE_HANDLE_LIST) && !std::ranges::all_of(handles, is_usable)) {
    return FALSE;
  }
  if (is_of_jobs) list_with_a_job = list;
  return real_set_attribute(list, flags, attribute, value, size, previous, returned);
}

BOOL WINAPI create_process(const wchar_t* program, wchar_t* line, SECURITY_ATTRIBUTES* for_process,
                           SECURITY_ATTRIBUTES* for_thread, BOOL inherits, DWORD flags, void* environment,
                           const wchar_t* folder, STARTUPINFOW* startup, PROCESS_INFORMATION* started) {
  const bool has_a_job = list_with_a_job != nullptr;
  list_with_a_job = nullptr;
  if (has_a_job && jobs_are_refused) {
    ::SetLastError(ERROR_ACCESS_DENIED);
    return FALSE;
  }
  return real_create_process(program, line, for_process, for_thread, inherits, flags, environment, folder, startup,
                             started);
}

}  // namespace

void refuse_jobs(bool refuse) { jobs_are_refused = refuse; }

void refuse_patches(bool refuse) { patches_are_refused = refuse; }

}  // namespace windows_double
