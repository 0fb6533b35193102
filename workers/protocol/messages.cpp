// Encodes a message as the index of its type followed by its fields, and decodes it again.
#include "workers/protocol/messages.hpp"

#include "workers/protocol/wire.hpp"

namespace spawnloader::workers {
namespace {

template <class Message>
void encode_any(const Message& message, std::string& out) {
  wire::Writer writer(out);
  writer.put(message.index());
  std::visit([&](const auto& body) { writer.put(body); }, message);
}

template <class Message, std::size_t Kind = 0>
Message read_body(wire::Reader& reader, std::size_t kind) {
  if constexpr (Kind == std::variant_size_v<Message>) {
    throw shm::Corruption("a message is of the unknown kind " + std::to_string(kind));
  } else {
    if (kind == Kind) return reader.read<std::variant_alternative_t<Kind, Message>>();
    return read_body<Message, Kind + 1>(reader, kind);
  }
}

template <class Message>
Message decode_any(std::string_view bytes) {
  wire::Reader reader(bytes);
  auto message = read_body<Message>(reader, reader.read<std::size_t>());
  reader.finish();
  return message;
}

}  // namespace

Grant Grant::refuse(std::string why) {
  Grant grant;
  grant.refusal = std::move(why);
  return grant;
}

void encode(const TrainerMessage& message, std::string& out) { encode_any(message, out); }
void encode(const HostMessage& message, std::string& out) { encode_any(message, out); }
TrainerMessage decode_trainer_message(std::string_view bytes) { return decode_any<TrainerMessage>(bytes); }
HostMessage decode_host_message(std::string_view bytes) { return decode_any<HostMessage>(bytes); }

}  // namespace spawnloader::workers
