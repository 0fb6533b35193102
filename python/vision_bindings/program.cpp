// Runs steps on Python's buffers and JPEG files. Where the library declines, the result is None or False.
#include <pybind11/stl.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <limits>
#include <string>
#include <tuple>
#include <utility>

#include "bindings.hpp"
#include "python/bindings/bindings.hpp"
#include "vision/kernels/cpu.hpp"
#include "vision/renderer/renderer.hpp"

namespace spawnloader::python {
namespace {

using namespace vision;

Shape to_shape(const ShapeTuple& shape) { return {std::get<0>(shape), {std::get<1>(shape), std::get<2>(shape)}}; }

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
  static constexpr std::array names{"crop", "pad", "scale", "flip", "gray", "", "hue", "", "affine", "blur"};
  static constexpr std::array enhancements{"brightness", "contrast", "saturation", "sharpness"};
  static constexpr std::array tones{"posterize", "solarize", "autocontrast", "equalize", "brighten dark"};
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
    const auto of_python = [](const char* name) {
      const py::object function = py::module_::import("math").attr(name);
      return [function](double angle) { return function(angle).cast<double>(); };
    };
    math_.trigonometry = {of_python("sin"), of_python("cos"), of_python("tan")};
  }

  /// Makes the rendering for one image, and returns the result's shape.
  std::optional<ShapeTuple> draw(const ShapeTuple& input, std::int64_t most_pixels, Generator& generator) {
    has_rendering_ = false;
    try {
      draw_rendering(steps_, to_shape(input), most_pixels, math_, generator, rendering_);
    } catch (const Declined&) {
      return std::nullopt;
    }
    has_rendering_ = true;
    return to_tuple(rendering_.output);
  }

  /// Carries out the steps `before`, which draw nothing, and then the latest rendering without its first `skipped`
  /// stages. Returns the seconds that it spent decoding.
  std::optional<double> render(const py::object& source, py::handle out, bool interleaved, const py::sequence& before,
                               std::size_t skipped) {
    if (!has_rendering_) throw py::value_error("nothing has been drawn");
    const Buffer target(out, PyBUF_WRITABLE);
    const Output output{target.bytes(), table(), interleaved};
    try {
      if (py::isinstance<JpegFile>(source)) {
        Jpeg& jpeg = source.cast<JpegFile&>().jpeg();
        const Rendering& rendering = prepared(jpeg.shape(), before, skipped);
        const WithoutGil released;
        renderer_.render(rendering, jpeg, output);
        return renderer_.decode_seconds();
      }
      const Buffer buffer(source, PyBUF_STRIDES);
      const Pixels pixels = to_pixels(buffer, 3);
      const Rendering& rendering = prepared(pixels.shape, before, skipped);
      const WithoutGil released;
      renderer_.render(rendering, pixels, output);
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
          draw_rendering(steps_, pixels.shape, most_pixels, math_, generator, rendering_);
          if (rendering_.output != to_shape(shape)) return false;
          renderer_.prepare(rendering_);
          needs_rendering = !rendering_.is_fixed;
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

  /// The crops, resizings and greyings at the start of the latest rendering that are the same for every draw. Each is
  /// its name and the numbers of its record.
  py::tuple fixed_start() const {
    py::list found;
    for (const Rendering::Stage& stage : std::span(rendering_.stages).first(rendering_.fixed_stages)) {
      if (const auto* crop = std::get_if<Crop>(&stage.operation)) {
        found.append(py::make_tuple("Crop", crop->box.top, crop->box.left, crop->box.height, crop->box.width));
      } else if (const auto* scale = std::get_if<Scale>(&stage.operation)) {
        found.append(py::make_tuple("Scale", scale->size.height, scale->size.width, static_cast<int>(scale->filter),
                                    static_cast<int>(scale->resizer)));
      } else if (const auto* gray = std::get_if<Grayscale>(&stage.operation)) {
        found.append(py::make_tuple("Grayscale", gray->channels));
      } else {
        break;
      }
    }
    return {found};
  }

  /// The left, top, right and bottom of the part of the source that the latest rendering reads.
  std::optional<std::tuple<int, int, int, int>> source_box() {
    try {
      const Box box = renderer_.prepare(rendering_);
      return std::tuple(box.left, box.top, box.right(), box.bottom());
    } catch (const Declined&) {
      return std::nullopt;
    }
  }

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

  const Rendering& prepared(Shape source, const py::sequence& before, std::size_t skipped) {
    if (before.empty() && skipped == 0) {
      renderer_.prepare(rendering_);
      return rendering_;
    }
    if (skipped > rendering_.stages.size()) throw py::value_error("the rendering has fewer stages");
    const std::span rest = std::span(rendering_.stages).subspan(skipped);
    draw_rendering(read_steps(before), source, std::numeric_limits<std::int64_t>::max(), math_, unused_, joined_);
    if (joined_.output != (rest.empty() ? rendering_.output : rest.front().input)) {
      throw py::value_error("the steps before do not lead to the rendering's image");
    }
    joined_.stages.insert(joined_.stages.end(), rest.begin(), rest.end());
    joined_.output = rendering_.output;
    joined_.erasures = rendering_.erasures;
    renderer_.prepare(joined_);
    return joined_;
  }

  std::vector<Step> steps_;
  std::string table_;
  TorchMath math_;
  Rendering rendering_;
  Rendering joined_;
  Generator unused_{0};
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
      .def("unit", &Generator::unit)
      .def("below",
           [](Generator& self, int count) {
             if (count < 1 || count >= 1 << 28) throw py::value_error("torch draws from this range in another way");
             return self.below(count);
           })
      .def("words", draw_words)
      .def("drawn", &Generator::drawn);
  py::class_<TorchMath>(module, "TorchMath")
      .def(py::init([](bool fuses, bool wraps) { return TorchMath{fuses, wraps, {}}; }))
      .def("uniform", [](const TorchMath& self, std::pair<double, double> range,
                         float unit) { return self.uniform({range.first, range.second}, unit); })
      .def("write_uniforms", write_uniforms);
  py::class_<Program>(module, "Program")
      .def(py::init<py::handle, py::bytes, TorchMath, py::function>())
      .def("draw", &Program::draw)
      .def("render", &Program::render)
      .def("fill", &Program::fill)
      .def("fixed_start", &Program::fixed_start)
      .def("source_box", &Program::source_box)
      .def("tensor_trace", &Program::tensor_trace)
      .def("operations", &Program::operations);
}

}  // namespace spawnloader::python
