#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>
#include <list>
#include <optional>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "models/io/file.h"
#include "viz/record/descriptor.h"
#include "viz/record/index.h"
#include "viz/record/recording.h"
#include "viz/record/wire.h"

namespace nnc::record {
namespace {

constexpr int64_t kBufferBytes = 64 << 10;
// Enough for two each of Progress and Status, and the end of the file.
constexpr int64_t kClosingBytes = 256;
constexpr int64_t kMaxWaitingBytes = 64 << 20;

// Frames, one after another, and their index.
class FrameFile {
 public:
  FrameFile(std::filesystem::path path, bool overwrite) : path_(std::move(path)), buffer_(Preamble()) {
    std::error_code ignored;
    if (overwrite && is_regular_file(path_, ignored) && unlink(path_.c_str()) != 0) FailTo("replace it", path_);
    file_ = Descriptor(open(path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR));
    if (!file_ && errno == EEXIST) {
      io::FailInFile(path_.native(),
                     overwrite ? "not a regular file" : "already exists; remove it, or choose another name");
    }
    if (!file_) FailTo("write", path_);
  }

  // With the index that it has yet to get.
  int64_t bytes() const { return is_open() ? end() + index_.bytes() : written_; }
  bool is_open() const { return static_cast<bool>(file_); }
  bool is_empty() const { return end() == wire::kPreambleBytes; }

  void Append(std::string_view frame) {
    index_.Add(frame);
    Put(frame);
    if (index_.is_full()) Put(index_.TakePart(end()).bytes);
  }

  void Flush() {
    Write(buffer_);
    buffer_.clear();
  }

  void Close() {
    if (is_empty()) {
      // It would never open, and would stand in the way of the next attempt.
      unlink(path_.c_str());
    } else {
      Put(index_.TakePart(end()).bytes);
      Put(index_.End().bytes);
      Flush();
    }
    file_ = {};
  }

 private:
  int64_t end() const { return written_ + std::ssize(buffer_); }

  void Put(std::string_view frame) {
    if (std::ssize(buffer_) + std::ssize(frame) > kBufferBytes) Flush();
    if (std::ssize(frame) > kBufferBytes) return Write(frame);
    buffer_.append(frame);
  }

  void Write(std::string_view bytes) {
    while (!bytes.empty()) {
      const ssize_t count = TEMP_FAILURE_RETRY(write(file_.get(), bytes.data(), bytes.size()));
      if (count < 0) {
        // More bytes after half a frame would turn a file that is cut off into a corrupt one.
        const Descriptor closing = std::move(file_);
        FailTo("write", path_);
      }
      bytes.remove_prefix(count);
      written_ += count;
    }
  }

  std::filesystem::path path_;
  Descriptor file_;
  std::string buffer_;
  int64_t written_ = 0;
  wire::IndexWriter index_;
};

// Programs that are written only if a record that is kept names them. Those longest out of use are forgotten.
class WaitingPrograms {
 public:
  void Add(int id, std::string_view frame) {
    if (Find(id) != nullptr) return;
    places_[id] = programs_.emplace(programs_.end(), id, frame);
    bytes_ += std::ssize(frame);
    while (bytes_ > kMaxWaitingBytes && programs_.size() > 1) Remove(programs_.front().first);
  }

  const std::string* Find(int id) {
    const auto place = places_.find(id);
    if (place == places_.end()) return nullptr;
    programs_.splice(programs_.end(), programs_, place->second);
    return &place->second->second;
  }

  void Remove(int id) {
    const auto place = places_.extract(id).mapped();
    bytes_ -= std::ssize(place->second);
    programs_.erase(place);
  }

 private:
  using List = std::list<std::pair<int, std::string>>;

  List programs_;
  absl::flat_hash_map<int, List::iterator> places_;
  int64_t bytes_ = 0;
};

// Keeps all of a step's records of one kind, or none.
class Sieve {
 public:
  bool Keeps(int64_t step, int64_t stride) {
    if (std::exchange(step_, step) == step) return keeps_;
    keeps_ = ++steps_since_kept_ >= stride;
    if (keeps_) steps_since_kept_ = 0;
    return keeps_;
  }

 private:
  int64_t step_ = -1;
  int64_t steps_since_kept_ = 0;
  bool keeps_ = false;
};

int ProgramOfFrame(std::string_view frame) {
  wire::Reader reader(frame);
  const int kind = wire::KindOfFrame(frame);
  if (kind != KindOf<Explanation>() && kind != KindOf<GeneratedSource>()) reader.Integer();
  return static_cast<int>(reader.Integer());
}

}  // namespace

// Decides what fits.
class RecordingWriter::Impl {
 public:
  Impl(const std::filesystem::path& path, const RecordingOptions& options)
      : file_(path, options.overwrite),
        thin_from_(options.max_bytes / 4 * 3),
        ordinary_limit_(options.max_bytes - options.max_bytes / 16),
        limit_(options.max_bytes - kClosingBytes) {}

  void Append(std::string_view frame) {
    if (!file_.is_open()) return;
    const int kind = wire::KindOfFrame(frame);
    const int64_t key = wire::KeyOfFrame(frame);
    NNC_CHECK(kind < wire::kRecordKinds && (kind == KindOf<RunInfo>() || !file_.is_empty()));
    switch (kind) {
      case KindOf<RunInfo>():
        if (file_.is_empty()) file_.Append(frame);
        return file_.Flush();
      case KindOf<Status>():
        return AppendStatus(std::get<Status>(wire::DecodeRecord(frame)));
      case KindOf<Program>():
        return AppendProgram(static_cast<int>(key), frame);
      case KindOf<Problem>():
        return AppendProblem(key, frame);
      case KindOf<InputBytes>():
        input_bytes_ += std::ssize(frame);
        return file_.Append(frame);
      case KindOf<Progress>():
        return AppendProgress(key, frame);
      case KindOf<Explanation>():
      case KindOf<GeneratedSource>():
        Keep(written_programs_.contains(key), frame, ordinary_limit_);
        return;
      default:
        key == problem_step_ ? Keep(true, frame, limit_) : Keep(Passes(kind, key), frame, ordinary_limit_);
    }
  }

  void Flush() {
    if (file_.is_open()) file_.Flush();
  }

  void Close() {
    // A child that was forked must leave the file to its parent.
    if (!file_.is_open() || getpid() != process_) return;
    WriteLastProgress();
    if (!is_status_written_ || thinned_ != reported_thinned_) WriteStatus();
    file_.Close();
  }

  int64_t bytes() const { return file_.bytes(); }
  int64_t thinned() const { return thinned_; }
  bool is_too_small() const { return thinned_ > 0 && written_programs_.empty(); }

 private:
  int64_t used() const { return file_.bytes() - input_bytes_; }
  bool Fits(int64_t bytes, int64_t limit) const { return used() + bytes + wire::kMaxIndexBytesPerFrame <= limit; }

  // Each time that the room halves, a quarter as many steps pass, so each half lasts twice as long as the one before.
  bool Passes(int kind, int64_t step) {
    const int64_t room = std::max<int64_t>(ordinary_limit_ - used(), 1);
    int halvings = std::bit_width(static_cast<uint64_t>((ordinary_limit_ - thin_from_) / room));
    // The loss is small, and matters most.
    if (kind == KindOf<Progress>()) halvings -= 2;
    return sieves_[kind].Keeps(step, int64_t{1} << 2 * std::clamp(halvings, 0, 30));
  }

  // Writes the frame after its program, or counts it.
  bool Keep(bool is_wanted, std::string_view frame, int64_t limit) {
    const int id = ProgramOfFrame(frame);
    const std::string* program = waiting_programs_.Find(id);
    const int64_t program_bytes = program == nullptr ? 0 : std::ssize(*program) + wire::kMaxIndexBytesPerFrame;
    if (!is_wanted || (program == nullptr && !written_programs_.contains(id)) ||
        !Fits(program_bytes + std::ssize(frame), limit)) {
      ++thinned_;
      return false;
    }
    if (program != nullptr) {
      WriteProgram(id, *program);
      waiting_programs_.Remove(id);
    }
    file_.Append(frame);
    return true;
  }

  void WriteProgram(int id, std::string_view frame) {
    file_.Append(frame);
    written_programs_.insert(id);
  }

  void AppendProgram(int id, std::string_view frame) {
    if (written_programs_.contains(id)) return;
    if (Fits(std::ssize(frame), thin_from_) && waiting_programs_.Find(id) == nullptr) return WriteProgram(id, frame);
    waiting_programs_.Add(id, frame);
  }

  void AppendProgress(int64_t step, std::string_view frame) {
    if (Keep(Passes(KindOf<Progress>(), step), frame, ordinary_limit_)) {
      last_progress_ = {};
    } else {
      last_progress_[0] = frame;
      if (written_programs_.contains(ProgramOfFrame(frame))) last_progress_[1] = frame;
    }
  }

  void AppendProblem(int64_t step, std::string_view frame) {
    if (Keep(true, frame, problem_step_ ? limit_ : kNoSizeLimit)) problem_step_ = step;
    file_.Flush();
  }

  void AppendStatus(const Status& status) {
    status_ = status;
    if (status.is_final() && !std::exchange(has_ended_, true)) {
      WriteLastProgress();
      WriteStatus();
    } else if (Passes(KindOf<Status>(), status.step) && Fits(kClosingBytes / 4, ordinary_limit_)) {
      WriteStatus();
    } else {
      is_status_written_ = false;
      ++thinned_;
    }
    file_.Flush();
  }

  void WriteStatus() {
    Status status = status_;
    status.thinned += reported_thinned_ = thinned_;
    file_.Append(Encode(status).bytes);
    is_status_written_ = true;
  }

  void WriteLastProgress() {
    for (const std::string& frame : std::exchange(last_progress_, {})) {
      if (frame.empty()) continue;
      --thinned_;
      if (Keep(true, frame, written_programs_.contains(ProgramOfFrame(frame)) ? kNoSizeLimit : limit_)) return;
    }
  }

  FrameFile file_;
  const int process_ = getpid();
  const int64_t thin_from_;
  const int64_t ordinary_limit_;
  const int64_t limit_;
  int64_t input_bytes_ = 0;

  std::array<Sieve, wire::kRecordKinds> sieves_;
  absl::flat_hash_set<int> written_programs_;
  WaitingPrograms waiting_programs_;
  std::optional<int64_t> problem_step_;
  // If they were left out: the last, and the last whose program is in the file.
  std::array<std::string, 2> last_progress_;
  Status status_;
  bool is_status_written_ = true;
  bool has_ended_ = false;
  int64_t thinned_ = 0;
  int64_t reported_thinned_ = 0;
};

RecordingWriter::RecordingWriter(const std::filesystem::path& path, const RecordingOptions& options) {
  if (options.max_bytes < kMinRecordingBytes) {
    io::FailInFile(path.native(),
                   absl::StrCat("a recording needs at least ", kMinRecordingBytes, " bytes, not ", options.max_bytes));
  }
  impl_ = std::make_unique<Impl>(path, options);
}

RecordingWriter::~RecordingWriter() {
  try {
    Close();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the file opens without its index.
  }
}

void RecordingWriter::Append(const Frame& frame) { impl_->Append(frame.bytes); }
void RecordingWriter::Flush() { impl_->Flush(); }
void RecordingWriter::Close() { impl_->Close(); }
int64_t RecordingWriter::bytes() const { return impl_->bytes(); }
int64_t RecordingWriter::thinned() const { return impl_->thinned(); }
bool RecordingWriter::is_too_small() const { return impl_->is_too_small(); }

}  // namespace nnc::record
