#pragma once

#include <string>
#include <vector>

namespace spawnloader::workers {

std::wstring widen(const std::string& utf8);
/// Quotes the words so that the C runtime splits the line into the same words again.
std::wstring command_line(const std::vector<std::string>& words);
/// The sorted, doubly terminated block that CreateProcessW takes.
std::wstring environment_block(const std::vector<std::string>& variables);

}  // namespace spawnloader::workers
