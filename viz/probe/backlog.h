// What the server holds back for viewers, in bounded memory: for one that reads slowly, and for one that comes late.

#ifndef VIZ_PROBE_BACKLOG_H_
#define VIZ_PROBE_BACKLOG_H_

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "viz/probe/program.h"
#include "viz/record/encoding.h"

namespace nnc::probe {

// The programs that one viewer, or a recording, has been given.
class Acquaintance {
 public:
  // Whether it is new.
  bool Meet(const std::shared_ptr<Program>& program);
  void Forget(int program) { programs_.erase(program); }
  bool empty() const { return programs_.empty(); }

 private:
  std::map<int, std::weak_ptr<Program>> programs_;
};

// The records that wait for one viewer.
class Outbox {
 public:
  // The order in which they get room. A program always stays if a record that names it does.
  enum class Rank : uint8_t { kState, kProgress, kExplanation, kSample, kProgram };

  // Puts the program first if the viewer lacks it. That is null if the record names none, and has its frame.
  void Push(std::shared_ptr<const record::Frame> frame, Rank rank, const std::shared_ptr<Program>& program);
  void Introduce(const std::shared_ptr<Program>& program);
  // If it holds more than `limit` bytes, drops records, the oldest of each rank first. Returns how many.
  int64_t Trim(int64_t limit);

  bool empty() const { return entries_.empty(); }
  int64_t bytes() const { return bytes_; }
  std::shared_ptr<const record::Frame> Pop();

 private:
  struct Entry {
    int64_t bytes() const;

    std::shared_ptr<const record::Frame> frame;
    Rank rank;
    int program;
  };

  void Append(Entry entry);

  std::deque<Entry> entries_;
  int64_t bytes_ = 0;
  Acquaintance acquaintance_;
};

// Enough of the run so far to draw its curves.
class History {
 public:
  void Add(const std::shared_ptr<Program>& program);
  // Keeps a Progress, a Health or a Problem, and ignores any other record.
  void Add(const record::Record& record, const std::shared_ptr<Program>& program);
  // Forgets all but the problems.
  void Restart();

  // Null if it is no longer live.
  std::shared_ptr<Program> Find(int program) const;

  struct Item {
    record::Record record;
    std::shared_ptr<Program> program;
  };
  // The live programs, and the records that name them, each sort in the order of its steps.
  std::vector<std::shared_ptr<Program>> Programs() const;
  std::vector<Item> Items() const;

 private:
  // Older records lie `gap` steps apart, and the newest closer.
  template <typename T>
  struct Series {
    std::vector<T> records;
    int64_t gap = 1;
  };

  std::map<int, std::weak_ptr<Program>> programs_;
  Series<record::Progress> progress_;
  Series<record::Health> health_;
  std::vector<Item> problems_;
};

}  // namespace nnc::probe

#endif  // VIZ_PROBE_BACKLOG_H_
