/* The Numerics rules about weights that were harmed before we saw them. */
#ifndef MT_RULES_DAMAGED_WEIGHTS_H
#define MT_RULES_DAMAGED_WEIGHTS_H

#include "passes/rule.h"

extern const mt_rule mt_rule_weight_nonfinite, mt_rule_weight_clamped;

#endif
