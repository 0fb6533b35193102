// Runs steps on Python's buffers and JPEG files. Where the library declines, the result is None or False.
#include <pybind11/stl.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <memory>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>

#include "bindings.hpp"
#include "python/bindings/bindings.hpp"
#include "vision/kernels/cpu.hpp"
#include "vision/renderer/renderer.hpp"

namespace spawnloader::python {
namespace {

using namespace vision;

using ShapeTuple = std::tuple<int, int, int>;

Shape to_shape(const ShapeTuple& shape) { return {std::get<0>(shape), {std::get<1>(shape), std::get<2>(shape)}}; }
ShapeTuple to_tuple(Shape shape) { return {shape.channels, shape.size.height, shape.size.width}; }

// The last three dimensions are channel, row and column.
Pixels to_pixels(const Buffer& buffer, int dimensions) {
  if (buffer->ndim != dimensions || buffer->itemsize != 1) throw py::value_error("these are not 8-bit images");
  const Py_ssize_t* const sizes = buffer->shape + dimensions - 3;
  const Py_ssize_t* const strides = buffer->strides + dimensions - 3;
  const auto length = [](Py_ssize_t size) { return static_cast<int>(std::min<Py_ssize_t>(size, 1 << 30)); };
  return {static_cast<const std::uint8_t*>(buffer->buf),
          {length(sizes[0]), {length(sizes[1]), length(sizes[2])}},
          strides[0],
          strides[1],
          strides[2]};
}

/// Keeps the bytes alive that the decoder reads.
class JpegFile {
 public:
  JpegFile(py::bytes data, std::int64_t most_pixels) : data_(std::move(data)), jpeg_(view(data_), most_pixels) {}

  Jpeg& jpeg() noexcept { return jpeg_; }

 private:
  static std::span<const std::uint8_t> view(std::string_view bytes) {
    return {reinterpret_cast<const std::uint8_t*>(bytes.data()), bytes.size()};
  }

  py::bytes data_;
  Jpeg jpeg_;
};

std::unique_ptr<JpegFile> open_jpeg(const py::bytes& data, std::int64_t most_pixels) {
  try {
    return std::make_unique<JpegFile>(data, most_pixels);
  } catch (const Declined&) {
    return nullptr;
  }
}

/// Writes, as float32, what `uniform_` makes of each unit from the one with the number `first` on.
void write_uniforms(const TorchMath& math, std::pair<double, double> range, std::uint32_t first, py::handle out) {
  const Buffer buffer(out, PyBUF_WRITABLE);
  const std::span values(static_cast<float*>(buffer->buf), buffer.bytes().size() / sizeof(float));
  math.uniforms({range.first, range.second}, first, values);
}

py::bytes draw_words(Generator& generator, std::size_t count) {
  std::vector<std::uint32_t> words(count);
  for (std::uint32_t& word : words) word = generator.next();
  return {reinterpret_cast<const char*>(words.data()), count * sizeof(std::uint32_t)};
}

std::string name_of(const Operation& operation) {
  static constexpr std::array names{"crop", "pad", "scale", "flip", "gray", "", "hue", "", "affine"};
  static constexpr std::array enhancements{"brightness", "contrast", "saturation", "sharpness"};
  static constexpr std::array tones{"posterize", "solarize", "autocontrast", "equalize"};
  static_assert(names.size() == std::variant_size_v<Operation>);
  if (const auto* enhance = std::get_if<Enhance>(&operation))
    return enhancements[static_cast<std::size_t>(enhance->kind)];
  if (const auto* tone = std::get_if<Tone>(&operation)) return tones[static_cast<std::size_t>(tone->kind)];
  if (const auto* gray = std::get_if<Grayscale>(&operation)) return gray->channels == 1 ? "gray" : "gray as RGB";
  if (const auto* flip = std::get_if<Flip>(&operation)) return flip->horizontal ? "mirror" : "flip";
  return names[operation.index()];
}

/// Steps and their table. It holds the latest rendering, so only one thread may use it.
class Program {
 public:
  Program(py::handle steps, const py::bytes& table, TorchMath math, const py::function& exp_is_odd)
      : steps_(read_steps(steps)), table_(table), math_(std::move(math)) {
    math_.exp_is_odd = [exp_is_odd](Range range, float unit) {
      const auto number = static_cast<std::uint32_t>(unit * Generator::unit_count);
      return exp_is_odd(py::make_tuple(range.low, range.high), number).cast<bool>();
    };
  }

  void replace_first_step(py::handle step) {
    has_rendering_ = false;
    steps_.at(0) = read_steps(py::make_tuple(step)).front();
  }

  /// Makes the rendering for one image, and returns the result's shape.
  std::optional<ShapeTuple> draw(const ShapeTuple& input, std::int64_t most_pixels, Generator& generator) {
    has_rendering_ = false;
    try {
      draw_rendering(steps_, to_shape(input), most_pixels, math_, generator, rendering_);
      box_ = renderer_.prepare(rendering_);
    } catch (const Declined&) {
      return std::nullopt;
    }
    has_rendering_ = true;
    return to_tuple(rendering_.output);
  }

  /// Carries out the latest rendering, and returns the seconds that it spent decoding.
  std::optional<double> render(const py::object& source, py::handle out, bool interleaved) {
    if (!has_rendering_) throw py::value_error("nothing has been drawn");
    const Buffer target(out, PyBUF_WRITABLE);
    const Output output{target.bytes(), table(), interleaved};
    try {
      if (py::isinstance<JpegFile>(source)) {
        Jpeg& jpeg = source.cast<JpegFile&>().jpeg();
        const WithoutGil released;
        renderer_.render(rendering_, jpeg, output);
        return renderer_.decode_seconds();
      }
      const Buffer buffer(source, PyBUF_STRIDES);
      const Pixels pixels = to_pixels(buffer, 3);
      const WithoutGil released;
      renderer_.render(rendering_, pixels, output);
      return 0;
    } catch (const Declined&) {
      return std::nullopt;
    }
  }

  /// Draws and renders the indexed images into the rows of `out`. Returns false unless each result has this shape.
  bool fill(py::handle images, const py::list& indices, std::int64_t most_pixels, Generator& generator,
            const ShapeTuple& shape, py::handle out) {
    const Buffer buffer(images, PyBUF_STRIDES);
    const Buffer target(out, PyBUF_WRITABLE);
    Pixels pixels = to_pixels(buffer, 4);
    const auto places = read_indices(indices, buffer->shape[0]);
    if (!places || places->empty()) return false;
    const std::uint8_t* const first = pixels.data;
    std::span<std::byte> rest = target.bytes();
    const std::size_t row_size = rest.size() / places->size();
    has_rendering_ = false;
    bool needs_rendering = true;
    try {
      for (std::size_t i = 0; i < places->size(); ++i) {
        if (i + 1 < places->size() && buffer->strides[0] > 0) {
          prefetch(first + (*places)[i + 1] * buffer->strides[0], buffer->strides[0]);
        }
        if (needs_rendering) {
          const std::uint64_t before = generator.drawn();
          draw_rendering(steps_, pixels.shape, most_pixels, math_, generator, rendering_);
          if (rendering_.output != to_shape(shape)) return false;
          renderer_.prepare(rendering_);
          needs_rendering = generator.drawn() != before;
        }
        pixels.data = first + (*places)[i] * buffer->strides[0];
        renderer_.render(rendering_, pixels, {rest.first(row_size), table()});
        rest = rest.subspan(row_size);
      }
    } catch (const Declined&) {
      return false;
    }
    return true;
  }

  /// The left, top, right and bottom of the part of the source that the latest rendering reads.
  std::tuple<int, int, int, int> source_box() const { return {box_.left, box_.top, box_.right(), box_.bottom()}; }
  py::bytes tensor_trace() const { return rendering_.tensor_trace; }

  /// The names of what the latest rendering does.
  std::vector<std::string> operations() const {
    std::vector<std::string> names;
    names.reserve(rendering_.stages.size() + 1);
    for (const Rendering::Stage& stage : rendering_.stages) names.push_back(name_of(stage.operation));
    if (!rendering_.erasures.empty()) names.emplace_back("erase");
    return names;
  }

 private:
  std::span<const std::byte> table() const { return std::as_bytes(std::span(table_)); }

  std::vector<Step> steps_;
  std::string table_;
  TorchMath math_;
  Rendering rendering_;
  Box box_;
  bool has_rendering_ = false;
  Renderer renderer_;
};

}  // namespace

void bind_program(py::module_& module) {
  py::class_<Generator>(module, "Generator")
      .def(py::init<std::uint64_t>())
      .def_static("from_state", [](py::handle state) { return Generator(Buffer(state, PyBUF_SIMPLE).bytes()); })
      .def("copy", [](const Generator& self) { return self; })
      .def("state", [](const Generator& self) { return py::bytes(self.state()); })
      .def("words", draw_words)
      .def("drawn", &Generator::drawn);
  py::class_<TorchMath>(module, "TorchMath")
      .def(py::init([](bool fuses, bool wraps) { return TorchMath{fuses, wraps, {}}; }))
      .def("write_uniforms", write_uniforms);
  py::class_<JpegFile>(module, "Jpeg")
      .def_property_readonly("shape", [](JpegFile& self) { return to_tuple(self.jpeg().shape()); })
      .def_property_readonly("has_metadata", [](JpegFile& self) { return self.jpeg().has_metadata(); });
  module.def("open_jpeg", open_jpeg);
  py::class_<Program>(module, "Program")
      .def(py::init<py::handle, py::bytes, TorchMath, py::function>())
      .def("replace_first_step", &Program::replace_first_step)
      .def("draw", &Program::draw)
      .def("render", &Program::render)
      .def("fill", &Program::fill)
      .def("source_box", &Program::source_box)
      .def("tensor_trace", &Program::tensor_trace)
      .def("operations", &Program::operations);
}

}  // namespace spawnloader::python
