// Values, which never change while anyone else holds them, and the cells that hold one after another.

#ifndef NNC_DYNAMIC_INTERNAL_VALUE_H_
#define NNC_DYNAMIC_INTERNAL_VALUE_H_

#include <memory>

#include "nnc/core/layout.h"
#include "nnc/dynamic/internal/bytes.h"
#include "nnc/dynamic/internal/ref.h"

namespace nnc::internal {

class Trace;

// The place of a value or a node in a step that observers follow. Step 0 is none.
struct Stamp {
  uint64_t step = 0;
  int index = -1;
};

struct Value : Counted<Value> {
  enum class State : uint8_t {
    kReady,
    kTraced,   // A placeholder for `symbol` in `trace`.
    kUnbound,  // Has no memory yet.
    kLost,     // Its trace never ran.
  };

  ~Value();

  size_t byte_count() const { return layout.count() * SizeOf(dtype); }
  // Fails with the reason if it has no bytes.
  void CheckReady() const {
    if (state != State::kReady) FailNotReady();
  }

  State state = State::kUnbound;
  DType dtype = kFloat32;
  Device device;
  int symbol = -1;
  Trace* trace = nullptr;
  Stamp stamp;
  Bytes bytes;
  // Its deleter runs the user's hooks. A cell's later values share it.
  std::shared_ptr<void> release_hooks;
  Layout layout;  // Dense.

 private:
  [[noreturn]] void FailNotReady() const;
};

Ref<Value> UnboundValue(DType dtype, Device device, const Layout& layout);
// Uninitialised.
Ref<Value> AllocateValue(DType dtype, Device device, const Layout& layout);

// The elements that a variable and its detached twins share.
struct Cell : Counted<Cell> {
  // Makes `next` the value, with the layout and the hooks of the present one.
  void Advance(Ref<Value> next);
  // Lets the caller overwrite value->bytes. Whoever else holds the value keeps its contents, in a copy.
  void PrepareToWrite();

  Ref<Value> value;
  // False if it only shows a value that the tape saved, whose address belongs to another cell.
  bool keeps_address = true;
  // A trace will write its memory when it runs.
  bool has_pending_write = false;
  // A write to a part has had to copy the whole for the tape. From then on the tape saves copies of the parts that it
  // needs, so that filling a buffer row by row, each from the last, takes linear time and memory.
  bool saves_parts = false;
};

}  // namespace nnc::internal

#endif  // NNC_DYNAMIC_INTERNAL_VALUE_H_
