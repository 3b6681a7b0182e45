#include "viz/record/index.h"

#include <ranges>
#include <utility>
#include <vector>

namespace nnc::record::wire {

// A part holds the offset of the part before it. Then for each frame come its kind, its size, and how far its key is
// from the last, which may wrap.
void IndexWriter::Add(std::string_view frame) {
  const int64_t key = KeyOfFrame(frame);
  part_.Byte(KindOfFrame(frame));
  part_.Integer(std::ssize(frame));
  part_.Integer(static_cast<int64_t>(static_cast<uint64_t>(key) - std::exchange(last_key_, key)));
}

Frame IndexWriter::TakePart(int64_t offset) {
  Frame part = std::exchange(part_, {}).Finish(kIndexKind, kMaxRecordBytes);
  part_.Integer(offset);
  last_part_ = offset;
  last_key_ = 0;
  return part;
}

Frame IndexWriter::End() const {
  std::string offset;
  AppendFixed(offset, last_part_, kEndBytes - kHeaderBytes);
  Writer writer;
  writer.Bytes(offset);
  return std::move(writer).Finish(kEndKind, kMaxRecordBytes);
}

std::optional<int64_t> LastIndexPart(std::string_view end) {
  if (KindOfFrame(end) != kEndKind || !HasValidHeader(end)) return std::nullopt;
  CheckPayload(end);
  return static_cast<int64_t>(LoadFixed(end.substr(kHeaderBytes)));
}

int64_t PrependIndexPart(std::string_view frame, int64_t offset, Index& index) {
  struct Item {
    int kind;
    int64_t size;
    int64_t key;
  };

  if (KindOfFrame(frame) != kIndexKind) FailCorrupt("the index is not where the file says");
  Reader reader(frame);
  const int64_t previous = reader.Integer();
  if (previous < 0 || previous >= offset) FailCorrupt("the parts of the index are out of order");
  std::vector<Item> items;
  for (uint64_t key = 0; reader.remaining() > 0;) {
    items.push_back({reader.Byte(), reader.Integer(), static_cast<int64_t>(key += reader.Integer())});
  }
  for (const auto& [kind, size, key] : items | std::views::reverse) {
    if (kind >= kRecordKinds || size < kHeaderBytes || size >= offset - previous) {
      FailCorrupt("the index does not match the file");
    }
    index[kind].push_front({key, offset -= size});
  }
  return previous;
}

}  // namespace nnc::record::wire
