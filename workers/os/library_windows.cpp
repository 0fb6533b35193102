// Loads DLLs, and finds which dependency is missing when that fails.
#include <windows.h>

#include <bit>
#include <set>
#include <system_error>
#include <vector>

#include "workers/os/library.hpp"

namespace spawnloader::workers {
namespace {

namespace fs = std::filesystem;

std::vector<std::string> imports_of(const fs::path& path) {
  // Loading the file as an image resource maps its sections, but runs no code and loads no dependency. Windows marks
  // such a handle in its two low bits.
  HMODULE image = ::LoadLibraryExW(path.c_str(), nullptr, LOAD_LIBRARY_AS_IMAGE_RESOURCE);
  if (image == nullptr) return {};
  const char* const base = reinterpret_cast<const char*>(image) - (reinterpret_cast<std::uintptr_t>(image) & 3U);
  const auto* headers =
      reinterpret_cast<const IMAGE_NT_HEADERS*>(base + reinterpret_cast<const IMAGE_DOS_HEADER*>(base)->e_lfanew);
  const auto& optional = headers->OptionalHeader;
  std::vector<std::string> names;
  std::size_t offset = optional.DataDirectory[IMAGE_DIRECTORY_ENTRY_IMPORT].VirtualAddress;
  constexpr std::size_t step = sizeof(IMAGE_IMPORT_DESCRIPTOR);
  for (; optional.Magic == IMAGE_NT_OPTIONAL_HDR_MAGIC && offset != 0 && offset + step <= optional.SizeOfImage;
       offset += step) {
    const DWORD name = reinterpret_cast<const IMAGE_IMPORT_DESCRIPTOR*>(base + offset)->Name;
    if (name == 0 || name >= optional.SizeOfImage) break;
    const std::string_view rest(base + name, optional.SizeOfImage - name);
    names.emplace_back(rest.substr(0, rest.find('\0')));
  }
  ::FreeLibrary(image);
  return names;
}

// Windows says only that "the specified module" was not found, whichever of the dependencies it was.
std::string missing_import(const fs::path& path, const fs::path& folder, std::set<std::string>& seen) {
  for (const std::string& name : imports_of(path)) {
    const fs::path file = from_utf8(name);
    const bool is_api_set = name.starts_with("api-ms-") || name.starts_with("ext-ms-");
    if (is_api_set || !seen.insert(name).second || ::GetModuleHandleW(file.c_str()) != nullptr) continue;
    fs::path found = folder / file;
    if (std::error_code ignored; !fs::exists(found, ignored)) {
      std::wstring place(32768, L'\0');
      place.resize(::SearchPathW(nullptr, file.c_str(), nullptr, 32768, place.data(), nullptr));
      found = place;
    }
    if (found.empty()) {
      return to_utf8(path.filename()) + " needs " + name + ", which is missing: put it in " + to_utf8(folder) +
             " or on the PATH";
    }
    if (std::string why = missing_import(found, folder, seen); !why.empty()) return why;
  }
  return {};
}

}  // namespace

std::string Library::load(const fs::path& path) {
  DWORD mode = 0;
  ::SetThreadErrorMode(SEM_FAILCRITICALERRORS, &mode);
  handle_ = ::LoadLibraryExW(path.c_str(), nullptr, LOAD_WITH_ALTERED_SEARCH_PATH);
  const DWORD error = ::GetLastError();
  ::SetThreadErrorMode(mode, nullptr);
  if (handle_ != nullptr) return {};
  std::set<std::string> seen;
  if (std::string why = missing_import(path, path.parent_path(), seen); !why.empty()) return why;
  if (error == ERROR_PROC_NOT_FOUND) return "a DLL that it needs lacks a function, and may be the wrong version";
  if (error == ERROR_BAD_EXE_FORMAT) return "it, or a DLL that it needs, is damaged or has the wrong architecture";
  return std::system_category().message(static_cast<int>(error)) + " (error " + std::to_string(error) + ")";
}

void Library::unload() noexcept { ::FreeLibrary(static_cast<HMODULE>(handle_)); }

void* Library::symbol(const char* name) const noexcept {
  return std::bit_cast<void*>(::GetProcAddress(static_cast<HMODULE>(handle_), name));
}

}  // namespace spawnloader::workers
