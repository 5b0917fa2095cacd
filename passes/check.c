/* Running the rules: on a whole snapshot, or on what an edit touched. */
#include "core/base/progress.h"
#include "core/graph/changes.h"
#include "core/graph/order.h"
#include "core/graph/query.h"
#include "passes/rule.h"

#include <stdlib.h>
#include <string.h>

/* A finding, with the node or value that its rule was visiting. */
typedef struct {
    mt_finding finding;
    mt_node_id visited_node;
    mt_value_id visited_value;
    size_t rule_index, serial;
    const mt_graph *graph; /* for the comparison, to which qsort passes nothing else */
} entry;

struct mt_check_record {
    MT_LIST(entry) entries;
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
    struct mt_check_record record;
    entry visiting;
};

/* The nodes and values to visit. */
typedef struct {
    bool everything;
    mt_id_list nodes, values;
} region;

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
    struct mt_check_record *record = &lint->checker->record;
    entry new = lint->checker->visiting;
    new.finding.severity = new.finding.rule->severity;
    new.finding.node = node ? node->id : value ? place_of(lint->graph, value) : MT_NONE;
    new.finding.value = value ? value->id : MT_NONE;
    new.serial = record->entries.count;
    va_list args;
    va_start(args, format);
    new.finding.message = mt_arena_vprintf(lint->arena, format, args);
    va_end(args);
    MT_PUSH(lint->arena, record->entries, new);
    return &record->entries.items[record->entries.count - 1].finding;
}

const void *mt_lint_shared(mt_lint *lint, const void *(*make)(mt_lint *lint))
{
    struct mt_checker *checker = lint->checker;
    for (size_t i = 0; i < checker->shared.count; i++)
        if (checker->shared.items[i].make == make)
            return checker->shared.items[i].result;
    const void *result = make(lint);
    MT_PUSH(lint->arena, checker->shared, (shared_work){make, result});
    return result;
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
    checker->visiting.rule_index = chosen.index;
    return checker->visiting.finding.rule = chosen.rule;
}

static void visit_node(struct mt_checker *checker, const mt_node *node)
{
    checker->visiting = (entry){.visited_node = node ? node->id : MT_NONE};
    for (size_t i = 0; node && i < checker->node_rules.count; i++)
        begin_rule(checker, checker->node_rules.items[i])->check_node(&checker->lint, node);
}

static void visit_value(struct mt_checker *checker, const mt_value *value)
{
    checker->visiting = (entry){.visited_value = value ? value->id : MT_NONE};
    for (size_t i = 0; value && i < checker->value_rules.count; i++)
        begin_rule(checker, checker->value_rules.items[i])->check_value(&checker->lint, value);
}

static void visit(struct mt_checker *checker, const region *part)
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
    checker->visiting = (entry){0};
    for (size_t i = 0; i < checker->graph_rules.count; i++)
        begin_rule(checker, checker->graph_rules.items[i])->check_graph(&checker->lint);
}

/* ---- What an edit touched */

static void add_readers(mt_arena *arena, const mt_value *value, region *part)
{
    for (uint32_t i = 0; value && i < value->use_count; i++)
        MT_PUSH(arena, part->nodes, value->uses[i].node);
}

static void add_operand(mt_arena *arena, const mt_value *value, region *part)
{
    if (value)
        MT_PUSH(arena, part->values, value->id);
    if (value && value->producer)
        MT_PUSH(arena, part->nodes, value->producer);
}

static void add_around_node(mt_arena *arena, const mt_graph *graph, const mt_node *node, region *part)
{
    for (uint32_t i = 0; node && i < node->input_count; i++)
        add_operand(arena, mt_node_input(graph, node, i), part);
    for (uint32_t i = 0; node && i < node->output_count; i++) {
        add_operand(arena, mt_node_output(graph, node, i), part);
        add_readers(arena, mt_node_output(graph, node, i), part);
    }
}

/* Gaining or losing a reader is nothing to a value's other readers. */
static bool matters_to_readers(const mt_value *a, const mt_value *b)
{
    return !a || !b || a->type != b->type || a->tensor != b->tensor || a->name != b->name ||
           a->producer != b->producer || a->is_input != b->is_input || a->output_count != b->output_count;
}

static bool versions_differ(const mt_graph *before, const mt_graph *after, const mt_id_list *scopes)
{
    for (size_t i = 0; i < scopes->count; i++) {
        const mt_scope *a = mt_graph_scope(before, scopes->items[i]),
                       *b = mt_graph_scope(after, scopes->items[i]);
        if (a && b && a->opsets != b->opsets)
            return true;
    }
    return mt_graph_ir_version(before) != mt_graph_ir_version(after);
}

static region touched_region(mt_arena *arena, const mt_graph *before, const mt_graph *after)
{
    mt_changes changes = mt_graph_changes(arena, before, after);
    size_t changed = changes.nodes.count + changes.values.count;
    if (changed > 64 + mt_graph_node_count(after) / 8 || versions_differ(before, after, &changes.scopes))
        return (region){.everything = true};
    region part = {0};
    for (size_t i = 0; i < changes.nodes.count; i++) {
        MT_PUSH(arena, part.nodes, changes.nodes.items[i]);
        add_around_node(arena, before, mt_graph_node(before, changes.nodes.items[i]), &part);
        add_around_node(arena, after, mt_graph_node(after, changes.nodes.items[i]), &part);
    }
    for (size_t i = 0; i < changes.values.count; i++) {
        const mt_value *was = mt_graph_value(before, changes.values.items[i]);
        const mt_value *value = mt_graph_value(after, changes.values.items[i]);
        add_operand(arena, value ? value : was, &part);
        if (matters_to_readers(was, value))
            add_readers(arena, value, &part);
    }
    mt_ids_sort_unique(&part.nodes);
    mt_ids_sort_unique(&part.values);
    return part;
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

static void carry_over(struct mt_checker *checker, const struct mt_check_record *earlier, const region *part)
{
    mt_arena *arena = checker->lint.arena;
    for (size_t i = 0; !part->everything && i < earlier->entries.count; i++) {
        entry kept = earlier->entries.items[i];
        if (mt_ids_contain(&part->nodes, kept.visited_node) ||
            mt_ids_contain(&part->values, kept.visited_value))
            continue;
        kept.finding.message = mt_arena_strdup(arena, kept.finding.message);
        kept.finding.fix = kept.finding.fix ? mt_arena_strdup(arena, kept.finding.fix) : NULL;
        MT_PUSH(arena, checker->record.entries, kept);
    }
}

static void publish(mt_findings *findings, struct mt_check_record *record)
{
    size_t count = record->entries.count;
    for (size_t i = 0; i < count; i++)
        record->entries.items[i].graph = findings->graph;
    if (count)
        qsort(record->entries.items, count, sizeof(entry), compare_entries);
    findings->list.items = MT_NEW_ARRAY(&findings->arena, mt_finding, count);
    findings->list.count = findings->list.capacity = count;
    for (size_t i = 0; i < count; i++) {
        findings->list.items[i] = record->entries.items[i].finding;
        findings->counts[findings->list.items[i].severity]++;
    }
    findings->record = record;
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
    region part = {.everything = true};
    if (asked->previous && asked->options->quick) {
        part = touched_region(&findings->arena, asked->previous->graph, asked->graph);
        carry_over(checker, asked->previous->record, &part);
    }
    visit(checker, &part);
    publish(findings, &checker->record);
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

/* ---- Verifying a pass */

typedef struct {
    const struct mt_check_record *record;
    size_t total, *by_rule;
} error_tally;

static error_tally tally_errors(mt_arena *arena, const mt_graph *graph, const region *part)
{
    static const mt_check_options options = {.quick = true};
    struct mt_checker *checker = new_checker(arena, graph, &options, MT_ERROR);
    visit(checker, part);
    size_t rules = 0;
    while (mt_rule_at(rules))
        rules++;
    error_tally tally = {.record = &checker->record, .by_rule = MT_NEW_ARRAY(arena, size_t, rules)};
    for (size_t i = 0; i < checker->record.entries.count; i++) {
        const entry *found = &checker->record.entries.items[i];
        tally.total += found->finding.severity == MT_ERROR;
        tally.by_rule[found->rule_index] += found->finding.severity == MT_ERROR;
    }
    return tally;
}

/* Totals are compared, because mending one error of a broken model may uncover the one behind it. */
static const mt_finding *added_error(mt_arena *arena, const mt_graph *before, const mt_graph *after)
{
    region part = touched_region(arena, before, after);
    error_tally now = tally_errors(arena, after, &part);
    if (!now.total)
        return NULL;
    error_tally then = tally_errors(arena, before, &part);
    for (size_t i = 0; now.total > then.total && i < now.record->entries.count; i++) {
        const entry *found = &now.record->entries.items[i];
        if (found->finding.severity == MT_ERROR &&
            now.by_rule[found->rule_index] > then.by_rule[found->rule_index])
            return &found->finding;
    }
    return NULL;
}

mt_status mt_check_no_new_error(const mt_graph *before, const mt_graph *after, mt_error *err)
{
    mt_scratch scratch;
    const mt_finding *added = added_error(mt_scratch_open(&scratch), before, after);
    mt_status status = added
                           ? mt_fail(err, MT_ERR_MODEL,
                                     "nothing was changed, because the result would have a new error, %s: %s",
                                     added->rule->id, added->message)
                           : MT_OK;
    mt_scratch_close(&scratch);
    return status;
}
