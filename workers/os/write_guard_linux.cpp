// Redirects the C library's file functions in the relocation tables of every loaded library.
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <bit>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <map>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <system_error>

#include "workers/os/write_guard.hpp"

namespace spawnloader::workers {
namespace {

namespace fs = std::filesystem;

struct Verdict {
  bool is_refused = false;
  fs::path creates{};  // What the call will have created if it succeeds.
};

fs::path path_at(int folder, const char* path) {
  return folder == AT_FDCWD ? fs::path(path) : fs::path("/proc/self/fd") / std::to_string(folder) / path;
}

Verdict changes(int folder, const char* path) {
  if (path == nullptr) return {};
  const std::string_view name = path;
  const bool is_device = (name.starts_with("/dev/") && !name.starts_with("/dev/shm/")) || name.starts_with("/proc/");
  return {.is_refused = !is_device && !write_guard::permits(path_at(folder, path))};
}

Verdict creates(int folder, const char* path) { return {.creates = path == nullptr ? "" : path_at(folder, path)}; }

// Each of these judges a call. On x86-64 an argument that the caller left out is an unused register.
Verdict check_openat(int folder, const char* path, int flags, mode_t /*mode*/) {
  const bool is_nameless = (flags & O_TMPFILE) == O_TMPFILE;
  if (is_nameless || (flags & (O_WRONLY | O_RDWR | O_CREAT | O_TRUNC)) == 0) return {};
  return (flags & O_CREAT) != 0 && (flags & O_EXCL) != 0 ? creates(folder, path) : changes(folder, path);
}
Verdict check_open(const char* path, int flags, mode_t mode) { return check_openat(AT_FDCWD, path, flags, mode); }
Verdict check_fopen(const char* path, const char* mode) {
  const std::string_view letters(mode, std::strcspn(mode, ","));
  if (letters.find_first_of("wa+") == std::string_view::npos) return {};
  const bool is_exclusive = !letters.starts_with('r') && letters.find('x') != std::string_view::npos;
  return is_exclusive ? creates(AT_FDCWD, path) : changes(AT_FDCWD, path);
}
Verdict check_path(const char* path, std::intptr_t /*other*/) { return changes(AT_FDCWD, path); }
Verdict check_path_at(int folder, const char* path, int /*other*/) { return changes(folder, path); }
Verdict check_mkdir(const char* path, mode_t /*mode*/) { return creates(AT_FDCWD, path); }
Verdict check_mkdir_at(int folder, const char* path, mode_t /*mode*/) { return creates(folder, path); }
Verdict check_rename_at(int folder, const char* from, int other_folder, const char* to, unsigned /*flags*/) {
  return {.is_refused = changes(folder, from).is_refused || changes(other_folder, to).is_refused};
}
Verdict check_rename(const char* from, const char* to) { return check_rename_at(AT_FDCWD, from, AT_FDCWD, to, 0); }

// `Number` gives each hooked name a function of its own, and so a place for the original's address.
template <int Number, auto Check, auto Failure>
struct Hook;
template <int Number, class... Arguments, Verdict (*Check)(Arguments...), auto Failure>
struct Hook<Number, Check, Failure> {
  using Function = decltype(Failure) (*)(Arguments...);
  static inline Function original = nullptr;
  static decltype(Failure) call(Arguments... arguments) {
    if (!write_guard::is_on()) return original(arguments...);
    const Verdict verdict = Check(arguments...);
    if (verdict.is_refused) {
      errno = EACCES;
      return Failure;
    }
    const auto result = original(arguments...);
    if (result != Failure && !verdict.creates.empty()) write_guard::note_created(verdict.creates);
    return result;
  }
};

using Hooks = std::map<std::string_view, void*>;

template <int Number, auto Check, auto Failure = -1>
void add_hook(Hooks& hooks, const char* name) {
  using This = Hook<Number, Check, Failure>;
  This::original = std::bit_cast<typename This::Function>(::dlsym(RTLD_NEXT, name));
  if (This::original != nullptr) hooks[name] = std::bit_cast<void*>(&This::call);
}

Hooks make_hooks() {
  constexpr std::FILE* no_file = nullptr;
  Hooks hooks;
  add_hook<__LINE__, check_open>(hooks, "open");
  add_hook<__LINE__, check_open>(hooks, "open64");
  add_hook<__LINE__, check_open>(hooks, "__open_2");
  add_hook<__LINE__, check_open>(hooks, "__open64_2");
  add_hook<__LINE__, check_openat>(hooks, "openat");
  add_hook<__LINE__, check_openat>(hooks, "openat64");
  add_hook<__LINE__, check_fopen, no_file>(hooks, "fopen");
  add_hook<__LINE__, check_fopen, no_file>(hooks, "fopen64");
  add_hook<__LINE__, check_path>(hooks, "creat");
  add_hook<__LINE__, check_path>(hooks, "creat64");
  add_hook<__LINE__, check_path>(hooks, "truncate");
  add_hook<__LINE__, check_path>(hooks, "truncate64");
  add_hook<__LINE__, check_path>(hooks, "unlink");
  add_hook<__LINE__, check_path>(hooks, "remove");
  add_hook<__LINE__, check_mkdir>(hooks, "mkdir");
  add_hook<__LINE__, check_path>(hooks, "rmdir");
  add_hook<__LINE__, check_path_at>(hooks, "unlinkat");
  add_hook<__LINE__, check_mkdir_at>(hooks, "mkdirat");
  add_hook<__LINE__, check_rename>(hooks, "rename");
  add_hook<__LINE__, check_rename_at>(hooks, "renameat");
  add_hook<__LINE__, check_rename_at>(hooks, "renameat2");
  return hooks;
}

const Elf64_Phdr* find_header(const dl_phdr_info& library, Elf64_Word type) {
  for (const Elf64_Phdr& header : std::span(library.dlpi_phdr, library.dlpi_phnum)) {
    if (header.p_type == type) return &header;
  }
  return nullptr;
}

// Returns false, with errno set, if the system refuses.
bool redirect(const dl_phdr_info& library, Elf64_Addr offset, void* hook) {
  const auto page_size = static_cast<Elf64_Addr>(::sysconf(_SC_PAGESIZE));
  const Elf64_Addr page = offset & ~(page_size - 1);
  // The loader makes the whole pages of this range read-only once it has filled them in.
  const Elf64_Phdr* sealed = find_header(library, PT_GNU_RELRO);
  const bool is_sealed =
      sealed != nullptr && offset >= sealed->p_vaddr && page + page_size <= sealed->p_vaddr + sealed->p_memsz;
  auto* const start = std::bit_cast<void*>(library.dlpi_addr + page);
  if (is_sealed && ::mprotect(start, page_size, PROT_READ | PROT_WRITE) != 0) return false;
  *std::bit_cast<void**>(library.dlpi_addr + offset) = hook;
  if (is_sealed) ::mprotect(start, page_size, PROT_READ);
  return true;
}

// Returns 0 or an error number.
int hook_library(dl_phdr_info* library, std::size_t /*size*/, void* all_hooks) {
  const Hooks& hooks = *static_cast<const Hooks*>(all_hooks);
  static std::set<std::pair<Elf64_Addr, std::string>> done;
  const Elf64_Addr base = library->dlpi_addr;
  const Elf64_Phdr* dynamic = find_header(*library, PT_DYNAMIC);
  if (dynamic == nullptr || done.contains({base, library->dlpi_name})) return 0;
  std::map<Elf64_Sxword, Elf64_Xword> tags;
  for (const auto* entry = std::bit_cast<const Elf64_Dyn*>(base + dynamic->p_vaddr); entry->d_tag != DT_NULL; ++entry) {
    tags[entry->d_tag] = entry->d_un.d_val;
  }
  if (tags.contains(DT_TEXTREL)) return 0;  // Its relocations may lie in code, which is not writable.
  // glibc has added the load address to these entries, except where the table is read-only.
  const auto address = [&](Elf64_Sxword tag) { return tags[tag] + (tags[tag] < base ? base : 0); };
  const auto* symbols = std::bit_cast<const Elf64_Sym*>(address(DT_SYMTAB));
  const auto* names = std::bit_cast<const char*>(address(DT_STRTAB));
  for (const auto& [table, size] : {std::pair(DT_JMPREL, DT_PLTRELSZ), std::pair(DT_RELA, DT_RELASZ)}) {
    const std::span relocations(std::bit_cast<const Elf64_Rela*>(address(table)), tags[size] / sizeof(Elf64_Rela));
    for (const Elf64_Rela& each : relocations) {
      const auto type = ELF64_R_TYPE(each.r_info);
      if (type != R_X86_64_JUMP_SLOT && type != R_X86_64_GLOB_DAT && type != R_X86_64_64) continue;
      const Elf64_Sym& symbol = symbols[ELF64_R_SYM(each.r_info)];
      if (symbol.st_shndx != SHN_UNDEF) continue;
      const auto hook = hooks.find(names + symbol.st_name);
      if (hook != hooks.end() && !redirect(*library, each.r_offset, hook->second)) return errno;
    }
  }
  done.emplace(base, library->dlpi_name);
  return 0;
}

}  // namespace

void write_guard::install_hooks() {
  static Hooks hooks = make_hooks();
  if (const int error = ::dl_iterate_phdr(hook_library, &hooks); error != 0) {
    throw std::system_error(error, std::system_category(), "the guard against writes cannot be installed: mprotect");
  }
}

fs::path write_guard::comparable(const fs::path& path) {
  std::error_code ignored;
  const fs::path whole = fs::absolute(path.has_filename() ? path : path.parent_path(), ignored);
  return (fs::weakly_canonical(whole.parent_path(), ignored) / whole.filename()).lexically_normal();
}

}  // namespace spawnloader::workers
