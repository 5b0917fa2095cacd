#include "core/diff/diff.h"
#include "core/onnx/onnx.h"
#include "tui/commands/table.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { SHOWN_ROWS = 40, SHOWN_GROUPS = 6 };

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

typedef struct {
    const char *label;
    size_t count;
} group;

static int by_label(const void *left, const void *right)
{
    return strcmp(((const group *)left)->label, ((const group *)right)->label);
}

static int by_falling_count(const void *left, const void *right)
{
    const group *a = left, *b = right;
    return a->count == b->count ? by_label(a, b) : a->count > b->count ? -1 : 1;
}

/* "48 Cast, 2 Mul": what the rows with one mark are, where not all are shown. */
static const char *tally(mt_arena *arena, const mt_differences *list, mt_diff_change change)
{
    group *groups = MT_NEW_ARRAY(arena, group, list->count);
    size_t rows = 0, count = 0;
    for (size_t i = 0; i < list->count; i++)
        if (list->items[i].change == change)
            groups[rows++] = (group){list->items[i].group, 1};
    qsort(groups, rows, sizeof *groups, by_label);
    for (size_t i = 0; i < rows; i++) {
        if (count && by_label(&groups[count - 1], &groups[i]) == 0)
            groups[count - 1].count++;
        else
            groups[count++] = groups[i];
    }
    qsort(groups, count, sizeof *groups, by_falling_count);
    mt_text text = {.arena = arena};
    for (size_t i = 0; i < count && i < SHOWN_GROUPS; i++) {
        mt_text_printf(&text, "%s%zu %s", i ? ", " : "", groups[i].count, groups[i].label);
        rows -= groups[i].count;
    }
    if (rows)
        mt_text_printf(&text, " and %zu other%s", rows, mt_plural(rows));
    return mt_text_string(&text);
}

static void say_heading(mt_reply *reply, const char *title, const size_t *counts)
{
    mt_text text = {.arena = &reply->arena};
    for (size_t i = 0; i < MT_COUNT(CHANGES); i++)
        if (counts[i])
            mt_text_printf(&text, "%s%zu %s", text.length ? ", " : "", counts[i], CHANGES[i].word);
    mt_say_blank(reply);
    mt_say(reply, "%s: %s", title, mt_text_string(&text));
}

/* Each mark gets its share of the rows, so that many removals do not hide the one change. */
static void share_rows(const size_t *counts, size_t rows, size_t *shares)
{
    for (size_t turn = 0; rows; turn = (turn + 1) % MT_COUNT(CHANGES)) {
        if (shares[turn] < counts[turn]) {
            shares[turn]++;
            rows--;
        }
    }
}

static void say_section(const mt_call *call, const char *title, const mt_differences *list)
{
    size_t counts[MT_COUNT(CHANGES)] = {0}, shares[MT_COUNT(CHANGES)] = {0};
    for (size_t i = 0; i < list->count; i++)
        counts[list->items[i].change]++;
    size_t shown = mt_args_has(call->args, "--all") || list->count <= SHOWN_ROWS ? list->count : SHOWN_ROWS;
    share_rows(counts, shown, shares);

    say_heading(call->reply, title, counts);
    mt_table table = {.reply = call->reply, .indent = 2};
    for (size_t i = 0; i < list->count; i++) {
        const mt_difference *entry = &list->items[i];
        if (!shares[entry->change])
            continue;
        shares[entry->change]--;
        mt_table_row(&table, "%c %s\t%s%s%s\t%s%s%s", CHANGES[entry->change].mark, entry->kind, entry->scope,
                     *entry->scope ? " > " : "", entry->name, entry->detail,
                     figures(call->arena, entry->data), coding(call->arena, entry));
    }
    mt_table_end(&table);
    if (shown == list->count)
        return;
    mt_say(call->reply, "  and %zu more; --all lists them. In all:", list->count - shown);
    for (mt_diff_change change = 0; change < MT_COUNT(CHANGES); change++)
        if (counts[change])
            mt_say(call->reply, "  %c %s", CHANGES[change].mark, tally(call->arena, list, change));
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
    if (diff.count)
        mt_say(reply, "%zu difference%s from %s to %s%s", diff.count, mt_plural(diff.count), before.label,
               after.label, diff.count == diff.of[MT_DIFF_NAME].count ? ", in inner names only" : "");
    else
        mt_say(reply, "No difference between %s and %s", before.label, after.label);
    mt_json_text(reply->json, "from", before.label);
    mt_json_text(reply->json, "to", after.label);
    mt_json_count(reply->json, "differences", diff.count);
    for (size_t subject = 0; subject < MT_DIFF_SUBJECT_COUNT; subject++) {
        const mt_differences *list = &diff.of[subject];
        json_t *array = mt_json_array(reply->json, SUBJECTS[subject].key);
        for (size_t i = 0; array && i < list->count; i++)
            add_json(array, &list->items[i]);
        if (list->count)
            say_section(call, SUBJECTS[subject].title, list);
    }
    return MT_OK;
}

static const mt_param params[] = {
    {"OTHER", MT_ARG_PATH, NULL, "another model, or @N for step N of the history", .required = true},
    {"SECOND", MT_ARG_PATH, NULL, "compare OTHER with this file or step, not with the current snapshot"},
    {"--all", MT_ARG_FLAG, NULL, "list every difference, not only 40 of each section"},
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
        "weights are stored are ignored. The exit status is 1 if anything differs.\n\n"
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
