/* Running the rules: on a whole snapshot, or on what an edit touched. */
#include "passes/check.h"

#include "core/base/progress.h"
#include "core/graph/order.h"
#include "core/graph/query.h"
#include "core/graph/tensor_stats.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    mt_finding finding;
    size_t rule_index, serial;
    const mt_graph *graph; /* for the comparison, to which qsort passes nothing else */
} entry;

/* The nodes, or the values, that pass a test. */
typedef struct {
    mt_node_test *node_test;
    mt_value_test *value_test;
    mt_id_list ids;
} selection;

/* What a check leaves for the next one. */
struct mt_check_record {
    mt_touched revisits;
    MT_LIST(selection) selections;
};

typedef struct {
    const void *(*make)(mt_lint *lint);
    const void *result;
} shared_work;

typedef struct {
    const mt_rule *rule;
    size_t index;
} chosen_rule;

struct mt_checker {
    mt_lint lint;
    MT_LIST(chosen_rule) node_rules, value_rules, graph_rules;
    MT_LIST(shared_work) shared;
    MT_LIST(entry) entries;
    mt_touched touched;
    const struct mt_check_record *earlier; /* NULL where all is touched */
    struct mt_check_record record;
    chosen_rule running;
    bool scans_weights;
    bool revisit; /* the node or value being visited */
};

const char *mt_severity_name(mt_severity severity)
{
    return severity == MT_ERROR ? "error" : severity == MT_WARNING ? "warning" : "note";
}

static mt_node_id place_of(const mt_graph *graph, const mt_value *value)
{
    const mt_node *first = mt_value_producer(graph, value);
    for (uint32_t i = 0; !value->producer && i < value->use_count; i++) {
        const mt_node *reader = mt_graph_node(graph, value->uses[i].node);
        first = !first || mt_node_compare(graph, reader, first) < 0 ? reader : first;
    }
    return first ? first->id : MT_NONE;
}

mt_finding *mt_report(mt_lint *lint, const mt_node *node, const mt_value *value, const char *format, ...)
{
    struct mt_checker *checker = lint->checker;
    const mt_rule *rule = checker->running.rule;
    mt_finding finding = {.rule = rule, .severity = rule->severity, .value = value ? value->id : MT_NONE};
    finding.node = node ? node->id : value ? place_of(lint->graph, value) : MT_NONE;
    va_list args;
    va_start(args, format);
    finding.message = mt_arena_vprintf(lint->arena, format, args);
    va_end(args);
    MT_PUSH(lint->arena, checker->entries,
            (entry){finding, checker->running.index, checker->entries.count, lint->graph});
    mt_lint_looks_far(lint); /* a message or a fix may name, number or count what is far away */
    return &checker->entries.items[checker->entries.count - 1].finding;
}

void mt_lint_looks_far(const mt_lint *lint)
{
    lint->checker->revisit = true;
}

const void *mt_lint_shared(mt_lint *lint, const void *(*make)(mt_lint *lint))
{
    struct mt_checker *checker = lint->checker;
    mt_lint_looks_far(lint);
    for (size_t i = 0; i < checker->shared.count; i++)
        if (checker->shared.items[i].make == make)
            return checker->shared.items[i].result;
    const void *result = make(lint);
    MT_PUSH(lint->arena, checker->shared, (shared_work){make, result});
    return result;
}

static const void *make_flow(mt_lint *lint)
{
    return mt_flow_of(lint->arena, lint->graph);
}

const mt_flow *mt_lint_flow(mt_lint *lint)
{
    return mt_lint_shared(lint, make_flow);
}

/* ---- Selections */

static const selection *find_selection(const struct mt_check_record *record, selection wanted)
{
    for (size_t i = 0; record && i < record->selections.count; i++) {
        const selection *known = &record->selections.items[i];
        if (known->node_test == wanted.node_test && known->value_test == wanted.value_test)
            return known;
    }
    return NULL;
}

static void test_one(const mt_lint *lint, selection *chosen, uint32_t id)
{
    const mt_node *node = chosen->node_test ? mt_graph_node(lint->graph, id) : NULL;
    const mt_value *value = chosen->value_test ? mt_graph_value(lint->graph, id) : NULL;
    if (node ? chosen->node_test(lint, node) : value && chosen->value_test(lint, value))
        MT_PUSH(lint->arena, chosen->ids, id);
}

static void test_all(const mt_lint *lint, selection *chosen)
{
    uint32_t limit = chosen->node_test ? mt_graph_node_limit(lint->graph) : mt_graph_value_limit(lint->graph);
    for (uint32_t id = 1; id < limit; id++) {
        test_one(lint, chosen, id);
        if (id % 4096 == 0)
            mt_progress("Checking", id, limit);
    }
}

static void test_touched(const mt_lint *lint, selection *chosen, const mt_id_list *before)
{
    const mt_touched *region = &lint->checker->touched;
    const mt_id_list *touched = chosen->node_test ? &region->nodes : &region->values;
    size_t old = 0;
    for (size_t i = 0; i < touched->count; i++) {
        for (; old < before->count && before->items[old] <= touched->items[i]; old++)
            if (before->items[old] != touched->items[i])
                MT_PUSH(lint->arena, chosen->ids, before->items[old]);
        test_one(lint, chosen, touched->items[i]);
    }
    for (; old < before->count; old++)
        MT_PUSH(lint->arena, chosen->ids, before->items[old]);
}

static mt_id_list select_ids(const mt_lint *lint, selection wanted)
{
    struct mt_checker *checker = lint->checker;
    const selection *known = find_selection(&checker->record, wanted);
    if (known)
        return known->ids;
    const selection *before = find_selection(checker->earlier, wanted);
    if (before)
        test_touched(lint, &wanted, &before->ids);
    else
        test_all(lint, &wanted);
    MT_PUSH(lint->arena, checker->record.selections, wanted);
    return wanted.ids;
}

mt_id_list mt_lint_nodes(const mt_lint *lint, mt_node_test *test)
{
    mt_id_list rising = select_ids(lint, (selection){.node_test = test});
    return mt_in_file_order(lint->arena, lint->graph, rising);
}

mt_id_list mt_lint_values(const mt_lint *lint, mt_value_test *test)
{
    return select_ids(lint, (selection){.value_test = test});
}

/* ---- Visiting */

static bool is_listed(const mt_words *ids, const char *id)
{
    for (size_t i = 0; i < ids->count; i++)
        if (strcmp(ids->items[i], id) == 0)
            return true;
    return false;
}

static struct mt_checker *new_checker(mt_arena *arena, const mt_graph *graph, const mt_check_options *options,
                                      mt_severity mildest)
{
    struct mt_checker *checker = MT_NEW(arena, struct mt_checker);
    checker->lint = (mt_lint){.graph = graph, .options = options, .arena = arena, .checker = checker};
    for (chosen_rule chosen = {0}; (chosen.rule = mt_rule_at(chosen.index)); chosen.index++) {
        const mt_rule *rule = chosen.rule;
        if (rule->severity > mildest || (options->quick && rule->scans_weights) ||
            is_listed(&options->ignore, rule->id) ||
            (options->only.count && !is_listed(&options->only, rule->id)))
            continue;
        checker->scans_weights |= rule->scans_weights;
        if (rule->check_node)
            MT_PUSH(arena, checker->node_rules, chosen);
        if (rule->check_value)
            MT_PUSH(arena, checker->value_rules, chosen);
        if (rule->check_graph && !options->quick)
            MT_PUSH(arena, checker->graph_rules, chosen);
    }
    return checker;
}

static const mt_rule *begin_rule(struct mt_checker *checker, chosen_rule chosen)
{
    checker->running = chosen;
    checker->lint.rule = chosen.rule;
    return chosen.rule;
}

static void visit_node(struct mt_checker *checker, const mt_node *node)
{
    checker->revisit = false;
    for (size_t i = 0; node && i < checker->node_rules.count; i++)
        begin_rule(checker, checker->node_rules.items[i])->check_node(&checker->lint, node);
    if (node && checker->revisit)
        MT_PUSH(checker->lint.arena, checker->record.revisits.nodes, node->id);
}

static void visit_value(struct mt_checker *checker, const mt_value *value)
{
    checker->revisit = false;
    for (size_t i = 0; value && i < checker->value_rules.count; i++)
        begin_rule(checker, checker->value_rules.items[i])->check_value(&checker->lint, value);
    if (value && checker->revisit)
        MT_PUSH(checker->lint.arena, checker->record.revisits.values, value->id);
}

static void visit(struct mt_checker *checker, const mt_touched *part)
{
    const mt_graph *graph = checker->lint.graph;
    size_t nodes = part->everything ? mt_graph_node_limit(graph) : part->nodes.count;
    size_t values = part->everything ? mt_graph_value_limit(graph) : part->values.count;
    for (uint32_t i = 0; i < nodes + values; i++) {
        uint32_t k = i - (uint32_t)nodes;
        if (i < nodes)
            visit_node(checker, mt_graph_node(graph, part->everything ? i : part->nodes.items[i]));
        else
            visit_value(checker, mt_graph_value(graph, part->everything ? k : part->values.items[k]));
        if (i % 4096 == 4095)
            mt_progress("Checking", i, nodes + values);
    }
    for (size_t i = 0; i < checker->graph_rules.count; i++)
        begin_rule(checker, checker->graph_rules.items[i])->check_graph(&checker->lint);
}

static mt_id_list union_of(mt_arena *arena, const mt_id_list *a, const mt_id_list *b)
{
    mt_id_list both = {0};
    for (size_t i = 0; i < a->count + b->count; i++)
        MT_PUSH(arena, both, i < a->count ? a->items[i] : b->items[i - a->count]);
    mt_ids_sort_unique(&both);
    return both;
}

static void scan_weights(const struct mt_checker *checker, const mt_touched *part)
{
    const mt_graph *graph = checker->lint.graph;
    if (part->everything) {
        mt_scan_weights(graph);
        return;
    }
    MT_LIST(const mt_tensor *) tensors = {0};
    for (size_t i = 0; i < part->values.count; i++) {
        const mt_value *value = mt_graph_value(graph, part->values.items[i]);
        if (value && value->tensor)
            MT_PUSH(checker->lint.arena, tensors, value->tensor);
    }
    mt_tensors_scan(tensors.items, tensors.count);
}

/* Every finding came from a place that asked to be visited again, so none needs carrying over. */
static void visit_changes(struct mt_checker *checker, const mt_findings *previous)
{
    mt_arena *arena = checker->lint.arena;
    mt_touched part = {.everything = true};
    if (previous)
        part = checker->touched = mt_touched_between(arena, previous->graph, checker->lint.graph);
    if (previous && !part.everything) {
        checker->earlier = previous->record;
        part.nodes = union_of(arena, &part.nodes, &previous->record->revisits.nodes);
        part.values = union_of(arena, &part.values, &previous->record->revisits.values);
    }
    if (checker->scans_weights)
        scan_weights(checker, &part);
    visit(checker, &part);
}

/* ---- Findings */

static int compare_sizes(size_t a, size_t b)
{
    return (a > b) - (a < b);
}

static int compare_entries(const void *first, const void *second)
{
    const entry *a = first, *b = second;
    const mt_node *x = mt_graph_node(a->graph, a->finding.node),
                  *y = mt_graph_node(a->graph, b->finding.node);
    int order = compare_sizes(a->finding.severity, b->finding.severity);
    order = order ? order : x && y ? mt_node_compare(a->graph, x, y) : (x != NULL) - (y != NULL);
    order = order ? order : compare_sizes(a->rule_index, b->rule_index);
    order = order ? order : compare_sizes(a->finding.value, b->finding.value);
    return order ? order : compare_sizes(a->serial, b->serial);
}

static void publish(mt_findings *findings, struct mt_checker *checker)
{
    size_t count = checker->entries.count;
    if (count)
        qsort(checker->entries.items, count, sizeof(entry), compare_entries);
    findings->list.items = MT_NEW_ARRAY(&findings->arena, mt_finding, count);
    findings->list.count = findings->list.capacity = count;
    for (size_t i = 0; i < count; i++) {
        findings->list.items[i] = checker->entries.items[i].finding;
        findings->counts[findings->list.items[i].severity]++;
    }
    findings->record = &checker->record;
}

typedef struct {
    const mt_findings *previous; /* or NULL */
    const mt_graph *graph;
    const mt_check_options *options;
    mt_findings *findings;
} request;

static mt_status fill_findings(void *context, mt_error *err)
{
    request *asked = context;
    mt_findings *findings = asked->findings = mt_calloc(1, sizeof *findings);
    findings->graph = mt_graph_owned_by(&findings->arena, mt_graph_retain(asked->graph));
    struct mt_checker *checker = new_checker(&findings->arena, asked->graph, asked->options, MT_NOTE);
    visit_changes(checker, asked->previous);
    publish(findings, checker);
    return asked->options->quick ? MT_OK : mt_files_intact(mt_graph_source(asked->graph)->files, err);
}

mt_status mt_check_update(const mt_findings *previous, const mt_graph *graph, const mt_check_options *options,
                          mt_findings **out, mt_error *err)
{
    request asked = {.previous = previous, .graph = graph, .options = options};
    mt_status status = mt_guard(fill_findings, &asked, err);
    if (status == MT_OK)
        *out = asked.findings;
    else
        mt_findings_free(asked.findings);
    return status;
}

mt_status mt_check(const mt_graph *graph, const mt_check_options *options, mt_findings **out, mt_error *err)
{
    return mt_check_update(NULL, graph, options, out, err);
}

void mt_findings_free(mt_findings *findings)
{
    if (findings)
        mt_arena_free(&findings->arena);
    free(findings);
}

static void release_findings(void *findings)
{
    mt_findings_free(findings);
}

mt_findings *mt_findings_owned_by(mt_arena *arena, mt_findings *findings)
{
    mt_arena_own(arena, release_findings, findings);
    return findings;
}

mt_finding_list mt_errors_in(mt_arena *arena, const mt_graph *graph, const mt_touched *part)
{
    static const mt_check_options options = {.quick = true};
    struct mt_checker *checker = new_checker(arena, graph, &options, MT_ERROR);
    visit(checker, part);
    mt_finding_list errors = {0};
    for (size_t i = 0; i < checker->entries.count; i++)
        if (checker->entries.items[i].finding.severity == MT_ERROR)
            MT_PUSH(arena, errors, checker->entries.items[i].finding);
    return errors;
}
