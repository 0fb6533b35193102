// Convolves planes of floats.
#include "bindings.hpp"
#include "python/bindings/bindings.hpp"
#include "vision/kernels/kernels.hpp"

namespace spawnloader::python {
namespace {

/// `source` and `out` are contiguous, by plane, row, column and channel. `weights` is by row and column.
void convolve(py::handle source, py::handle weights, py::handle out) {
  const Buffer in(source, PyBUF_C_CONTIGUOUS);
  const Buffer window(weights, PyBUF_C_CONTIGUOUS);
  const Buffer to(out, PyBUF_C_CONTIGUOUS | PyBUF_WRITABLE);
  const auto holds_floats = [](const Buffer& buffer, int dimensions) {
    return buffer->ndim == dimensions && buffer->itemsize == sizeof(float) && buffer->len > 0;
  };
  if (!holds_floats(in, 4) || !holds_floats(window, 2) || !holds_floats(to, 4) || to->shape[0] != in->shape[0] ||
      to->shape[1] != in->shape[1] - window->shape[0] + 1 || to->shape[2] != in->shape[2] - window->shape[1] + 1 ||
      to->shape[3] != in->shape[3]) {
    throw py::value_error("these shapes make no convolution");
  }
  const vision::Convolution work{static_cast<const float*>(window->buf),
                                 {static_cast<int>(window->shape[0]), static_cast<int>(window->shape[1])},
                                 in->shape[2] * in->shape[3],
                                 in->shape[3]};
  const Py_ssize_t length = to->shape[2] * to->shape[3];
  const WithoutGil released;
  for (Py_ssize_t plane = 0; plane < to->shape[0]; ++plane) {
    for (Py_ssize_t y = 0; y < to->shape[1]; ++y) {
      vision::kernels().convolve_row(work,
                                     static_cast<const float*>(in->buf) + (plane * in->shape[1] + y) * work.row_stride,
                                     static_cast<float*>(to->buf) + (plane * to->shape[1] + y) * length, length);
    }
  }
}

}  // namespace

void bind_convolution(py::module_& module) { module.def("convolve", convolve); }

}  // namespace spawnloader::python
