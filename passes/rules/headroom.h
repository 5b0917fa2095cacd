/* One of the Measured rules. */
#ifndef MT_RULES_HEADROOM_H
#define MT_RULES_HEADROOM_H

#include "passes/rule.h"

extern const mt_rule mt_rule_low_headroom;

#endif
