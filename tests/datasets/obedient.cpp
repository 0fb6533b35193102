// A test dataset that is controlled by its argument, which holds pairs such as "size 100 throw 7". In most pairs the
// number is the index of the sample that misbehaves.
#include <algorithm>
#include <cstdlib>
#include <map>
#include <sstream>
#include <thread>

#include "spawnloader/dataset.hpp"

namespace {

class Scripted {
 public:
  explicit Scripted(const std::string& argument) {
    std::istringstream words(argument);
    for (std::string word; words >> word;) words >> commands_[word];
    if (commands_.contains("refuse")) throw std::invalid_argument("refused, as told");
    if (commands_.contains("die")) std::_Exit(7);
  }

  std::int64_t size() const { return commands_.at("size"); }

  void get(std::int64_t index, spawnloader::Sample& sample) {
    const auto applies = [&](const char* what) { return commands_.contains(what) && commands_.at(what) == index; };
    if (applies("throw")) throw std::runtime_error("thrown, as told");
    if (applies("exit")) std::_Exit(3);
    if (applies("sleep")) std::this_thread::sleep_for(std::chrono::milliseconds(commands_.at("for")));
    const std::int64_t floats = commands_.at("floats") + (applies("longer") ? 1 : 0);
    std::ranges::fill(sample.field<float>("values", {floats}), static_cast<float>(index));
    std::ranges::fill(sample.ragged<std::int32_t>("tokens", {index % 5, 2}), static_cast<std::int32_t>(index));
    if (!applies("omit")) sample.scalar("seed", static_cast<std::int64_t>(sample.seed()));
    if (applies("twice")) sample.scalar("seed", std::int64_t{0});
    if (applies("extra")) sample.scalar("extra", true);
    applies("retype") ? sample.scalar("even", 0.5) : sample.scalar("even", index % 2 == 0);
  }

 private:
  std::map<std::string, std::int64_t> commands_{{"size", 20}, {"floats", 3000}};
};

}  // namespace

SPAWNLOADER_DATASET(Scripted)
