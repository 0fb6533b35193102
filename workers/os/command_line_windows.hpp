// Builds the command line and the environment that CreateProcessW takes.
#pragma once

#include <string>
#include <vector>

namespace spawnloader::workers {

std::wstring widen(const std::string& utf8);
/// Quotes the words so that the C runtime splits the line into the same words again.
std::wstring command_line(const std::vector<std::string>& words);
/// Returns the variables sorted, each ended by a null, with one more null at the end.
std::wstring environment_block(const std::vector<std::string>& variables);

}  // namespace spawnloader::workers
