// npy, IDX and image files, augmentation, and the data sets made of them.

#include <turbojpeg.h>
#include <zlib.h>

#include <filesystem>
#include <fstream>
#include <set>

#include "gmock/gmock.h"
#include "models/data/dataset.h"
#include "models/data/idx.h"
#include "models/data/image.h"
#include "models/data/loader.h"
#include "models/data/npy.h"
#include "nnc/ops/ops.h"
#include "tests/support/compare.h"
#include "tests/support/fuzz.h"

namespace nnc {
namespace {

using std::string_literals::operator""s;
using test::Agree;
using test::ErrorOf;
using test::Exactly;
using test::Near;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;

std::string Type(const Tensor& tensor) { return ToString(tensor.dtype(), tensor.shape()); }
std::span<const std::byte> Bytes(const std::string& file) { return std::as_bytes(std::span(file)); }

std::string Folder() {
  return testing::TempDir() + "/" + testing::UnitTest::GetInstance()->current_test_info()->name();
}

std::string Write(const std::string& name, const std::string& bytes) {
  const std::filesystem::path path = Folder() + "/" + name;
  std::filesystem::create_directories(path.parent_path());
  std::ofstream(path, std::ios::binary) << bytes;
  return path;
}

std::string Npy(const std::string& header, const std::string& data, char version = 1) {
  return std::string(kNpyMagic) + version + '\0' + static_cast<char>(header.size()) +
         std::string(version == 1 ? 1 : 3, '\0') + header + data;
}
std::string Npy(const std::string& descr, const std::string& shape, const std::string& data) {
  return Npy("{'descr': " + descr + ", 'fortran_order': False, 'shape': " + shape + ", }\n", data);
}
Tensor FromNpy(const std::string& file) { return ParseNpy(Bytes(file), "a.npy"); }

TEST(Npy, ReadsEveryTypeAndByteOrder) {
  const auto expect = [](const std::string& descr, const std::string& data, DType dtype, double value) {
    const Tensor tensor = FromNpy(Npy("'" + descr + "'", "(2,)", data + data));
    EXPECT_EQ(tensor.dtype(), dtype) << descr;
    EXPECT_TRUE(Exactly(tensor, {value, value})) << descr;
  };
  expect("|b1", "\2", kBool, 1);
  expect("|i1", "\xfe", kInt32, -2);
  expect(">i2", "\xfe\x01", kInt32, -511);
  expect("<u2", "\x01\xfe", kInt32, 65025);
  expect("<u4", "\xff\xff\xff\xff", kInt64, 4294967295);
  expect(">u8", "\0\0\0\0\0\0\1\0"s, kInt64, 256);
  expect("<f2", "\0\x3e"s, kFloat16, 1.5);
  expect(">f4", "\x3f\xc0\0\0"s, kFloat32, 1.5);
  expect("<f8", "\0\0\0\0\0\0\x04\xc0"s, kFloat64, -2.5);
}

TEST(Npy, ReadsEveryVersionAndFortranOrder) {
  for (const char version : {1, 2, 3}) {
    const Tensor tensor =
        FromNpy(Npy(R"({"shape":(2L,3L),"fortran_order":True,"descr":"u1"})", "\1\4\2\5\3\6", version));
    EXPECT_EQ(Type(tensor), "u8[2, 3]");
    EXPECT_TRUE(Exactly(tensor, {1, 2, 3, 4, 5, 6}));
  }
}

TEST(Npy, ReadsWhatItWrites) {
  const std::string path = Write("a.npy", "");
  for (const Tensor& tensor : {Randn({3, 2}).Transpose(), Arange(3), Ones({}), Zeros({0, 2}), Arange(3) > 1}) {
    WriteNpy(tensor, path);
    EXPECT_TRUE(Agree(ReadNpy(path), tensor, 0));
  }
  EXPECT_EQ(ToNpy(Zeros({0})).size(), 128);
  EXPECT_THAT(ToNpy(Ones({1}, {kBFloat16})), HasSubstr("{'descr': '<f4', 'fortran_order': False, 'shape': (1,), }"));
}

TEST(Npy, RefusesWhatItCannotHoldBeforeAllocating) {
  const auto error = [](const std::string& file) { return ErrorOf([&] { FromNpy(file); }); };
  EXPECT_THAT(error(Npy("'|O'", "(1,)", "")), HasSubstr("a.npy: it holds pickled"));
  EXPECT_THAT(error(Npy("'<U3'", "(1,)", "")), HasSubstr("\"<U3\""));
  EXPECT_THAT(error(Npy("[('a', '<f4')]", "(1,)", "")), HasSubstr("named fields"));
  EXPECT_THAT(error(Npy("'<u8'", "()", std::string(8, '\xff'))), HasSubstr("too large for i64"));
  EXPECT_THAT(error(Npy("'<f4'", "(1,1,1,1,1,1,1,1,1)", "")), HasSubstr("too many axes"));
  EXPECT_THAT(error(Npy("'<f4'", "(99999999999,)", "")), HasSubstr("the limit is"));
  EXPECT_THAT(error(Npy("'<f4'", "(999999999,)", "")), HasSubstr("cut off"));
  EXPECT_THAT(error(Npy("'|u1'", "(1,)", "ab")), HasSubstr("too long"));
  const std::string whole = ToNpy(Ones({2}));
  for (size_t size = 0; size < whole.size(); ++size) EXPECT_THAT(error(whole.substr(0, size)), HasSubstr("cut off"));
}

std::string BigEndian(uint32_t value) {
  return {static_cast<char>(value >> 24), static_cast<char>(value >> 16), static_cast<char>(value >> 8),
          static_cast<char>(value)};
}

std::string PngChunk(const std::string& body) {
  return BigEndian(body.size() - 4) + body +
         BigEndian(crc32(0, reinterpret_cast<const Bytef*>(body.data()), body.size()));
}

enum PngType : char { kGrey = 0, kRgb = 2, kPalette = 3, kGreyAlpha = 4, kRgba = 6 };

std::string Png(int width, const std::vector<std::string>& rows, PngType type = kGrey, char bits = 8,
                const std::string& chunks = "") {
  std::string plain;
  for (const std::string& row : rows) plain += '\0' + row;
  uLongf size = compressBound(plain.size());
  std::string packed(size, 0);
  compress(reinterpret_cast<Bytef*>(packed.data()), &size, reinterpret_cast<const Bytef*>(plain.data()), plain.size());
  return "\x89PNG\r\n\x1a\n" +
         PngChunk("IHDR" + BigEndian(width) + BigEndian(rows.size()) + bits + static_cast<char>(type) + "\0\0\0"s) +
         chunks + PngChunk("IDAT" + packed.substr(0, size)) + PngChunk("IEND");
}

// Of one colour.
std::string Jpeg(int height, int width, const std::string& pixel) {
  std::string pixels;
  for (int i = 0; i < height * width; ++i) pixels += pixel;
  const std::unique_ptr<void, decltype(&tj3Destroy)> jpeg(tj3Init(TJINIT_COMPRESS), tj3Destroy);
  tj3Set(jpeg.get(), TJPARAM_QUALITY, 100);
  tj3Set(jpeg.get(), TJPARAM_SUBSAMP, pixel.size() == 1 ? TJSAMP_GRAY : TJSAMP_444);
  const TJPF format = pixel.size() == 1 ? TJPF_GRAY : pixel.size() == 3 ? TJPF_RGB : TJPF_CMYK;
  uint8_t* bytes = nullptr;
  size_t size = 0;
  EXPECT_EQ(
      tj3Compress8(jpeg.get(), reinterpret_cast<uint8_t*>(pixels.data()), width, 0, height, format, &bytes, &size), 0);
  std::string file(bytes, bytes + size);
  tj3Free(bytes);
  return file;
}

std::string Exif(char orientation) { return "MM\0*\0\0\0\10\0\1\1\22\0\3\0\0\0\1\0"s + orientation + "\0\0\0\0\0\0"s; }
std::string Turned(std::string jpeg, char orientation) {
  return jpeg.insert(2, "\xff\xe1\0\42Exif\0\0"s + Exif(orientation));
}
Tensor Decode(const std::string& file, const ImageOptions& options = {}) {
  return DecodeImage(Bytes(file), "a", options);
}

TEST(Image, ReadsEveryKindOfPng) {
  EXPECT_TRUE(Exactly(Decode(Png(2, {"\1\2\3\4\5\6"}, kRgb)), {1, 4, 2, 5, 3, 6}));
  EXPECT_TRUE(Exactly(Decode(Png(2, {"\x80"}, kGrey, 1)), {255, 0}));
  EXPECT_TRUE(Exactly(Decode(Png(2, {"\x40\x40\xff\xff"}, kGrey, 16)), {64, 255}));
  EXPECT_TRUE(Exactly(Decode(Png(3, {"\7\xff\0\0\0\x80"s}, kGreyAlpha)), {7, 255, 127}));
  EXPECT_TRUE(Exactly(Decode(Png(2, {"\1\2\3\0\4\5\6\xff"s}, kRgba)), {255, 4, 255, 5, 255, 6}));
  const std::string interlaced = PngChunk("IHDR" + BigEndian(2) + BigEndian(2) + "\10\0\0\0\1"s);
  EXPECT_TRUE(Exactly(Decode(Png(2, {"\1", "\2", "\3\4"}).replace(8, interlaced.size(), interlaced)), {1, 2, 3, 4}));
  const std::string palette = PngChunk("PLTE\1\2\3\4\5\6") + PngChunk("tRNS\0"s);
  EXPECT_TRUE(Exactly(Decode(Png(2, {"\1\0"s}, kPalette, 8, palette)), {4, 255, 5, 255, 6, 255}));
  EXPECT_TRUE(Exactly(Decode(Png(1, {"\xff\0\0"s}, kRgb), {.channels = 1}), {76}));
  EXPECT_TRUE(Exactly(Decode(Png(1, {"\7"}), {.channels = 3}), {7, 7, 7}));
}

TEST(Image, ReadsEveryKindOfJpeg) {
  EXPECT_TRUE(Exactly(Decode(Jpeg(1, 1, "\x40")), {64}));
  EXPECT_TRUE(Near(Decode(Jpeg(1, 1, "\xc8\x64\x96")), {200, 100, 150}, 0.011));
  EXPECT_TRUE(Near(Decode(Jpeg(1, 1, "\xff\x80\xff\xc8")), {200, 100, 200}, 0.011));
  EXPECT_EQ(Type(Decode(Jpeg(40, 65, "a"), {.min_side = 10})), "u8[1, 10, 17]");
  EXPECT_EQ(Type(Decode(Jpeg(2, 3, "a") + "a phone's trailer")), "u8[1, 2, 3]");
  EXPECT_EQ(Type(Decode(Jpeg(2, 3, "a").insert(20, "gap"))), "u8[1, 2, 3]");
}

TEST(Image, ComesUpright) {
  const std::vector<std::vector<double>> upright = {{1, 2, 3, 4, 5, 6}, {3, 2, 1, 6, 5, 4}, {6, 5, 4, 3, 2, 1},
                                                    {4, 5, 6, 1, 2, 3}, {1, 4, 2, 5, 3, 6}, {4, 1, 5, 2, 6, 3},
                                                    {6, 3, 5, 2, 4, 1}, {3, 6, 2, 5, 1, 4}};
  for (char code = 1; code <= 8; ++code) {
    EXPECT_TRUE(
        Exactly(Decode(Png(3, {"\1\2\3", "\4\5\6"}, kGrey, 8, PngChunk("eXIf" + Exif(code)))), upright[code - 1]));
  }
  const std::string path = Write("a.jpg", Turned(Jpeg(2, 3, "a"), 6));
  EXPECT_EQ(Type(ReadImage(path)), "u8[1, 3, 2]");
  EXPECT_EQ(ReadImageShape(path), ReadImage(path).shape());
}

TEST(Image, RefusesCutOffAndOversizedFiles) {
  const auto error = [](const std::string& file) { return ErrorOf([&] { Decode(file); }); };
  for (const std::string& whole : {Png(2, {"ab", "cd"}), Jpeg(20, 20, "abc")}) {
    for (size_t size = 8; size < whole.size(); ++size)
      EXPECT_THAT(error(whole.substr(0, size)), HasSubstr("a: the file is cut off"));
  }
  std::string holed = Jpeg(64, 64, "abc");
  EXPECT_THAT(error(holed.erase(holed.size() - 40, 38)), HasSubstr("damaged JPEG"));
  EXPECT_THAT(error(Png(70'000, {""})), HasSubstr("the limits are"));
  EXPECT_THAT(error(Png(60'000, std::vector(2000, ""s))), HasSubstr("cut off"));
  std::string boastful = Jpeg(8, 8, "a");
  EXPECT_THAT(error(boastful.replace(boastful.find("\xff\xc0") + 5, 4, "\x20\1\x20\1")), HasSubstr("cut off"));
  EXPECT_THAT(error("GIF89a"), HasSubstr("not a PNG or JPEG"));
}

TEST(Fuzz, BinaryFormats) {
  const auto fuzz = [](const std::string& valid, const auto& read) {
    const test::FuzzCounts counts = test::Fuzz(valid, read, 1000);
    EXPECT_GT(counts.read, 0);
    EXPECT_GT(counts.refused, 0);
  };
  fuzz(Npy("{'descr': '>i2', 'fortran_order': True, 'shape': (2, 3), }\n", "abcdefghijkl"), FromNpy);
  fuzz("\0\0\x0b\2\0\0\0\2\0\0\0\1abcd"s, [](const std::string& file) { ParseIdx(Bytes(file), "a"); });
  fuzz(Turned(Jpeg(9, 17, "abc"), 6), [](const std::string& file) { Decode(file, {.min_side = 4}); });
  // Within the chunks, or their checksums would stop nearly every mutant.
  fuzz(Exif(5),
       [](const std::string& exif) { Decode(Png(exif.size() % 4, {"ab"}, kGrey, 8, PngChunk("eXIf" + exif))); });
  const std::string png = Png(2, {"abcdefgh", "ijklmnop"}, kRgba);
  fuzz(png.substr(12, 17),
       [&](const std::string& header) { Decode(png.substr(0, 8) + PngChunk(header) + png.substr(33)); });
}

Tensor Ramp(const Dims& shape) { return Arange(ElementCount(shape)).To(kUInt8).View(shape); }

TEST(Augment, ResizesAndCrops) {
  const Tensor two = FromValues({0, 200}, {1, 1, 2}, {kUInt8});
  EXPECT_TRUE(Exactly(ResizeImage(two, 1, 4), {0, 50, 150, 200}));
  EXPECT_TRUE(Exactly(ResizeImage(FromValues({0, 70, 140, 210}, {1, 4, 1}, {kUInt8}), 2, 1), {50, 160}));
  EXPECT_TRUE(Exactly(FitImage(Ramp({1, 2, 4}), 2, 2), {1, 2, 5, 6}));
  EXPECT_TRUE(Exactly(FitImage(Ramp({1, 4, 4}), 2, 2, 0.5), {5, 6, 9, 10}));
  EXPECT_TRUE(Exactly(CenterCrop(Ramp({1, 3, 3}), 1, 1), {4}));
  const Tensor interleaved = Ramp({9, 7, 3}).Permute({2, 0, 1});
  EXPECT_TRUE(Agree(ResizeImage(interleaved, 4, 10), ResizeImage(interleaved.Contiguous(), 4, 10)));
  EXPECT_THAT(ErrorOf([&] { ResizeImage(Ones({1, 2, 2}), 1, 1); }), HasSubstr("not f32[1, 2, 2]"));
  EXPECT_THAT(ErrorOf([&] { CenterCrop(two, 2, 2); }), HasSubstr("cannot cut 2x2"));
}

std::set<std::vector<float>> Outcomes(const Tensor& image, const AugmentOptions& options) {
  std::set<std::vector<float>> outcomes;
  for (int key = 0; key < 200; ++key) outcomes.insert(Augment(image, options, KeyedRandom(key)).ToVector());
  return outcomes;
}

TEST(Augment, MovesAndFlips) {
  using Pixels = std::vector<float>;
  const Tensor row = FromValues({1, 2}, {1, 1, 2}, {kUInt8});
  EXPECT_THAT(Outcomes(row, {}), ElementsAre(Pixels{1, 2}));
  EXPECT_THAT(Outcomes(row, {.flip = true}), ElementsAre(Pixels{1, 2}, Pixels{2, 1}));
  EXPECT_THAT(Outcomes(row, {.width = 1}), ElementsAre(Pixels{1}, Pixels{2}));
  EXPECT_THAT(Outcomes(row, {.shift = 1}), ElementsAre(Pixels{0, 0}, Pixels{0, 1}, Pixels{1, 2}, Pixels{2, 0}));
  const auto parts = Outcomes(Ramp({1, 12, 16}), {.height = 2, .width = 2, .min_area = 0.1, .aspect = 1.5});
  EXPECT_GT(parts.size(), 100);
  for (const Pixels& part : parts) EXPECT_TRUE(std::ranges::is_sorted(part));
}

TEST(Augment, JittersColours) {
  const Tensor grey = Full({3, 1, 1}, 100, {kUInt8});
  const auto brightened = Outcomes(grey, {.brightness = 0.2});
  EXPECT_THAT(*brightened.begin(), testing::Each(testing::FloatNear(80, 1)));
  EXPECT_THAT(*brightened.rbegin(), testing::Each(testing::FloatNear(120, 1)));
  EXPECT_EQ(Outcomes(grey, {.contrast = 1, .saturation = 1}).size(), 1);
  EXPECT_GT(Outcomes(grey, {.lighting = 0.1}).size(), 10);
  for (const auto& pair : Outcomes(FromValues({50, 150}, {1, 1, 2}, {kUInt8}), {.contrast = 0.5})) {
    EXPECT_NEAR(pair[0] + pair[1], 200, 1);
  }
  const auto saturated = Outcomes(FromValues({150, 100, 80}, {3, 1, 1}, {kUInt8}), {.saturation = 1});
  EXPECT_GT(saturated.size(), 50);
  for (const auto& rgb : saturated) EXPECT_NEAR(Luma(rgb[0], rgb[1], rgb[2]), Luma(150, 100, 80), 1);
  EXPECT_THAT(ErrorOf([&] { Outcomes(grey, {.brightness = 2}); }), HasSubstr("brightness must be from 0 to 1"));
}

// Dark and light images of all sizes and kinds.
void WriteImages(const std::string& part, const std::string& dark = "dark") {
  for (int i = 0; i < 5; ++i) {
    Write(part + dark + "/" + std::to_string(i) + ".PNG", Png(8, std::vector(8 + i, std::string(8, 10 + i))));
    Write(part + "light/more/" + std::to_string(i) + ".jpeg", Jpeg(8, 8 + 9 * i, "\xc8\xc8\xc8"));
  }
}

TEST(ImageFolder, BecomesADataset) {
  WriteImages("", "train");
  for (const char* stray : {".DS_Store", "light/._0.jpeg", "light/notes.txt", "__MACOSX/light/0.png"})
    Write(stray, "?");
  const Dataset data = ReadDataset(Folder());
  EXPECT_THAT(data.schema.classes(), ElementsAre("light", "train"));
  EXPECT_EQ(Type(data.train.Collect("x")), "u8[8, 3, 8, 8]");
  EXPECT_TRUE(Exactly(data.test.Collect("y"), {0, 1}));
  EXPECT_TRUE(data.is_held_out);
  EXPECT_THAT(data.notes, Contains(HasSubstr("1 other file")));
  const Tensor prepared = data.schema.Prepare(data.train.Collect("x"));
  EXPECT_TRUE(Near(Mean(prepared, {0, 2, 3}), {0, 0, 0}));
  EXPECT_TRUE(Near(Mean(prepared * prepared), {1}));

  const Dataset lazy = ReadDataset(Folder(), {.cache_bytes = 0});
  EXPECT_TRUE(Agree(lazy.schema.Prepare(Loader(lazy.train, {.shuffle = false}).Batch(0, 0).x), prepared, 0));
  const InputData inputs = ReadInputs(Folder() + "/train", data.schema);
  EXPECT_TRUE(Exactly(Amax(inputs.x, {1, 2, 3}), {10, 11, 12, 13, 14}));
  EXPECT_TRUE(Agree(ReadInputs(inputs.files[2], data.schema).x[0], inputs.x[2]));

  const std::string cut = Write("light/cut.jpg", Jpeg(8, 8, "a").substr(0, 100));
  EXPECT_THAT(ErrorOf([&] { ReadDataset(Folder()); }), HasSubstr(cut + ": the file is cut off"));
}

TEST(ImageFolder, HasPartsAndIsAugmented) {
  WriteImages("Train/");
  Write("test/light/a.png", Png(1, {"\7"}));
  const auto options = DatasetOptions::FromJson(
      Json::Parse(R"({"image_size": [4, 6], "channels": 1, "augment": {"min_area": 0.5, "brightness": 0.3}})", "a"));
  const Dataset data = ReadDataset(Folder(), options);
  EXPECT_FALSE(data.is_held_out);
  EXPECT_TRUE(Exactly(data.test.Collect("x"), std::vector(24, 7.0)));
  EXPECT_TRUE(Exactly(ReadExamples(Folder(), data.schema).test.Collect("y"), {1}));
  Loader loader(data.train, {.shuffle = false, .workers = 1});
  EXPECT_EQ(Type(loader.Batch(0, 0).x), "u8[10, 1, 4, 6]");
  EXPECT_FALSE(Agree(loader.Batch(0, 0).x, loader.Batch(1, 0).x));
  EXPECT_TRUE(Agree(loader.Batch(1, 0).x, Loader(data.train, {.shuffle = false, .workers = 3}).Batch(1, 0).x));

  EXPECT_THAT(ErrorOf([&] { ReadDataset(Folder(), {.target = "a"}); }), HasSubstr("not a table"));
  Write("val/dusk/a.png", Png(1, {"\7"}));
  EXPECT_THAT(ErrorOf([&] { ReadDataset(Folder()); }), HasSubstr("\"dusk\" is not among the classes"));
}

TEST(ImageFolder, PartsAreNotClasses) {
  Write("train/cat.0.png", Png(1, {"\7"}));
  Write("seg_test/1.png", Png(1, {"\7"}));
  EXPECT_THAT(ErrorOf([&] { ReadDataset(Folder()); }), HasSubstr("look like parts of the data"));
}

TEST(IdxFolder, HasAsManyClassesAsItsLabelsNeed) {
  const std::string images("\0\0\x08\3\0\0\0\2\0\0\0\1\0\0\0\1ab", 18);
  const std::string two_labels("\0\0\x08\1\0\0\0\2", 8);
  Write("train-images-idx3-ubyte", images);
  Write("t10k-images-idx3-ubyte", images);
  Write("train-labels-idx1-ubyte", two_labels + "\1\x2f");
  Write("t10k-labels-idx1-ubyte", two_labels + "\x30\2");
  const Dataset data = ReadDataset(Folder());
  EXPECT_EQ(data.schema.outputs(), 49);
  EXPECT_TRUE(Exactly(data.train.Collect("y"), {1, 47}));
  EXPECT_TRUE(Exactly(data.test.Collect("y"), {48, 2}));
}

TEST(Arrays, OfImages) {
  const Tensor x = Ramp({6, 5, 2, 3});
  Write("X_train.npy", ToNpy(x));
  Write("y_train.npy", ToNpy(OneHot(FromValues({0, 1, 0, 1, 1, 1}, {6}, {kInt64}), 2).To(kFloat32)));
  const std::string tested = Write("X_test.npy", ToNpy(x.Narrow(0, 0, 2)));
  Write("y_test.npy", ToNpy(FromValues({1, 0})));
  const Dataset data = ReadDataset(Folder());
  EXPECT_TRUE(Agree(data.train.Collect("x"), x.Permute({0, 3, 1, 2})));
  EXPECT_TRUE(Exactly(data.train.Collect("y"), {0, 1, 0, 1, 1, 1}));
  EXPECT_TRUE(Exactly(data.test.Collect("y"), {1, 0}));
  EXPECT_TRUE(Near(Mean(data.schema.Prepare(data.train.Collect("x")), {0, 2, 3}), {0, 0, 0}));
  EXPECT_TRUE(Agree(ReadInputs(tested, data.schema).x, data.test.Collect("x")));
  EXPECT_EQ(Type(ReadInputs(Write("one.npy", ToNpy(x[0])), data.schema).x), "u8[1, 3, 5, 2]");
  EXPECT_THAT(ErrorOf([&] { ReadInputs(Write("scaled.npy", ToNpy(x / 255)), data.schema); }),
              HasSubstr("whole numbers"));
  EXPECT_THAT(ErrorOf([&] { ReadInputs(Write("flat.npy", ToNpy(Ones({2, 7}))), data.schema); }),
              HasSubstr("f32[2, 7]"));
}

TEST(Arrays, OfRowsAndOfSequences) {
  const Tensor y = Rand({10, 2});
  const std::string x = Write("x.npy", ToNpy(Randn({10, 3})));
  Write("y.npy", ToNpy(y));
  const Dataset rows = ReadDataset(Folder());
  EXPECT_EQ(rows.schema.outputs(), 2);
  EXPECT_EQ(rows.test.size(), 2);
  EXPECT_EQ(Type(ReadInputs(x, rows.schema).x), "f64[10, 3]");
  EXPECT_TRUE(Agree(ReadExamples(Folder(), rows.schema).test.Collect("y"), y.To(kFloat64)));
  EXPECT_EQ(ToString(ReadDataset(x).schema.shape()), "[2]");

  const Tensor sequences = Randn({10, 4, 2}) * FromValues({1, 1000});
  WriteNpy(sequences, x);
  EXPECT_TRUE(Near(Mean(Square(ReadDataset(Folder(), {.held_out = 0}).schema.Prepare(sequences)), {0, 1}), {1, 1}));
  sequences[7].CopyFrom(test::kNan);
  WriteNpy(sequences, x);
  EXPECT_THAT(ErrorOf([&] { ReadDataset(Folder()); }), HasSubstr("x.npy: row 7 holds nan"));
  WriteNpy(Arange(40).View({10, 4}), x);
  EXPECT_TRUE(Agree(ReadDataset(Folder(), {.normalize = false}).schema.Prepare(ReadNpy(x)), ReadNpy(x)));
  WriteNpy(Ones({9, 4}), x);
  EXPECT_THAT(ErrorOf([&] { ReadDataset(Folder()); }), HasSubstr("each of the 9 inputs"));
}

TEST(Arrays, TheSampleHasClassNames) {
  const Dataset data = SampleDataset();
  EXPECT_EQ(data.train.size(), 6000);
  EXPECT_EQ(data.schema.classes()[data.test.At(0)["y"].Item<int64_t>()], "Ankle boot");
  EXPECT_NEAR(data.schema.fields().scales[0].mean, 73, 1);
}

}  // namespace
}  // namespace nnc
