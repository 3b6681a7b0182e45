// All of nnc that a program needs, as the target //:nnc. examples/quickstart.cc trains a model with it.

#ifndef NNC_NNC_H_
#define NNC_NNC_H_

// IWYU pragma: begin_exports
#include "models/config/config.h"
#include "models/config/layer_registry.h"
#include "models/data/dataset.h"
#include "models/data/idx.h"
#include "models/data/image.h"
#include "models/data/loader.h"
#include "models/data/mnist.h"
#include "models/data/npy.h"
#include "models/data/records.h"
#include "models/io/safetensors.h"
#include "models/layers/containers.h"
#include "models/layers/init.h"
#include "models/layers/layers.h"
#include "models/layers/manual_layer.h"
#include "models/layers/module.h"
#include "models/layers/parameter_tools.h"
#include "models/layers/selector.h"
#include "models/layers/summary.h"
#include "models/optim/adam.h"
#include "models/optim/gradients.h"
#include "models/optim/metrics.h"
#include "models/optim/rmsprop.h"
#include "models/optim/schedule.h"
#include "models/optim/sgd.h"
#include "models/train/classifier.h"
#include "models/zoo/zoo.h"
#include "nnc/core/provenance.h"
#include "nnc/core/threads.h"
#include "nnc/cuda/devices.h"
#include "nnc/distributed/communicator.h"
#include "nnc/distributed/stream.h"
#include "nnc/dynamic/autograd.h"
#include "nnc/dynamic/basic_ops.h"
#include "nnc/dynamic/compile.h"
#include "nnc/dynamic/static_graph.h"
#include "nnc/dynamic/tensor.h"
#include "nnc/ops/ops.h"
#include "viz/dot/dot.h"
// IWYU pragma: end_exports

#endif  // NNC_NNC_H_
