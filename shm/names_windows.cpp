// Makes the random names and the per-user permissions of shared objects on Windows.
#include "shm/names_windows.hpp"

#include <bcrypt.h>
#include <sddl.h>

#include <array>
#include <stdexcept>
#include <string_view>

namespace spawnloader::shm {
namespace {

PSECURITY_DESCRIPTOR describe_this_user() {
  HANDLE opened = nullptr;
  if (!::OpenProcessToken(::GetCurrentProcess(), TOKEN_QUERY, &opened)) throw_last_error("OpenProcessToken");
  const Handle token(opened);
  struct {
    TOKEN_USER header;
    std::array<BYTE, SECURITY_MAX_SID_SIZE> sid;
  } user{};
  DWORD size = 0;
  if (!::GetTokenInformation(token.get(), TokenUser, &user, sizeof user, &size)) {
    throw_last_error("GetTokenInformation for the current user");
  }
  wchar_t* sid = nullptr;
  if (!::ConvertSidToStringSidW(user.header.User.Sid, &sid)) throw_last_error("ConvertSidToStringSidW");
  const std::wstring text = L"D:P(A;;GA;;;" + std::wstring(sid) + L")";
  ::LocalFree(sid);
  PSECURITY_DESCRIPTOR descriptor = nullptr;
  if (!::ConvertStringSecurityDescriptorToSecurityDescriptorW(text.c_str(), SDDL_REVISION_1, &descriptor, nullptr)) {
    throw_last_error("making a security descriptor for the current user");
  }
  return descriptor;
}

}  // namespace

std::string random_name() {
  std::array<UCHAR, 32> noise{};
  if (::BCryptGenRandom(nullptr, noise.data(), sizeof noise, BCRYPT_USE_SYSTEM_PREFERRED_RNG) < 0) {
    throw std::runtime_error("BCryptGenRandom gave no name for a shared object");
  }
  constexpr std::string_view digits = "0123456789abcdef";
  std::string name = "Local\\spawnloader-";
  for (const UCHAR value : noise) name += digits[value % digits.size()];
  return name;
}

SECURITY_ATTRIBUTES* only_this_user() {
  static SECURITY_ATTRIBUTES attributes{
      .nLength = sizeof(SECURITY_ATTRIBUTES), .lpSecurityDescriptor = describe_this_user(), .bInheritHandle = FALSE};
  return &attributes;
}

}  // namespace spawnloader::shm
