/* Rules read a snapshot and give findings: the place, the numbers and the way out. */
#ifndef MT_PASSES_RULE_H
#define MT_PASSES_RULE_H

#include "core/analysis/flow.h"
#include "passes/args.h"

typedef enum { MT_ERROR, MT_WARNING, MT_NOTE } mt_severity;
typedef struct mt_rule mt_rule;

typedef struct {
    const mt_rule *rule;
    mt_severity severity;
    mt_node_id node; /* where to look, or MT_NONE. For a value: its producer or first reader, if not given */
    mt_value_id value; /* or MT_NONE */
    const char *message;
    const char *fix; /* a script line, or NULL */
    bool is_aside;   /* a note that sound models get, which the screen shows only when asked */
} mt_finding;

typedef MT_LIST(mt_finding) mt_finding_list;

typedef struct {
    mt_dtype target;                  /* also report what would break in this type; MT_UNKNOWN for none */
    const struct mt_backend *backend; /* also report what this one would get wrong; or NULL */
    bool quick;                       /* leave out the rules that scan weights, and each check_graph */
    mt_words only, ignore;            /* rule ids */
    const struct mt_measurement *measurement; /* of this snapshot, or NULL */
} mt_check_options;

/* What a running rule works with. */
typedef struct {
    const mt_graph *graph;
    const mt_check_options *options;
    mt_arena *arena;     /* lives as long as the findings: for their fixes and the names in their messages */
    const mt_rule *rule; /* the one that is running */
    struct mt_checker *checker;
} mt_lint;

/* A rule has any of the three visitors. After an edit, the first two run again only on what it touched
 * (touched.h), and where they reported or said that they look far. The third always runs again, so it starts
 * from a selection, and not from a walk of the graph. */
struct mt_rule {
    const char *id;
    mt_severity severity; /* the usual one */
    const char *summary;  /* one line */
    const char *help;     /* paragraphs of plain text, unwrapped: why it matters, an example, the way out */
    bool scans_weights;
    void (*check_node)(mt_lint *lint, const mt_node *node);
    void (*check_value)(mt_lint *lint, const mt_value *value);
    void (*check_graph)(mt_lint *lint);
};

/* Adds a finding of the running rule; `node` or `value` may be NULL. The caller may set `fix`, `severity` and
 * `is_aside` in the result, until the next report. */
mt_finding *mt_report(mt_lint *lint, const mt_node *node, const mt_value *value, const char *format, ...)
    MT_PRINTF(4, 5);

/* The running visitor's silence depends on more than the neighbours of its node or value. */
void mt_lint_looks_far(const mt_lint *lint);

/* Work that several rules share: make(lint) runs once a check, and its result is handed to each who asks.
 * Asking counts as looking far. */
const void *mt_lint_shared(mt_lint *lint, const void *(*make)(mt_lint *lint));
const mt_flow *mt_lint_flow(mt_lint *lint); /* shared in that way */

/* Selections: the nodes, in file order, or the values, by id, that pass a test. After an edit only what it
 * touched is tested again, so a test may look no further than neighbours. */
typedef bool mt_node_test(const mt_lint *lint, const mt_node *node);
typedef bool mt_value_test(const mt_lint *lint, const mt_value *value);
mt_id_list mt_lint_nodes(const mt_lint *lint, mt_node_test *test);
mt_id_list mt_lint_values(const mt_lint *lint, mt_value_test *test);

/* Errors first, then warnings, then notes; each in file order. */
typedef struct {
    mt_arena arena;
    const mt_graph *graph; /* retained */
    mt_finding_list list;
    size_t counts[MT_NOTE + 1];
    struct mt_check_record *record;
} mt_findings;

/* Unwinds are caught. The caller frees *out. */
mt_status mt_check(const mt_graph *graph, const mt_check_options *options, mt_findings **out, mt_error *err);

/* The same as mt_check, for another snapshot of the same model and the options that gave `previous`, which
 * may be NULL; only the measurement may differ. It costs the size of their difference, and the number of
 * findings and of selected places. */
mt_status mt_check_update(const mt_findings *previous, const mt_graph *graph, const mt_check_options *options,
                          mt_findings **out, mt_error *err);

void mt_findings_free(mt_findings *findings); /* accepts NULL */

/* Hands the findings to `arena`, which frees them. Returns `findings`. */
mt_findings *mt_findings_owned_by(mt_arena *arena, mt_findings *findings);

const char *mt_severity_name(mt_severity severity);

/* ---- The table. Each file under rules/ lists one group. */

typedef struct {
    const char *title;
    const mt_rule *const *rules; /* NULL ends it */
} mt_rule_group;

extern const mt_rule_group *const mt_rule_groups[]; /* NULL ends it */

const mt_rule *mt_rule_at(size_t index); /* over all groups; NULL past the last */
mt_status mt_rule_find(const char *id, const mt_rule **out, mt_error *err);

#endif
