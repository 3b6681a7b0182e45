#include <zlib.h>

#include <algorithm>
#include <numeric>

#include "gmock/gmock.h"
#include "models/data/idx.h"
#include "models/data/loader.h"
#include "models/data/mnist.h"
#include "tests/support/compare.h"

namespace nnc {
namespace {

using test::ErrorOf;
using test::Exactly;
using testing::ElementsAre;
using testing::HasSubstr;
using Bytes = std::vector<uint8_t>;

Bytes operator+(Bytes a, const Bytes& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

Bytes Gzip(Bytes plain) {
  Bytes packed(plain.size() + 100);
  z_stream stream = {.next_in = plain.data(), .avail_in = static_cast<uInt>(plain.size())};
  stream.next_out = packed.data();
  stream.avail_out = packed.size();
  deflateInit2(&stream, Z_BEST_COMPRESSION, Z_DEFLATED, MAX_WBITS + 16, MAX_MEM_LEVEL, Z_DEFAULT_STRATEGY);
  EXPECT_EQ(deflate(&stream, Z_FINISH), Z_STREAM_END);
  packed.resize(stream.total_out);
  deflateEnd(&stream);
  return packed;
}

Tensor Parse(const Bytes& file) { return ParseIdx(std::as_bytes(std::span(file)), "file.idx"); }
std::string ErrorOfParsing(const Bytes& file) {
  return ErrorOf([&] { Parse(file); });
}

Bytes Matrix() { return {0, 0, 8, 2, 0, 0, 0, 2, 0, 0, 0, 3, 1, 2, 3, 4, 5, 255}; }

TEST(Idx, ReadsPlainAndGzipped) {
  const Bytes plain = Matrix();
  const Bytes two_members = Gzip({plain.begin(), plain.begin() + 7}) + Gzip({plain.begin() + 7, plain.end()});
  for (const Bytes& file : {plain, Gzip(plain), two_members}) {
    const Tensor tensor = Parse(file);
    EXPECT_EQ(ToString(tensor.dtype(), tensor.shape()), "u8[2, 3]");
    EXPECT_TRUE(Exactly(tensor, {1, 2, 3, 4, 5, 255}));
  }
}

TEST(Idx, ReadsEveryElementType) {
  const auto expect = [](uint8_t type, const Bytes& element, DType dtype, double value) {
    const Tensor tensor = Parse(Bytes{0, 0, type, 1, 0, 0, 0, 2} + element + element);
    EXPECT_EQ(tensor.dtype(), dtype);
    EXPECT_TRUE(Exactly(tensor, {value, value}));
  };
  expect(0x09, {0xfe}, kInt32, -2);
  expect(0x0b, {0xfe, 0x01}, kInt32, -511);
  expect(0x0c, {0xff, 0xff, 0xfe, 0x01}, kInt32, -511);
  expect(0x0d, {0x3f, 0xc0, 0, 0}, kFloat32, 1.5);
  expect(0x0e, {0xc0, 0x04, 0, 0, 0, 0, 0, 0}, kFloat64, -2.5);
}

TEST(Idx, ReadsScalarsEmptyTensorsAndTheMostCompressibleData) {
  EXPECT_EQ(Parse({0, 0, 8, 0, 7}).rank(), 0);
  EXPECT_EQ(Parse(Gzip({0, 0, 8, 1, 0, 0, 0, 0})).count(), 0);
  EXPECT_EQ(Parse(Gzip(Bytes{0, 0, 8, 1, 0, 0x80, 0, 0} + Bytes(1 << 23))).count(), 1 << 23);
}

TEST(Idx, RefusesEveryPrefixAndTrailingBytes) {
  for (const Bytes& whole : {Matrix(), Gzip(Matrix())}) {
    for (int size = 1; size < std::ssize(whole); ++size) {
      EXPECT_THAT(ErrorOfParsing({whole.begin(), whole.begin() + size}), HasSubstr("file.idx: the file is cut off"))
          << size;
    }
  }
  EXPECT_THAT(ErrorOfParsing({}), HasSubstr("empty"));
  EXPECT_THAT(ErrorOfParsing(Matrix() + Bytes{0}), HasSubstr("too long"));
  EXPECT_THAT(ErrorOfParsing(Gzip(Matrix() + Bytes{0})), HasSubstr("too long"));
  EXPECT_THAT(ErrorOfParsing(Gzip(Matrix()) + Bytes{0}), HasSubstr("other bytes follow"));
}

TEST(Idx, AFlippedBitInAGzippedFileNeverChangesTheData) {
  const Bytes whole = Gzip(Matrix());
  int refused = 0;
  for (size_t bit = 0; bit < 8 * whole.size(); ++bit) {
    Bytes file = whole;
    file[bit / 8] ^= 1 << (bit % 8);
    try {
      EXPECT_TRUE(Exactly(Parse(file), {1, 2, 3, 4, 5, 255})) << bit;  // Such as one in the time stamp.
    } catch (const Error&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, 6 * whole.size());
}

TEST(Idx, ChecksLimitsBeforeAllocating) {
  const Bytes most = {0xff, 0xff, 0xff, 0xff};
  EXPECT_THAT(ErrorOfParsing({'<', 'h', 't', 'm', 'l'}), HasSubstr("not an IDX file"));
  EXPECT_THAT(ErrorOfParsing(Gzip(Gzip(Matrix()))), HasSubstr("gzipped twice"));
  EXPECT_THAT(ErrorOfParsing({0, 0, 8, 9}), HasSubstr("9 axes"));
  EXPECT_THAT(ErrorOfParsing(Bytes{0, 0, 8, 1} + most), HasSubstr("the limit is"));
  EXPECT_THAT(ErrorOfParsing(Bytes{0, 0, 8, 3} + most + most + most), HasSubstr("4294967295"));
  EXPECT_THAT(ErrorOfParsing(Gzip({0, 0, 8, 1, 0x7f, 0, 0, 0})), HasSubstr("cut off"));
}

TEST(FashionMnist, TheSampleIsEmbedded) {
  const auto [train, test] = FashionMnistSample();
  EXPECT_EQ(ToString(train.x.dtype(), train.x.shape()), "u8[6000, 1, 28, 28]");
  EXPECT_EQ(ToString(test.y.dtype(), test.y.shape()), "i64[1000]");
  EXPECT_TRUE(Exactly(train.y.Narrow(0, 0, 5), {9, 0, 0, 3, 0}));
  EXPECT_TRUE(Exactly(test.y.Narrow(0, 0, 5), {9, 2, 1, 1, 6}));
  const std::vector<int32_t> pixels = train.x[0].ToVector<int32_t>();
  EXPECT_EQ(std::accumulate(pixels.begin(), pixels.end(), 0), 76247);
}

// Each row of x is filled with its label.
Examples Numbered(int64_t count, int64_t width) {
  std::vector<int64_t> labels(count);
  std::iota(labels.begin(), labels.end(), 0);
  const Tensor y = FromData(labels, {count});
  return {y.To(kFloat32).Unsqueeze(1).Expand({count, width}), y};
}

std::vector<int64_t> NextEpoch(Loader& loader, std::vector<int64_t>* sizes = nullptr) {
  std::vector<int64_t> order;
  for (const auto [x, y] : loader) {
    EXPECT_EQ(x.Select(1, -1).ToVector<int64_t>(), y.ToVector<int64_t>());
    std::ranges::copy(y.ToVector<int64_t>(), std::back_inserter(order));
    if (sizes != nullptr) sizes->push_back(x.size(0));
  }
  return order;
}

TEST(Loader, KeepsOrDropsAnUnevenLastBatch) {
  for (const bool drop_last : {false, true}) {
    Loader loader(Numbered(5, 3), {.batch_size = 2, .shuffle = false, .drop_last = drop_last});
    std::vector<int64_t> sizes;
    EXPECT_EQ(NextEpoch(loader, &sizes),
              (drop_last ? std::vector<int64_t>{0, 1, 2, 3} : std::vector<int64_t>{0, 1, 2, 3, 4}));
    EXPECT_EQ(sizes, (drop_last ? std::vector<int64_t>{2, 2} : std::vector<int64_t>{2, 2, 1}));
  }
  EXPECT_EQ(Loader(Numbered(0, 3)).size(), 0);
  EXPECT_EQ(Loader(Numbered(5, 3), {.drop_last = true}).size(), 0);
  EXPECT_EQ(Loader(Numbered(5, 3), {.batch_size = INT64_MAX}).Batch(0, 0).size(), 5);
}

TEST(Loader, OrderDependsOnSeedAndEpochAlone) {
  const Examples examples = Numbered(101, 25000);  // Takes the thread several rounds.
  Loader loader(examples, {.batch_size = 7, .seed = 1});
  const std::vector<int64_t> first = NextEpoch(loader);
  const std::vector<int64_t> second = NextEpoch(loader);
  EXPECT_TRUE(std::ranges::is_permutation(first, examples.y.ToVector<int64_t>()));
  EXPECT_TRUE(std::ranges::is_permutation(first, second));
  EXPECT_NE(first, second);

  Loader other_seed(examples, {.batch_size = 7, .seed = 2});
  EXPECT_THAT(NextEpoch(other_seed), testing::Not(testing::AnyOf(first, second)));
  Loader again(examples, {.batch_size = 3, .seed = 1});
  EXPECT_EQ(again.Batch(1, 30).y.ToVector<int64_t>(), std::vector(&second[90], &second[93]));
  EXPECT_EQ(NextEpoch(again), first);
}

TEST(Loader, BatchesGoToTheDeviceAndOutliveIt) {
  Examples kept;
  {
    Loader loader(Numbered(4, 1), {.batch_size = 2, .shuffle = false, .device = Device::Reference()});
    kept = *loader.begin();
    NextEpoch(loader);
  }
  EXPECT_EQ(kept.x.device(), Device::Reference());
  EXPECT_THAT(kept.x.ToVector(), ElementsAre(0, 1));
}

TEST(Loader, RefusesBadInput) {
  EXPECT_THAT(ErrorOf([] { Loader({Numbered(3, 2).x, Numbered(4, 2).y}); }), HasSubstr("[3, 2] and targets [4]"));
  EXPECT_THAT(ErrorOf([] { Loader(Numbered(3, 2), {.batch_size = 0}); }), HasSubstr("batch size"));
  EXPECT_THAT(ErrorOf([] { Loader(Numbered(3, 2)).Batch(0, 1); }), HasSubstr("no batch 1"));
}

}  // namespace
}  // namespace nnc
