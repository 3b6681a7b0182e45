// Prints a kernel's instructions at one point of its iteration space, or at one vector of points.

#ifndef NNC_CPU_JIT_POINT_PRINTER_H_
#define NNC_CPU_JIT_POINT_PRINTER_H_

#include <cstdint>
#include <vector>

#include "nnc/cpu/jit/access.h"
#include "nnc/cpu/jit/ir.h"
#include "nnc/cpu/jit/schedule.h"
#include "nnc/kernel/kernel.h"
#include "nnc/kernel/signature.h"

namespace nnc::cpu::jit {

// Those of CompiledKernel::Function.
enum KernelParameter : uint8_t { kBuffers, kArguments, kFirstTask, kEndTask, kFault };

// A position along an axis, in two parts so that unrolled copies share their address arithmetic.
struct Coordinate {
  Value index;
  int64_t delta = 0;
  int64_t points = 1;  // How many are known to exist from `index` on.
  Value active;        // If some lanes may lie beyond the extent: those that do not.
};

struct Point {
  std::vector<Coordinate> coordinates;  // By axis. Only those of the open loops exist.
  Values values;                        // By instruction.
};

class PointPrinter {
 public:
  PointPrinter(const Source& source, Function& function) : source_(source), function_(function) {}

  Value Print(kernel::ShapeValue value) const;
  // Anything but a reduction. Its arguments must be in `point.values`, where its result goes.
  void Print(kernel::Id id, Point& point) const;

 private:
  Value Constant(kernel::Id id) const;
  // Their sum is the value of the instruction's map in the first lane.
  Values TermsOf(kernel::Id id, const Point& point) const;
  Value LaneStride(kernel::Id id) const;
  Value ActiveLanes(const Point& point) const;
  Value Index(kernel::Id id, const Point& point) const;
  Access AccessOf(kernel::Id id, const Point& point, Value offsets) const;
  // Whether the load is contiguous and moves on in the inner loops.
  bool Streams(kernel::Id id) const;
  Value PrintLoad(kernel::Id id, const Point& point, Value offsets, Value mask) const;
  Value CheckIndex(kernel::Id id, const Point& point, Value index, Value limit) const;

  const Source& source_;
  Function& function_;
};

}  // namespace nnc::cpu::jit

#endif  // NNC_CPU_JIT_POINT_PRINTER_H_
