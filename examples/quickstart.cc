#include <iostream>

#include "nnc/nnc.h"

int main() {
  auto model = nnc::Sequential(nnc::Flatten(), nnc::Linear(128), nnc::Relu, nnc::Linear(10));
  nnc::AdamW optimizer(model, {.lr = 1e-3});
  auto step = nnc::Compile([&](auto x, auto y) { optimizer.Minimize(nnc::CrossEntropy(model(x / 255), y)); });

  auto [train, test] = nnc::FashionMnistSample();
  nnc::Loader loader(train, {.batch_size = 64});
  for (int epoch = 0; epoch < 5; ++epoch) {
    for (auto [x, y] : loader) step(x, y);
  }
  std::cout << "test accuracy " << nnc::Accuracy(model(test.x / 255), test.y).Item() << '\n';
}
