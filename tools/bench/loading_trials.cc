#include <png.h>
#include <turbojpeg.h>

#include <cmath>
#include <filesystem>
#include <fstream>
#include <memory>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "models/data/dataset.h"
#include "models/data/loader.h"
#include "nnc/ops/reduction.h"
#include "tools/bench/trials.h"

namespace nnc::bench {
namespace {

constexpr int kNumericColumns = 20;

// The peers only parse the file, while nnc also makes a data set of it.
Trial LoadCsv(const std::string& name, int rows) {
  const auto prepare = [rows](const std::string& folder) {
    KeyedRandom random(1);
    std::ofstream file(folder + "/table.csv");
    for (int column = 0; column < kNumericColumns; ++column) file << "x" << column << ",";
    file << "town,label\n";
    for (int row = 0; row < rows; ++row) {
      std::string line;
      for (int column = 0; column < kNumericColumns; ++column) {
        absl::StrAppendFormat(&line, "%.*f,", column % 4 == 0 ? 0 : 4, random.Uniform(0, 200));
      }
      file << line << "town " << random.Below(12) << (random.Below(2) == 0 ? ",yes\n" : ",no\n");
    }
  };
  const auto make = [](const std::string& folder, const Settings& /*settings*/) {
    const auto data = std::make_shared<Dataset>();
    const auto sum = [](const Frame& part) {
      return Sum(part.Collect("x").Narrow(1, 0, kNumericColumns)).Item<double>();
    };
    return Job{.run = [=] { *data = ReadDataset(folder + "/table.csv"); },
               .digest = [=] { return sum(data->train) + sum(data->test); },
               .reset = [=] { *data = {}; }};
  };
  return {.name = name,
          .prepare = prepare,
          .make = make,
          .peers = {{"pandas", "readers", "loading_trials.py", {"--way=pandas"}},
                    {"numpy", "readers", "loading_trials.py", {"--way=numpy"}}}};
}

struct ImageSet {
  int count;
  int height;
  int width;
  bool is_jpeg;
};

// Waves and some noise, which compress about as a photograph does.
std::vector<uint8_t> Picture(const ImageSet& set, KeyedRandom& random) {
  std::vector<double> wave(3 * set.width + set.height);
  const double frequency = random.Uniform(0.02, 0.1);
  for (size_t i = 0; i < wave.size(); ++i) wave[i] = 45 * std::sin(frequency * static_cast<double>(i));
  std::vector<uint8_t> pixels;
  for (int y = 0; y < set.height; ++y) {
    for (int x = 0; x < set.width; ++x) {
      const double base = 110 + wave[y] + random.Uniform(0, 20);
      for (int c = 0; c < 3; ++c) pixels.push_back(static_cast<uint8_t>(base + wave[x + c * set.width]));
    }
  }
  return pixels;
}

void WriteImage(const ImageSet& set, const std::vector<uint8_t>& pixels, const std::string& stem) {
  if (!set.is_jpeg) {
    png_image image = {.version = PNG_IMAGE_VERSION,
                       .width = static_cast<png_uint_32>(set.width),
                       .height = static_cast<png_uint_32>(set.height),
                       .format = PNG_FORMAT_RGB};
    if (png_image_write_to_file(&image, (stem + ".png").c_str(), 0, pixels.data(), 0, nullptr) == 0)
      Fail(image.message);
    return;
  }
  const std::unique_ptr<void, decltype(&tj3Destroy)> jpeg(tj3Init(TJINIT_COMPRESS), tj3Destroy);
  tj3Set(jpeg.get(), TJPARAM_QUALITY, 90);
  tj3Set(jpeg.get(), TJPARAM_SUBSAMP, TJSAMP_420);
  uint8_t* bytes = nullptr;
  size_t size = 0;
  NNC_CHECK(tj3Compress8(jpeg.get(), pixels.data(), set.width, 0, set.height, TJPF_RGB, &bytes, &size) == 0);
  std::ofstream(stem + ".jpg", std::ios::binary)
      .write(reinterpret_cast<const char*>(bytes), static_cast<int64_t>(size));
  tj3Free(bytes);
}

// The digest is the mean pixel. Draws and rounding differ between the sides, and so may that by a little.
Trial Images(const std::string& name, const ImageSet& set, const Trial::MakeJob& make) {
  const auto prepare = [set](const std::string& folder) {
    KeyedRandom random(1);
    for (int i = 0; i < set.count; ++i) {
      const std::string class_folder = absl::StrCat(folder, "/", i % 4);
      std::filesystem::create_directory(class_folder);
      WriteImage(set, Picture(set, random), absl::StrCat(class_folder, "/", i));
    }
  };
  return {.name = name,
          .prepare = prepare,
          .make = make,
          .peers = {{"pillow", "readers", "loading_trials.py", {"--way=serial"}},
                    {"pillow threads", "readers", "loading_trials.py", {"--way=threads"}},
                    {"pillow processes", "readers", "loading_trials.py", {"--way=processes"}}},
          .tolerance = 0.03};
}

double MeanPixel(const Tensor& images) { return Sum(images).Item<double>() / static_cast<double>(images.count()); }

// From files to one array of images.
Trial::MakeJob LoadImages(int64_t side) {
  return [side](const std::string& folder, const Settings& /*settings*/) {
    const auto data = std::make_shared<Dataset>();
    return Job{.run = [=] { *data = ReadDataset(folder, {.held_out = 0, .height = side, .width = side}); },
               .digest = [=] { return MeanPixel(data->train.Collect("x")); }};
  };
}

// An epoch of batches.
Trial::MakeJob AugmentImages(int64_t side, int64_t batch_size, const AugmentOptions& augment) {
  return [=](const std::string& folder, const Settings& /*settings*/) {
    const Frame frame = ReadDataset(folder, {.held_out = 0, .height = side, .width = side, .augment = augment}).train;
    const auto batches = std::make_shared<std::vector<Tensor>>();
    // A new loader each time, or it would have worked ahead between the runs.
    const auto run = [=] {
      for (const auto [x, y] : Loader(frame, {.batch_size = batch_size})) batches->push_back(x);
    };
    const auto digest = [=] {
      double sum = 0;
      for (const Tensor& batch : *batches) sum += MeanPixel(batch);
      return sum / static_cast<double>(batches->size());
    };
    return Job{.run = run, .digest = digest, .reset = [=] { batches->clear(); }};
  };
}

}  // namespace

std::vector<Trial> LoadingTrials() {
  constexpr ImageSet kIcons = {2048, 32, 32, false};
  const AugmentOptions varied = {
      .min_area = 0.08, .aspect = 4.0 / 3, .flip = true, .brightness = 0.1, .contrast = 0.4, .saturation = 0.4};
  return {LoadCsv("load-csv-small", 1000),
          LoadCsv("load-csv-large", 500'000),
          Images("load-images-small", kIcons, LoadImages(32)),
          Images("load-images-large", {32, 1200, 1600, true}, LoadImages(224)),
          Images("augment-small", kIcons, AugmentImages(32, 128, {.shift = 4, .flip = true})),
          Images("augment-large", {256, 375, 500, true}, AugmentImages(224, 16, varied))};
}

}  // namespace nnc::bench
