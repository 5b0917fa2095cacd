/* Hazards as findings: with a severity, and a way out. */
#ifndef MT_RULES_HAZARD_FINDINGS_H
#define MT_RULES_HAZARD_FINDINGS_H

#include "passes/rule.h"

/* Reports the hazards whose row names the running rule: those of the model as it is, and those that the
 * target would bring. */
void mt_report_hazards(mt_lint *lint);

#endif
