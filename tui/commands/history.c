/* Moving through snapshots: `undo`, `redo`, `jump` and `history`. */
#include "tui/commands/table.h"

#include <inttypes.h>

static const mt_history_step *current_step(const mt_call *call)
{
    return &call->session->history.steps.items[call->session->history.current];
}

static mt_status arrive(const mt_call *call, const char *verb, const mt_history_step *step)
{
    mt_session_set_preview(call->session, NULL);
    mt_json_count(call->reply->json, "step", call->session->history.current);
    mt_say(call->reply, "%s: %s", verb,
           *step->command ? mt_command_on_one_line(call->arena, step->command) : "the model as opened");
    return MT_OK;
}

static mt_status run_undo(const mt_call *call, mt_error *err)
{
    const mt_history_step *undone = current_step(call);
    if (!mt_history_undo(&call->session->history))
        return mt_fail(err, MT_ERR_USAGE, "nothing to undo");
    return arrive(call, "undone", undone);
}

const mt_command mt_command_undo = {
    .name = "undo",
    .summary = "Go back to the snapshot before the last step",
    .help = "History has no limit on its depth, and an export does not end it.",
    .needs_session = true,
    .reads_no_weights = true,
    .run = run_undo,
};

static mt_status run_redo(const mt_call *call, mt_error *err)
{
    if (!mt_history_redo(&call->session->history))
        return mt_fail(err, MT_ERR_USAGE, "nothing to redo");
    return arrive(call, "redone", current_step(call));
}

const mt_command mt_command_redo = {
    .name = "redo",
    .summary = "Take the step that was last undone again",
    .help = "Where the history branches, it follows the branch that was visited last.",
    .needs_session = true,
    .reads_no_weights = true,
    .run = run_redo,
};

static mt_status run_jump(const mt_call *call, mt_error *err)
{
    int64_t step = mt_args_int(call->args, "STEP", 0);
    if (step < 0 || !mt_history_jump(&call->session->history, (size_t)step))
        return mt_fail(err, MT_ERR_USAGE, "there is no step %" PRId64 ": the history has 0 to %zu", step,
                       call->session->history.steps.count - 1);
    return arrive(call, mt_arena_printf(call->arena, "at step %" PRId64, step), current_step(call));
}

const mt_command mt_command_jump = {
    .name = "jump",
    .summary = "Go to any snapshot in the history",
    .help = "Undoing and then doing something else starts a branch and keeps the old one. This reaches both.",
    .params =
        (const mt_param[]){{"STEP", MT_ARG_INT, .help = "as `history` numbers them; 0 is the model as opened",
                            .required = true},
                           {0}},
    .needs_session = true,
    .reads_no_weights = true,
    .run = run_jump,
};

static mt_status run_history(const mt_call *call, mt_error *err)
{
    (void)err;
    const mt_history *history = &call->session->history;
    mt_json_count(call->reply->json, "current", history->current);
    json_t *list = mt_json_array(call->reply->json, "steps");
    mt_table table = {.reply = call->reply, .right = 0x2};
    for (size_t i = 0; i < history->steps.count; i++) {
        const mt_history_step *step = &history->steps.items[i];
        json_t *entry = mt_json_object(list, NULL);
        mt_json_count(entry, "step", i);
        mt_json_count(entry, "parent", step->parent);
        mt_json_text(entry, "command", step->command);
        mt_json_text(entry, "effect", step->effect);
        mt_json_bool(entry, "exported", step->exported);
        const char *branch =
            i && step->parent != i - 1 ? mt_arena_printf(call->arena, "; after step %zu", step->parent) : "";
        mt_table_row(&table, "%s\t%zu\t%s\t%s%s%s", i == history->current ? ">" : " ", i,
                     i ? mt_command_on_one_line(call->arena, step->command) : call->session->path,
                     step->effect, branch, i && step->exported ? "; exported" : "");
    }
    mt_table_end(&table);
    return MT_OK;
}

const mt_command mt_command_history = {
    .name = "history",
    .summary = "List the snapshots, with the step that made each",
    .help = "JSON: `current`, and `steps`, each with `step`, `parent`, `command`, `effect` and `exported`. A "
            "step of several passes has a line of `command` for each.",
    .needs_session = true,
    .reads_no_weights = true,
    .run = run_history,
};
