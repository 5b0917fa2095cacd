/* Findings as a SARIF 2.1.0 log, which code-scanning services read. */
#ifndef MT_COMMANDS_SARIF_H
#define MT_COMMANDS_SARIF_H

#include "passes/rule.h"
#include "tui/commands/reply.h"

typedef struct {
    mt_arena *arena;
    json_t *log, *results, *invocation, *notifications;
    json_t *cut; /* the notification that results were left out, or NULL */
    size_t counts[MT_NOTE + 1], left_out;
} mt_sarif;

mt_sarif mt_sarif_begin(mt_reply *reply);

/* The log keeps the most severe of all findings, as many as services accept, and says what it left out. */
void mt_sarif_add(mt_sarif *sarif, const char *path, const mt_findings *findings);

/* Records a file that could not be checked. */
void mt_sarif_add_failure(const mt_sarif *sarif, const char *message);

#endif
