// Charges sections and copy-on-write views to a commit limit, as Windows does whether or not their pages are touched.
#include <map>
#include <memory>
#include <string_view>
#include <utility>

#include "imports.hpp"
#include "windows_double.hpp"

namespace windows_double {
namespace {

// The C++ runtime's own locks would call the functions that are replaced here.
class Lock {
 public:
  Lock() { ::AcquireSRWLockExclusive(&lock_); }
  Lock(Lock&&) = delete;
  ~Lock() { ::ReleaseSRWLockExclusive(&lock_); }

 private:
  static constinit inline SRWLOCK lock_{};
};

struct Commit {
  std::int64_t charged = 0;
  std::int64_t limit = -1;
  /// A section stays charged until its handle and all its views are gone.
  std::map<const void*, std::shared_ptr<std::int64_t>> handles;
  std::map<const void*, std::shared_ptr<std::int64_t>> views;
};
Commit& commit = *new Commit;

std::shared_ptr<std::int64_t> charge(std::int64_t size) {
  if (commit.limit >= 0 && commit.charged + size > commit.limit) {
    ::SetLastError(ERROR_COMMITMENT_LIMIT);
    return nullptr;
  }
  commit.charged += size;
  return {&commit.charged, [size](std::int64_t* charged) { *charged -= size; }};
}

HANDLE WINAPI create_section(HANDLE, SECURITY_ATTRIBUTES*, DWORD, DWORD, DWORD, const char*);
void* WINAPI map_view(HANDLE, DWORD, DWORD, DWORD, SIZE_T, void*);
BOOL WINAPI unmap_view(const void*);
BOOL WINAPI close_handle(HANDLE);

const auto real_create_section = redirect("CreateFileMappingA", create_section);
const auto real_map_view = redirect("MapViewOfFileEx", map_view);
const auto real_unmap_view = redirect("UnmapViewOfFile", unmap_view);
const auto real_close_handle = redirect("CloseHandle", close_handle);

HANDLE WINAPI create_section(HANDLE file, SECURITY_ATTRIBUTES* security, DWORD protection, DWORD high, DWORD low,
                             const char* name) {
  const bool is_global = name != nullptr && std::string_view(name).starts_with("Global\\");
  if (!rule(!is_global, "a name in Global\\ needs a privilege", ERROR_ACCESS_DENIED)) return nullptr;
  const Lock lock;
  auto paid = charge(file == INVALID_HANDLE_VALUE ? (std::int64_t{high} << 32) + low : 0);
  if (!paid) return nullptr;
  HANDLE section = real_create_section(file, security, protection, high, low, name);
  const DWORD error = ::GetLastError();
  if (section != nullptr) commit.handles[section] = std::move(paid);
  ::SetLastError(error);
  return section;
}

void* WINAPI map_view(HANDLE section, DWORD access, DWORD high, DWORD low, SIZE_T size, void* address) {
  const DWORD rights = (access & FILE_MAP_WRITE) != 0 ? SECTION_MAP_WRITE : SECTION_MAP_READ;
  if (!has_rights(section, rights, "a view's section was opened for that access") ||
      !rule(low % 65536 == 0, "a view starts at a multiple of 64 KiB", ERROR_MAPPED_ALIGNMENT)) {
    return nullptr;
  }
  const Lock lock;
  auto paid = access == FILE_MAP_COPY ? charge(static_cast<std::int64_t>(size)) : nullptr;
  if (access == FILE_MAP_COPY && !paid) return nullptr;
  void* const view = real_map_view(section, access, high, low, size, address);
  if (!paid && commit.handles.contains(section)) paid = commit.handles.at(section);
  if (view != nullptr) commit.views[view] = std::move(paid);
  return view;
}

BOOL WINAPI unmap_view(const void* view) {
  const Lock lock;
  commit.views.erase(view);
  return rule(real_unmap_view(view) != FALSE, "the address is that of a view", ERROR_INVALID_ADDRESS) ? TRUE : FALSE;
}

BOOL WINAPI close_handle(HANDLE handle) {
  const Lock lock;
  commit.handles.erase(handle);
  const bool closed = real_close_handle(handle) != FALSE || handle == nullptr;
  return rule(closed, "a handle is closed once", ERROR_INVALID_HANDLE) ? TRUE : FALSE;
}

}  // namespace

void limit_commit(std::int64_t bytes) {
  const Lock lock;
  commit.limit = bytes < 0 ? bytes : commit.charged + bytes;
}

}  // namespace windows_double
