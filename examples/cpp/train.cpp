// Trains a small net on Fashion-MNIST with libtorch: train FOLDER
#include <ATen/ATen.h>
#include <ATen/DLConvertor.h>
#include <ATen/Parallel.h>

#include <iostream>
#include <spawnloader/loader.hpp>

namespace {

// Nothing is copied. The tensor keeps the batch's block until it is dropped.
at::Tensor tensor(const spawnloader::View& view) { return at::fromDLPack(view.to_dlpack()); }

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) throw std::invalid_argument("usage: train FOLDER");
  const std::string folder = argv[1];
  spawnloader::Loader training("fashion_mnist", {.argument = folder + "/train", .batch_size = 128, .shuffle = true});
  spawnloader::Loader test("fashion_mnist", {.argument = folder + "/t10k", .batch_size = 1000, .workers = 1});

  at::manual_seed(0);
  at::set_num_threads(1);
  std::vector weights{at::randn({784, 128}) * 0.05, at::randn({128, 10}) * 0.1};
  for (at::Tensor& each : weights) each.requires_grad_();
  const auto predict = [&](const spawnloader::Batch& batch) {
    return tensor(batch["image"]).flatten(1).mm(weights[0]).relu().mm(weights[1]);
  };

  for (int epoch = 1; epoch <= 3; ++epoch) {
    for (const auto& batch : training) {
      at::cross_entropy_loss(predict(batch), tensor(batch["label"])).backward();
      for (const at::Tensor& each : weights) {
        each.detach().sub_(each.grad(), 0.2 / epoch);
        each.grad().zero_();
      }
    }
    double right = 0;
    for (const auto& batch : test) right += predict(batch).argmax(1).eq(tensor(batch["label"])).sum().item<double>();
    std::cout << "epoch " << epoch << ": accuracy " << right / static_cast<double>(test.dataset_size()) << '\n';
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
