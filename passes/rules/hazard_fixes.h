/* The script lines that remove hazards. They live in the lint's arena. */
#ifndef MT_RULES_HAZARD_FIXES_H
#define MT_RULES_HAZARD_FIXES_H

#include "passes/rule.h"
#include "passes/rules/islands.h"

/* For a hazard that the target would bring; NULL if there is none. `islands` is NULL unless it is a half
 * type. */
const char *mt_foreseen_fix(mt_lint *lint, mt_islands *islands, const mt_hazard *hazard);

/* For those of the model as it is, by their index; NULL for the hazards of other rules. */
const char **mt_present_fixes(mt_lint *lint, const char *rule, const mt_flow *flow, mt_hazards hazards);

/* Whether it is a stored weight that would become inf, which is certain where other hazards are risks. */
bool mt_is_overflowing_weight(const mt_graph *graph, const mt_hazard *hazard);

#endif
