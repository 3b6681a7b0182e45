#include "viz/record/recording.h"

#include <algorithm>
#include <array>
#include <map>
#include <mutex>
#include <span>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "models/io/file.h"
#include "viz/record/index.h"
#include "viz/record/wire.h"

namespace nnc::record {
namespace {

using wire::FailCorrupt;
using wire::kHeaderBytes;

// Reads ahead, so that small records in a row cost one call of the system.
class BufferedFile {
 public:
  explicit BufferedFile(const std::string& path) : file_(path) {}

  int64_t size() const { return file_.size(); }

  // Fewer bytes at the end of the file. They last until the next call.
  std::string_view View(int64_t offset, int64_t size) {
    size = std::min(size, file_.size() - offset);
    if (offset < begin_ || offset + size > begin_ + std::ssize(buffer_)) {
      if (buffer_.size() > kKeptBytes) std::string().swap(buffer_);
      begin_ = kNowhere;
      buffer_.resize(std::min(std::max(size, kAheadBytes), file_.size() - offset));
      file_.ReadAt(offset, std::as_writable_bytes(std::span(buffer_)));
      begin_ = offset;
    }
    return std::string_view(buffer_).substr(offset - begin_, size);
  }

  // Checked against its checksums, or empty if the file ends before it does.
  std::string_view FrameAt(int64_t offset) {
    if (offset < wire::kPreambleBytes || offset > size() - kHeaderBytes) return {};
    const int64_t bytes = wire::FrameBytes(View(offset, kHeaderBytes), kMaxRecordBytes);
    if (bytes > size() - offset) return {};
    const std::string_view frame = View(offset, bytes);
    wire::CheckPayload(frame);
    return frame;
  }

  // A power cut can leave a file that has grown, but whose last blocks were never written.
  bool HasOnlyZerosFrom(int64_t offset) {
    for (; offset < size(); offset += kAheadBytes) {
      if (View(offset, kAheadBytes).find_first_not_of('\0') != std::string_view::npos) return false;
    }
    return true;
  }

 private:
  static constexpr int64_t kAheadBytes = 64 << 10;
  static constexpr size_t kKeptBytes = 4 << 20;
  static constexpr int64_t kNowhere = kNoSizeLimit;

  io::InputFile file_;
  std::string buffer_;
  int64_t begin_ = kNowhere;
};

}  // namespace

class Recording::Impl {
 public:
  Impl(const std::filesystem::path& path, int64_t checked_bytes) : path_(path), file_(path_) {
    InFile(0, [&] { wire::CheckPreamble(file_.View(0, wire::kPreambleBytes)); });
    if (file_.size() <= checked_bytes || !LoadIndex()) Scan();
    const std::deque<Entry>& infos = index[KindOf<RunInfo>()];
    if (infos.empty()) io::FailInFile(path_, "the recording is cut off before its first record");
    for (const Entry& program : index[KindOf<Program>()]) {
      InFile(program.offset, [&] {
        if (!programs_.emplace(program.key, program).second) FailCorrupt("two programs have one id");
      });
    }
    info = std::get<RunInfo>(Read(KindOf<RunInfo>(), infos.front()));
  }

  int64_t bytes() const { return file_.size(); }

  Record Read(int kind, const Entry& entry) {
    Record record;
    InFile(entry.offset, [&] {
      std::unique_lock lock(mutex_);
      const std::string frame(file_.FrameAt(entry.offset));
      lock.unlock();
      if (frame.empty() || wire::KindOfFrame(frame) != kind || wire::KeyOfFrame(frame) != entry.key) {
        FailCorrupt("the index does not match the file");
      }
      record = wire::DecodeRecord(frame);
    });
    const Bounds* bounds = kind == KindOf<Program>() ? nullptr : BoundsFor(record, entry.offset);
    InFile(entry.offset, [&] { Validate(record, bounds); });
    if (const auto* program = std::get_if<Program>(&record)) {
      const std::scoped_lock lock(mutex_);
      bounds_.try_emplace(program->id, *program);
    }
    return record;
  }

  const Entry& EntryOfProgram(int id) const {
    const auto program = programs_.find(id);
    if (program == programs_.end()) io::FailInFile(path_, absl::StrCat("the recording has no program ", id));
    return program->second;
  }

  wire::Index index;
  RunInfo info;
  bool is_complete = false;

 private:
  // Errors of `read` get the file's name, and the place unless that is the start.
  void InFile(const int64_t& offset, const auto& read) const {
    try {
      read();
    } catch (const Error& error) {
      if (error.cause().starts_with(path_ + ": ")) throw;
      io::FailInFile(path_, absl::StrCat(error.cause(), offset == 0 ? "" : absl::StrCat(", at byte ", offset)));
    }
  }

  bool LoadIndex() {
    int64_t offset = file_.size() - wire::kEndBytes;
    if (offset < wire::kPreambleBytes) return false;
    InFile(offset, [&] {
      const std::optional<int64_t> last = wire::LastIndexPart(file_.View(offset, wire::kEndBytes));
      is_complete = last.has_value();
      for (offset = last.value_or(0); offset != 0;) {
        const std::string_view part = file_.FrameAt(offset);
        if (part.empty()) FailCorrupt("the index lies outside the file");
        offset = wire::PrependIndexPart(part, offset, index);
      }
    });
    return is_complete;
  }

  void Scan() {
    int64_t offset = wire::kPreambleBytes;
    InFile(offset, [&] {
      while (offset < file_.size()) {
        if (is_complete) FailCorrupt("bytes follow the end of the recording");
        const std::string_view header = file_.View(offset, kHeaderBytes);
        if (header.find_first_not_of('\0') == std::string_view::npos && file_.HasOnlyZerosFrom(offset)) return;
        const std::string_view frame = file_.FrameAt(offset);
        if (frame.empty()) return;
        const int kind = wire::KindOfFrame(frame);
        if (offset == wire::kPreambleBytes && kind != KindOf<RunInfo>())
          FailCorrupt("they do not start with a RunInfo");
        if (kind < wire::kRecordKinds) {
          index[kind].push_back({wire::KeyOfFrame(frame), offset});
        } else if (kind != wire::kIndexKind && kind != wire::kEndKind) {
          FailCorrupt(absl::StrCat("a record of kind ", kind, " has no place here"));
        }
        is_complete = kind == wire::kEndKind;
        offset += std::ssize(frame);
      }
    });
  }

  // Null unless its program comes before it.
  const Bounds* BoundsFor(const Record& record, int64_t offset) {
    const Entry* program = nullptr;
    if (const std::optional<int> id = ProgramOf(record)) {
      const auto found = programs_.find(*id);
      if (found != programs_.end() && found->second.offset < offset) program = &found->second;
    } else if (std::holds_alternative<InputBytes>(record)) {
      const std::deque<Entry>& programs = index[KindOf<Program>()];
      const auto next = std::ranges::lower_bound(programs, offset, {}, &Entry::offset);
      if (next != programs.begin()) program = &next[-1];
    }
    if (program == nullptr) return nullptr;
    std::unique_lock lock(mutex_);
    if (!bounds_.contains(program->key)) {
      lock.unlock();
      Read(KindOf<Program>(), *program);
      lock.lock();
    }
    return &bounds_.at(program->key);
  }

  const std::string path_;
  std::map<int64_t, Entry> programs_;
  // It guards the members below it.
  std::mutex mutex_;
  BufferedFile file_;
  std::map<int64_t, Bounds> bounds_;
};

Recording::Recording(const std::filesystem::path& path, int64_t checked_bytes)
    : impl_(std::make_unique<Impl>(path, checked_bytes)) {}
Recording::~Recording() = default;

const RunInfo& Recording::info() const { return impl_->info; }
bool Recording::is_complete() const { return impl_->is_complete; }
int64_t Recording::bytes() const { return impl_->bytes(); }
const std::deque<Entry>& Recording::EntriesOfKind(int kind) const { return impl_->index.at(kind); }
Record Recording::ReadOfKind(int kind, const Entry& entry) const { return impl_->Read(kind, entry); }
Program Recording::ReadProgram(int id) const { return Read<Program>(impl_->EntryOfProgram(id)); }

void Recording::ForEach(const std::function<void(Record)>& visit) const {
  std::array<std::ranges::subrange<std::deque<Entry>::const_iterator>, wire::kRecordKinds> rest;
  std::ranges::copy(std::as_const(impl_->index), rest.begin());
  const auto next_offset = [](const auto& entries) { return entries.empty() ? kNoSizeLimit : entries.front().offset; };
  while (true) {
    auto* first = std::ranges::min_element(rest, {}, next_offset);
    if (first->empty()) return;
    visit(ReadOfKind(first - rest.data(), first->front()));
    first->advance(1);
  }
}

bool IsRecording(const std::filesystem::path& path) {
  try {
    return BufferedFile(path).View(0, wire::kMark.size()) == wire::kMark;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace nnc::record
