/* What `check`, `fix` and `report` share. */
#ifndef MT_COMMANDS_CHECKING_H
#define MT_COMMANDS_CHECKING_H

#include "core/numeric/format.h"
#include "passes/rule.h"
#include "tui/commands/command.h"

#define MT_TARGET_CHOICES MT_HALF_CHOICES "|" MT_FLOAT8_CHOICES "|f4e2m1|f32|none"

/* From the call's --target, --only and --ignore, and from the session. */
mt_status mt_call_check_options(const mt_call *call, mt_check_options *out, mt_error *err);

/* Adds to `list` an object with the finding's keys, and returns it. */
json_t *mt_json_finding(mt_arena *arena, json_t *list, const mt_graph *graph, const mt_finding *finding);

#endif
