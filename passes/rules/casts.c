#include "passes/rules/groups.h"

static const mt_rule *const rules[] = {NULL};

const mt_rule_group mt_rules_casts = {.title = "Casts", .rules = rules};
