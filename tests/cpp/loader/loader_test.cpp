// Tests the C++ Loader through its installed interface.
#include "spawnloader/loader.hpp"

#include <dlpack/dlpack.h>

#include <fstream>
#include <numeric>

#include "support.hpp"
#include "workers/os/library.hpp"
#include "workers/os/system.hpp"

namespace spawnloader {
namespace {

using namespace std::chrono_literals;
using testing::error_text;
using Indices = std::vector<std::int64_t>;

Indices order_of(Loader& loader) {
  Indices all;
  for (const Batch& batch : loader) all.insert(all.end(), batch.indices().begin(), batch.indices().end());
  return all;
}

Indices order_of(const Options& options) {
  Loader loader("obedient", options);
  return order_of(loader);
}

bool is_right(const Batch& batch) {
  bool right = batch["values"].shape() == Indices{std::ssize(batch.indices()), 3000};
  for (std::size_t row = 0; row < batch.size(); ++row) {
    const std::int64_t index = batch.indices()[row];
    const View tokens = batch.sample("tokens", row);
    right = right && std::ranges::count(batch.sample("values", row).as<float>(), static_cast<float>(index)) == 3000 &&
            tokens.shape() == Indices{index % 5, 2} &&
            std::ranges::count(tokens.as<std::int32_t>(), index) == index % 5 * 2 &&
            batch["even"].as<bool>()[row] == (index % 2 == 0);
  }
  return right;
}

TEST(Loader, KeptBatchesAreRightAndOutliveTheirLoader) {
  std::vector<Batch> kept;
  {
    Loader loader("obedient", {.batch_size = 3, .workers = 2, .max_shared_bytes = 1});
    EXPECT_EQ(loader.dataset_size(), 20);
    EXPECT_EQ(loader.size(), 7U);
    for (int epoch = 0; epoch < 2; ++epoch) {
      for (Batch batch : loader) kept.push_back(std::move(batch));
    }
  }
  ASSERT_EQ(kept.size(), 14U);
  EXPECT_EQ(kept[6].indices(), (Indices{18, 19}));
  EXPECT_TRUE(std::ranges::all_of(kept, is_right));
}

TEST(Loader, OrderAndSeedsDependOnSeedAndEpochButNotOnWorkers) {
  const auto run = [](std::size_t workers, std::uint64_t seed, std::uint64_t epoch) {
    Loader loader("obedient", {.batch_size = 4, .workers = workers, .shuffle = true, .seed = seed});
    loader.begin();  // An epoch that is left early must not matter.
    loader.set_epoch(epoch);
    Indices seen;
    for (const Batch& batch : loader) {
      seen.insert(seen.end(), batch.indices().begin(), batch.indices().end());
      std::ranges::copy(batch["seed"].as<std::int64_t>(), std::back_inserter(seen));
    }
    return seen;
  };
  const Indices expected = run(0, 1, 5);
  EXPECT_EQ(std::set(expected.begin(), expected.end()).size(), 40U);
  EXPECT_EQ(run(3, 1, 5), expected);
  EXPECT_NE(run(0, 2, 5), expected);
  EXPECT_NE(run(0, 1, 6), expected);
}

TEST(Loader, RanksShareAnEpochEvenly) {
  Indices all;
  for (std::size_t rank = 0; rank < 3; ++rank) {
    const Indices own = order_of({.batch_size = 4, .workers = 0, .shuffle = true, .rank = rank, .world_size = 3});
    EXPECT_EQ(own.size(), 7U);
    all.insert(all.end(), own.begin(), own.end());
  }
  EXPECT_EQ(std::set(all.begin(), all.end()).size(), 20U);
  EXPECT_EQ(order_of({.batch_size = 4, .workers = 0, .drop_last = true, .rank = 1, .world_size = 3}),
            (Indices{1, 4, 7, 10}));
  EXPECT_EQ(order_of({.argument = "size 0", .workers = 1}), Indices{});
}

TEST(Loader, ASamplerGivesTheOrder) {
  const auto sampler = [](std::int64_t size, std::uint64_t epoch) {
    return Indices{size - 1, static_cast<std::int64_t>(epoch), size - 1};
  };
  Loader loader("obedient", {.batch_size = 2, .workers = 1, .sampler = sampler});
  EXPECT_EQ(order_of(loader), (Indices{19, 0, 19}));
  EXPECT_EQ(order_of(loader), (Indices{19, 1, 19}));
  loader.set_epoch(20);
  EXPECT_MENTIONS(error_text<DatasetError>([&] { order_of(loader); }), "sample 20: it is out of range");
}

TEST(Loader, ADatasetsExceptionCostsOnlyItsBatch) {
  for (const std::size_t workers : {0U, 2U}) {
    Loader loader("obedient", {.argument = "size 6 throw 3", .batch_size = 2, .workers = workers});
    EXPECT_TRUE(loader.next());
    try {
      loader.next();
      ADD_FAILURE();
    } catch (const DatasetError& error) {
      EXPECT_STREQ(error.what(), "sample 3: thrown, as told");
      EXPECT_EQ(error.index, 3);
      EXPECT_EQ(error.indices, (Indices{2, 3}));
    }
    EXPECT_EQ(loader.next().value().indices(), (Indices{4, 5}));
    EXPECT_FALSE(loader.next());
  }
}

TEST(Loader, SamplesThatDoNotFitTogetherAreRefused) {
  const std::map<std::string, std::string> faults{{"longer", "[3001] here and [3000]"},
                                                  {"omit", "lacks the field \"seed\""},
                                                  {"twice", "given twice"},
                                                  {"extra", "earlier samples of the batch lack it"},
                                                  {"retype", "another type"}};
  for (const auto& [fault, text] : faults) {
    const Options options{.argument = fault + " 1", .batch_size = 2, .workers = 0};
    EXPECT_MENTIONS(error_text<DatasetError>([&] { order_of(options); }), text);
  }
}

TEST(Loader, ACrashNamesTheSampleAndTheNextEpochHasNewWorkers) {
  const auto sampler = [](std::int64_t /*size*/, std::uint64_t epoch) {
    return epoch == 0 ? Indices{4, 5} : Indices{1};
  };
  Loader loader("obedient", {.argument = "exit 5", .batch_size = 2, .workers = 2, .sampler = sampler});
  try {
    order_of(loader);
    ADD_FAILURE();
  } catch (const WorkerDied& error) {
    EXPECT_MENTIONS(error.what(), "fetching sample 5, in the batch with indices [4, 5]");
    EXPECT_EQ(error.indices, (Indices{4, 5}));
    EXPECT_EQ(error.exit_code, 3);
  }
  EXPECT_EQ(order_of(loader), Indices{1});
}

TEST(Loader, ATimeoutSaysWhatWorkersAreDoing) {
  Loader loader("obedient", {.argument = "sleep 0 for 3600000", .workers = 1, .timeout = 3s});
  EXPECT_MENTIONS(error_text<Timeout>([&] { loader.next(); }), "is fetching sample 0");
}

TEST(Loader, ALibraryOfTheFirstInterfaceVersionStillLoads) {
  EXPECT_EQ(Loader("first_version", {.workers = 1}).next().value()["answer"].as<std::int32_t>()[0], 42);
}

TEST(Loader, SaysWhyALibraryDoesNotLoad) {
  namespace fs = std::filesystem;
  const fs::path folder = workers::own_program().parent_path();
  const bool is_windows = fs::exists(folder / "obedient.dll");
  fs::remove(folder / "foreign.lib");
  fs::copy_file(folder / (is_windows ? "obedient.dll" : "obedient.so"), folder / "foreign.lib");
  {
    std::fstream file(folder / "foreign.lib", std::ios::binary | std::ios::in | std::ios::out);
    std::int32_t header = 14;
    if (is_windows) file.seekg(0x3C).read(reinterpret_cast<char*>(&header), sizeof header);
    file.seekp(header + 4).write(is_windows ? "\x4C\x01" : "\x03\x00", 2);
    std::ofstream(folder / "text.lib") << "no library";
  }
  const std::map<std::string, std::string> causes{
      {"absent", "there is no such file"}, {"no_symbol", "lacks the symbol spawnloader_dataset"},
      {"wrong_version", "version 99"},     {"needs_helper", "lost_helper"},
      {"foreign.lib", "32-bit x86"},       {"text.lib", "not a shared library"}};
  for (const std::size_t workers : {0U, 1U}) {
    for (const auto& cause : causes) {
      EXPECT_MENTIONS(error_text<LoadError>([&] { const Loader loader(cause.first, {.workers = workers}); }),
                      cause.second);
    }
    EXPECT_MENTIONS(error_text<LoadError>([&] { order_of({.argument = "refuse 1", .workers = workers}); }),
                    "refused, as told");
  }
  EXPECT_MENTIONS(error_text<WorkerDied>([] { order_of({.argument = "die 1"}); }), "loading the dataset");
  EXPECT_MENTIONS(error_text<LoadError>([] { order_of({.host = "nowhere"}); }), "spawnloader-host is missing");
}

TEST(Loader, ServesAProgramThatIncludesWindowsHAndHasALegacyCodePage) {
  const auto tests = workers::own_program();
  const auto program = (tests.parent_path() / "consumer/spawnloader_consumer").replace_extension(tests.extension());
  EXPECT_EQ(workers::Process({.program = workers::to_utf8(program)}).wait().code, 0);
}

TEST(Loader, MisuseIsRefusedByName) {
  EXPECT_MENTIONS(error_text<std::invalid_argument>([] { order_of({.batch_size = 0}); }), "batch_size");
  EXPECT_MENTIONS(error_text<std::invalid_argument>([] { order_of({.rank = 1}); }), "rank");
  const Batch batch = Loader("obedient", {.workers = 0}).next().value();
  EXPECT_MENTIONS(error_text<std::out_of_range>([&] { batch["value"]; }), "it has \"values\"");
  EXPECT_MENTIONS(error_text<std::invalid_argument>([&] { batch["tokens"]; }), "ragged");
  EXPECT_MENTIONS(error_text<std::invalid_argument>([&] { batch["values"].as<double>(); }),
                  "holds float32, not float64");
}

TEST(Loader, AnExportSharesTheBlockAndKeepsIt) {
  Loader loader("obedient", {.batch_size = 2, .workers = 1});
  DLManagedTensor* const exported = loader.next().value()["values"].to_dlpack();
  order_of(loader);
  const DLTensor& tensor = exported->dl_tensor;
  EXPECT_EQ(Indices(tensor.shape, tensor.shape + tensor.ndim), (Indices{2, 3000}));
  EXPECT_EQ(Indices(tensor.strides, tensor.strides + tensor.ndim), (Indices{3000, 1}));
  EXPECT_EQ(tensor.dtype.code, kDLFloat);
  EXPECT_EQ(static_cast<const float*>(tensor.data)[3000], 1.0F);
  exported->deleter(exported);
}

}  // namespace
}  // namespace spawnloader
