// Data sets laid out like MNIST: grey images with labels, in a training part and a test part.
//
//   nnc::Mnist data = nnc::FashionMnistSample();
//   nnc::Loader loader(data.train);

#ifndef MODELS_DATA_MNIST_H_
#define MODELS_DATA_MNIST_H_

#include <string>

#include "models/data/loader.h"

namespace nnc {

// Images are u8[count, 1, height, width] and labels i64[count], on the CPU.
struct Mnist {
  Examples train;
  Examples test;
};

// Reads {train,t10k}-images-idx3-ubyte and {train,t10k}-labels-idx1-ubyte, each with or without ".gz", and with "." or
// "-" before "idx". Files that are missing, damaged or do not belong together are an Error that names them.
Mnist ReadMnist(const std::string& folder, Location where = Location::current());

// The first 6,000 training images and 1,000 test images of Fashion-MNIST, by Zalando Research, which are part of the
// library. See fashion_mnist/README.md.
Mnist FashionMnistSample();

}  // namespace nnc

#endif  // MODELS_DATA_MNIST_H_
