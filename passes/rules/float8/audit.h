/* The audit's rules on weights and on scales, and what they share. */
#ifndef MT_RULES_FLOAT8_AUDIT_H
#define MT_RULES_FLOAT8_AUDIT_H

#include "passes/rule.h"

#define MT_RESCALE "apply fp8-rescale"

extern const mt_rule mt_rule_fp8_saturated, mt_rule_fp8_headroom, mt_rule_quant_scale;

#endif
