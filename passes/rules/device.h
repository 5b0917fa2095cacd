/* The rules, and the part of `will-not-load`, that speak only where a back end is named. */
#ifndef MT_RULES_DEVICE_H
#define MT_RULES_DEVICE_H

#include "passes/rule.h"

extern const mt_rule mt_rule_long_sum, mt_rule_cpu_fallback;

void mt_check_device_kernel(mt_lint *lint, const mt_node *node);

#endif
