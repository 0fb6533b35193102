// Goes through a rendering backwards, to find the part of each image that is needed, and then forwards on those parts.
#include "vision/renderer/renderer.hpp"

#include <chrono>
#include <cstring>

#include "vision/operations/blur.hpp"
#include "vision/operations/colour.hpp"
#include "vision/operations/geometry.hpp"
#include "vision/operations/resize.hpp"
#include "vision/renderer/output.hpp"

namespace spawnloader::vision {
namespace {

bool needs_whole_image(const Operation& operation) {
  if (const auto* const enhance = std::get_if<Enhance>(&operation)) {
    return enhance->kind == Enhance::Kind::contrast || enhance->kind == Enhance::Kind::sharpness;
  }
  return std::holds_alternative<Tone>(operation) || std::holds_alternative<Warp>(operation) ||
         std::holds_alternative<Blur>(operation);
}

Planes part_of(const Planes& image, Box box) {
  return {image.row(0, box.top) + box.left, {image.shape.channels, box.size()}, image.channel_stride, image.row_stride};
}

void copy_part(const Pixels source, Box box, const Planes out) {
  const bool is_rgb = source.shape.channels == 3 && source.channel_stride == 1 && source.column_stride == 3;
  const auto split = kernels().split;
  for (int y = 0; y < box.height; ++y) {
    const std::uint8_t* from = source.data + (box.top + y) * source.row_stride + box.left * source.column_stride;
    if (is_rgb) {
      split(from, out.row(0, y), out.channel_stride, box.width);
      continue;
    }
    for (int channel = 0; channel < source.shape.channels; ++channel) {
      const std::uint8_t* const row = from + channel * source.channel_stride;
      std::uint8_t* const to = out.row(channel, y);
      if (source.column_stride == 1) {
        std::memcpy(to, row, static_cast<std::size_t>(box.width));
      } else {
        for (int x = 0; x < box.width; ++x) to[x] = row[x * source.column_stride];
      }
    }
  }
}

}  // namespace

class Renderer::Work {
 public:
  /// Returns the part of the source that is needed.
  Box trace_back(const Rendering& rendering) {
    const std::size_t count = rendering.stages.size();
    wanted_.resize(count);
    if (resizings_.size() < count) resizings_.resize(count);
    Box box = Box::whole(rendering.output.size);
    for (std::size_t i = count; i-- > 0;) {
      wanted_[i] = box;
      const auto& [operation, input] = rendering.stages[i];
      if (const auto* const crop = std::get_if<Crop>(&operation)) {
        box.top += crop->box.top;
        box.left += crop->box.left;
      } else if (const auto* const flip = std::get_if<Flip>(&operation)) {
        if (flip->horizontal) box.left = input.size.width - box.right();
        if (!flip->horizontal) box.top = input.size.height - box.bottom();
      } else if (const auto* const pad = std::get_if<Pad>(&operation)) {
        box = source_of(*pad, input.size, box);
      } else if (const auto* const scale = std::get_if<Scale>(&operation)) {
        box = resizings_[i].prepare(*scale, input.size, box);
      } else if (needs_whole_image(operation)) {
        box = Box::whole(input.size);
      }
    }
    return box;
  }

  /// `image` is the part that `trace_back` returned.
  void run(const Rendering& rendering, Planes image, const Output& output) {
    for (std::size_t i = 0; i < rendering.stages.size(); ++i) {
      const Rendering::Stage& stage = rendering.stages[i];
      image = std::visit([&](const auto& operation) { return step(operation, i, stage.input.size, image); },
                         stage.operation);
      if (needs_whole_image(stage.operation)) image = part_of(image, wanted_[i]);
    }
    write_output(rendering, {image.data, image.shape, image.channel_stride, image.row_stride, 1}, output);
  }

  Canvases canvases;
  HuffmanCache huffman_tables;

 private:
  // The image is already only the part that the crop keeps.
  static Planes step(const Crop&, std::size_t, Size, const Planes& in) { return in; }
  Planes step(const Pad& pad, std::size_t i, Size input, const Planes& in) {
    return apply(pad, input, wanted_[i], in, canvases);
  }
  Planes step(const Scale&, std::size_t i, Size, const Planes& in) { return resizings_[i].run(in, canvases); }
  Planes step(const auto& operation, std::size_t, Size, const Planes& in) { return apply(operation, in, canvases); }

  std::vector<Box> wanted_;  // Of each stage's result.
  std::vector<Resizing> resizings_;
};

Renderer::Renderer() : work_(std::make_unique<Work>()) {}
Renderer::~Renderer() = default;

Box Renderer::prepare(const Rendering& rendering) { return needed_ = work_->trace_back(rendering); }

void Renderer::render(const Rendering& rendering, const Pixels& source, const Output& output) {
  const bool is_whole = source.shape == rendering.input;
  if (!is_whole && source.shape != Shape{rendering.input.channels, needed_.size()}) {
    throw std::invalid_argument("the rendering is for an image of another shape");
  }
  if (rendering.stages.empty() && source.column_stride == 1) return write_output(rendering, source, output);
  const Box box = is_whole ? needed_ : Box::whole(needed_.size());
  const Planes image = work_->canvases.next({source.shape.channels, box.size()});
  copy_part(source, box, image);
  work_->run(rendering, image, output);
}

void Renderer::render(const Rendering& rendering, Decoder& source, const Output& output) {
  const auto [channels, size] = source.shape();
  if (size != rendering.input.size || channels > rendering.input.channels) {
    throw std::invalid_argument("the rendering is for an image of another shape");
  }
  const Box box = needed_;
  Planes image = work_->canvases.next({channels, box.size()});
  const auto start = std::chrono::steady_clock::now();
  source.decode(box, image, &work_->huffman_tables);
  decode_seconds_ = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  if (channels == 1) image = {image.data, {rendering.input.channels, box.size()}, 0, image.row_stride};
  work_->run(rendering, image, output);
}

}  // namespace spawnloader::vision
