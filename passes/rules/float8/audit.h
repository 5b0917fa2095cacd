/* The audit's rules on weights and on scales, and what they share. */
#ifndef MT_RULES_FLOAT8_AUDIT_H
#define MT_RULES_FLOAT8_AUDIT_H

#include "passes/rule.h"

enum { MT_SCALE_SLOT = 1, MT_MAX_AUDITED_SCALES = 1 << 20 };

extern const mt_rule mt_rule_fp8_saturated, mt_rule_fp8_headroom, mt_rule_quant_scale;

/* The axis of a quantiser's scales in `rank` dimensions, or -1. */
int64_t mt_scale_axis(const mt_node *node, int64_t rank);

/* The script line that gives a scalar constant this number. */
const char *mt_set_scale_fix(const mt_lint *lint, const mt_value *value, double number);

#endif
