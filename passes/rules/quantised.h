#ifndef MT_RULES_QUANTISED_H
#define MT_RULES_QUANTISED_H

#include "passes/rule.h"

extern const mt_rule mt_rule_quant_clipped, mt_rule_quant_coarse, mt_rule_quant_saturated;

#endif
