/* `fix`. */
#include "passes/fixes.h"
#include "tui/commands/checking.h"
#include "tui/commands/table.h"

enum { MOST_REMAINING_SHOWN = 10 };

static void say_remaining(const mt_call *call, const mt_fixes *fixes)
{
    mt_reply *reply = call->reply;
    size_t count = fixes->remaining.count;
    mt_json_count(reply->json, "found", fixes->found);
    json_t *list = mt_json_array(reply->json, "remaining");
    if (!fixes->found)
        mt_say(reply, "There was no finding to fix.");
    else
        mt_say(reply, "%zu finding%s before, %zu after%s", fixes->found - fixes->measured,
               mt_plural(fixes->found - fixes->measured), count, count ? ":" : ".");
    for (size_t i = 0; i < count; i++) {
        const mt_finding *finding = &fixes->remaining.items[i];
        mt_json_finding(call->arena, list, fixes->plan->result, finding);
        if (i < MOST_REMAINING_SHOWN)
            mt_say(reply, "  %s: %s%s", finding->rule->id, finding->message, finding->fix ? "" : " (no fix)");
    }
    if (count > MOST_REMAINING_SHOWN)
        mt_say(reply, "  and %zu more; `check` lists them", count - MOST_REMAINING_SHOWN);
    if (fixes->measured)
        mt_say(reply, "%zu more came from the measurement: measure again to see what remains of them.",
               fixes->measured);
}

static mt_status run_fix(const mt_call *call, mt_error *err)
{
    mt_session *session = call->session;
    mt_check_options options;
    mt_fixes fixes;
    MT_TRY(mt_call_check_options(call, &options, err));
    MT_TRY(mt_fix_all(call->graph, &options, &fixes, err));
    mt_session_set_preview(session, fixes.plan);
    bool asks =
        session->on_screen && !call->outer && !mt_args_has(call->args, "-o") && fixes.plan->sites.count;
    mt_reply_plan(call->reply, fixes.plan, !asks);
    json_t *lines = mt_json_array(call->reply->json, "commands");
    for (size_t i = 0; i < fixes.plan->parts.count; i++)
        mt_json_text(lines, NULL, mt_plan_command(call->arena, fixes.plan->parts.items[i]));
    say_remaining(call, &fixes);
    call->reply->outcome = asks                                    ? MT_DID_PREVIEW
                           : mt_session_apply(session, fixes.plan) ? MT_DID_APPLY
                                                                   : MT_DID_ANSWER;
    return MT_OK;
}

const mt_command mt_command_fix = {
    .name = "fix",
    .summary = "Apply the fixes of all errors and warnings, or of one rule, as one step",
    .help = "It takes the findings of `check`, and those of the last measurement. Fixes that differ only in "
            "their nodes run as one pass, and the model is checked again after each pass, up to 200. On the "
            "screen the result is a preview. A recipe gets an `apply` line for each pass.\n"
            "It lists the findings that remain, and exits with 0 all the same: `check` is the gate. A fix "
            "that fails is left out, with a note.\n"
            "JSON: the keys of `apply`; `commands`; `found`, the number of findings before; and `remaining`, "
            "with the keys of `check`'s findings.",
    .params =
        (const mt_param[]){
            {"--only", MT_ARG_RULE, "RULE", "fix only these rules' findings, their notes too",
             .repeats = true},
            {"--ignore", MT_ARG_RULE, "RULE", "leave these rules' findings", .repeats = true},
            {"--target", MT_ARG_DTYPE, "T", "also fix what would break in this type", MT_TARGET_CHOICES},
            {"--for", MT_ARG_CHOICE, "BACKEND", "also fix what would fail on this back end",
             MT_BACKEND_NAMES},
            {0},
        },
    .changes_model = true,
    .run = run_fix,
};
