// Implements the doorbell on Linux with a pipe.
#include <fcntl.h>
#include <poll.h>

#include <array>

#include "shm/doorbell.hpp"
#include "shm/names_linux.hpp"
#include "shm/timeout.hpp"

namespace spawnloader::shm {

// An eventfd would not do, because another process cannot open one through /proc. The pipe is opened for both reading
// and writing, so it takes one descriptor and never raises SIGPIPE or reports end of file.
struct Doorbell::Object {
  Handle pipe;
};

Doorbell Doorbell::create() {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) throw_last_error("pipe2 for a doorbell");
  const Handle reading(ends[0]);
  const Handle writing(ends[1]);
  Doorbell doorbell = open(name_of(reading));
  doorbell.name_ = name_of(doorbell.object_->pipe);
  return doorbell;
}

Doorbell Doorbell::open(const std::string& name) {
  return {name, std::make_shared<Object>(Object{open_by_name(name, O_RDWR | O_NONBLOCK)})};
}

void Doorbell::ring() const noexcept {
  // The write fails only when the pipe is full, and then the reader will wake anyway.
  [[maybe_unused]] const ssize_t written = ::write(object_->pipe.get(), "", 1);
}

bool Doorbell::wait(Clock::time_point deadline) const {
  pollfd request{.fd = object_->pipe.get(), .events = POLLIN, .revents = 0};
  const int ready = ::poll(&request, 1, milliseconds_until(deadline));
  if (ready < 0 && errno != EINTR) throw_last_error("poll of a doorbell");
  if (ready <= 0) return false;
  std::array<char, 256> rings{};
  ssize_t count = 0;
  do {
    count = ::read(request.fd, rings.data(), rings.size());
  } while (count == std::ssize(rings));
  if (count < 0 && errno != EAGAIN) throw_last_error("read of a doorbell");
  return true;
}

}  // namespace spawnloader::shm
