// Prepares a host on Linux: tunes malloc, and starts a thread that kills the host when the trainer dies.
#include <fcntl.h>
#include <malloc.h>
#include <poll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <thread>

#include "workers/os/host_setup.hpp"

#ifndef SYS_pidfd_open
#define SYS_pidfd_open 434  // The number is the same on every architecture. Old headers lack it.
#endif

namespace spawnloader::workers {

void report_assertions_on_stderr() {}

void become_host(std::int64_t trainer, std::int64_t crash_pipe) {
#ifdef M_MMAP_THRESHOLD
  // By default glibc returns a batch's samples to the kernel, and the next batch faults every page in again.
  ::mallopt(M_MMAP_THRESHOLD, 32 << 20);
  ::mallopt(M_TRIM_THRESHOLD, 256 << 20);
#endif
  const auto pipe = static_cast<int>(crash_pipe);
  ::fcntl(pipe, F_SETFD, FD_CLOEXEC);
  // PR_SET_PDEATHSIG would not do: it fires when the thread that started us exits, and it does not kill our own
  // children.
  const auto process = static_cast<int>(::syscall(SYS_pidfd_open, trainer, 0));
  const bool orphan = ::getppid() != trainer && ::kill(static_cast<pid_t>(trainer), 0) != 0;
  const pid_t group = ::getpgrp();
  std::thread([=] {
    sigset_t all;
    ::sigfillset(&all);
    ::pthread_sigmask(SIG_BLOCK, &all, nullptr);
    // The pipe loses its reader when the trainer dies or calls exec, and also serves kernels that have no pidfd.
    std::array<pollfd, 2> signs{{{.fd = process, .events = POLLIN}, {.fd = pipe}}};
    while (!orphan && ::poll(signs.data(), signs.size(), -1) < 0) {
    }
    ::kill(-group, SIGKILL);
    ::_exit(1);
  }).detach();
}

}  // namespace spawnloader::workers
