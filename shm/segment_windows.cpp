// Creates and opens segments on Windows, as sections backed by the paging file.
#include <boost/interprocess/windows_shared_memory.hpp>

#include "shm/names_windows.hpp"
#include "shm/region.hpp"

namespace spawnloader::shm {

namespace ipc = boost::interprocess;

// windows_shared_memory is Boost's only real section: its other kinds are files, which outlive a crash. Before 1.76 it
// takes only narrow names, which is safe because ours are ASCII.
Region create_region(std::size_t size) {
  std::string name = random_name();
  // With create_only Boost refuses a name that exists, where CreateFileMapping alone would adopt it.
  auto section = std::make_shared<ipc::windows_shared_memory>(ipc::create_only, name.c_str(), ipc::read_write, size,
                                                              ipc::permissions(only_this_user()));
  return {.name = std::move(name), .view = {*section, ipc::read_write, 0, size}, .object = section};
}

Region open_region(const std::string& name, std::size_t size, ipc::mode_t mode) {
  // A copy-on-write view needs read access to the section, which Boost does not ask for in that mode.
  const ipc::windows_shared_memory section(ipc::open_only, name.c_str(),
                                           mode == ipc::read_write ? ipc::read_write : ipc::read_only);
  return {.name = name, .view = {section, mode, 0, size}, .object = nullptr};
}

std::error_code out_of_memory() noexcept { return {ERROR_COMMITMENT_LIMIT, std::system_category()}; }

bool is_exhaustion(const std::system_error& error) noexcept {
  const int code = error.code().value();
  // The last two are what a quota on the process or the user gives.
  return code == ERROR_COMMITMENT_LIMIT || code == ERROR_NOT_ENOUGH_MEMORY || code == ERROR_OUTOFMEMORY ||
         code == ERROR_NO_SYSTEM_RESOURCES || code == ERROR_PAGEFILE_QUOTA || code == ERROR_NOT_ENOUGH_QUOTA;
}

}  // namespace spawnloader::shm
