// Calls a dataset through the C interface, and assembles its samples' fields into a batch.
#include "workers/native/native_dataset.hpp"

#include <algorithm>
#include <bit>
#include <iterator>

namespace spawnloader::workers::native {
namespace {

std::string text_of(const spawnloader_error& error) {
  return {std::begin(error.message), std::ranges::find(error.message, '\0')};
}

std::string describe(std::span<const std::int64_t> shape) {
  std::string text;
  for (const std::int64_t length : shape) text += (text.empty() ? "" : ", ") + std::to_string(length);
  return "[" + text + "]";
}

bool is_supported(std::uint32_t kind, std::uint32_t bits) {
  switch (kind) {
    case SPAWNLOADER_INT:
    case SPAWNLOADER_UINT:
      return bits == 8 || bits == 16 || bits == 32 || bits == 64;
    case SPAWNLOADER_FLOAT:
      return bits == 16 || bits == 32 || bits == 64;
    case SPAWNLOADER_COMPLEX:
      return bits == 64 || bits == 128;
    default:
      return (kind == SPAWNLOADER_BFLOAT && bits == 16) || (kind == SPAWNLOADER_BOOL && bits == 8);
  }
}

/// Gives each field of each sample its memory, and rejects a batch whose samples do not all have the same fields.
class Builder : public spawnloader_sample {
 public:
  Builder(std::size_t samples, const Dataset::Allocate& allocate, const CacheLocation& cache)
      : spawnloader_sample{0, add_field, cache.name.c_str(), cache.size}, samples_(samples), allocate_(&allocate) {}

  /// Returns what is wrong with the sample that has just been written, or an empty string.
  std::string end_sample() {
    ++position_;
    for (const Column& column : columns_) {
      if (problem_.empty() && column.filled != position_) {
        problem_ = "it lacks the field \"" + column.field.name + "\", which other samples have";
      }
    }
    return problem_;
  }
  const std::string& problem() const noexcept { return problem_; }

  BatchData finish(std::int64_t dataset_size) {
    BatchData batch{.contents = {.dataset_size = dataset_size, .samples = samples_}};
    for (Column& column : columns_) {
      batch.contents.list.push_back(std::move(column.field));
      std::ranges::move(column.leaves, std::back_inserter(batch.leaves));
    }
    return batch;
  }

 private:
  struct Column {
    Field field;
    std::vector<Array> leaves;
    std::size_t filled = 0;
  };

  static void* add_field(spawnloader_sample* sample, const spawnloader_field* field) noexcept {
    auto& self = *static_cast<Builder*>(sample);
    const char* const name = field->name != nullptr ? field->name : "";
    try {
      return self.place(name, *field);
    } catch (const std::exception& error) {
      if (self.problem_.empty()) self.problem_ = "the field \"" + std::string(name) + "\": " + error.what();
      return nullptr;
    }
  }

  Column& column_for(std::string_view name, const spawnloader_field& field) {
    const auto found =
        std::ranges::find(columns_, name, [](const Column& each) -> std::string_view { return each.field.name; });
    if (found == columns_.end()) {
      if (position_ != 0) throw std::runtime_error("earlier samples of the batch lack it");
      return columns_.emplace_back(Column{.field = {std::string(name), field.ragged != 0}});
    }
    if (found->filled != position_ || found->leaves.empty()) throw std::runtime_error("it was given twice");
    const Format& first = found->leaves[0].format;
    if (found->field.ragged != (field.ragged != 0) || static_cast<std::uint32_t>(first.kind) != field.kind ||
        first.item_size * 8 != field.bits) {
      throw std::runtime_error("earlier samples of the batch gave it another type");
    }
    return *found;
  }

  void* place(std::string_view name, const spawnloader_field& field) {
    if (!is_supported(field.kind, field.bits)) throw std::runtime_error("its type is not supported");
    if (field.dimensions >= max_dimensions) throw std::runtime_error("it has too many dimensions");
    const std::span shape(field.shape, field.dimensions);
    Column& column = column_for(name, field);
    if (column.field.ragged || position_ == 0) {
      std::vector<std::int64_t> whole(shape.begin(), shape.end());
      if (!column.field.ragged) whole.insert(whole.begin(), static_cast<std::int64_t>(samples_));
      column.leaves.push_back(
          (*allocate_)(Format::contiguous(static_cast<Kind>(field.kind), field.bits / 8, std::move(whole))));
      ++column.filled;
      return column.leaves.back().data.get();
    }
    const Array& stack = column.leaves[0];
    if (const auto usual = std::span(stack.format.shape).subspan(1); !std::ranges::equal(shape, usual)) {
      throw std::runtime_error("its shape is " + describe(shape) + " here and " + describe(usual) +
                               " in earlier samples of the batch: make it a ragged field");
    }
    ++column.filled;
    return stack.data.get() + stack.format.bytes() / samples_ * position_;
  }

  std::size_t samples_;
  const Dataset::Allocate* allocate_;
  std::size_t position_ = 0;
  std::vector<Column> columns_;
  std::string problem_;
};

}  // namespace

std::uint64_t mix(std::uint64_t seed, std::uint64_t number) noexcept {
  // This is SplitMix64's output function. It is applied twice, so that neighbouring seeds do not give shifted
  // sequences.
  const auto scramble = [](std::uint64_t value) {
    value += 0x9E3779B97F4A7C15;
    value = (value ^ (value >> 30U)) * 0xBF58476D1CE4E5B9;
    value = (value ^ (value >> 27U)) * 0x94D049BB133111EB;
    return value ^ (value >> 31U);
  };
  return scramble(scramble(seed) + number);
}

void Contents::check(std::span<const Array> leaves) const {
  for (const Field& field : list) {
    const std::size_t count = field.ragged ? samples : 1;
    if (count > leaves.size()) throw shm::Corruption("a batch has too few leaves");
    for (const Array& leaf : leaves.first(count)) {
      const Format& format = leaf.format;
      const bool stacked = !format.shape.empty() && static_cast<std::size_t>(format.shape[0]) == samples;
      if (format.span() != format.bytes() || !(field.ragged || stacked))
        throw shm::Corruption("a leaf has the wrong shape");
    }
    leaves = leaves.subspan(count);
  }
  if (!leaves.empty()) throw shm::Corruption("a batch has too many leaves");
}

Dataset::Dataset(const std::filesystem::path& library, const std::string& argument, CacheLocation cache)
    : library_(library), cache_(std::move(cache)) {
  const std::string name = to_utf8(library);
  auto* const entry = std::bit_cast<spawnloader_dataset_entry*>(library_.symbol("spawnloader_dataset"));
  functions_ = entry != nullptr ? entry() : nullptr;
  if (functions_ == nullptr) {
    throw std::runtime_error(name + " lacks the symbol spawnloader_dataset: add SPAWNLOADER_DATASET(YourClass) to it");
  }
  // Later versions only add to the end of a sample, which a library of an earlier one does not read.
  if (functions_->version == 0 || functions_->version > SPAWNLOADER_DATASET_VERSION) {
    throw std::runtime_error(name + " is built for version " + std::to_string(functions_->version) +
                             " of the dataset interface, and this spawnloader has version " +
                             std::to_string(SPAWNLOADER_DATASET_VERSION) + ": build it with this one's headers");
  }
  spawnloader_error error{};
  if (functions_->open(argument.c_str(), &object_, &size_, &error) != 0) {
    throw std::runtime_error(name + " could not open its dataset: " + text_of(error));
  }
  if (size_ < 0) {
    functions_->close(object_);
    throw std::runtime_error(name + " gives its dataset the size " + std::to_string(size_));
  }
}

BatchData Dataset::make(const BatchRequest& request, const Allocate& allocate, const BeforeSample& before_sample) {
  Builder builder(request.indices.size(), allocate, cache_);
  spawnloader_error error;
  for (std::size_t position = 0; position < request.indices.size(); ++position) {
    const std::int64_t given = request.indices[position];
    const auto fail = [&](const std::string& why) {
      return Failure{"sample " + std::to_string(given) + ": " + why, {given}};
    };
    if (given < 0 || given >= size_) throw fail("it is out of range for a dataset of " + std::to_string(size_));
    before_sample(position);
    builder.seed = mix(mix(request.seed, position), static_cast<std::uint64_t>(given));
    error.message[0] = '\0';
    if (functions_->get(object_, given, &builder, &error) != 0) {
      throw fail(builder.problem().empty() ? text_of(error) : builder.problem());
    }
    if (const std::string problem = builder.end_sample(); !problem.empty()) throw fail(problem);
  }
  return builder.finish(size_);
}

BatchData Dataset::make(const BatchRequest& request) {
  const auto allocate = [](const Format& format) { return Array{allocate_private(format.bytes()), format}; };
  return make(request, allocate, [](std::size_t /*position*/) {});
}

}  // namespace spawnloader::workers::native
