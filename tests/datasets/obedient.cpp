// A dataset whose argument is pairs of words, such as "size 100 throw 7". Most name the sample that does something.
#include <algorithm>
#include <cstdlib>
#include <map>
#include <sstream>
#include <thread>

#include "spawnloader/dataset.hpp"

namespace {

class Obedient {
 public:
  explicit Obedient(const std::string& argument) {
    std::istringstream words(argument);
    for (std::string word; words >> word;) words >> orders_[word];
    if (orders_.contains("refuse")) throw std::invalid_argument("refused, as told");
    if (orders_.contains("die")) std::_Exit(7);
  }

  std::int64_t size() const { return orders_.at("size"); }

  void get(std::int64_t index, spawnloader::Sample& sample) {
    const auto told = [&](const char* what) { return orders_.contains(what) && orders_.at(what) == index; };
    if (told("throw")) throw std::runtime_error("thrown, as told");
    if (told("exit")) std::_Exit(3);
    if (told("sleep")) std::this_thread::sleep_for(std::chrono::milliseconds(orders_.at("for")));
    const std::int64_t floats = orders_.at("floats") + (told("longer") ? 1 : 0);
    std::ranges::fill(sample.field<float>("values", {floats}), static_cast<float>(index));
    std::ranges::fill(sample.ragged<std::int32_t>("tokens", {index % 5, 2}), static_cast<std::int32_t>(index));
    if (!told("omit")) sample.scalar("seed", static_cast<std::int64_t>(sample.seed()));
    if (told("twice")) sample.scalar("seed", std::int64_t{0});
    if (told("extra")) sample.scalar("extra", true);
    told("retype") ? sample.scalar("even", 0.5) : sample.scalar("even", index % 2 == 0);
  }

 private:
  std::map<std::string, std::int64_t> orders_{{"size", 20}, {"floats", 3000}};
};

}  // namespace

SPAWNLOADER_DATASET(Obedient)
