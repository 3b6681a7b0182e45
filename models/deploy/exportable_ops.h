// The ops that a model's file may name. An op's shape rule trusts the public function that applies it, and a file has
// not been through that function, so each op has a rule here for what that function would have ensured.

#ifndef MODELS_DEPLOY_EXPORTABLE_OPS_H_
#define MODELS_DEPLOY_EXPORTABLE_OPS_H_

#include <string_view>

#include "nnc/dynamic/apply.h"

namespace nnc {

// Lets models that use your own op be exported, and their files be loaded by programs that register it too. Its shape
// rule must Fail on any other operands or attributes that it cannot take. `op` must outlive the models.
void RegisterExportableOp(const command::OpDef& op, int operand_count, int attribute_count = 0);

namespace deploy {

inline constexpr int kMaxAttributes = 12;

// Null if there is none.
const command::OpDef* FindExportableOp(std::string_view name);

// Fails unless the op's shape rule and lowering can be trusted with these.
void CheckApplication(const command::OpDef& op, const OperandList& operands, const command::Attributes& attributes);

}  // namespace deploy
}  // namespace nnc

#endif  // MODELS_DEPLOY_EXPORTABLE_OPS_H_
