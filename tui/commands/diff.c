#include "tui/commands/diff.h"
#include "core/onnx/onnx.h"
#include "tui/commands/table.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* A section of up to SHORT rows is shown whole. Of a longer one, so many groups, and so many rows of each. */
enum {
    SHORT = 12,
    SHOWN_GROUPS = 12,
    SHOWN_WORST = 10,
    SHOWN_PORTS = 6,
    SHOWN_ALIKE = 2,
    TALLIED_GROUPS = 5
};

static const struct {
    const char *title, *key;
} SUBJECTS[] = {
    [MT_DIFF_MODEL] = {"Model", "model"},      [MT_DIFF_INTERFACE] = {"Inputs and outputs", "interface"},
    [MT_DIFF_NODE] = {"Nodes", "nodes"},       [MT_DIFF_TYPE] = {"Types", "types"},
    [MT_DIFF_WEIGHT] = {"Weights", "weights"}, [MT_DIFF_NAME] = {"Names", "names"},
};
_Static_assert(MT_COUNT(SUBJECTS) == MT_DIFF_SUBJECT_COUNT, "a row for each subject");

static const struct {
    char mark;
    const char *word;
} CHANGES[] = {[MT_DIFF_ADDED] = {'+', "added"},
               [MT_DIFF_REMOVED] = {'-', "removed"},
               [MT_DIFF_CHANGED] = {'~', "changed"}};

typedef struct {
    const mt_graph *graph;
    const char *label;
} side;

static bool is_step(const char *text)
{
    return text[0] == '@' && text[1] && !text[1 + strspn(text + 1, "0123456789")];
}

static mt_status open_side(const mt_call *call, const char *text, side *out, mt_error *err)
{
    const mt_history *history = &call->session->history;
    out->label = text;
    if (!is_step(text)) {
        MT_TRY(mt_onnx_open(text, &out->graph, err));
        mt_graph_owned_by(call->arena, out->graph);
        return MT_OK;
    }
    unsigned long long step = strtoull(text + 1, NULL, 10);
    if (step >= history->steps.count)
        return mt_fail(err, MT_ERR_USAGE, "there is no step %s; the history ends at @%zu", text,
                       history->steps.count - 1);
    out->graph = history->steps.items[step].graph;
    return MT_OK;
}

/* `diff a.onnx b.onnx` reads from the first to the second, and `diff @0` from the past to the present. */
static mt_status choose_sides(const mt_call *call, side *before, side *after, mt_error *err)
{
    const char *first = mt_args_text(call->args, "OTHER"), *second = mt_args_text(call->args, "SECOND");
    size_t step = call->session->history.current;
    *before = *after =
        (side){call->graph, step ? mt_arena_printf(call->arena, "@%zu", step) : call->session->path};
    MT_TRY(open_side(call, first, second || is_step(first) ? before : after, err));
    return second ? open_side(call, second, after, err) : MT_OK;
}

static const char *figures(mt_arena *arena, const mt_tensor_difference *data)
{
    if (!data || !data->measured)
        return "";
    if (!data->differing)
        return "; the same values";
    return mt_arena_printf(arena, "; error %.2g, at most %s off, in %" PRIu64 " element%s", data->error,
                           mt_number_text(data->largest).chars, data->differing, mt_plural(data->differing));
}

static const char *coding(mt_arena *arena, const mt_difference *entry)
{
    if (!entry->layout || !entry->levels.possible)
        return "";
    return mt_arena_printf(arena, "; %s, %u of %u levels", entry->layout, entry->levels.used,
                           entry->levels.possible);
}

const char *mt_difference_text(mt_arena *arena, const mt_difference *entry)
{
    return mt_arena_printf(arena, "%s%s%s", entry->detail, figures(arena, entry->data), coding(arena, entry));
}

const char *mt_diff_subject_title(mt_diff_subject subject)
{
    return SUBJECTS[subject].title;
}

static const char *headline(mt_arena *arena, const mt_diff *diff, side before, side after)
{
    if (!diff->count)
        return mt_arena_printf(arena, "No difference between %s and %s", before.label, after.label);
    return mt_arena_printf(arena, "%zu difference%s from %s to %s%s", diff->count, mt_plural(diff->count),
                           before.label, after.label,
                           diff->count == diff->of[MT_DIFF_NAME].count ? ", in inner names only" : "");
}

/* The groups of one subject. */
typedef struct {
    const mt_diff_group *groups;
    size_t count, rows;
} section;

static section section_at(mt_diff_groups all, size_t first)
{
    section found = {all.items + first};
    while (first + found.count < all.count && found.groups[found.count].subject == found.groups->subject)
        found.rows += found.groups[found.count++].count;
    return found;
}

/* "48 Cast, 2 Mul": the largest groups with one mark. */
static const char *tally(mt_arena *arena, section of, mt_diff_change change)
{
    mt_text text = {.arena = arena};
    size_t listed = 0, others = 0;
    for (size_t i = of.count; i-- > 0;) {
        const mt_diff_group *group = &of.groups[i];
        if (group->change != change)
            continue;
        if (listed++ < TALLIED_GROUPS || group->is_ranked)
            mt_text_printf(&text, "%s%zu %s", text.length ? ", " : "", group->count, group->label);
        else
            others += group->count;
        if (group->is_ranked)
            mt_text_printf(&text, " (error up to %.2g)", group->entries[0]->data->error);
    }
    if (others)
        mt_text_printf(&text, " and %zu other%s", others, mt_plural(others));
    return mt_text_string(&text);
}

static void say_summary(const mt_call *call, mt_diff_groups all)
{
    mt_table table = {.reply = call->reply, .indent = 2};
    if (all.items->subject != MT_DIFF_INTERFACE)
        mt_table_row(&table, "%s\tthe same", SUBJECTS[MT_DIFF_INTERFACE].title);
    for (size_t first = 0; first < all.count; first += section_at(all, first).count) {
        const char *title = SUBJECTS[all.items[first].subject].title;
        for (size_t change = MT_COUNT(CHANGES); change-- > 0;) {
            const char *text = tally(call->arena, section_at(all, first), (mt_diff_change)change);
            if (!*text)
                continue;
            mt_table_row(&table, "%s\t%c %s", title, CHANGES[change].mark, text);
            title = "";
        }
    }
    mt_table_end(&table);
}

static size_t rows_shown(const mt_diff_group *group)
{
    size_t most = group->is_ranked                      ? SHOWN_WORST
                  : group->subject == MT_DIFF_INTERFACE ? SHOWN_PORTS
                                                        : SHOWN_ALIKE;
    return group->count < most ? group->count : most;
}

static void say_section(const mt_call *call, section of)
{
    bool whole = mt_args_has(call->args, "--all") || of.rows <= SHORT;
    size_t hidden = of.rows;
    mt_say_blank(call->reply);
    mt_say(call->reply, "%s:", SUBJECTS[of.groups->subject].title);
    mt_table table = {.reply = call->reply, .indent = 2};
    for (size_t i = 0; i < of.count && (whole || i < SHOWN_GROUPS); i++)
        for (size_t k = 0; k < (whole ? of.groups[i].count : rows_shown(&of.groups[i])); k++, hidden--) {
            const mt_difference *entry = of.groups[i].entries[k];
            mt_table_row(&table, "%c %s\t%s%s%s\t%s", CHANGES[entry->change].mark, entry->kind, entry->scope,
                         *entry->scope ? " > " : "", entry->name, mt_difference_text(call->arena, entry));
        }
    mt_table_end(&table);
    if (hidden)
        mt_say(call->reply, "  and %zu more; --all lists them", hidden);
}

static void say_groups(const mt_call *call, mt_diff_groups all, size_t differences)
{
    if (differences > SHORT)
        say_summary(call, all);
    for (size_t first = 0; first < all.count; first += section_at(all, first).count)
        say_section(call, section_at(all, first));
}

static void add_json(json_t *array, const mt_difference *entry)
{
    json_t *object = mt_json_object(array, NULL);
    mt_json_text(object, "change", CHANGES[entry->change].word);
    mt_json_text(object, "kind", entry->kind);
    mt_json_text(object, "name", entry->name);
    mt_json_text(object, "scope", entry->scope);
    mt_json_text(object, "detail", entry->detail);
    if (entry->format)
        mt_json_text(object, "format", entry->format);
    if (entry->levels.possible)
        mt_json_count(object, "levels", entry->levels.used);
    if (!entry->data || !entry->data->measured)
        return;
    mt_json_number(object, "error", entry->data->error);
    mt_json_number(object, "max_difference", entry->data->largest);
    mt_json_count(object, "differing", entry->data->differing);
}

static mt_status run(const mt_call *call, mt_error *err)
{
    side before, after;
    MT_TRY(choose_sides(call, &before, &after, err));
    mt_diff diff;
    MT_TRY(mt_diff_graphs(call->arena, before.graph, after.graph, &diff, err));

    mt_reply *reply = call->reply;
    reply->negative = diff.count > 0;
    mt_diff_answer *comparison = MT_NEW(call->arena, mt_diff_answer);
    *comparison = (mt_diff_answer){before.graph, headline(call->arena, &diff, before, after),
                                   mt_diff_group_all(call->arena, &diff)};
    mt_say(reply, "%s", comparison->headline);
    mt_json_text(reply->json, "from", before.label);
    mt_json_text(reply->json, "to", after.label);
    mt_json_count(reply->json, "differences", diff.count);
    for (size_t subject = 0; subject < MT_DIFF_SUBJECT_COUNT; subject++) {
        const mt_differences *list = &diff.of[subject];
        json_t *array = mt_json_array(reply->json, SUBJECTS[subject].key);
        for (size_t i = 0; array && i < list->count; i++)
            add_json(array, &list->items[i]);
    }
    say_groups(call, comparison->groups, diff.count);
    reply->comparison = diff.count ? comparison : NULL;
    return MT_OK;
}

static const mt_param params[] = {
    {"OTHER", MT_ARG_PATH, NULL, "another model, or @N for step N of the history", .required = true},
    {"SECOND", MT_ARG_PATH, NULL, "compare OTHER with this file or step, not with the current snapshot"},
    {"--all", MT_ARG_FLAG, NULL, "list every difference, not only a few of each kind"},
    {0},
};

const mt_command mt_command_diff = {
    .name = "diff",
    .summary = "List the nodes, types and weights that differ from another model",
    .help =
        "Compares versions, inputs and outputs, nodes, the types of values, weights and names, in subgraphs "
        "and functions too. Nodes are matched by their names, their weights and their edges, so a renamed "
        "copy differs in names only. A changed weight gets its relative L2 error, the worst first; a "
        "quantised one is compared as the numbers that it stands for, in any spelling. Doc strings, metadata "
        "and the way that "
        "weights are stored are ignored. The exit status is 1 if anything differs. A summary leads, then the "
        "interface and the worst weights; "
        "on the screen the differences are a list to step through.\n\n"
        "With a file, it shows what changed from this model to that one. `diff @N` shows what changed since "
        "step N of the history (@0 is the model as opened), and `diff @A @B` from one step to another.\n"
        "JSON: the count `differences`, and the lists `model`, `interface`, `nodes`, `types`, `weights` and "
        "`names`, each entry with `change`, `kind`, `name`, `scope` and `detail`; a changed weight also has "
        "`error`, `max_difference` and `differing`, and a quantised one `format` and the `levels` that it "
        "uses.\n"
        "  mantissa diff ported-block.onnx block-bf16.onnx",
    .params = params,
    .run = run,
};
