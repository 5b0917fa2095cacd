#include "passes/rules/groups.h"

static const mt_rule *const rules[] = {NULL};

const mt_rule_group mt_rules_adapt = {.title = "Fixed by a pass", .rules = rules};
