/* The float8 rules that have files of their own. */
#ifndef MT_RULES_FLOAT8_RULES_H
#define MT_RULES_FLOAT8_RULES_H

#include "core/analysis/flow.h"
#include "passes/rule.h"

#define MT_REPAIR "apply fp8-repair"
#define MT_RESCALE "apply fp8-rescale"
#define MT_REQUANTIZE "apply fp8-requantize --from ORIGINAL"

extern const mt_rule mt_rule_fp8_mixed_operands, mt_rule_fp8_scale_missing, mt_rule_fp8_scale_unexpected,
    mt_rule_fp8_scale_type, mt_rule_fp8_scale_rank, mt_rule_fp8_scale_range;
extern const mt_rule mt_rule_fp8_saturated, mt_rule_fp8_headroom, mt_rule_quant_scale;

/* The numbers of a node's scale, also behind Identity nodes, where it looks far. NULL unless constant. */
const mt_tensor *mt_lint_constant_scale(const mt_lint *lint, const mt_node *node);

/* The flow graph for a search from a weight through its copies, which looks far. NULL if it has none. */
const mt_flow *mt_lint_flow_from(mt_lint *lint, const mt_value *weight);

#endif
