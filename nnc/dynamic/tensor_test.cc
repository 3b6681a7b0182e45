#include "nnc/dynamic/tensor.h"

#include <array>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "nnc/dynamic/basic_ops.h"
#include "tests/support/compare.h"

namespace nnc::test {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

Tensor Matrix() { return FromValues({0, 1, 2, 3, 4, 5}, {2, 3}); }

TEST(Tensor, HoldsEveryDType) {
  for (const DType dtype : kAllDTypes) {
    const Tensor tensor = FromValues({0, 1, 100}, {3}, {dtype});
    EXPECT_THAT(tensor.ToVector<int32_t>(), ElementsAre(0, 1, dtype == kBool ? 1 : 100)) << Name(dtype);
    EXPECT_EQ(tensor[1].Item<double>(), 1) << Name(dtype);
  }
}

TEST(Tensor, ViewsShareElements) {
  const Tensor matrix = Matrix();
  matrix.Transpose()[2].Fill(9);
  matrix.Flatten().Slice(0, -100, 4, 3).CopyFrom(FromValues({7, 8}));
  EXPECT_TRUE(Exactly(matrix, {7, 1, 9, 8, 4, 9}));
  EXPECT_EQ(matrix.Unsqueeze(-1).Expand({4, -1, -1, 5}).shape(), (Dims{4, 2, 3, 5}));
  EXPECT_EQ(matrix.View({1, -1, 1}).Squeeze().shape(), Dims{6});
  EXPECT_TRUE(Exactly(matrix.AsStrided({{2, 2}, {1, 1}, 3}), {8, 4, 4, 9}));
}

TEST(Tensor, CopiesOnlyWhenItMust) {
  const Tensor matrix = Matrix();
  EXPECT_TRUE(matrix.Reshape({3, 2}).SharesVariableWith(matrix));
  EXPECT_TRUE(matrix.Contiguous().SharesVariableWith(matrix));
  EXPECT_FALSE(matrix.Transpose().Reshape({6}).SharesVariableWith(matrix));
  EXPECT_FALSE(matrix.Clone().SharesVariableWith(matrix));
  EXPECT_EQ(Zeros({2, 3, 4, 5}).Contiguous(MemoryFormat::kChannelsLast).layout().strides, (Dims{60, 1, 15, 3}));
}

TEST(Tensor, BorrowsWithoutCopying) {
  std::array<int32_t, 4> memory = {1, 2, 3, 4};
  const Tensor all = Borrow(memory, {4});
  std::span last_three = std::span(memory).subspan(1);
  Borrow(last_three, {3}).CopyFrom(all.Narrow(0, 0, 3));
  EXPECT_THAT(memory, ElementsAre(1, 1, 2, 3));
  memory[0] = 7;
  EXPECT_EQ(all[0].Item<int32_t>(), 7);
}

TEST(Tensor, Prints) {
  EXPECT_EQ(ToString(Matrix()), "f32[2, 3]\n[[0, 1, 2],\n [3, 4, 5]]");
  EXPECT_EQ(ToString(Full({}, true, {kBool})), "bool[] true");
  EXPECT_EQ(ToString(Full({2000}, 0.5)), "f32[2000] [0.5, 0.5, 0.5, ..., 0.5, 0.5, 0.5]");
  EXPECT_EQ(ToString(Zeros({0, 2})), "f32[0, 2]");
  EXPECT_EQ(ToString(Tensor()), "undefined");
}

TEST(Tensor, ErrorsNameTheLineTheOpAndTheOperands) {
  const Tensor weight = Matrix().SetName("weight");
  const std::string line = ToString(Location::current()), message = ErrorOf([&] { weight + Ones({2}); });
  EXPECT_THAT(message, AllOf(HasSubstr(line + ": add: "), HasSubstr("3 vs 2"), HasSubstr("f32[2, 3]  weight")));
}

TEST(Tensor, RefusesBadInput) {
  const Tensor matrix = Matrix();
  EXPECT_THAT(ErrorOf([] { Tensor().shape(); }), HasSubstr("undefined"));
  EXPECT_THAT(ErrorOf([] { FromValues({1, 2, 3}, {2, 2}); }), HasSubstr("has 4 elements, but the data has 3"));
  EXPECT_THAT(ErrorOf([] { Zeros({-1}); }), HasSubstr("negative size"));
  EXPECT_THAT(ErrorOf([] { Zeros({int64_t{1} << 46}); }), HasSubstr("out of memory"));
  EXPECT_THAT(ErrorOf([] { Full({1}, 256, {kUInt8}); }), HasSubstr("does not fit in u8"));
  EXPECT_THAT(ErrorOf([] { Unbound({1}) + 1; }), HasSubstr("Rebind it first"));
  EXPECT_THAT(ErrorOf([&] { matrix.Item(); }), HasSubstr("expected one element"));
  EXPECT_THAT(ErrorOf([&] { matrix.data<double>(); }), HasSubstr("are f32, not f64"));
  EXPECT_THAT(ErrorOf([&] { matrix[2]; }), HasSubstr("index 2 is out of range"));
  EXPECT_THAT(ErrorOf([&] { matrix.View({-1, -1}); }), HasSubstr("negative size"));
  EXPECT_THAT(ErrorOf([&] { matrix.Reshape({4, -1}); }), HasSubstr("does not fit 6 elements"));
  EXPECT_THAT(ErrorOf([&] { matrix.Permute({0, 0}); }), HasSubstr("each axis once"));
  EXPECT_THAT(ErrorOf([&] { matrix.Narrow(1, 2, 2); }), HasSubstr("do not fit in axis 1"));
  EXPECT_THAT(ErrorOf([&] { matrix.AsStrided({{2, 3}, {3, 1}, 1}); }), HasSubstr("does not lie within"));
  EXPECT_THAT(ErrorOf([&] { matrix.CopyFrom(Ones({2})); }), HasSubstr("cannot copy f32[2] into f32[2, 3]"));
  EXPECT_THAT(ErrorOf([&] { matrix + matrix.To(Device::Reference()); }), HasSubstr("different devices"));
}

}  // namespace
}  // namespace nnc::test
