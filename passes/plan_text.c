/* A plan as a script line, and a script line as a plan. */
#include "passes/plan_text.h"

#include "core/base/text.h"
#include "core/graph/order.h"
#include "core/graph/query.h"

#include <stdlib.h>
#include <string.h>

static const char *const unplaced_prefixes[MT_UNPLACED_KINDS] = {"whole:", "node:", "made:"};

/* ---- Reading */

static bool is_digits(const char *text)
{
    return *text && !text[strspn(text, "0123456789")];
}

static bool leave_unplaced(mt_arena *arena, const mt_graph *base, mt_id_list *unplaced, const char *term)
{
    for (size_t kind = 0; kind < MT_UNPLACED_KINDS; kind++) {
        size_t length = strlen(unplaced_prefixes[kind]);
        const char *digits = strncmp(term, unplaced_prefixes[kind], length) == 0 ? term + length : "";
        if (is_digits(digits) && !mt_graph_node_namesakes(base, term)) {
            MT_PUSH(arena, unplaced[kind], (uint32_t)strtoul(digits, NULL, 10));
            return true;
        }
    }
    return false;
}

mt_status mt_leave_read(mt_arena *arena, const mt_graph *base, const char *word, mt_selection *placed,
                        mt_id_list unplaced[MT_UNPLACED_KINDS], mt_error *err)
{
    mt_words terms = mt_terms_split(arena, word);
    mt_text rest = {.arena = arena};
    for (size_t i = 0; i < terms.count; i++)
        if (!leave_unplaced(arena, base, unplaced, terms.items[i]))
            mt_text_printf(&rest, ",%s", terms.items[i]);
    for (size_t kind = 0; kind < MT_UNPLACED_KINDS; kind++)
        mt_ids_sort_unique(&unplaced[kind]);
    return rest.length ? mt_select(arena, base, rest.chars + 1, placed, err) : MT_OK;
}

mt_status mt_pass_read(mt_arena *arena, const char *const *words, size_t count, const mt_pass **pass,
                       mt_args *args, mt_error *err)
{
    MT_TRY(mt_pass_find(count ? words[0] : "", pass, err));
    const mt_param *lists[] = {mt_pass_common_params, (*pass)->params, NULL};
    return mt_args_parse(arena, (*pass)->name, lists, words + 1, count - 1, args, err);
}

mt_status mt_plan_from_words(const mt_graph *graph, const char *const *words, size_t count, mt_plan **out,
                             mt_error *err)
{
    return mt_plan_from_words_reusing(NULL, graph, words, count, out, err);
}

mt_status mt_plan_from_words_reusing(const mt_plan *earlier, const mt_graph *graph, const char *const *words,
                                     size_t count, mt_plan **out, mt_error *err)
{
    const mt_pass *pass = NULL;
    mt_scratch scratch;
    mt_args args;
    mt_status status = mt_pass_read(mt_scratch_open(&scratch), words, count, &pass, &args, err);
    if (status == MT_OK)
        status = mt_plan_make_reusing(earlier, graph, pass, &args, out, err);
    mt_scratch_close(&scratch);
    return status;
}

/* ---- Writing */

static const char *site_term(mt_arena *arena, const mt_graph *base, const mt_site *site, uint32_t whole_index)
{
    if (!site->node && !site->value)
        return mt_arena_printf(arena, "%s%u", unplaced_prefixes[MT_UNPLACED_WHOLE], whole_index);
    uint32_t id = site->value ? site->value : site->node;
    uint32_t limit = site->value ? mt_graph_value_limit(base) : mt_graph_node_limit(base);
    if (id >= limit)
        return mt_arena_printf(
            arena, "%s%u", unplaced_prefixes[site->value ? MT_UNPLACED_VALUE : MT_UNPLACED_NODE], id - limit);
    return site->value ? mt_value_term(arena, base, mt_graph_value(base, id))
                       : mt_node_term(arena, base, mt_graph_node(base, id));
}

const char *mt_leave_word(mt_arena *arena, const mt_plan *plan, const bool *left)
{
    mt_text terms = {.arena = arena};
    uint32_t whole_index = 0;
    for (size_t i = 0; i < plan->sites.count; i++) {
        const mt_site *site = &plan->sites.items[i];
        if (left[i])
            mt_text_printf(&terms, ",%s", site_term(arena, plan->base, site, whole_index));
        whole_index += !site->node && !site->value;
    }
    return terms.length ? terms.chars + 1 : NULL;
}

/* A pass that takes a node or a value could not tell which is meant by a name that both have. */
static const char *unambiguous_term(mt_arena *arena, const mt_graph *graph, const mt_node *node)
{
    const mt_value *output = mt_node_output(graph, node, 0);
    return output && mt_graph_value_namesakes(graph, node->name) ? mt_value_term(arena, graph, output)
                                                                 : mt_node_term(arena, graph, node);
}

/* In the next export of the model, #N would silently be another node. */
static const char *with_numbers_named(mt_arena *arena, const mt_graph *graph, const char *nodes)
{
    if (!strchr(nodes, '#') || mt_graph_node_namesakes(graph, nodes))
        return nodes;
    mt_numbering numbering = mt_number_nodes(arena, graph);
    mt_words terms = mt_terms_split(arena, nodes);
    mt_text named = {.arena = arena};
    for (size_t i = 0; i < terms.count; i++) {
        const char *term = terms.items[i], *word = term + strspn(term, " ");
        size_t number = *word == '#' && is_digits(word + 1) ? strtoul(word + 1, NULL, 10) : SIZE_MAX;
        if (number < numbering.count && !mt_graph_node_namesakes(graph, word))
            term = unambiguous_term(arena, graph, mt_graph_node(graph, numbering.nodes[number]));
        mt_text_printf(&named, "%s%s", i ? "," : "", term);
    }
    return mt_text_string(&named);
}

static const char *pass_command(mt_arena *arena, const mt_plan *plan)
{
    if (plan->settled)
        return mt_arena_printf(arena, "apply %s %s", plan->pass->name, plan->settled);
    mt_args args = {0};
    for (size_t i = 0; i < plan->args.count; i++) {
        mt_arg arg = plan->args.items[i];
        if (arg.param->kind == MT_ARG_NODES)
            arg.text = with_numbers_named(arena, plan->base, arg.text);
        MT_PUSH(arena, args, arg);
    }
    return mt_arena_printf(arena, "apply %s%s", plan->pass->name, mt_args_line(arena, &args));
}

const char *mt_plan_command(mt_arena *arena, const mt_plan *plan)
{
    if (plan->pass->run && !plan->parts.count) /* a sequence may be empty */
        return pass_command(arena, plan);
    mt_text lines = {.arena = arena};
    for (size_t i = 0; i < plan->parts.count; i++) {
        const mt_plan *part = plan->parts.items[i];
        if (part->result != part->base)
            mt_text_printf(&lines, "%s%s", lines.length ? "\n" : "", pass_command(arena, part));
    }
    return mt_text_string(&lines);
}

const char *mt_command_on_one_line(mt_arena *arena, const char *command)
{
    static const char joint[] = "\napply ";
    mt_text line = {.arena = arena};
    for (const char *end; (end = strstr(command, joint)); command = end + strlen(joint)) {
        mt_text_add_bytes(&line, command, (size_t)(end - command));
        mt_text_add(&line, "; ");
    }
    mt_text_add(&line, command);
    return mt_text_string(&line);
}
