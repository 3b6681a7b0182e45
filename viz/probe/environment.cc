// Linking this file makes a program heed NNC_PROBE.

#include "viz/probe/probe.h"

namespace nnc {
namespace {

[[maybe_unused]] const bool kHasAsked = (internal::StartProbeFromEnvironment(), true);

}  // namespace
}  // namespace nnc
