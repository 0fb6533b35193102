// Implements the doorbell on Windows with a named auto-reset event.
#include "shm/doorbell.hpp"
#include "shm/names_windows.hpp"
#include "shm/timeout.hpp"

namespace spawnloader::shm {
namespace {

std::wstring widen(const std::string& ascii) { return {ascii.begin(), ascii.end()}; }

}  // namespace

struct Doorbell::Object {
  Handle event;
};

Doorbell Doorbell::create() {
  std::string name = random_name();
  const std::wstring wide = widen(name);
  Handle event(::CreateEventW(only_this_user(), FALSE, FALSE, wide.c_str()));
  // CreateEventW also succeeds if the name exists, and the event then has the other creator's permissions.
  if (!event || ::GetLastError() == ERROR_ALREADY_EXISTS) throw_last_error("CreateEventW for a doorbell");
  return {std::move(name), std::make_shared<Object>(Object{std::move(event)})};
}

Doorbell Doorbell::open(const std::string& name) {
  const std::wstring wide = widen(name);
  Handle event(::OpenEventW(EVENT_MODIFY_STATE | SYNCHRONIZE, FALSE, wide.c_str()));
  if (!event) throw_last_error("OpenEventW for a doorbell");
  return {name, std::make_shared<Object>(Object{std::move(event)})};
}

void Doorbell::ring() const noexcept { ::SetEvent(object_->event.get()); }

bool Doorbell::wait(Clock::time_point deadline) const {
  // Windows counts a timeout in clock ticks, so it may end up to 15.6 ms early.
  do {
    const DWORD outcome = ::WaitForSingleObject(object_->event.get(), static_cast<DWORD>(milliseconds_until(deadline)));
    if (outcome == WAIT_FAILED) throw_last_error("WaitForSingleObject on a doorbell");
    if (outcome == WAIT_OBJECT_0) return true;
  } while (Clock::now() < deadline);
  return false;
}

}  // namespace spawnloader::shm
