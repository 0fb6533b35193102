// Fuzzes the decoders. For any input, each must return something that is safe to use, or throw Corruption.
#include <cstdlib>

#include "workers/native/native_dataset.hpp"
#include "workers/protocol/messages.hpp"

namespace {

using namespace spawnloader;
using namespace spawnloader::workers;

void require_same_bytes(const auto& message, std::string_view bytes) {
  std::string again;
  encode(message, again);
  if (again != bytes) std::abort();
}

// Throws std::out_of_range, which fails the run, if a leaf that was accepted ends outside its region.
void touch_each_leaf(std::string_view bytes) {
  const std::vector<char> block(100);
  const Layout layout = decode_layout(bytes, {block.size()});
  for (const Layout::Leaf& leaf : layout.leaves) {
    const std::string_view region =
        leaf.region == 0 ? std::string_view(block.data(), block.size()) : layout.inline_regions.at(leaf.region - 1);
    if (leaf.format.bytes() == 0) continue;
    std::size_t last = leaf.offset + leaf.format.item_size - 1;
    for (std::size_t axis = 0; axis < leaf.format.shape.size(); ++axis) {
      last += static_cast<std::size_t>((leaf.format.shape[axis] - 1) * leaf.format.strides.at(axis)) *
              leaf.format.item_size;
    }
    static_cast<void>(region.at(last));
  }
}

void decode(int kind, std::string_view bytes) {
  if (kind == 0) require_same_bytes(decode_trainer_message(bytes), bytes);
  if (kind == 1) require_same_bytes(decode_host_message(bytes), bytes);
  if (kind == 2) touch_each_leaf(bytes);
  if (kind == 3 && wire::encode(wire::decode<native::Contents>(bytes)) != bytes) std::abort();
  if (kind == 4 && wire::encode(wire::decode<native::BatchRequest>(bytes)) != bytes) std::abort();
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  // The input is also tried with each byte widened to a word. Otherwise nearly every input would fail at its first
  // length.
  std::string words;
  for (const char byte : std::string_view(data, size))
    wire::Writer(words).put(static_cast<std::int64_t>(static_cast<signed char>(byte)));
  for (int attempt = 0; attempt < 10; ++attempt) {
    try {
      decode(attempt / 2, attempt % 2 == 0 ? std::string_view(data, size) : words);
    } catch (const shm::Corruption&) {
      continue;
    }
  }
  return 0;
}
