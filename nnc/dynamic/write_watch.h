// Tells whether a tensor has been written, without looking at its elements.
//
//   const nnc::WriteWatch watch(weight);
//   weight.Fill(0);  // Now watch.was_written().

#ifndef NNC_DYNAMIC_WRITE_WATCH_H_
#define NNC_DYNAMIC_WRITE_WATCH_H_

#include "nnc/dynamic/tensor.h"

namespace nnc {

// It holds on to the present contents as the tape does, so the first write makes a copy of them.
class WriteWatch {
 public:
  explicit WriteWatch(const Tensor& tensor);

  // Through any view of its variable, but not through a pointer that was taken earlier.
  bool was_written() const;

 private:
  Tensor tensor_;
  Tensor contents_;
};

}  // namespace nnc

#endif  // NNC_DYNAMIC_WRITE_WATCH_H_
