// Opens JPEG files and decodes PNG files. Where the library declines, the result is None.
#include <memory>

#include "bindings.hpp"
#include "python/bindings/bindings.hpp"
#include "vision/decoding/png.hpp"

namespace spawnloader::python {
namespace {

std::unique_ptr<JpegFile> open_jpeg(const py::bytes& data, std::int64_t most_pixels) {
  try {
    return std::make_unique<JpegFile>(data, most_pixels);
  } catch (const vision::Declined&) {
    return nullptr;
  }
}

/// The samples of a plain PNG file that has this many of them for each pixel, and this size.
py::object decode_png(const py::bytes& data, int samples, int height, int width) {
  try {
    const vision::Size size{height, width};
    const vision::Png png(file_in(data), size.area());
    if (!png.is_plain() || png.samples_per_pixel() != samples || png.shape().size != size) return py::none();
    py::object out = checked(PyBytes_FromStringAndSize(nullptr, size.area() * samples));
    auto* const start = reinterpret_cast<std::uint8_t*>(PyBytes_AS_STRING(out.ptr()));
    {
      const WithoutGil released;
      png.read_samples({start, static_cast<std::size_t>(size.area() * samples)});
    }
    return out;
  } catch (const vision::Declined&) {
    return py::none();
  }
}

}  // namespace

void bind_files(py::module_& module) {
  py::class_<JpegFile>(module, "Jpeg")
      .def_property_readonly("shape", [](JpegFile& self) { return to_tuple(self.jpeg().shape()); })
      .def_property_readonly("has_metadata", [](JpegFile& self) { return self.jpeg().has_metadata(); });
  module.def("open_jpeg", open_jpeg);
  module.def("decode_png", decode_png);
}

}  // namespace spawnloader::python
