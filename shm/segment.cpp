// Implements the part of a segment that is the same on every system.
#include "shm/segment.hpp"

#include <boost/interprocess/exceptions.hpp>
#include <stdexcept>
#include <utility>

#include "shm/region.hpp"
#include "shm/usage_counters.hpp"

namespace spawnloader::shm {
namespace {

namespace ipc = boost::interprocess;

ipc::mode_t mode_of(Access access) {
  if (access == Access::read_write) return ipc::read_write;
  return access == Access::read_only ? ipc::read_only : ipc::copy_on_write;
}

template <class Make>
Region checked(const char* verb, std::size_t size, Make make) {
  if (size == 0) throw std::invalid_argument("a segment cannot be empty");
  const auto attempt = [&] { return std::string(verb) + " " + std::to_string(size) + " bytes of shared memory"; };
  if (counters::take_injected_failure()) throw std::system_error(out_of_memory(), attempt());
  try {
    return make();
  } catch (const ipc::interprocess_exception& error) {
    const auto code = static_cast<int>(error.get_native_error());
    // Boost's own checks, such as for a view larger than its section, come with no system code.
    if (code == 0) throw std::system_error(std::make_error_code(std::errc::invalid_argument), attempt());
    throw std::system_error(code, out_of_memory().category(), attempt());
  }
}

}  // namespace

struct Segment::Mapping {
  explicit Mapping(Region mapped) : region(std::move(mapped)) { counters::segment_mapped(region.view.get_size()); }
  Mapping(Mapping&&) = delete;
  ~Mapping() { counters::segment_unmapped(region.view.get_size()); }

  Region region;
};

Segment Segment::create(std::size_t size) {
  return Segment(std::make_unique<Mapping>(checked("creating", size, [&] { return create_region(size); })));
}

Segment Segment::open(const std::string& name, std::size_t size, Access access) {
  return Segment(
      std::make_unique<Mapping>(checked("mapping", size, [&] { return open_region(name, size, mode_of(access)); })));
}

Segment::Segment(std::unique_ptr<Mapping> mapping)
    : mapping_(std::move(mapping)),
      bytes_(static_cast<std::byte*>(mapping_->region.view.get_address()), mapping_->region.view.get_size()) {}

Segment::Segment(Segment&&) noexcept = default;
Segment& Segment::operator=(Segment&&) noexcept = default;
Segment::~Segment() = default;

const std::string& Segment::name() const noexcept { return mapping_->region.name; }

bool lacks_descriptors(const std::exception& error) noexcept {
  const auto* const failure = dynamic_cast<const std::system_error*>(&error);
  return failure != nullptr && (failure->code() == std::errc::too_many_files_open ||
                                failure->code() == std::errc::too_many_files_open_in_system);
}

}  // namespace spawnloader::shm
