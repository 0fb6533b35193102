// Lays out a channel's segment, and frames each message with its length.
#include "workers/protocol/channel.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <stdexcept>

namespace spawnloader::workers {
namespace {

using Name = std::array<char, 128>;

// A buffer that has grown beyond this size for one huge message is freed once it is empty.
constexpr std::size_t largest_idle_buffer = std::size_t{1} << 20;

void store(Name& field, const std::string& name) {
  if (name.size() >= field.size()) throw std::length_error("a doorbell's name is too long: " + name);
  std::ranges::copy(name, field.begin());
}

std::string load(const Name& field) { return {field.begin(), std::ranges::find(field, '\0')}; }

void discard(std::string& buffer, std::size_t& count) {
  buffer.erase(0, count);
  count = 0;
  if (buffer.empty() && buffer.capacity() > largest_idle_buffer) buffer.shrink_to_fit();
}

}  // namespace

struct Channel::Page {
  std::uint64_t version;
  Name host_doorbell;
  Name service_doorbell;
  alignas(64) Status status;
  shm::RingState to_host;
  shm::RingState to_trainer;
  std::array<std::byte, std::size_t{60} << 10> to_host_bytes;
  // Several batches of inline leaves fit, so that a worker seldom waits for the trainer to make room.
  std::array<std::byte, std::size_t{256} << 10> to_trainer_bytes;
};

Channel::Page& Channel::page(const shm::Segment& segment) noexcept {
  return *reinterpret_cast<Page*>(segment.bytes().data());
}

Channel Channel::create(const std::string& host_doorbell, const std::string& service_doorbell) {
  auto segment = shm::Segment::create(sizeof(Page));
  page(segment).version = protocol_version;
  store(page(segment).host_doorbell, host_doorbell);
  store(page(segment).service_doorbell, service_doorbell);
  return {std::move(segment), true};
}

Channel Channel::open(const std::string& name) {
  auto segment = shm::Segment::open(name, sizeof(Page));
  if (page(segment).version != protocol_version) {
    throw shm::Corruption("the trainer and its host are different versions of spawnloader: restart the program");
  }
  return {std::move(segment), false};
}

Channel::Channel(shm::Segment segment, bool trainer)
    : segment_(std::move(segment)),
      writer_(trainer ? shm::RingWriter(page(segment_).to_host, page(segment_).to_host_bytes)
                      : shm::RingWriter(page(segment_).to_trainer, page(segment_).to_trainer_bytes)),
      reader_(trainer ? shm::RingReader(page(segment_).to_trainer, page(segment_).to_trainer_bytes)
                      : shm::RingReader(page(segment_).to_host, page(segment_).to_host_bytes)) {}

std::string Channel::host_doorbell() const { return load(page(segment_).host_doorbell); }
std::string Channel::service_doorbell() const { return load(page(segment_).service_doorbell); }
Status& Channel::status() const noexcept { return page(segment_).status; }

void Channel::seal(std::size_t start) noexcept {
  const std::uint64_t size = outbox_.size() - start - sizeof size;
  std::memcpy(outbox_.data() + start, &size, sizeof size);
}

bool Channel::flush() {
  while (sent_ < outbox_.size()) {
    sent_ += writer_.write(std::as_bytes(std::span(outbox_)).subspan(sent_));
    if (sent_ < outbox_.size() && writer_.sleep_until_room()) {
      if (sent_ > outbox_.size() / 2) discard(outbox_, sent_);
      return false;
    }
  }
  discard(outbox_, sent_);
  return true;
}

std::optional<std::string_view> Channel::receive() {
  if (const auto message = take_message()) return message;
  discard(inbox_, taken_);
  return reader_.read(inbox_) == 0 ? std::nullopt : take_message();
}

// The inbox grows only by bytes that have arrived, so a corrupt length cannot cause a huge allocation.
std::optional<std::string_view> Channel::take_message() noexcept {
  std::uint64_t size = 0;
  const std::size_t available = inbox_.size() - taken_;
  if (available < sizeof size) return std::nullopt;
  std::memcpy(&size, inbox_.data() + taken_, sizeof size);
  if (size > available - sizeof size) return std::nullopt;
  taken_ += sizeof size + size;
  return std::string_view(inbox_.data() + taken_ - size, size);
}

}  // namespace spawnloader::workers
