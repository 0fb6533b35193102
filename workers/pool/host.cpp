#include "workers/pool/host.hpp"

namespace spawnloader::workers {
namespace {

Command with_argument(Command command, const std::string& argument) {
  command.arguments.push_back(argument);
  return command;
}

}  // namespace

Host::Host(std::shared_ptr<const Recipe> made_from, Command command, Memory& memory,
           const std::shared_ptr<const shm::Doorbell>& service)
    : recipe(std::move(made_from)),
      program(command.program),
      channel(Channel::create(doorbell.name(), service->name())),
      ledger(memory),
      watch(with_argument(std::move(command), channel.name()), service) {}

void Host::flush() {
  try {
    channel.flush();
  } catch (const shm::Corruption& error) {
    retire(std::string("damaged its channel: ") + error.what());
  }
  if (channel.writer().take_sleeper()) doorbell.ring();
}

std::optional<Report> Host::receive() {
  const auto message = channel.receive();
  if (channel.reader().take_sleeper()) doorbell.ring();
  return message ? std::optional(decode_report(*message)) : std::nullopt;
}

void Host::retire(std::string why) {
  if (fault.empty()) fault = std::move(why);
  state = HostState::leaving;
  deadline = shm::never;
  prestart_slot.reset();
  watch.kill();
}

bool Host::suits(const Demand& demand) const {
  if (state == HostState::serving || state == HostState::leaving || claim.employer != nullptr) return false;
  if (recipe->family != demand.recipe->family || recipe->edition != demand.recipe->edition) return false;
  return !used || (reusable && demand.reuse && (tag.empty() || tag == demand.tag));
}

}  // namespace spawnloader::workers
