#include "viz/record/encoding.h"

#include <algorithm>
#include <array>
#include <type_traits>
#include <utility>

#include "absl/strings/str_cat.h"
#include "viz/record/fields.h"
#include "viz/record/wire.h"

namespace nnc::record {
namespace {

using wire::FailCorrupt;

// Of lists in lists, which only a Kernel's body could take further.
constexpr int kMaxNesting = 8;

// It wraps where Layout::Contiguous would fail, since shapes are validated later.
Dims RowMajorStrides(const Dims& shape) {
  Dims strides = shape;
  uint64_t stride = 1;
  for (int axis = shape.size() - 1; axis >= 0; --axis) {
    strides[axis] = static_cast<int64_t>(stride);
    stride *= std::max<int64_t>(shape[axis], 1);
  }
  return strides;
}

// Both directions count alike, so that whatever can be written can be read.
class MemoryBudget {
 public:
  void Take(int64_t bytes) {
    left_ -= bytes;
    if (left_ < 0) Fail(absl::StrCat("a record needs more than ", kMaxDecodedBytes, " bytes of memory"));
  }

 private:
  int64_t left_ = kMaxDecodedBytes;
};

class FieldWriter {
 public:
  void operator()(const auto&... fields) { (Put(fields), ...); }
  Frame Finish(int kind, int64_t max_bytes) && { return std::move(writer_).Finish(kind, max_bytes); }

 private:
  template <typename T>
  void Put(const T& field) {
    if constexpr (std::is_enum_v<T> || std::is_same_v<T, bool>) {
      writer_.Byte(static_cast<uint8_t>(field));
    } else if constexpr (std::is_integral_v<T>) {
      writer_.Integer(field);
    } else {
      wire::Fields(*this, field);
    }
  }
  void Put(double number) { writer_.Double(number); }
  void Put(const std::string& text) {
    Put(std::ssize(text));
    writer_.Bytes(text);
  }
  void Put(const Number& number) {
    Put(number.dtype());
    IsFloat(number.dtype()) ? Put(number.AsDouble()) : Put(number.bits());
  }
  void Put(const Dims& dims) {
    Put(dims.size());
    for (const int64_t size : dims) Put(size);
  }
  void Put(const Layout& layout) {
    const bool is_plain = layout.offset == 0 && layout.strides == RowMajorStrides(layout.shape);
    (*this)(layout.shape, is_plain);
    if (!is_plain) (*this)(layout.strides, layout.offset);
  }
  template <typename T>
  void Put(const std::optional<T>& optional) {
    Put(optional.has_value());
    if (optional) Put(*optional);
  }
  template <typename T>
  void Put(const std::vector<T>& list) {
    budget_.Take(list.size() * sizeof(T));
    Put(std::ssize(list));
    for (const T& item : list) Put(item);
  }

  wire::Writer writer_;
  MemoryBudget budget_;
};

class FieldReader {
 public:
  explicit FieldReader(std::string_view frame) : reader_(frame) {}

  void operator()(auto&... fields) { (Get(fields), ...); }
  void Finish() const {
    if (reader_.remaining() > 0) FailCorrupt("bytes follow a record's last field");
  }

 private:
  uint8_t ByteUpTo(int last) {
    const uint8_t byte = reader_.Byte();
    if (byte > last) FailCorrupt("a choice is out of range");
    return byte;
  }
  // Each item takes at least a byte.
  int64_t Count() {
    const int64_t count = reader_.Integer();
    if (count < 0 || count > reader_.remaining()) FailCorrupt("a list is longer than its record");
    return count;
  }

  template <typename T>
  void Get(T& field) {
    if constexpr (std::is_enum_v<T>) {
      field = static_cast<T>(ByteUpTo(static_cast<int>(wire::LastOf(T()))));
    } else if constexpr (std::is_integral_v<T>) {
      const int64_t integer = reader_.Integer();
      if (!std::in_range<T>(integer)) FailCorrupt("an integer is out of range");
      field = static_cast<T>(integer);
    } else {
      wire::Fields(*this, field);
    }
  }
  void Get(bool& flag) { flag = ByteUpTo(1) != 0; }
  void Get(double& number) { number = reader_.Double(); }
  void Get(std::string& text) { text = reader_.Bytes(Count()); }
  void Get(Number& number) {
    DType dtype = kBool;
    Get(dtype);
    number = IsFloat(dtype) ? Number(reader_.Double()) : Number(reader_.Integer());
    if (number.dtype() != dtype) number = number.To(dtype);
  }
  void Get(Dims& dims) {
    const int64_t rank = Count();
    if (rank > kMaxRank) FailCorrupt("a shape has too many axes");
    for (int axis = 0; axis < rank; ++axis) dims.push_back(reader_.Integer());
  }
  void Get(Layout& layout) {
    bool is_plain = false;
    (*this)(layout.shape, is_plain);
    if (is_plain) {
      layout.strides = RowMajorStrides(layout.shape);
    } else {
      (*this)(layout.strides, layout.offset);
    }
  }
  template <typename T>
  void Get(std::optional<T>& optional) {
    if (ByteUpTo(1) != 0) Get(optional.emplace());
  }
  template <typename T>
  void Get(std::vector<T>& list) {
    const int64_t count = Count();
    budget_.Take(count * sizeof(T));
    if (++nesting_ > kMaxNesting) FailCorrupt("lists are nested too deeply");
    // A false count touches no more memory than the items that are really there.
    list.reserve(count);
    for (int64_t i = 0; i < count; ++i) Get(list.emplace_back());
    --nesting_;
  }

  wire::Reader reader_;
  MemoryBudget budget_;
  int nesting_ = 0;
};

template <typename T>
Frame EncodeAs(const T& message, int kind = KindOf<T>(), int64_t max_bytes = kMaxRecordBytes) {
  FieldWriter writer;
  writer(message);
  return std::move(writer).Finish(kind, max_bytes);
}

template <typename Variant, size_t... kIndex>
Variant DecodeAs(std::string_view frame, int first_kind, std::index_sequence<kIndex...> /*alternatives*/) {
  const int kind = wire::KindOfFrame(frame);
  Variant message;
  FieldReader reader(frame);
  if (!((kind == first_kind + static_cast<int>(kIndex) && (reader(message.template emplace<kIndex>()), true)) || ...)) {
    FailCorrupt(absl::StrCat("a record of kind ", kind, " has no place here"));
  }
  reader.Finish();
  return message;
}

}  // namespace

Frame Encode(const Record& record) {
  return std::visit([](const auto& message) { return EncodeAs(message); }, record);
}
Frame Encode(const Program& program) { return EncodeAs(program); }
Frame Encode(const Explanation& explanation) { return EncodeAs(explanation); }
Frame Encode(const Samples& samples) { return EncodeAs(samples); }

Frame EncodeRequest(const Request& request) {
  const int kind = wire::kFirstRequestKind + static_cast<int>(request.index());
  return std::visit([&](const auto& message) { return EncodeAs(message, kind, kMaxRequestBytes); }, request);
}

Record wire::DecodeRecord(std::string_view frame) {
  return DecodeAs<Record>(frame, 0, std::make_index_sequence<kRecordKinds>());
}

void Decoder::Feed(std::string_view bytes) {
  if (2 * position_ >= bytes_.size()) bytes_ = bytes_.substr(std::exchange(position_, 0));
  bytes_.append(bytes);
}

std::optional<std::string_view> Decoder::NextFrame(int64_t max_bytes) {
  std::string_view rest = std::string_view(bytes_).substr(position_);
  if (!has_read_preamble_) {
    wire::CheckPreamble(rest);
    if (rest.size() < wire::kPreambleBytes) return std::nullopt;
    has_read_preamble_ = true;
    position_ += wire::kPreambleBytes;
    rest.remove_prefix(wire::kPreambleBytes);
  }
  if (rest.size() < wire::kHeaderBytes) return std::nullopt;
  const int64_t size = wire::FrameBytes(rest, max_bytes);
  if (std::ssize(rest) < size) return std::nullopt;
  wire::CheckPayload(rest.substr(0, size));
  position_ += size;
  return rest.substr(0, size);
}

std::optional<Record> Decoder::NextRecord() {
  const auto is_of_file = [](int kind) { return kind == wire::kIndexKind || kind == wire::kEndKind; };
  std::optional<std::string_view> frame;
  do {
    frame = NextFrame(kMaxRecordBytes);
  } while (frame && is_of_file(wire::KindOfFrame(*frame)));
  if (!frame) return std::nullopt;

  Record record = wire::DecodeRecord(*frame);
  if (!has_read_run_info_ && !std::holds_alternative<RunInfo>(record)) FailCorrupt("they do not start with a RunInfo");
  has_read_run_info_ = true;
  const int id = ProgramOf(record).value_or(last_program_);
  const auto known = programs_.find(id);
  Validate(record, known == programs_.end() ? nullptr : &known->second);
  if (const auto* program = std::get_if<Program>(&record)) {
    const Bounds bounds(*program);
    if (programs_.emplace(id, bounds).first->second != bounds) FailCorrupt(absl::StrCat("two programs have id ", id));
    last_program_ = id;
  }
  return record;
}

std::optional<Request> Decoder::NextRequest() {
  const std::optional<std::string_view> frame = NextFrame(kMaxRequestBytes);
  if (!frame) return std::nullopt;
  auto request =
      DecodeAs<Request>(*frame, wire::kFirstRequestKind, std::make_index_sequence<std::variant_size_v<Request>>());
  Validate(request);
  return request;
}

}  // namespace nnc::record
