// Implements views and the lookup of a batch's fields.
#include "spawnloader/batch.hpp"

#include <algorithm>
#include <array>
#include <stdexcept>

#include "workers/memory/dlpack.hpp"

namespace spawnloader {
namespace {

std::string name_of(DataType type) {
  constexpr std::array kinds{"int", "uint", "float", "opaque", "bfloat", "complex", "bool"};
  return kinds.at(type.kind) + std::to_string(type.bits);
}

}  // namespace

View::View(std::shared_ptr<std::byte> data, DataType type, std::vector<std::int64_t> shape,
           std::optional<int> cuda_device)
    : data_(std::move(data)), type_(type), shape_(std::move(shape)), cuda_device_(cuda_device) {}

std::size_t View::size() const noexcept {
  std::size_t count = 1;
  for (const std::int64_t length : shape_) count *= static_cast<std::size_t>(length);
  return count;
}

void View::require_on_host(DataType wanted) const {
  if (cuda_device_) throw std::invalid_argument("this view is on a CUDA device: use data() or to_dlpack()");
  if (wanted != type_) throw std::invalid_argument("this view holds " + name_of(type_) + ", not " + name_of(wanted));
}

View View::row(std::size_t position) const {
  const auto rows = shape_.empty() ? 0 : static_cast<std::size_t>(shape_[0]);
  if (position >= rows)
    throw std::out_of_range("there is no row " + std::to_string(position) + " in " + std::to_string(rows));
  return {{data_, data_.get() + bytes() / rows * position}, type_, {shape_.begin() + 1, shape_.end()}, cuda_device_};
}

DLManagedTensor* View::to_dlpack() const {
  auto format = workers::Format::contiguous(static_cast<workers::Kind>(type_.kind), type_.bits / 8, shape_);
  const DLDevice device{.device_type = cuda_device_ ? kDLCUDA : kDLCPU, .device_id = cuda_device_.value_or(0)};
  return workers::export_dlpack({data_, std::move(format)}, device).release();
}

const Batch::Field& Batch::find(std::string_view name) const {
  if (const auto found = std::ranges::find(fields_, name, &Field::name); found != fields_.end()) return *found;
  std::string names;
  for (const Field& field : fields_) names += " \"" + field.name + "\"";
  throw std::out_of_range("the batch has no field \"" + std::string(name) + "\"; it has" + names);
}

const View& Batch::operator[](std::string_view name) const {
  const Field& field = find(name);
  if (field.ragged) throw std::invalid_argument("the field \"" + field.name + "\" is ragged: use sample()");
  return field.views.at(0);
}

View Batch::sample(std::string_view name, std::size_t position) const {
  const Field& field = find(name);
  return field.ragged ? field.views.at(position) : field.views.at(0).row(position);
}

}  // namespace spawnloader
