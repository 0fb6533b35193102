// An entry's key covers the file's bytes and the stages whose result it holds, so no entry can be stale.
#include "cached_renderer.hpp"

#include <array>
#include <numeric>
#include <stdexcept>

namespace spawnloader {
namespace {

// A smaller image is decoded as quickly as it is found.
constexpr std::int64_t least_pixels = std::int64_t{48} * 48;

bool is_smaller(vision::Size size, vision::Size other) { return size.area() < other.area(); }

}  // namespace

std::span<const std::uint8_t> unchanged_values(int channels) {
  static const auto table = [] {
    std::array<std::uint8_t, 768> values{};
    std::iota(values.begin(), values.end(), std::uint8_t{0});
    return values;
  }();
  return std::span(table).first(256 * static_cast<std::size_t>(channels));
}

void CachedRenderer::use_cache_of(const spawnloader_sample& sample) {
  const char* const name = sample.cache_name != nullptr ? sample.cache_name : "";
  if (cache_name_ != name) {
    cache_name_ = name;
    cache_.reset();
    try {
      if (!cache_name_.empty()) cache_ = shm::Cache::open(cache_name_, sample.cache_size);
    } catch (const std::exception&) {  // The loader has freed it, or is of a release with another layout.
      return;
    }
  }
  if (cache_) cache_->forget_removed();
}

void CachedRenderer::divide(const vision::Rendering& rendering, int channels) {
  context_.clear();
  auto end = rendering.stages.begin();
  for (const vision::Rendering::Stage& stage : std::span(rendering.stages).first(rendering.fixed_stages)) {
    if (const auto* const crop = std::get_if<vision::Crop>(&stage.operation)) {
      context_.insert(context_.end(), {0, crop->box.top, crop->box.left, crop->box.height, crop->box.width});
    } else if (const auto* const scale = std::get_if<vision::Scale>(&stage.operation)) {
      context_.insert(context_.end(), {1, scale->size.height, scale->size.width, static_cast<int>(scale->filter),
                                       static_cast<int>(scale->resizer)});
    } else {
      break;
    }
    ++end;
  }
  vision::Shape middle = end == rendering.stages.end() ? rendering.output : end->input;
  if (!is_smaller(middle.size, rendering.input.size)) {
    context_.clear();
    end = rendering.stages.begin();
    middle = rendering.input;
  }
  start_.input = {channels, rendering.input.size};
  start_.output = {channels, middle.size};
  start_.stages.assign(rendering.stages.begin(), end);
  rest_.input = middle;
  rest_.output = rendering.output;
  rest_.stages.assign(end, rendering.stages.end());
  rest_.erasures = rendering.erasures;
}

void CachedRenderer::render_rest(const std::byte* start, const vision::Output& output) {
  const auto [channels, size] = start_.output;
  const vision::Pixels pixels{reinterpret_cast<const std::uint8_t*>(start), rest_.input,
                              channels == 1 ? 0 : static_cast<std::ptrdiff_t>(size.area()), size.width, 1};
  renderer_.prepare(rest_);
  renderer_.render(rest_, pixels, output);
}

void CachedRenderer::render(const vision::Rendering& rendering, std::span<const std::uint8_t> file,
                            vision::Decoder& decoder, const vision::Output& output) {
  if (cache_ && rendering.input.size.area() >= least_pixels) {
    divide(rendering, decoder.shape().channels);
    const auto size = static_cast<std::size_t>(start_.output.channels * start_.output.size.area());
    context_.push_back(start_.output.channels);
    const shm::Cache::Key key = cache_->key(std::as_bytes(file), std::as_bytes(std::span(context_)));
    if (const auto entry = cache_->find(key); entry && entry->data.size() == size) {
      return render_rest(entry->data.data(), output);
    }
    const bool is_first_sight = cache_->see(key, {}) == shm::Cache::Sighting::first;
    cache_->note_need(key, false, size);
    // To keep more than this sample needs would slow the first epoch, which may be the only one.
    const bool is_dear = is_first_sight && is_smaller(renderer_.prepare(rest_).size(), rest_.input.size);
    if (!is_dear && cache_->admits(size, is_first_sight)) {
      pixels_.resize(size);
      renderer_.prepare(start_);
      renderer_.render(start_, decoder, {pixels_, std::as_bytes(unchanged_values(start_.output.channels))});
      cache_->store(key, {}, pixels_, is_first_sight);
      return render_rest(pixels_.data(), output);
    }
  }
  renderer_.prepare(rendering);
  renderer_.render(rendering, decoder, output);
}

}  // namespace spawnloader
