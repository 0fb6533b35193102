// Reads steps from Python's records.
#include <algorithm>
#include <string_view>

#include "bindings.hpp"

namespace spawnloader::python {
namespace {

using namespace vision;

/// A Python value, read by field name or by position.
class Record {
 public:
  explicit Record(py::handle value) : value_(py::reinterpret_borrow<py::object>(value)) {}

  Record operator[](const char* field) const { return Record(value_.attr(field)); }
  Record at(std::size_t position) const { return Record(py::tuple(value_)[position]); }
  const py::object& object() const { return value_; }
  std::size_t length() const { return py::len(value_); }
  bool is_none() const { return value_.is_none(); }
  std::string kind() const { return py::type::of(value_).attr("__name__").cast<std::string>(); }

  int integer() const { return value_.cast<int>(); }
  double real() const { return value_.cast<double>(); }
  bool flag() const { return value_.cast<bool>(); }
  std::string text() const { return value_.cast<std::string>(); }
  Size size() const { return {at(0).integer(), at(1).integer()}; }
  Box box() const { return {at(0).integer(), at(1).integer(), at(2).integer(), at(3).integer()}; }
  Range range() const { return {at(0).real(), at(1).real()}; }
  std::optional<Range> optional_range() const { return is_none() ? std::nullopt : std::optional(range()); }

  /// The names are in the order of the enumeration.
  template <class Enum>
  Enum choice(std::initializer_list<std::string_view> names) const {
    const auto* const found = std::ranges::find(names, text());
    if (found == names.end()) throw py::value_error("a step has the unknown setting " + text());
    return static_cast<Enum>(found - names.begin());
  }

 private:
  py::object value_;
};

Filter read_filter(const Record& step) {
  return step["filter"].choice<Filter>({"nearest", "bilinear", "bicubic", "box", "hamming", "lanczos"});
}

Resizer read_resizer(const Record& step) {
  return step["resizer"].choice<Resizer>({"pillow_rows_first", "pillow_cheaper_first", "torch"});
}

Colour read_fill(const Record& step) {
  Colour fill{};
  for (std::size_t i = 0; i < fill.size(); ++i) fill[i] = static_cast<std::uint8_t>(step["fill"].at(i).integer());
  return fill;
}

Pad read_pad(const Record& step) {
  return {step["left"].integer(),
          step["top"].integer(),
          step["right"].integer(),
          step["bottom"].integer(),
          step["mode"].choice<PadMode>({"constant", "edge", "reflect", "symmetric"}),
          read_fill(step)};
}

Scale read_scale(const Record& step) { return {step["size"].size(), read_filter(step), read_resizer(step)}; }

BoxDistribution read_boxes(const Record& step) { return {step["area"].range(), step["log_ratio"].range()}; }

Affine read_affine(const Record& step) {
  Affine affine{{}, read_filter(step), read_fill(step)};
  for (std::size_t i = 0; i < affine.matrix.size(); ++i) affine.matrix[i] = step["matrix"].at(i).real();
  return affine;
}

std::optional<std::array<double, 2>> read_pair(const Record& pair) {
  return pair.is_none() ? std::nullopt : std::optional(std::array{pair.at(0).real(), pair.at(1).real()});
}

Warp read_warp(const Record& step) {
  return {read_affine(step["affine"]), step["size"].size(), read_pair(step["perspective"])};
}

Blur read_blur(const Record& step) {
  const std::string bytes = step["weights"].text();
  Blur blur{step["window"].size(), std::vector<float>(bytes.size() / sizeof(float))};
  std::ranges::copy_n(bytes.begin(), std::ssize(std::as_bytes(std::span(blur.weights))),
                      reinterpret_cast<char*>(blur.weights.data()));
  return blur;
}

Choice read_choice(const Record& step) {
  if (step.is_none()) return {};
  const std::string kind = step.kind();
  if (kind == "Enhance") {
    return Enhance{step["kind"].choice<Enhance::Kind>({"brightness", "contrast", "saturation", "sharpness"}),
                   static_cast<float>(step["factor"].real())};
  }
  if (kind == "Tone") {
    return Tone{step["kind"].choice<Tone::Kind>({"posterize", "solarize", "autocontrast", "equalize", "brighten_dark"}),
                step["amount"].real()};
  }
  if (kind == "Crop") return Crop{step["box"].box()};
  if (kind == "Scale") return read_scale(step);
  if (kind == "Warp") return read_warp(step);
  if (kind == "Blur") return read_blur(step);
  if (kind == "Rotate") return Rotate{read_affine(step["affine"])};
  if (kind == "Translate")
    return Translate{step["share"].real(), step["horizontal"].flag(), read_affine(step["affine"])};
  return read_affine(step);
}

template <class Read>
auto read_each(const Record& records, Read read) {
  std::vector<decltype(read(records))> all;
  all.reserve(records.length());
  for (std::size_t i = 0; i < records.length(); ++i) all.push_back(read(records.at(i)));
  return all;
}

Augment::Effect read_effect(const Record& effect) {
  return {read_each(effect["positive"], read_choice), read_each(effect["negative"], read_choice),
          effect["draws_strength"].flag()};
}

ColorJitter read_jitter(const Record& ranges) {
  ColorJitter jitter;
  for (std::size_t i = 0; i < jitter.ranges.size(); ++i) jitter.ranges[i] = ranges.at(i).optional_range();
  return jitter;
}

RandomAffine read_random_affine(const Record& step) {
  return {step["degrees"].range(),
          read_pair(step["translate"]),
          step["scale"].optional_range(),
          step["shear_x"].optional_range(),
          step["shear_y"].optional_range(),
          read_affine(step["affine"]),
          step["v2"].flag()};
}

/// Only a thread that holds the GIL may draw it, copy it or destroy it.
Chosen read_chosen(const Record& step) {
  return {[run = step["run"].object()](Size size, Generator& generator) {
    const Record choices(
        run(py::make_tuple(size.height, size.width), py::cast(&generator, py::return_value_policy::reference)));
    if (choices.is_none()) throw Declined("the transform must run in Python");
    try {
      return read_each(choices, read_choice);
    } catch (const py::cast_error&) {
      throw Declined("an operation's argument has an unusual type");
    }
  }};
}

Step read_step(const Record& step) {
  if (py::hasattr(step.object(), "run")) return read_chosen(step);
  const std::string kind = step.kind();
  if (kind == "Maybe") {
    return Maybe{static_cast<float>(step["probability"].real()), static_cast<std::size_t>(step["steps"].integer()),
                 step["inclusive"].flag()};
  }
  if (kind == "Crop") return Crop{step["box"].box()};
  if (kind == "Pad") return read_pad(step);
  if (kind == "Scale") return read_scale(step);
  if (kind == "ScaleShortSide") {
    return ScaleShortSide{step["length"].integer(), step["longest"].integer(), read_filter(step), read_resizer(step)};
  }
  if (kind == "CenterCrop") return CenterCrop{step["size"].size(), step["may_pad"].flag()};
  if (kind == "RandomCrop") {
    return RandomCrop{step["size"].size(), read_pad(step["pad"]), step["pad_if_needed"].flag(), step["v2"].flag()};
  }
  if (kind == "RandomResizedCrop") {
    return RandomResizedCrop{read_boxes(step), step["ratio"].range(), read_scale(step["scale"])};
  }
  if (kind == "Flip") return Flip{step["horizontal"].flag()};
  if (kind == "Grayscale") return Grayscale{step["channels"].integer()};
  if (kind == "Warp") return read_warp(step);
  if (kind == "ColorJitter") return read_jitter(step["ranges"]);
  if (kind == "RandomRotation") return RandomRotation{step["degrees"].range(), read_affine(step["affine"])};
  if (kind == "RandomAffine") return read_random_affine(step);
  if (kind == "Augment") return Augment{read_each(step["effects"], read_effect), step["v2"].flag()};
  if (kind == "BecomeTensor") return BecomeTensor{};
  if (kind == "Erase") return Erase{read_boxes(step), step["value"].text()};
  throw py::value_error("no step is called " + kind);
}

}  // namespace

std::vector<Step> read_steps(py::handle records) { return read_each(Record(records), read_step); }

}  // namespace spawnloader::python
