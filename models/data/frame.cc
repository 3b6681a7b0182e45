#include "models/data/frame.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numbers>
#include <numeric>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "models/data/host.h"
#include "nnc/core/provenance.h"
#include "nnc/core/spelling.h"
#include "nnc/dynamic/basic_ops.h"
#include "nnc/ops/assembly.h"
#include "nnc/ops/comparison.h"

namespace nnc {
namespace {

std::vector<int64_t> Range(int64_t begin, int64_t end) {
  std::vector<int64_t> rows(end - begin);
  std::iota(rows.begin(), rows.end(), begin);
  return rows;
}

Tensor StackCells(std::span<Frame::Row> rows, std::string_view name) {
  std::vector<Tensor> cells;
  for (Frame::Row& row : rows) cells.push_back(row[name]);
  data::Block block;
  block.Stack(cells, name);
  return block.Rows(0, std::ssize(rows), Device::Cpu());
}

// The cell as a whole number from 0 to `most`.
int64_t WholeCell(Frame::Row& row, const std::string& name, int64_t most) {
  const auto value = row[name].Item<double>();
  if (!(value >= 0 && value <= static_cast<double>(most)) || value != std::floor(value)) {
    Fail(absl::StrCat("frame: row ", row.index(), " of ", Quoted(name), " is ", value,
                      ", not a whole number from 0 to ", most));
  }
  return static_cast<int64_t>(value);
}

}  // namespace

uint64_t KeyedRandom::Next() {
  uint64_t bits = state_ += 0x9e3779b97f4a7c15;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

double KeyedRandom::Uniform(double low, double high) {
  return low + (high - low) * (static_cast<double>(Next() >> 11) * 0x1p-53);
}

double KeyedRandom::Normal() {
  const double radius = std::sqrt(-2 * std::log(1 - Uniform()));
  return radius * std::cos(Uniform(0, 2 * std::numbers::pi));
}

void KeyedRandom::Shuffle(std::span<int64_t> items) {
  for (int64_t left = std::ssize(items); left > 1; --left) std::swap(items[left - 1], items[Below(left)]);
}

// One of the members is set.
struct Frame::Source {
  Tensor values;
  Function function;
  std::function<std::vector<Tensor>(Row&)> tuple;
  size_t fields = 1;
};

Frame::Frame(int64_t rows, Location where) : size_(rows) {
  if (rows < 0) throw Error(absl::StrCat("frame: there cannot be ", rows, " rows"), where);
}

Frame::Frame(const Examples& examples, Location where) : size_(examples.x.size(0, where)) {
  *this = With("x", examples.x, where);
  if (examples.y.defined()) *this = With("y", examples.y, where);
}

std::vector<std::string> Frame::names() const {
  std::vector<std::string> names;
  std::map<std::string_view, bool> seen;
  for (const Column& column : columns_) {
    if (!std::exchange(seen[column.name], true)) names.push_back(column.name);
  }
  return names;
}

int Frame::Find(std::string_view name, int visible) const {
  for (int i = visible - 1; i >= 0; --i) {
    if (columns_[i].name == name) return i;
  }
  std::vector<std::string_view> valid;
  for (int i = 0; i < visible; ++i) valid.push_back(columns_[i].name);
  Fail(absl::StrCat("frame: there is no column ", Quoted(name), Suggestion(name, valid)));
}

void Frame::Require(std::string_view name, Location where) const { FindStored(name, where); }

Frame::Stored Frame::FindStored(std::string_view name, Location where) const {
  const CallSite site(where);
  const Column& column = columns_[Find(name, std::ssize(columns_))];
  return {column.source->values, column.rows ? column.rows->data() : nullptr};
}

Frame Frame::With(std::string name, const Tensor& values, Location where) const& {
  return Frame(*this).With(std::move(name), values, where);
}

Frame Frame::With(std::string name, const Tensor& values, Location where) && {
  const CallSite site(where);
  if (values.rank() == 0 || values.size(0) != size_) {
    Fail(absl::StrCat("frame: it has ", size_, " rows, but the column ", Quoted(name), " has the shape ",
                      ToString(values.shape())));
  }
  // Rows may lie any distance apart, so that windows and constants take no memory.
  const bool usable = values.device() == Device::Cpu() && size_ > 0 && values.layout().Select(0, 0).is_contiguous();
  const Tensor stored = usable ? values.Detach() : data::OnHost(values);
  columns_.push_back({std::move(name), std::make_shared<Source>(Source{.values = stored})});
  return std::move(*this);
}

Frame Frame::Derive(std::string name, Function function) const& {
  return Frame(*this).Derive(std::move(name), std::move(function));
}

Frame Frame::Derive(std::string name, Function function) && {
  columns_.push_back({std::move(name), std::make_shared<Source>(Source{.function = std::move(function)})});
  return std::move(*this);
}

Frame Frame::DeriveTuple(std::vector<std::string> names, std::function<std::vector<Tensor>(Row&)> function) const {
  const auto source = std::make_shared<Source>(Source{.tuple = std::move(function), .fields = names.size()});
  Frame result = *this;
  for (int field = 0; field < std::ssize(names); ++field) {
    result.columns_.push_back({std::move(names[field]), source, field});
  }
  return result;
}

Frame Frame::Map(const std::string& name, std::function<Tensor(const Tensor&)> function, Location where) const {
  Require(name, where);
  return Derive(name, [name, function = std::move(function)](Row& row) { return function(row[name]); });
}

Frame Frame::Constant(std::string name, Number value, DType dtype) const {
  return With(std::move(name), FromValues({value}, {1}, {dtype, Device::Cpu()}).Expand({size_}));
}

Frame Frame::Scratch(std::string name, const Dims& shape, DType dtype) const {
  return Derive(std::move(name), [=](Row& /*row*/) { return Zeros(shape, {dtype, Device::Cpu()}); });
}

Frame Frame::OneHot(std::string name, const std::string& labels, int64_t classes, Location where) const {
  Require(labels, where);
  return Derive(std::move(name), [=](Row& row) {
    const int64_t label = WholeCell(row, labels, classes - 1);
    std::vector<float> hot(classes);
    hot[label] = 1;
    return FromData(hot, {classes}, Device::Cpu());
  });
}

Frame Frame::Lengths(std::string name, const std::string& sequences, Location where) const {
  Require(sequences, where);
  return Derive(std::move(name),
                [=](Row& row) { return FromValues({row[sequences].size(0)}, {}, {kInt64, Device::Cpu()}); });
}

Frame Frame::Truncate(const std::string& name, const std::string& lengths, Location where) const {
  Require(name, where);
  Require(lengths, where);
  return Derive(name, [=](Row& row) { return row[name].Narrow(0, 0, WholeCell(row, lengths, row[name].size(0))); });
}

Frame Frame::Select(std::vector<int64_t> rows, Location where) const {
  for (const int64_t row : rows) {
    if (row < 0 || row >= size_) throw Error(absl::StrCat("frame: there is no row ", row, " among ", size_), where);
  }
  using Rows = std::vector<int64_t>;
  Frame result = *this;
  result.size_ = std::ssize(rows);
  const auto chosen = std::make_shared<const Rows>(std::move(rows));
  // Columns that shared their rows go on doing so.
  std::map<const Rows*, std::shared_ptr<const Rows>> composed = {{nullptr, chosen}};
  for (Column& column : result.columns_) {
    std::shared_ptr<const Rows>& now = composed[column.rows.get()];
    if (now == nullptr) {
      Rows inner = *chosen;
      for (int64_t& row : inner) row = (*column.rows)[row];
      now = std::make_shared<const Rows>(std::move(inner));
    }
    column.rows = now;
  }
  return result;
}

Frame Frame::Slice(int64_t begin, int64_t end, Location where) const {
  if (begin < 0 || begin > end || end > size_) {
    throw Error(absl::StrCat("frame: there are no rows from ", begin, " to ", end, " among ", size_), where);
  }
  return Select(Range(begin, end));
}

Frame Frame::Filter(const std::function<bool(Row&)>& keep) const {
  std::vector<int64_t> kept;
  for (int64_t i = 0; i < size_; ++i) {
    if (Row row = At(i); keep(row)) kept.push_back(i);
  }
  return Select(std::move(kept));
}

Frame Frame::Shuffle(uint64_t seed) const {
  std::vector<int64_t> rows = Range(0, size_);
  KeyedRandom(seed).Shuffle(rows);
  return Select(std::move(rows));
}

std::pair<Frame, Frame> Frame::Split(double share, Location where) const {
  if (!(share >= 0 && share <= 1)) throw Error(absl::StrCat("frame: a share is from 0 to 1, not ", share), where);
  const int64_t first = std::llround(share * static_cast<double>(size_));
  return {Slice(0, first), Slice(first, size_)};
}

Frame::Function Frame::OfGroups(int64_t length, int64_t stride, std::function<Tensor(std::span<Row>)> function) const {
  return [frame = *this, length, stride, function = std::move(function)](Row& group) {
    const int64_t first = group.index() * stride;
    std::vector<Row> rows;
    // The draws are the group's, but not the column's, so that all columns see the same rows.
    const KeyedRandom random = group.random_.Fork(group.index());
    for (int64_t i = 0; i < std::min(length, frame.size_ - first); ++i) rows.push_back(frame.At(first + i, random));
    return function(rows);
  };
}

Frame Frame::Windows(int64_t length, int64_t stride, Location where) const {
  const CallSite site(where);
  if (length < 1 || stride < 1 || length > size_) {
    Fail(absl::StrCat("frame: ", size_, " rows have no windows of length ", length, " and stride ", stride));
  }
  stride = std::min(stride, size_);
  Frame result((size_ - length) / stride + 1);
  for (const std::string& name : names()) {
    const auto [values, rows] = FindStored(name);
    if (values.defined() && rows == nullptr && values.layout().is_contiguous()) {
      Layout layout = Layout::Contiguous(values.shape());
      layout.offset = values.layout().offset;
      layout.shape[0] = length;
      layout.shape.insert(0, result.size_);
      layout.strides.insert(0, stride * layout.strides[0]);
      result = std::move(result).With(name, values.AsStrided(layout));
    } else {
      const auto stack = [name](std::span<Row> window) { return StackCells(window, name); };
      result = std::move(result).Derive(name, OfGroups(length, stride, stack));
    }
  }
  return result;
}

Frame Frame::Reduce(std::string name, int64_t count, std::function<Tensor(std::span<Row>)> function,
                    Location where) const {
  if (count < 1) throw Error(absl::StrCat("frame: a group cannot have ", count, " rows"), where);
  const int64_t groups = size_ == 0 ? 0 : (size_ - 1) / count + 1;
  return Frame(groups).Derive(std::move(name), OfGroups(count, count, std::move(function)));
}

Frame::Row Frame::At(int64_t row, KeyedRandom random, Location where) const {
  if (row < 0 || row >= size_) throw Error(absl::StrCat("frame: there is no row ", row, " among ", size_), where);
  return {*this, row, random};
}

Tensor Frame::Collect(std::string_view name, Location where) const {
  const CallSite site(where);
  const auto [values, rows] = FindStored(name);
  if (values.defined() && (rows == nullptr || size_ == 0)) return values.Narrow(0, 0, size_);
  if (size_ == 0) Fail(absl::StrCat("frame: with no rows, the column ", Quoted(name), " has no shape"));
  std::vector<Tensor> cells;
  for (int64_t row = 0; row < size_; ++row) cells.push_back(At(row)[name]);
  data::Block block;
  block.Stack(cells, name);
  return data::Adopt(std::move(block.bytes), data::Batched(size_, block.cell_shape), block.dtype);
}

Frame::Row::Row(const Frame& frame, int64_t row, KeyedRandom random)
    : frame_(&frame), row_(row), random_(random), deriving_(std::ssize(frame.columns_)), cells_(deriving_) {}

int64_t Frame::Row::index() const {
  if (deriving_ == std::ssize(cells_)) return row_;
  const auto& rows = frame_->columns_[deriving_].rows;
  return rows ? (*rows)[row_] : row_;
}

KeyedRandom Frame::Row::random() const { return random_.Fork(index()).Fork(deriving_); }

Tensor Frame::Row::operator[](std::string_view name) {
  const int position = frame_->Find(name, deriving_);
  Tensor& cell = cells_[position];
  if (cell.defined()) return cell;
  const Column& column = frame_->columns_[position];
  const Source& source = *column.source;
  const absl::Cleanup restore = [this, outer = std::exchange(deriving_, position - column.field)] {
    deriving_ = outer;
  };
  if (source.values.defined()) return cell = source.values[index()];

  const UserCode user_code;
  const OnDevice on_cpu(Device::Cpu());
  if (source.function) {
    cell = source.function(*this);
  } else {
    std::vector<Tensor> fields = source.tuple(*this);
    if (fields.size() != source.fields) {
      Fail(absl::StrCat("frame: the tuple with ", Quoted(name), " has ", source.fields,
                        " names, but its function gave ", fields.size(), " cells"));
    }
    std::ranges::move(fields, cells_.begin() + deriving_);
  }
  if (!cell.defined()) Fail(absl::StrCat("frame: the function of ", Quoted(name), " gave no tensor for row ", index()));
  return cell;
}

Tensor TextCell(std::string_view text) {
  return FromBytes(std::as_bytes(std::span(text)), {std::ssize(text)}, {kUInt8, Device::Cpu()});
}

std::string CellText(const Tensor& cell, Location where) {
  const CallSite site(where);
  if (cell.dtype() != kUInt8 || cell.rank() != 1)
    Fail("text is u8[bytes], not " + ToString(cell.dtype(), cell.shape()));
  return std::string(data::AsText(data::BytesOf(data::OnHost(cell))));
}

Tensor PaddingMask(const Tensor& lengths, int64_t length, Location where) {
  const CallSite site(where);
  return Arange(length, {.device = lengths.device()}) < lengths.Unsqueeze(-1);
}

Tensor AttentionMask(const Tensor& lengths, int64_t length, Location where) {
  const CallSite site(where);
  const Tensor positions = Arange(length, {.device = lengths.device()});
  return Maximum(positions.Unsqueeze(1), positions) < lengths.Unsqueeze(-1).Unsqueeze(-1);
}

}  // namespace nnc
