// Every operation on tensors. docs/operations.md lists them, and says how to add one.

#ifndef NNC_OPS_OPS_H_
#define NNC_OPS_OPS_H_

// IWYU pragma: begin_exports
#include "nnc/ops/activation.h"
#include "nnc/ops/arithmetic.h"
#include "nnc/ops/assembly.h"
#include "nnc/ops/comparison.h"
#include "nnc/ops/convolution.h"
#include "nnc/ops/indexing.h"
#include "nnc/ops/loss.h"
#include "nnc/ops/matmul.h"
#include "nnc/ops/normalization.h"
#include "nnc/ops/pooling.h"
#include "nnc/ops/random.h"
#include "nnc/ops/reduction.h"
#include "nnc/ops/top_k.h"
// IWYU pragma: end_exports

#endif  // NNC_OPS_OPS_H_
