// Runs one child process from its start to its exit.
#include "workers/pool/process_monitor.hpp"

#include "workers/os/host_setup.hpp"

namespace spawnloader::workers {

ProcessMonitor::ProcessMonitor(Command command, std::shared_ptr<const shm::Doorbell> doorbell)
    : thread_([this, command = std::move(command), doorbell = std::move(doorbell)] {
        run(command);
        exited_ = true;
        doorbell->ring();
      }) {}

ProcessMonitor::~ProcessMonitor() {
  kill();
  thread_.join();
}

void ProcessMonitor::kill() {
  const std::scoped_lock lock(mutex_);
  killed_ = true;
  if (process_) process_->kill();
}

void ProcessMonitor::run(const Command& command) {
  try {
    auto process = std::make_unique<Process>(command);
    id_ = process->id();
    id_.notify_all();
    {
      const std::scoped_lock lock(mutex_);
      process_ = std::move(process);
      if (killed_) process_->kill();
    }
    exit_ = process_->wait();
  } catch (const std::exception& error) {
    exit_ = {.code = exit_cannot_serve, .description = std::string("could not start: ") + error.what()};
  }
  const std::scoped_lock lock(mutex_);
  process_.reset();  // This kills its descendants too, before its leases are freed.
}

}  // namespace spawnloader::workers
