// Starts one host process, and exchanges messages with it.
#include "workers/pool/host.hpp"

#include <utility>

namespace spawnloader::workers {
namespace {

Command with_argument(Command command, const std::string& argument) {
  command.arguments.push_back(argument);
  return command;
}

}  // namespace

Host::Host(std::shared_ptr<const LaunchSpec> spec, Command command, BatchMemory& memory,
           const std::shared_ptr<const shm::Doorbell>& service)
    : launch(std::move(spec)),
      program(command.program),
      channel(Channel::create(doorbell.name(), service->name())),
      leases(memory),
      monitor(with_argument(std::move(command), channel.name()), service) {}

void Host::flush() {
  try {
    channel.flush();
  } catch (const shm::Corruption& error) {
    retire(std::string("damaged its channel: ") + error.what());
  }
  if (channel.writer().take_wake_request()) doorbell.ring();
}

std::optional<HostMessage> Host::receive() {
  const auto bytes = channel.receive();
  if (channel.reader().take_wake_request()) doorbell.ring();
  return bytes ? std::optional(decode_host_message(*bytes)) : std::nullopt;
}

void Host::retire(std::string why) {
  if (fault.empty()) fault = std::move(why);
  state = HostState::leaving;
  deadline = shm::never;
  prestart_slot.reset();
  monitor.kill();
}

bool Host::has_advanced() {
  const std::uint64_t progress = channel.status().progress;
  return std::exchange(seen_progress, progress) != progress;
}

bool Host::suits(const HostRequirements& requirements) const {
  if (state == HostState::serving || state == HostState::leaving || claim.owner != nullptr) return false;
  if (!are_alike(*launch, *requirements.launch)) return false;
  return !used || (reusable && requirements.reuse);
}

bool Host::will_suit(const HostRequirements& requirements) const {
  const bool is_held = state == HostState::serving || (claim.owner != nullptr && state != HostState::leaving);
  return is_held && returns && requirements.reuse && are_alike(*launch, *requirements.launch);
}

}  // namespace spawnloader::workers
