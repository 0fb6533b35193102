// Creates and opens segments on Linux, as memfd files.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "shm/names_linux.hpp"
#include "shm/region.hpp"

namespace spawnloader::shm {
namespace {

namespace ipc = boost::interprocess;

// Boost has no memfd type, but maps anything that can give it a descriptor.
struct Mappable {
  int descriptor;
  ipc::mapping_handle_t get_mapping_handle() const { return {.handle = descriptor, .is_xsi = false}; }
};

}  // namespace

Region create_region(std::size_t size) {
  auto file = std::make_shared<Handle>(::memfd_create("spawnloader", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (!*file) throw_last_error("memfd_create for a segment");
  if (::fchmod(file->get(), S_IRUSR | S_IWUSR) != 0) throw_last_error("fchmod of a segment");
  if (::ftruncate(file->get(), static_cast<off_t>(size)) != 0) throw_last_error("ftruncate of a segment");
  // The seals stop another process from shrinking the file, which would turn our reads into SIGBUS.
  if (::fcntl(file->get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW) != 0) throw_last_error("sealing a segment");
  return {.name = name_of(*file), .view = {Mappable{file->get()}, ipc::read_write, 0, size}, .object = file};
}

Region open_region(const std::string& name, std::size_t size, ipc::mode_t mode) {
  const Handle file = open_by_name(name, mode == ipc::read_write ? O_RDWR : O_RDONLY);
  const off_t length = ::lseek(file.get(), 0, SEEK_END);
  if (length < 0 || static_cast<std::size_t>(length) < size) {
    throw std::system_error(EINVAL, std::generic_category(), "the segment " + name + " is smaller than its view");
  }
  return {.name = name, .view = {Mappable{file.get()}, mode, 0, size}, .object = nullptr};
}

std::error_code out_of_memory() noexcept { return {ENOMEM, std::generic_category()}; }

bool is_exhaustion(const std::system_error& error) noexcept {
  const int code = error.code().value();
  return code == ENOMEM || code == ENOSPC || code == EMFILE || code == ENFILE || code == EAGAIN;
}

}  // namespace spawnloader::shm
