#include "models/data/mnist.h"

#include <algorithm>
#include <filesystem>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "models/data/idx.h"
#include "models/io/embed.h"
#include "models/io/file.h"
#include "nnc/core/provenance.h"

// Declares nnc_SYMBOL, the bytes of a file of the sample, and nnc_SYMBOL_size.
NNC_EMBED(train_images, "models/data/fashion_mnist/train-images-idx3-ubyte.gz");
NNC_EMBED(train_labels, "models/data/fashion_mnist/train-labels-idx1-ubyte.gz");
NNC_EMBED(test_images, "models/data/fashion_mnist/t10k-images-idx3-ubyte.gz");
NNC_EMBED(test_labels, "models/data/fashion_mnist/t10k-labels-idx1-ubyte.gz");

namespace nnc {
namespace {

constexpr int64_t kMostClasses = 100'000;

struct IdxFile {
  std::string Describe() const { return ToString(tensor.dtype(), tensor.shape()); }

  std::string path;
  Tensor tensor;
};

std::string FindFile(const std::filesystem::path& folder, std::string_view stem, int rank) {
  std::error_code error;
  for (const char* separator : {"-", "."}) {
    for (const char* extension : {"", ".gz"}) {
      const std::filesystem::path path = folder / absl::StrCat(stem, separator, "idx", rank, "-ubyte", extension);
      if (std::filesystem::is_regular_file(path, error)) return path;
      if (error == std::errc::permission_denied) io::FailInFile(path.string(), "cannot read: " + error.message());
    }
  }
  io::FailInFile(folder.string(), absl::StrCat("the file ", stem, "-idx", rank, "-ubyte[.gz] is missing"));
}

Examples Pair(const IdxFile& images, const IdxFile& labels) {
  if (images.tensor.rank() != 3 || images.tensor.dtype() != kUInt8 || images.tensor.count() == 0) {
    io::FailInFile(images.path, "expected images, u8[count, height, width], but it holds " + images.Describe());
  }
  if (labels.tensor.rank() != 1 || IsFloat(labels.tensor.dtype())) {
    io::FailInFile(labels.path, "expected labels, a list of integers, but it holds " + labels.Describe());
  }
  if (images.tensor.size(0) != labels.tensor.size(0)) {
    Fail(absl::StrCat(images.path, " has ", images.tensor.size(0), " images, but ", labels.path, " has ",
                      labels.tensor.size(0), " labels"));
  }
  const std::vector<int64_t> values = labels.tensor.ToVector<int64_t>();
  const auto bad = std::ranges::find_if(values, [](int64_t label) { return label < 0 || label >= kMostClasses; });
  if (bad != values.end()) {
    io::FailInFile(labels.path, absl::StrCat("the label at index ", bad - values.begin(), " is ", *bad,
                                             ", but labels must be from 0 to ", kMostClasses - 1));
  }
  return {images.tensor.Unsqueeze(1), FromData(values, labels.tensor.shape(), Device::Cpu())};
}

IdxFile Read(const std::string& path) { return {path, ReadIdx(path)}; }

IdxFile Embedded(const std::byte& first, size_t size) {
  const std::string name = "the Fashion-MNIST sample";
  return {name, ParseIdx({&first, size}, name)};
}

std::string ImageSize(const Examples& examples) { return absl::StrCat(examples.x.size(2), "x", examples.x.size(3)); }

}  // namespace

Mnist ReadMnist(const std::string& folder, Location where) {
  const CallSite site(where);
  if (std::error_code error; !std::filesystem::is_directory(folder, error)) {
    io::FailInFile(folder, error ? error.message() : "expected the folder that holds the IDX files, not a file");
  }
  const std::string train_images = FindFile(folder, "train-images", 3);
  const std::string train_labels = FindFile(folder, "train-labels", 1);
  const std::string test_images = FindFile(folder, "t10k-images", 3);
  const std::string test_labels = FindFile(folder, "t10k-labels", 1);
  Mnist data = {Pair(Read(train_images), Read(train_labels)), Pair(Read(test_images), Read(test_labels))};
  if (ImageSize(data.train) != ImageSize(data.test)) {
    Fail(absl::StrCat(train_images, " has images of ", ImageSize(data.train), ", but ", test_images, " of ",
                      ImageSize(data.test)));
  }
  return data;
}

Mnist FashionMnistSample() {
  return {Pair(Embedded(nnc_train_images, nnc_train_images_size), Embedded(nnc_train_labels, nnc_train_labels_size)),
          Pair(Embedded(nnc_test_images, nnc_test_images_size), Embedded(nnc_test_labels, nnc_test_labels_size))};
}

}  // namespace nnc
