// Runs steps on Python's buffers and JPEG files. Where the library declines, the result is None.
#include <pybind11/stl.h>

#include <algorithm>
#include <memory>
#include <optional>
#include <tuple>

#include "bindings.hpp"
#include "vision/renderer.hpp"

namespace spawnloader::python {
namespace {

using namespace vision;

using ShapeTuple = std::tuple<int, int, int>;
/// The address and the size of a tensor's memory. Tensors have no buffer protocol, and NumPy lacks some dtypes.
using Memory = std::pair<std::uintptr_t, std::size_t>;
/// The memory of torch's generator state. Steps that draw nothing need none.
using State = std::optional<Memory>;

Shape to_shape(const ShapeTuple& shape) { return {std::get<0>(shape), {std::get<1>(shape), std::get<2>(shape)}}; }
ShapeTuple to_tuple(Shape shape) { return {shape.channels, shape.size.height, shape.size.width}; }

std::span<std::byte> to_span(const Memory& memory) {
  return {reinterpret_cast<std::byte*>(memory.first), memory.second};  // NOLINT(performance-no-int-to-ptr)
}

// The last three dimensions are channel, row and column.
Pixels to_pixels(const py::buffer_info& buffer, py::ssize_t dimensions) {
  if (buffer.ndim != dimensions || buffer.format != "B") throw py::value_error("these are not 8-bit images");
  const auto sizes = std::span(buffer.shape).last(3);
  const auto strides = std::span(buffer.strides).last(3);
  const auto length = [](py::ssize_t size) { return static_cast<int>(std::min<py::ssize_t>(size, 1 << 30)); };
  return {static_cast<const std::uint8_t*>(buffer.ptr),
          {length(sizes[0]), {length(sizes[1]), length(sizes[2])}},
          strides[0],
          strides[1],
          strides[2]};
}

/// Keeps the bytes alive that the decoder reads.
class JpegFile {
 public:
  JpegFile(py::bytes data, std::int64_t most_pixels, Jpeg::Accept accept)
      : data_(std::move(data)), jpeg_(view(data_), most_pixels, accept) {}

  Jpeg& jpeg() noexcept { return jpeg_; }

 private:
  static std::span<const std::uint8_t> view(std::string_view bytes) {
    return {reinterpret_cast<const std::uint8_t*>(bytes.data()), bytes.size()};
  }

  py::bytes data_;
  Jpeg jpeg_;
};

std::unique_ptr<JpegFile> open_jpeg(const py::bytes& data, std::int64_t most_pixels, bool allows_metadata) {
  try {
    return std::make_unique<JpegFile>(data, most_pixels, allows_metadata ? Jpeg::Accept::plain : Jpeg::Accept::bare);
  } catch (const Declined&) {
    return nullptr;
  }
}

std::string name_of(const Operation& operation) {
  static constexpr std::array names{"crop", "pad", "scale", "flip", "gray", "", "hue", "", "affine"};
  static constexpr std::array enhancements{"brightness", "contrast", "saturation", "sharpness"};
  static constexpr std::array tones{"posterize", "solarize", "autocontrast", "equalize"};
  static_assert(names.size() == std::variant_size_v<Operation>);
  if (const auto* enhance = std::get_if<Enhance>(&operation)) return enhancements[static_cast<std::size_t>(enhance->kind)];
  if (const auto* tone = std::get_if<Tone>(&operation)) return tones[static_cast<std::size_t>(tone->kind)];
  if (const auto* gray = std::get_if<Grayscale>(&operation)) return gray->channels == 1 ? "gray" : "gray as RGB";
  if (const auto* flip = std::get_if<Flip>(&operation)) return flip->horizontal ? "mirror" : "flip";
  return names[operation.index()];
}

/// Steps and their table. It holds the latest plan, so only one thread may use it.
class Program {
 public:
  Program(py::handle steps, const py::bytes& table, bool fuses, const py::function& exp)
      : steps_(read_steps(steps)), table_(table), math_{fuses, [exp](float x) { return exp(x).cast<float>(); }} {}

  /// Makes the plan for one image, advances the state, and returns the result's shape.
  std::optional<ShapeTuple> draw(const ShapeTuple& input, std::int64_t most_pixels, const State& state) {
    if (state) before_ = Generator(to_span(*state));
    Generator generator = before_;
    has_plan_ = false;
    try {
      draw_plan(steps_, to_shape(input), most_pixels, math_, generator, plan_);
      box_ = renderer_.prepare(plan_);
    } catch (const Declined&) {
      return std::nullopt;
    }
    if (state) generator.save(to_span(*state));
    has_plan_ = true;
    return to_tuple(plan_.output);
  }

  /// Puts the state back as it was before the latest `draw`.
  void rewind(const Memory& state) const { before_.save(to_span(state)); }

  /// Carries out the latest plan, and returns the seconds that it spent decoding.
  std::optional<double> render(const py::object& source, const Memory& out, bool interleaved) {
    if (!std::exchange(has_plan_, false)) throw py::value_error("nothing has been drawn");
    const Output output{to_span(out), std::as_bytes(std::span(table_)), interleaved};
    try {
      if (py::isinstance<JpegFile>(source)) {
        Jpeg& jpeg = source.cast<JpegFile&>().jpeg();
        const py::gil_scoped_release released;
        renderer_.render(plan_, jpeg, output);
        return renderer_.decode_seconds();
      }
      const py::buffer_info buffer = py::buffer(source).request();
      const Pixels pixels = to_pixels(buffer, 3);
      const py::gil_scoped_release released;
      renderer_.render(plan_, pixels, output);
      return 0;
    } catch (const Declined&) {
      return std::nullopt;
    }
  }

  /// Draws and renders the indexed images into the rows of `out`. Returns false, and leaves the state as it was, unless
  /// it can do all of them and each has the given shape.
  bool fill(const py::buffer& images, const py::buffer& indices, std::int64_t most_pixels, const State& state, const ShapeTuple& shape,
            const Memory& out) {
    const py::buffer_info buffer = images.request();
    const py::buffer_info numbers = indices.request();
    if (numbers.ndim != 1 || numbers.itemsize != 8 || numbers.strides[0] != 8) throw py::value_error("bad indices");
    Pixels pixels = to_pixels(buffer, 4);
    const std::uint8_t* const first = pixels.data;
    std::span<std::byte> rest = to_span(out);
    const std::size_t row_size = rest.size() / std::max<std::size_t>(static_cast<std::size_t>(numbers.size), 1);
    Generator generator = state ? Generator(to_span(*state)) : before_;
    has_plan_ = false;
    bool needs_plan = true;
    try {
      for (const std::int64_t index : std::span(static_cast<const std::int64_t*>(numbers.ptr), static_cast<std::size_t>(numbers.size))) {
        if (index < 0 || index >= buffer.shape[0]) return false;
        if (std::exchange(needs_plan, state.has_value())) {
          draw_plan(steps_, pixels.shape, most_pixels, math_, generator, plan_);
          if (plan_.output != to_shape(shape)) return false;
          renderer_.prepare(plan_);
        }
        pixels.data = first + index * buffer.strides[0];
        renderer_.render(plan_, pixels, {rest.first(row_size), std::as_bytes(std::span(table_))});
        rest = rest.subspan(row_size);
      }
    } catch (const Declined&) {
      return false;
    }
    if (state) generator.save(to_span(*state));
    return true;
  }

  /// The left, top, right and bottom of the part of the source that the latest plan reads.
  std::tuple<int, int, int, int> source_box() const { return {box_.left, box_.top, box_.right(), box_.bottom()}; }
  py::bytes tensor_trace() const { return plan_.tensor_trace; }

  /// The names of what the latest plan does.
  std::vector<std::string> operations() const {
    std::vector<std::string> names;
    names.reserve(plan_.stages.size() + 1);
    for (const Plan::Stage& stage : plan_.stages) names.push_back(name_of(stage.operation));
    if (!plan_.erasures.empty()) names.emplace_back("erase");
    return names;
  }

 private:
  std::vector<Step> steps_;
  std::string table_;
  TorchMath math_;
  Generator before_{0};
  Plan plan_;
  Box box_;
  bool has_plan_ = false;
  Renderer renderer_;
};

}  // namespace

void bind_program(py::module_& module) {
  py::class_<JpegFile>(module, "Jpeg").def_property_readonly("shape", [](JpegFile& self) {
    return to_tuple(self.jpeg().shape());
  });
  module.def("open_jpeg", open_jpeg);
  py::class_<Program>(module, "Program")
      .def(py::init<py::handle, py::bytes, bool, py::function>())
      .def("draw", &Program::draw)
      .def("rewind", &Program::rewind)
      .def("render", &Program::render)
      .def("fill", &Program::fill)
      .def("source_box", &Program::source_box)
      .def("tensor_trace", &Program::tensor_trace)
      .def("operations", &Program::operations);
}

}  // namespace spawnloader::python
