// A run's records in a file.
//
//   RecordingWriter writer("run.nncr", {.max_bytes = 50 << 20});
//   writer.Append(RunInfo{.name = "mnist"});
//   ...
//   const Recording recording("run.nncr");
//   for (const Entry& entry : recording.entries<Health>()) Use(recording.Read<Health>(entry));
//
// Every failure is an Error that opens with the file's name.

#ifndef VIZ_RECORD_RECORDING_H_
#define VIZ_RECORD_RECORDING_H_

#include <cstdint>
#include <deque>
#include <filesystem>
#include <functional>
#include <limits>
#include <memory>
#include <variant>

#include "viz/record/encoding.h"
#include "viz/record/records.h"

namespace nnc::record {

inline constexpr int64_t kNoSizeLimit = std::numeric_limits<int64_t>::max();
inline constexpr int64_t kMinRecordingBytes = 4096;

struct RecordingOptions {
  // Everything is kept until three quarters of this are used. After that ever fewer steps are, so that the file goes on
  // covering the run, and Status::thinned counts what is left out. The last Progress, the last Status and the first
  // Problem with its Program are always kept; only these two can take the file past its size, if they do not fit in the
  // last sixteenth. InputBytes are always kept, and do not count.
  int64_t max_bytes = int64_t{1} << 30;
  // Otherwise a file that exists is an Error.
  bool overwrite = false;
};

// Makes a file that only its owner can read. One thread uses it at a time.
class RecordingWriter {
 public:
  explicit RecordingWriter(const std::filesystem::path& path, const RecordingOptions& options = {});
  // Closes it, and keeps quiet about a failure.
  ~RecordingWriter();

  // The first must be a RunInfo. Small records wait in memory for Flush, or for 64 KiB to gather; a RunInfo, a Status
  // and a Problem do not. After a failure, such as a full disk, the file still opens, and no more is written.
  void Append(const Frame& frame);
  void Append(const Record& record) { Append(Encode(record)); }
  // What has been appended now outlasts the process. Call it whenever there is nothing more to append for the moment.
  void Flush();
  // Adds the index.
  void Close();

  int64_t bytes() const;
  int64_t thinned() const;
  // Whether its cap has left no room for any program, and so for any step.
  bool is_too_small() const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

// Where one record lies.
struct Entry {
  // Its step. For a Program, an Explanation or a GeneratedSource, the program's id; for InputBytes, the value; for a
  // RunInfo, 0.
  int64_t key = 0;
  int64_t offset = 0;
};

// Holds only an index in memory, of 16 bytes a record. Any number of threads may use one at once.
class Recording {
 public:
  // A file that is larger than `checked_bytes` and has its index is not read through, so damage shows only when the
  // record that has it is read.
  explicit Recording(const std::filesystem::path& path, int64_t checked_bytes = int64_t{64} << 20);
  ~Recording();

  const RunInfo& info() const;
  // False if its writer is still at work or was killed, or if the file was cut off. It ends at its last whole record.
  bool is_complete() const;
  int64_t bytes() const;

  // In the order of the file. Steps rise, unless the program numbered them otherwise.
  template <typename T>
  const std::deque<Entry>& entries() const {
    return EntriesOfKind(KindOf<T>());
  }
  const std::deque<Entry>& EntriesOfKind(int kind) const;

  // These decode and validate at each call. Reads in the order of the file are buffered.
  template <typename T>
  T Read(const Entry& entry) const {
    return std::get<T>(ReadOfKind(KindOf<T>(), entry));
  }
  Record ReadOfKind(int kind, const Entry& entry) const;
  Program ReadProgram(int id) const;
  // Every record, in the order of the file.
  void ForEach(const std::function<void(Record)>& visit) const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

// Whether it is a regular file that starts as a recording of any version does.
bool IsRecording(const std::filesystem::path& path);

}  // namespace nnc::record

#endif  // VIZ_RECORD_RECORDING_H_
