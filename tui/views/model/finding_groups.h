/* Findings gathered by rule, in the order in which the screen steps through them. */
#ifndef MT_MODEL_FINDING_GROUPS_H
#define MT_MODEL_FINDING_GROUPS_H

#include "passes/rule.h"

typedef struct {
    const mt_rule *rule;
    mt_severity severity;
    size_t first, count; /* in `list` */
    bool open;           /* in the list of all findings */
} mt_finding_group;

/* All zero is empty. */
typedef struct {
    mt_arena arena;
    const mt_finding **list;
    mt_node_id *nodes;      /* for each in `list`, the node whose row shows it */
    size_t count, left_out; /* the asides */
    bool with_asides;       /* the caller's to set, for the next findings */
    MT_LIST(mt_finding_group) groups;
    uint64_t edition; /* grows with each set of findings */
    size_t current;
    bool visited;      /* the selection has been to the current finding */
    mt_finding chosen; /* its rule, severity, node and value, to find it among the next findings */
    mt_finding
        passed[16]; /* the same of those before it, the nearest first: where to go on once it is fixed */
} mt_finding_groups;

/* `findings` may be NULL, and must last until the next call. */
void mt_finding_groups_set(mt_finding_groups *grouped, const mt_findings *findings);

const mt_finding *mt_finding_groups_current(const mt_finding_groups *grouped); /* NULL if there is none */
void mt_finding_groups_visit(mt_finding_groups *grouped, size_t position);

/* Visits the next or the previous one, round the ends; first of all the current one, if it is not yet seen.
 */
void mt_finding_groups_step(mt_finding_groups *grouped, bool backward);

/* Makes the worst finding on one of these nodes the current one, unless that is on one already. */
void mt_finding_groups_follow(mt_finding_groups *grouped,
                              bool (*wanted)(const void *context, mt_node_id node), const void *context);

size_t mt_finding_groups_group_of(const mt_finding_groups *grouped, size_t position);

#endif
