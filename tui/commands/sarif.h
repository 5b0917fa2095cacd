/* Findings as a SARIF 2.1.0 log, which code-scanning services read. */
#ifndef MT_COMMANDS_SARIF_H
#define MT_COMMANDS_SARIF_H

#include "passes/rule.h"
#include "tui/commands/reply.h"

typedef struct {
    mt_arena *arena;
    json_t *log, *results, *invocation, *notifications;
} mt_sarif;

mt_sarif mt_sarif_begin(mt_reply *reply);
void mt_sarif_add(const mt_sarif *sarif, const char *path, const mt_findings *findings);

/* Records a file that could not be checked. */
void mt_sarif_add_failure(const mt_sarif *sarif, const char *message);

#endif
