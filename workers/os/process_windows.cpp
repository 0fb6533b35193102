// Implements Process with CreateProcessW and a job object that kills the child when it is closed.
#include <array>
#include <iomanip>
#include <map>
#include <sstream>

#include "shm/handle_windows.hpp"
#include "workers/os/command_line_windows.hpp"
#include "workers/os/process.hpp"

namespace spawnloader::workers {
namespace {

using shm::Handle;
using shm::throw_last_error;

constexpr DWORD crash_pipe_size = 65536;
// Python's multiprocessing passes this code to TerminateProcess, and reports it as SIGTERM.
constexpr DWORD terminated = 0x10000;

Handle kill_on_close_job() {
  Handle job(::CreateJobObjectW(nullptr, nullptr));
  JOBOBJECT_EXTENDED_LIMIT_INFORMATION limits{};
  // Without BREAKAWAY_OK, a dataset that starts a server with CREATE_BREAKAWAY_FROM_JOB is denied access.
  limits.BasicLimitInformation.LimitFlags =
      JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE | JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION | JOB_OBJECT_LIMIT_BREAKAWAY_OK;
  if (!job || !::SetInformationJobObject(job.get(), JobObjectExtendedLimitInformation, &limits, sizeof limits)) {
    throw_last_error("making a job for a host");
  }
  return job;
}

Handle inheritable(HANDLE handle) {
  HANDLE copy = nullptr;
  HANDLE self = ::GetCurrentProcess();
  if (handle == nullptr || handle == INVALID_HANDLE_VALUE) return Handle();
  return Handle(::DuplicateHandle(self, handle, self, &copy, 0, TRUE, DUPLICATE_SAME_ACCESS) ? copy : nullptr);
}

// Under pythonw there are no streams to share.
Handle stream_or_nul(HANDLE stream) {
  if (Handle copy = inheritable(stream)) return copy;
  const Handle nul(::CreateFileW(L"NUL", GENERIC_READ | GENERIC_WRITE, FILE_SHARE_READ | FILE_SHARE_WRITE, nullptr,
                                 OPEN_EXISTING, 0, nullptr));
  Handle copy = inheritable(nul.get());
  if (!copy) throw_last_error("opening NUL for a host");
  return copy;
}

class Attributes {
 public:
  Attributes() {
    SIZE_T size = 0;
    ::InitializeProcThreadAttributeList(nullptr, capacity, 0, &size);
    storage_.resize(size);
    if (!::InitializeProcThreadAttributeList(get(), capacity, 0, &size)) throw_last_error("making an attribute list");
  }
  Attributes(Attributes&&) = delete;
  ~Attributes() { ::DeleteProcThreadAttributeList(get()); }

  LPPROC_THREAD_ATTRIBUTE_LIST get() { return reinterpret_cast<LPPROC_THREAD_ATTRIBUTE_LIST>(storage_.data()); }
  template <std::size_t Count>
  void set(DWORD_PTR attribute, std::array<HANDLE, Count>& handles) {
    if (!::UpdateProcThreadAttribute(get(), 0, attribute, static_cast<void*>(handles.data()), sizeof handles, nullptr,
                                     nullptr)) {
      throw_last_error("UpdateProcThreadAttribute for a host");
    }
  }

 private:
  static constexpr DWORD capacity = 2;
  std::vector<std::byte> storage_;
};

Exit explain(DWORD code) {
  static const std::map<DWORD, const char*> crashes{{0xC0000005, "access violation"},
                                                    {0xC0000006, "a mapped file could not be read"},
                                                    {0xC0000017, "out of memory"},
                                                    {0xC000001D, "illegal instruction"},
                                                    {0xC000007B, "a DLL is damaged or for another architecture"},
                                                    {0xC0000094, "integer division by zero"},
                                                    {0xC00000FD, "stack overflow"},
                                                    {0xC000012D, "out of memory: the commit limit was reached"},
                                                    {0xC0000135, "DLL not found"},
                                                    {0xC0000139, "a DLL lacks a function: it may be the wrong version"},
                                                    {0xC000013A, "ended by Ctrl+Break or by closing its console"},
                                                    {0xC0000142, "a DLL failed to initialise"},
                                                    {0xC0000374, "heap corruption"},
                                                    {0xC0000409, "aborted, or a stack buffer overrun"},
                                                    {0xE06D7363, "uncaught C++ exception"}};
  constexpr DWORD first_exception = 0x80000000;
  if (code == terminated) return {.code = -15, .description = "terminated"};
  if (code < first_exception) {
    return {.code = code, .description = "exited, or was killed, with code " + std::to_string(code)};
  }
  std::ostringstream words;
  words << (crashes.contains(code) ? crashes.at(code) : "crashed") << " (0x" << std::hex << std::uppercase << code
        << ")";
  return {.code = code, .crashed = true, .description = words.str()};
}

}  // namespace

struct Process::Body {
  Handle job = kill_on_close_job();
  Handle process;
  Handle crash_pipe;
  DWORD id = 0;
};

Process::Process(const Command& command) : body_(std::make_unique<Body>()) {
  HANDLE reading = nullptr;
  HANDLE writing = nullptr;
  if (!::CreatePipe(&reading, &writing, nullptr, crash_pipe_size)) throw_last_error("CreatePipe for a crash report");
  body_->crash_pipe = Handle(reading);
  const Handle crash_pipe = inheritable(Handle(writing).get());
  // Python's faulthandler also writes handled exceptions to this pipe, and must not block once they have filled it.
  DWORD mode = PIPE_NOWAIT;
  ::SetNamedPipeHandleState(crash_pipe.get(), &mode, nullptr, nullptr);

  const Handle input = stream_or_nul(nullptr);
  const Handle output = stream_or_nul(::GetStdHandle(STD_OUTPUT_HANDLE));
  const Handle errors = stream_or_nul(::GetStdHandle(STD_ERROR_HANDLE));
  std::array inherited{input.get(), output.get(), errors.get(), crash_pipe.get()};
  std::array jobs{body_->job.get()};

  std::vector<std::string> words{command.program};
  words.insert(words.end(), command.arguments.begin(), command.arguments.end());
  words.push_back(std::to_string(::GetCurrentProcessId()));
  words.push_back(std::to_string(reinterpret_cast<std::uintptr_t>(crash_pipe.get())));
  const std::wstring program = widen(command.program);
  std::wstring environment = environment_block(command.environment);
  // The host starts in the system folder, because nobody can delete a process's working directory.
  std::array<wchar_t, MAX_PATH> folder{};
  ::GetSystemDirectoryW(folder.data(), MAX_PATH);
  DWORD flags = CREATE_NEW_PROCESS_GROUP | CREATE_UNICODE_ENVIRONMENT | EXTENDED_STARTUPINFO_PRESENT;
  if (::GetConsoleCP() == 0) flags |= CREATE_NO_WINDOW;

  PROCESS_INFORMATION started{};
  const auto start = [&](bool in_job) {
    Attributes attributes;
    attributes.set(PROC_THREAD_ATTRIBUTE_HANDLE_LIST, inherited);
    if (in_job) attributes.set(PROC_THREAD_ATTRIBUTE_JOB_LIST, jobs);
    STARTUPINFOEXW startup{};
    startup.StartupInfo.cb = sizeof startup;
    startup.StartupInfo.dwFlags = STARTF_USESTDHANDLES;
    startup.StartupInfo.hStdInput = input.get();
    startup.StartupInfo.hStdOutput = output.get();
    startup.StartupInfo.hStdError = errors.get();
    startup.lpAttributeList = attributes.get();
    std::wstring line = command_line(words);
    const bool done = ::CreateProcessW(program.c_str(), line.data(), nullptr, nullptr, TRUE, flags, environment.data(),
                                       folder.data(), &startup.StartupInfo, &started);
    return done ? DWORD{ERROR_SUCCESS} : ::GetLastError();
  };
  // If this process is in a job itself, that job may forbid a nested one. The host also watches this process, so it
  // cannot outlive it even without a job.
  DWORD error = start(true);
  if (error != ERROR_SUCCESS) error = start(false);
  if (error != ERROR_SUCCESS) {
    throw std::system_error(static_cast<int>(error), std::system_category(), "starting " + command.program);
  }
  const Handle thread(started.hThread);
  body_->process = Handle(started.hProcess);
  body_->id = started.dwProcessId;
}

Process::~Process() {
  kill();
  ::WaitForSingleObject(body_->process.get(), INFINITE);
}

std::int64_t Process::id() const noexcept { return body_->id; }

void Process::kill() const noexcept {
  ::TerminateProcess(body_->process.get(), terminated);
  ::TerminateJobObject(body_->job.get(), terminated);
}

Exit Process::wait() const {
  DWORD code = 1;
  ::WaitForSingleObject(body_->process.get(), INFINITE);
  ::GetExitCodeProcess(body_->process.get(), &code);
  Exit exit = explain(code);
  // Read only the bytes that have arrived. A grandchild may still hold the other end, so a further read could block.
  DWORD count = 0;
  if (::PeekNamedPipe(body_->crash_pipe.get(), nullptr, 0, nullptr, &count, nullptr) && count != 0) {
    exit.crash_report.resize(count);
    ::ReadFile(body_->crash_pipe.get(), exit.crash_report.data(), count, &count, nullptr);
    exit.crash_report.resize(count);
  }
  return exit;
}

}  // namespace spawnloader::workers
