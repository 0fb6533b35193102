// Redirects the calls by which Win32 opens and renames files. Removing and renaming first open the file with DELETE
// access, but a rename or a hard link never opens the file that it replaces.
#include <windows.h>
// winternl.h needs windows.h first.
#include <winternl.h>

#include <algorithm>
#include <array>
#include <bit>
#include <string>
#include <string_view>
#include <system_error>

#include "workers/os/files_windows.hpp"
#include "workers/os/write_guard.hpp"

namespace spawnloader::workers {
namespace {

namespace fs = std::filesystem;

constexpr auto access_denied = static_cast<NTSTATUS>(0xC0000022);
constexpr ACCESS_MASK changing_access = GENERIC_WRITE | GENERIC_ALL | FILE_WRITE_DATA | FILE_APPEND_DATA | DELETE;
// FileRenameInformation and FileLinkInformation, with their BypassAccessCheck and Ex forms. All have the layout of
// FILE_RENAME_INFO.
constexpr std::array naming_classes{10, 11, 56, 57, 65, 66, 72, 73};

std::wstring in_capitals(const std::wstring& text) {
  std::wstring result(text);
  const int size = static_cast<int>(text.size());
  ::LCMapStringEx(LOCALE_NAME_INVARIANT, LCMAP_UPPERCASE, text.data(), size, result.data(), size, nullptr, nullptr, 0);
  return result;
}

// Returns whether a full NT name is that of something other than a drive, a network share or a volume.
bool is_device(std::wstring_view nt_name) {
  const std::wstring capitals = in_capitals(std::wstring(nt_name));
  std::wstring_view rest = capitals;
  constexpr std::array folders{LR"(\??\)", LR"(\GLOBALROOT\)", LR"(\GLOBAL??\)", LR"(\GLOBAL\)", LR"(\DEVICE\)"};
  const auto is_next = [&](std::wstring_view part) { return rest.starts_with(part); };
  while (std::ranges::any_of(folders, is_next)) rest.remove_prefix(rest.find(L'\\', 1));
  constexpr std::array stores{LR"(\UNC\)", LR"(\MUP\)", LR"(\VOLUME{)", LR"(\HARDDISK)", LR"(\PHYSICALDRIVE)"};
  const bool is_drive = rest.size() >= 3 && rest[2] == L':';
  return !is_drive && std::ranges::none_of(stores, is_next);
}

// Resolves as much of the path as exists.
std::wstring real_folder(const std::wstring& path) {
  const std::size_t cut = path.rfind(L'\\');
  // Without the backslash, "\\?\C:" would be the volume and not its top folder.
  HANDLE folder = ::CreateFileW((path + L'\\').c_str(), 0, FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE,
                                nullptr, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS, nullptr);
  if (folder == INVALID_HANDLE_VALUE) {
    const bool has_parent = cut != std::wstring::npos && cut >= std::wstring_view(LR"(\\?\)").size();
    return has_parent ? real_folder(path.substr(0, cut)) + path.substr(cut) : path;
  }
  std::wstring real = file_of_handle(folder);
  ::CloseHandle(folder);
  if (real.ends_with(L'\\')) real.pop_back();
  return real.empty() ? path : real;
}

// Returns the Win32 path for an NT name, or nothing for a device. Win32 passes a relative path with a handle of the
// working directory, and opens an anonymous pipe relative to its other end.
fs::path file_named(HANDLE root, std::wstring_view name) {
  if (root != nullptr) {
    if (::GetFileType(root) != FILE_TYPE_DISK) return {};
    std::wstring path = file_of_handle(root);
    if (path.empty()) path = LR"(\\?\unknown)";
    return path + (name.empty() || path.ends_with(L'\\') ? L"" : L"\\") + std::wstring(name);
  }
  if (is_device(name)) return {};
  if (name.starts_with(LR"(\??\)")) return LR"(\\?\)" + std::wstring(name.substr(4));
  return LR"(\\?\GLOBALROOT)" + std::wstring(name);
}

template <class Open>
NTSTATUS open_guarded(const OBJECT_ATTRIBUTES* object, ACCESS_MASK access, ULONG disposition, const Open& open) {
  const bool only_reads = (access & changing_access) == 0 && disposition == FILE_OPEN;
  if (!write_guard::is_on() || only_reads || object == nullptr || object->ObjectName == nullptr) return open();
  const UNICODE_STRING& name = *object->ObjectName;
  const fs::path path = file_named(object->RootDirectory, {name.Buffer, name.Length / sizeof(wchar_t)});
  if (path.empty()) return open();
  if (disposition != FILE_CREATE) return write_guard::permits(path) ? open() : access_denied;
  const NTSTATUS status = open();
  if (status >= 0) write_guard::note_created(path);
  return status;
}

bool permits_name(HANDLE file, const FILE_RENAME_INFO& target) {
  const std::wstring_view name(&target.FileName[0], target.FileNameLength / sizeof(wchar_t));
  const bool stays_in_folder = target.RootDirectory == nullptr && !name.starts_with(L'\\');
  const fs::path path =
      stays_in_folder ? fs::path(file_of_handle(file)).replace_filename(name) : file_named(target.RootDirectory, name);
  return path.empty() || write_guard::permits(path);
}

template <class Function>
Function* from_ntdll(const char* name) {
  return std::bit_cast<Function*>(::GetProcAddress(::GetModuleHandleW(L"ntdll.dll"), name));
}

NTSTATUS NTAPI create_file(PHANDLE file, ACCESS_MASK access, POBJECT_ATTRIBUTES object, PIO_STATUS_BLOCK status,
                           PLARGE_INTEGER size, ULONG attributes, ULONG sharing, ULONG disposition, ULONG options,
                           PVOID extra, ULONG extra_size) {
  static auto* const original = from_ntdll<decltype(create_file)>("NtCreateFile");
  return open_guarded(object, access, disposition, [&] {
    return original(file, access, object, status, size, attributes, sharing, disposition, options, extra, extra_size);
  });
}

NTSTATUS NTAPI open_file(PHANDLE file, ACCESS_MASK access, POBJECT_ATTRIBUTES object, PIO_STATUS_BLOCK status,
                         ULONG sharing, ULONG options) {
  static auto* const original = from_ntdll<decltype(open_file)>("NtOpenFile");
  return open_guarded(object, access, FILE_OPEN,
                      [&] { return original(file, access, object, status, sharing, options); });
}

NTSTATUS NTAPI set_information(HANDLE file, PIO_STATUS_BLOCK status, PVOID information, ULONG size, int kind) {
  static auto* const original = from_ntdll<decltype(set_information)>("NtSetInformationFile");
  const bool gives_name = std::ranges::find(naming_classes, kind) != naming_classes.end() && information != nullptr &&
                          size >= offsetof(FILE_RENAME_INFO, FileName);
  if (gives_name && write_guard::is_on() && !permits_name(file, *static_cast<const FILE_RENAME_INFO*>(information))) {
    return access_denied;
  }
  return original(file, status, information, size, kind);
}

// A slot that holds another program's hook is left alone. The Python side tries the guard out, and so notices.
void redirect(const wchar_t* module, const char* function, ULONGLONG hook) {
  const auto original = std::bit_cast<ULONGLONG>(from_ntdll<void()>(function));
  const auto base = std::bit_cast<ULONGLONG>(::GetModuleHandleW(module));
  const auto header_offset = static_cast<ULONGLONG>(std::bit_cast<const IMAGE_DOS_HEADER*>(base)->e_lfanew);
  const auto* header = std::bit_cast<const IMAGE_NT_HEADERS*>(base + header_offset);
  const DWORD imports = header->OptionalHeader.DataDirectory[IMAGE_DIRECTORY_ENTRY_IMPORT].VirtualAddress;
  for (const auto* library = std::bit_cast<const IMAGE_IMPORT_DESCRIPTOR*>(base + imports); library->Name != 0;
       ++library) {
    for (auto* slot = std::bit_cast<ULONGLONG*>(base + library->FirstThunk); *slot != 0; ++slot) {
      if (*slot != original) continue;
      DWORD before = 0;
      if (!::VirtualProtect(slot, sizeof *slot, PAGE_READWRITE, &before)) {
        throw std::system_error(static_cast<int>(::GetLastError()), std::system_category(),
                                "the guard against writes cannot be installed: VirtualProtect");
      }
      *slot = hook;
      ::VirtualProtect(slot, sizeof *slot, before, &before);
    }
  }
}

}  // namespace

// Every C runtime opens files through these two libraries, so the others need no hooks.
void write_guard::install_hooks() {
  [[maybe_unused]] static const bool installed = [] {
    for (const wchar_t* module : {L"kernelbase.dll", L"kernel32.dll"}) {
      redirect(module, "NtCreateFile", std::bit_cast<ULONGLONG>(&create_file));
      redirect(module, "NtOpenFile", std::bit_cast<ULONGLONG>(&open_file));
      redirect(module, "NtSetInformationFile", std::bit_cast<ULONGLONG>(&set_information));
    }
    return true;
  }();
}

fs::path write_guard::comparable(const fs::path& path) {
  std::wstring whole(::GetFullPathNameW(path.c_str(), 0, nullptr, nullptr), L'\0');
  whole.resize(::GetFullPathNameW(path.c_str(), static_cast<DWORD>(whole.size()), whole.data(), nullptr));
  if (whole.ends_with(L'\\')) whole.pop_back();
  const std::size_t cut = whole.rfind(L'\\');
  return in_capitals(cut == std::wstring::npos ? whole : real_folder(whole.substr(0, cut)) + whole.substr(cut));
}

}  // namespace spawnloader::workers
