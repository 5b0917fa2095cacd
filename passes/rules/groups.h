/* A file for each group of rules. */
#ifndef MT_RULES_GROUPS_H
#define MT_RULES_GROUPS_H

#include "passes/rule.h"

extern const mt_rule_group mt_rules_structure, mt_rules_shapes, mt_rules_adapt, mt_rules_casts,
    mt_rules_float8_errors, mt_rules_float8_audit, mt_rules_numerics, mt_rules_backend, mt_rules_measured;

/* The visitor of a rule that reports a measurement's causes: those whose kind names it. */
void mt_check_causes(mt_lint *lint);

#endif
