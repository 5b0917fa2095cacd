#include "tui/views/model/filter.h"

#include "core/graph/query.h"
#include "passes/select.h"
#include "tui/views/model/names.h"

#include <fnmatch.h>
#include <string.h>
#include <strings.h>

static const char *const field_names[] = {
    [MT_FILTER_NAME] = "name",
    [MT_FILTER_OP] = "op",
    [MT_FILTER_DTYPE] = "dtype",
    [MT_FILTER_FINDING] = "finding",
};

static bool names_findings(const char *choice, mt_severity severity)
{
    return strcmp(choice, "any") == 0 || strcmp(choice, mt_severity_name(severity)) == 0;
}

static mt_status check_choice(mt_filter_field field, const char *choice, mt_error *err)
{
    if (field == MT_FILTER_DTYPE && mt_dtype_parse(choice) == MT_UNKNOWN)
        return mt_fail(err, MT_ERR_USAGE, "'%s' is not a type", choice);
    if (field != MT_FILTER_FINDING)
        return MT_OK;
    for (mt_severity severity = MT_ERROR; severity <= MT_NOTE; severity++)
        if (names_findings(choice, severity))
            return MT_OK;
    const mt_rule *rule;
    return mt_rule_find(choice, &rule, err);
}

static mt_status parse_term(mt_arena *arena, const char *word, mt_filter_term *term, mt_error *err)
{
    term->negated = *word == '!';
    word += term->negated;
    size_t length = strcspn(word, ":");
    if (word[length] && word[length + 1] != ':') { /* onnx::Add is a name */
        size_t field = 0;
        while (field < MT_COUNT(field_names) &&
               (strlen(field_names[field]) != length || strncmp(word, field_names[field], length) != 0))
            field++;
        if (field == MT_COUNT(field_names))
            return mt_fail(err, MT_ERR_USAGE,
                           "cannot filter by '%.*s'; use name:, op:, dtype: or finding:", (int)length, word);
        term->field = (mt_filter_field)field;
        word += length + 1;
    }
    term->choices = mt_terms_split(arena, mt_arena_strdup(arena, word));
    for (size_t i = 0; i < term->choices.count; i++)
        MT_TRY(check_choice(term->field, term->choices.items[i], err));
    return MT_OK;
}

mt_status mt_filter_parse(mt_arena *arena, mt_words words, mt_filter *out, mt_error *err)
{
    mt_filter filter = {0};
    for (size_t i = 0; i < words.count; i++) {
        mt_filter_term term = {0};
        MT_TRY(parse_term(arena, words.items[i], &term, err));
        MT_PUSH(arena, filter, term);
    }
    *out = filter;
    return MT_OK;
}

/* Its results and its weights: the types that its row shows. */
static bool has_dtype(const mt_graph *graph, const mt_node *node, mt_dtype dtype)
{
    for (size_t slot = 0; slot < node->output_count; slot++) {
        const mt_value *output = mt_node_output(graph, node, slot);
        if (output && mt_type_leaf(output->type) == dtype)
            return true;
    }
    for (size_t slot = 0; slot < node->input_count; slot++) {
        const mt_value *input = mt_node_input(graph, node, slot);
        if (input && input->tensor && input->tensor->dtype == dtype && mt_dtype_is_float(dtype))
            return true;
    }
    return false;
}

mt_node_id mt_finding_node(const mt_graph *graph, const mt_finding *finding)
{
    const mt_node *node = mt_graph_node(graph, finding->node);
    const mt_value *result = node ? mt_node_output(graph, node, 0) : NULL;
    return result && result->tensor && result->use_count ? result->uses[0].node : node ? node->id : MT_NONE;
}

static void meet_by_finding(const mt_graph *graph, const mt_findings *findings, const char *choice, bool *met)
{
    for (size_t i = 0; findings && i < findings->list.count; i++) {
        const mt_finding *finding = &findings->list.items[i];
        if (names_findings(choice, finding->severity) || strcmp(choice, finding->rule->id) == 0)
            met[mt_finding_node(graph, finding)] = true;
    }
}

static void meet_by_node(mt_arena *arena, const mt_graph *graph, mt_filter_field field, const char *choice,
                         bool *met)
{
    mt_dtype dtype = mt_dtype_parse(choice);
    bool glob = strpbrk(choice, "*?[") != NULL;
    MT_EACH_NODE (node, graph) {
        const char *name = field == MT_FILTER_NAME ? mt_scoped_name(arena, graph, node) : node->op;
        if (field == MT_FILTER_DTYPE)
            met[node->id] |= has_dtype(graph, node, dtype);
        else if (glob)
            met[node->id] |= fnmatch(choice, name, 0) == 0 ||
                             (field == MT_FILTER_NAME && fnmatch(choice, node->name, 0) == 0 && *node->name);
        else if (field == MT_FILTER_OP)
            met[node->id] |= strcasecmp(node->op, choice) == 0;
        else
            met[node->id] |= strcasestr(name, choice) != NULL;
    }
}

const bool *mt_filter_run(mt_arena *arena, const mt_filter *filter, const mt_graph *graph,
                          const mt_findings *findings)
{
    size_t limit = mt_graph_node_limit(graph);
    bool *passes = MT_NEW_ARRAY(arena, bool, limit), *met = MT_NEW_ARRAY(arena, bool, limit);
    memset(passes, true, limit);
    for (size_t i = 0; i < filter->count; i++) {
        const mt_filter_term *term = &filter->items[i];
        memset(met, false, limit);
        for (size_t c = 0; c < term->choices.count; c++) {
            if (term->field == MT_FILTER_FINDING)
                meet_by_finding(graph, findings, term->choices.items[c], met);
            else
                meet_by_node(arena, graph, term->field, term->choices.items[c], met);
        }
        for (size_t id = 0; id < limit; id++)
            passes[id] &= met[id] != term->negated;
    }
    return passes;
}
