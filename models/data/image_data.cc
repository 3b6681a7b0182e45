// From a folder with a sub-folder of images for each class to examples.

#include <algorithm>
#include <filesystem>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "models/data/host.h"
#include "models/data/image.h"
#include "models/data/sources.h"
#include "nnc/core/spelling.h"

namespace nnc::data {
namespace {

namespace fs = std::filesystem;

constexpr int kMostDepth = 8;
constexpr int64_t kMaxImageSetBytes = int64_t{32} << 30;
constexpr int64_t kLargestUsualSide = 128;
constexpr int64_t kSampleForShape = 200;
constexpr int64_t kSampleForScales = 1000;

struct Listing {
  void Walk(const fs::path& folder, int depth = 0) {
    if (depth > kMostDepth)
      io::FailInFile(folder.string(), absl::StrCat("folders nest more than ", kMostDepth, " deep"));
    for (const fs::directory_entry& entry : VisibleEntries(folder)) {
      const std::string extension = absl::AsciiStrToLower(entry.path().extension().string());
      if (std::error_code error; entry.is_directory(error)) {
        Walk(entry.path(), depth + 1);
      } else if (extension == ".png" || extension == ".jpg" || extension == ".jpeg" || extension == ".jfif") {
        files.push_back(entry.path());
      } else {
        others.push_back(entry.path());
      }
    }
  }

  // Each sub-folder that has images is a class.
  void WalkClasses(const fs::path& folder) {
    for (const fs::directory_entry& entry : VisibleEntries(folder)) {
      const size_t before = files.size();
      if (std::error_code error; entry.is_directory(error)) Walk(entry.path());
      if (files.size() == before) others.push_back(entry.path());
      class_of.resize(files.size(), entry.path().filename());
    }
  }

  Notes notes() const {
    if (others.empty()) return {};
    return {absl::StrCat("Left out ", Count(std::ssize(others), "other file"), ", such as ", Quoted(others[0]), ".")};
  }

  std::vector<std::string> files;
  std::vector<std::string> class_of;
  std::vector<std::string> others;
};

Listing ListClasses(const std::string& folder) {
  Listing listing;
  listing.WalkClasses(folder);
  if (listing.files.empty()) {
    io::FailInFile(folder,
                   "expected a sub-folder of PNG or JPEG images for each class, or x.npy and y.npy, or IDX files such "
                   "as train-images-idx3-ubyte[.gz]");
  }
  return listing;
}

// Whether the folders are the parts of a data set, such as train and test, and not its classes.
bool AreParts(const std::vector<std::string>& folders) {
  const auto has = [&](std::initializer_list<std::string_view> words) {
    return std::ranges::any_of(folders, [&](const std::string& folder) {
      const std::vector<std::string> own = absl::StrSplit(absl::AsciiStrToLower(folder), absl::ByAnyChar("_- "));
      return std::ranges::find_first_of(own, words) != own.end();
    });
  };
  return folders.size() <= 3 && has({"train", "training"}) && has({"test", "testing", "val", "valid", "validation"});
}

Tensor LabelsOf(const Listing& listing, const std::vector<std::string>& classes) {
  std::map<std::string_view, int64_t> label_of;
  for (int64_t label = 0; label < std::ssize(classes); ++label) label_of[classes[label]] = label;
  std::vector<int64_t> labels;
  for (size_t i = 0; i < listing.files.size(); ++i) {
    const auto found = label_of.find(listing.class_of[i]);
    if (found == label_of.end()) {
      io::FailInFile(listing.files[i],
                     absl::StrCat(Quoted(listing.class_of[i]), " is not among the classes ", ListOfNames(classes)));
    }
    labels.push_back(found->second);
  }
  return FromData(labels, {std::ssize(labels)}, Device::Cpu());
}

// Evenly spread.
Rows SampleOf(const Rows& rows, int64_t most) {
  Rows sample(std::min(std::ssize(rows), most));
  for (size_t i = 0; i < sample.size(); ++i) sample[i] = rows[i * rows.size() / sample.size()];
  return sample;
}

// Also says whether the files that it looked at have that size already.
std::pair<Dims, bool> ChooseShape(const std::vector<std::string>& files, const Rows& rows,
                                  const DatasetOptions& options) {
  const Rows sample = SampleOf(rows, kSampleForShape);
  std::vector<Dims> shapes(sample.size());
  ParallelFor(std::ssize(sample), [&](int64_t i) { shapes[i] = ReadImageShape(files[sample[i]]); });
  const auto all_are = [&](int64_t height, int64_t width) {
    return std::ranges::all_of(shapes, [&](const Dims& shape) { return shape[1] == height && shape[2] == width; });
  };
  Dims shape = {options.channels, options.height, options.width};
  if (shape[0] == 0) shape[0] = std::ranges::max(shapes, {}, [](const Dims& each) { return each[0]; })[0];
  if (shape[1] == 0) {
    const auto shorter_side = [](const Dims& each) { return std::min(each[1], each[2]); };
    std::ranges::sort(shapes, {}, shorter_side);
    const Dims& median = shapes[shapes.size() / 2];
    const bool stays = all_are(median[1], median[2]) && std::max(median[1], median[2]) <= kLargestUsualSide;
    const int64_t side = std::min(shorter_side(median), kLargestUsualSide);
    shape = {shape[0], stays ? median[1] : side, stays ? median[2] : side};
  }
  return {shape, all_are(shape[1], shape[2])};
}

// No smaller than it takes for `share` of each side to fill an input.
Tensor Load(const std::string& path, const Dims& shape, double share) {
  const double side = std::ceil(static_cast<double>(std::max(shape[1], shape[2])) / share);
  return ReadImage(path, {.channels = static_cast<int>(shape[0]),
                          .min_side = static_cast<int64_t>(std::min<double>(side, kMaxImageSide))});
}

Tensor LoadAll(const std::vector<std::string>& files, const Rows& rows, const Schema::Fields& fields) {
  const auto load = [&](int64_t i) { return Load(files[rows[i]], fields.shape, fields.center_crop); };
  return FitImages(std::ssize(rows), load, fields);
}

// With "x" in memory if it takes no more than `cache_bytes`.
Frame FrameOf(const Listing& listing, const Tensor& labels, const Schema::Fields& fields, int64_t cache_bytes,
              Fingerprint& fingerprint) {
  const std::vector<std::string>& files = listing.files;
  const int64_t count = std::ssize(files);
  fingerprint.Add(labels);
  if (count <= cache_bytes / ElementCount(fields.shape)) {
    const Tensor x = LoadAll(files, AllRows(count), fields);
    fingerprint.Add(x);
    return Frame(Examples{x, labels});
  }
  for (const std::string& file : files) {
    std::error_code error;
    fingerprint.Add(absl::StrCat(fs::path(file).filename().string(), " ", fs::file_size(file, error)));
  }
  const auto load = [files, shape = fields.shape, share = fields.center_crop](Frame::Row& row) {
    return FitImage(Load(files[row.index()], shape, share), shape[1], shape[2], share);
  };
  return Frame(count).Derive("x", load).With("y", labels);
}

void RequireImageSchema(const Schema& schema, const std::string& source) {
  const bool is_image = schema.kind() == Schema::Kind::kImages && schema.dtype() == kUInt8;
  if (is_image && (schema.shape()[0] == 1 || schema.shape()[0] == 3)) return;
  io::FailInFile(source, absl::StrCat("the model takes no image files: its inputs are of the kind ",
                                      Quoted(Name(schema.kind())), ", ", ToString(schema.dtype(), schema.shape())));
}

}  // namespace

std::vector<fs::directory_entry> VisibleEntries(const fs::path& folder) {
  std::vector<fs::directory_entry> entries;
  std::error_code error;
  for (fs::directory_iterator at(folder, error); !error && at != fs::directory_iterator(); at.increment(error)) {
    const std::string name = at->path().filename();
    if (!name.starts_with('.') && name != "__MACOSX" && name != "Thumbs.db" && name != "desktop.ini")
      entries.push_back(*at);
  }
  if (error) io::FailInFile(folder.string(), "cannot read: " + error.message());
  std::ranges::sort(entries, {}, [](const fs::directory_entry& entry) -> auto& { return entry.path().native(); });
  return entries;
}

bool HasImageClasses(const std::string& folder) {
  Listing listing;
  listing.WalkClasses(folder);
  return !listing.files.empty();
}

Tensor FitImages(int64_t count, const std::function<Tensor(int64_t)>& image, const Schema::Fields& fields) {
  const int64_t size = ElementCount(fields.shape);
  if (fields.shape[1] * fields.shape[2] > kMaxImagePixels || count > kMaxImageSetBytes / size) {
    Fail(absl::StrCat(Count(count, "image"), " of the shape ", ToString(fields.shape),
                      " would be too large: the limits are ", kMaxImagePixels, " pixels each and ", kMaxImageSetBytes,
                      " bytes in all"));
  }
  std::vector<std::byte> pixels = LargeVector<std::byte>(count * size);
  ParallelFor(count, [&](int64_t i) {
    const Tensor fitted = FitImage(image(i), fields.shape[1], fields.shape[2], fields.center_crop);
    NNC_CHECK(fitted.count() == size);
    std::ranges::copy(BytesOf(fitted), &pixels[i * size]);
  });
  return Adopt(std::move(pixels), Batched(count, fields.shape), kUInt8);
}

Dataset ImageDataset(const std::string& folder, const DatasetOptions& options) {
  RequireNoTableOptions(options, folder);
  if (options.task == DatasetOptions::Task::kRegress) io::FailInFile(folder, "folders give classes, not numbers");
  const Listing listing = ListClasses(folder);
  Schema::Fields fields = {.kind = Schema::Kind::kImages, .dtype = kUInt8, .center_crop = options.center_crop};
  std::ranges::unique_copy(listing.class_of, std::back_inserter(fields.classes));
  SortNames(fields.classes);
  if (fields.classes.size() < 2) {
    io::FailInFile(folder, absl::StrCat("expected a sub-folder of images for each class, but there is only ",
                                        Quoted(fields.classes[0])));
  }
  if (AreParts(fields.classes)) {
    io::FailInFile(folder,
                   ListOfNames(fields.classes) +
                       " look like parts of the data, not classes; name a folder with a sub-folder for each class");
  }
  const Tensor labels = LabelsOf(listing, fields.classes);
  const Parts parts = HoldOut(AllRows(labels.size(0)), labels, options, folder);
  const auto [shape, is_native] = ChooseShape(listing.files, parts.train, options);
  fields.shape = shape;
  // A random part is best cut from the whole file.
  const bool cuts_files = options.augment.resizes() && !is_native;
  Fingerprint fingerprint;
  const Frame all = FrameOf(listing, labels, fields, cuts_files ? 0 : options.cache_bytes, fingerprint);
  if (options.normalize) {
    const Rows sample = SampleOf(parts.train, kSampleForScales);
    const Tensor cached = all.FindStored("x").values;
    fields.scales =
        ScalesOf(cached.defined() ? cached : LoadAll(listing.files, sample, fields),
                 cached.defined() ? sample : AllRows(std::ssize(sample)), shape[0], /*channels_first=*/true);
  }
  const auto load_whole = [files = listing.files, shape = fields.shape, share = std::sqrt(options.augment.min_area)](
                              Frame::Row& row) { return Load(files[row.index()], shape, share); };
  Notes notes = listing.notes();
  notes.push_back(
      absl::StrCat("Predicting one of ", fields.classes.size(), " classes: ", ListOfNames(fields.classes), "."));
  notes.push_back(absl::StrCat("Images are ", is_native ? "" : "cut and resized to ", shape[1], "x", shape[2],
                               shape[0] == 1 ? ", in grey." : ", in colour."));
  return {.train = (cuts_files ? all.Derive("x", load_whole) : all).Select(parts.train),
          .test = all.Select(parts.test),
          .schema = InFile(folder, [&] { return Schema(std::move(fields)); }),
          .fingerprint = fingerprint.Add(parts.test).ToString(),
          .notes = std::move(notes)};
}

Dataset ImageExamples(const std::string& folder, const Schema& schema, int64_t cache_bytes) {
  const Listing listing = ListClasses(folder);
  RequireImageSchema(schema, folder);
  Fingerprint fingerprint;
  return {.test = FrameOf(listing, LabelsOf(listing, schema.classes()), schema.fields(), cache_bytes, fingerprint),
          .schema = schema,
          .fingerprint = fingerprint.ToString(),
          .notes = listing.notes()};
}

InputData ImageInputs(const std::string& path, const Schema& schema) {
  RequireImageSchema(schema, path);
  Listing listing;
  if (std::error_code error; fs::is_directory(path, error)) {
    listing.Walk(path);
    if (listing.files.empty()) io::FailInFile(path, "it holds no PNG or JPEG images");
  } else {
    listing.files = {path};
  }
  return {LoadAll(listing.files, AllRows(std::ssize(listing.files)), schema.fields()), listing.files, listing.notes()};
}

}  // namespace nnc::data
