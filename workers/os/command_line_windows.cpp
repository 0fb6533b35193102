// Converts arguments and variables to UTF-16, and quotes them by the rules of Windows.
#include "workers/os/command_line_windows.hpp"

#include <algorithm>

#include "shm/handle_windows.hpp"

namespace spawnloader::workers {

std::wstring widen(const std::string& utf8) {
  // UTF-16 never takes more units than UTF-8 takes bytes.
  std::wstring wide(utf8.size(), L'\0');
  const auto size = static_cast<int>(utf8.size());
  wide.resize(static_cast<std::size_t>(::MultiByteToWideChar(CP_UTF8, 0, utf8.data(), size, wide.data(), size)));
  return wide;
}

std::wstring command_line(const std::vector<std::string>& words) {
  std::wstring line;
  for (const std::string& word : words) {
    line += line.empty() ? L"\"" : L" \"";
    // Backslashes are special only in front of a quote.
    std::size_t backslashes = 0;
    for (const wchar_t letter : widen(word)) {
      if (letter == L'"') line.append(backslashes + 1, L'\\');
      backslashes = letter == L'\\' ? backslashes + 1 : 0;
      line += letter;
    }
    line.append(backslashes, L'\\') += L'"';
  }
  return line;
}

std::wstring environment_block(const std::vector<std::string>& variables) {
  std::vector<std::wstring> sorted(variables.size());
  std::ranges::transform(variables, sorted.begin(), widen);
  std::ranges::sort(sorted, [](const std::wstring& left, const std::wstring& right) {
    return ::CompareStringOrdinal(left.c_str(), -1, right.c_str(), -1, TRUE) == CSTR_LESS_THAN;
  });
  std::wstring block;
  for (const std::wstring& variable : sorted) block.append(variable) += L'\0';
  return block += L'\0';
}

}  // namespace spawnloader::workers
