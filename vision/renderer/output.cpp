// The last pass over an image, for each size of item.
#include "vision/renderer/output.hpp"

#include <array>
#include <cstring>

#include "vision/kernels/kernels.hpp"

namespace spawnloader::vision {
namespace {

// Eight values come from one load, because loads are what limits this loop.
template <std::size_t ItemSize>
void look_up(const std::uint8_t* from, std::size_t count, const std::byte* table, std::byte* to, std::size_t step) {
  std::size_t done = 0;
  for (; done + 8 <= count; done += 8) {
    std::uint64_t values = 0;
    std::memcpy(&values, from + done, 8);
    for (int i = 0; i < 8; ++i, values >>= 8U, to += step)
      std::memcpy(to, table + (values & 255U) * ItemSize, ItemSize);
  }
  for (; done < count; ++done, to += step) std::memcpy(to, table + from[done] * ItemSize, ItemSize);
}

template <std::size_t ItemSize>
void write_items(const Rendering& rendering, const Pixels in, const Output output) {
  const auto channels = static_cast<std::size_t>(in.shape.channels);
  const auto height = static_cast<std::size_t>(in.shape.size.height);
  const auto width = static_cast<std::size_t>(in.shape.size.width);
  const std::size_t step = output.interleaved ? channels * ItemSize : ItemSize;
  const std::size_t channel_step = output.interleaved ? ItemSize : height * width * ItemSize;
  const std::size_t rows_at_once = in.row_stride == in.shape.size.width && !output.interleaved ? height : 1;
  for (std::size_t channel = 0; channel < channels; ++channel) {
    std::byte* const plane = &output.bytes[channel * channel_step];
    const std::byte* const table = &output.table[channel * 256 * ItemSize];
    const std::uint8_t* const from = in.data + static_cast<std::ptrdiff_t>(channel) * in.channel_stride;
    for (std::size_t y = 0; y < height; y += rows_at_once) {
      const std::uint8_t* const row = from + static_cast<std::ptrdiff_t>(y) * in.row_stride;
      std::byte* const to = plane + y * width * step;
      if (output.interleaved) {
        look_up<ItemSize>(row, width, table, to, step);
      } else {
        look_up<ItemSize>(row, width * rows_at_once, table, to, ItemSize);
      }
    }
    for (const auto& [box, value] : rendering.erasures) {
      if (value.size() != channels * ItemSize) throw std::invalid_argument("an erasing value has the wrong size");
      std::array<std::byte, ItemSize> item{};
      std::memcpy(item.data(), &value[channel * ItemSize], ItemSize);
      for (int y = box.top; y < box.bottom(); ++y) {
        std::byte* to = plane + (static_cast<std::size_t>(y) * width + static_cast<std::size_t>(box.left)) * step;
        for (int x = 0; x < box.width; ++x, to += step) std::memcpy(to, item.data(), ItemSize);
      }
    }
  }
}

bool keeps_values(std::span<const std::byte> table) {
  unsigned differences = 0;
  for (std::size_t place = 0; place < table.size(); ++place) {
    differences |= std::to_integer<unsigned>(table[place]) ^ static_cast<std::uint8_t>(place);
  }
  return differences == 0;
}

void copy_values(const Pixels in, const Output output) {
  const auto [channels, size] = in.shape;
  auto* to = reinterpret_cast<std::uint8_t*>(output.bytes.data());
  const bool merges = output.interleaved && channels == 3;
  for (int channel = 0; channel < (merges ? 1 : channels); ++channel) {
    for (int y = 0; y < size.height; ++y, to += merges ? 3 * size.width : size.width) {
      const std::uint8_t* const row = in.data + channel * in.channel_stride + y * in.row_stride;
      if (merges) {
        kernels().merge(row, in.channel_stride, to, size.width);
      } else {
        std::memcpy(to, row, static_cast<std::size_t>(size.width));
      }
    }
  }
}

}  // namespace

void write_output(const Rendering& rendering, const Pixels& in, const Output& output) {
  const auto channels = static_cast<std::size_t>(in.shape.channels);
  const std::size_t item_size = output.table.size() / (256 * channels);
  if (output.table.size() != item_size * 256 * channels ||
      output.bytes.size() != item_size * channels * static_cast<std::size_t>(in.shape.size.area())) {
    throw std::invalid_argument("the output or its table has the wrong size");
  }
  if (item_size == 1 && rendering.erasures.empty() && keeps_values(output.table)) return copy_values(in, output);
  switch (item_size) {
    case 1:
      return write_items<1>(rendering, in, output);
    case 2:
      return write_items<2>(rendering, in, output);
    case 4:
      return write_items<4>(rendering, in, output);
    case 8:
      return write_items<8>(rendering, in, output);
    default:
      throw std::invalid_argument("an item must have 1, 2, 4 or 8 bytes");
  }
}

}  // namespace spawnloader::vision
