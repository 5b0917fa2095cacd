/* `check` and `target`. */
#include "core/onnx/onnx.h"
#include "passes/rule.h"
#include "passes/select.h"
#include "tui/commands/checking.h"
#include "tui/commands/sarif.h"
#include "tui/commands/table.h"

#include <string.h>

enum { MOST_UNFOLDED = 3 }; /* more findings of one rule become one, with a count */

typedef struct {
    const mt_call *call;
    mt_check_options options;
    mt_severity fails_on;
    bool many;
    json_t *list;
    mt_sarif sarif;
    size_t counts[MT_NOTE + 1];
} checking;

static bool same_kind(const mt_finding *a, const mt_finding *b)
{
    return a->rule == b->rule && a->severity == b->severity;
}

/* Says the findings that are of the same kind as the one at `first`, and marks them. */
static void say_kind(const checking *check, const mt_findings *findings, size_t first, bool *said)
{
    mt_reply *reply = check->call->reply;
    const mt_finding *lead = &findings->list.items[first];
    size_t count = 0;
    for (size_t i = first; i < findings->list.count; i++)
        count += same_kind(lead, &findings->list.items[i]);
    bool folded = count > MOST_UNFOLDED && !check->options.only.count;
    const char *last_fix = NULL;
    for (size_t i = first; i < findings->list.count; i++) {
        const mt_finding *finding = &findings->list.items[i];
        if (!same_kind(lead, finding))
            continue;
        said[i] = true;
        if (folded && i > first)
            continue;
        if (last_fix && (!finding->fix || strcmp(last_fix, finding->fix) != 0))
            mt_say(reply, "         fix: %s", last_fix);
        const char *times = folded ? mt_arena_printf(check->call->arena, " (%zu times; --only %s lists them)",
                                                     count, lead->rule->id)
                                   : "";
        mt_say(reply, "%-7s  %s%s: %s", mt_severity_name(finding->severity), finding->rule->id, times,
               finding->message);
        last_fix = finding->fix;
    }
    if (last_fix)
        mt_say(reply, "         fix: %s", last_fix);
}

static void say_findings(const checking *check, const char *path, const mt_findings *findings)
{
    mt_reply *reply = check->call->reply;
    bool *said = MT_NEW_ARRAY(check->call->arena, bool, findings->list.count);
    for (size_t i = 0; i < findings->list.count; i++)
        if (!said[i])
            say_kind(check, findings, i, said);
    mt_text summary = {.arena = check->call->arena};
    for (mt_severity severity = MT_ERROR; severity <= MT_NOTE; severity++)
        if (findings->counts[severity])
            mt_text_printf(&summary, "%s%zu %s%s", summary.length ? ", " : "", findings->counts[severity],
                           mt_severity_name(severity), mt_plural(findings->counts[severity]));
    mt_dtype target = check->options.target;
    const mt_backend *backend = check->options.backend;
    mt_say(reply, "%s: %s%s%s%s%s", path, summary.length ? summary.chars : "no findings",
           target ? " with target " : "", target ? mt_dtype_name(target) : "", backend ? " for " : "",
           backend ? backend->name : "");
    if (check->many && findings->list.count)
        mt_say_blank(reply);
}

json_t *mt_json_finding(mt_arena *arena, json_t *list, const mt_graph *graph, const mt_finding *finding)
{
    json_t *entry = mt_json_object(list, NULL);
    mt_json_text(entry, "rule", finding->rule->id);
    mt_json_text(entry, "severity", mt_severity_name(finding->severity));
    mt_json_place(arena, entry, graph, finding->node, finding->value);
    mt_json_text(entry, "message", finding->message);
    mt_json_text(entry, "fix", finding->fix);
    return entry;
}

static void list_findings(const checking *check, const char *path, const mt_findings *findings)
{
    for (size_t i = 0; i < findings->list.count; i++)
        mt_json_text(
            mt_json_finding(check->call->arena, check->list, findings->graph, &findings->list.items[i]),
            "file", path);
}

static mt_status check_graph(checking *check, mt_arena *scratch, const char *path, const mt_graph *graph,
                             mt_error *err)
{
    mt_findings *findings = NULL;
    MT_TRY(mt_check(graph, &check->options, &findings, err));
    mt_findings_owned_by(scratch, findings);
    if (check->sarif.log)
        mt_sarif_add(&check->sarif, path, findings);
    else if (check->list)
        list_findings(check, path, findings);
    else
        say_findings(check, path, findings);
    for (mt_severity severity = MT_ERROR; severity <= MT_NOTE; severity++) {
        check->counts[severity] += findings->counts[severity];
        check->call->reply->negative |= findings->counts[severity] && severity <= check->fails_on;
    }
    return MT_OK;
}

/* `path` is NULL for the session's snapshot. One model is open at a time. */
static mt_status check_model(checking *check, const char *path, mt_error *err)
{
    const mt_call *call = check->call;
    const mt_graph *graph = path ? NULL : mt_graph_retain(call->graph);
    if (path)
        MT_TRY(mt_onnx_open(path, &graph, err));
    check->options.measurement = path ? NULL : mt_session_measurement(call->session);
    mt_scratch scratch;
    mt_graph_owned_by(mt_scratch_open(&scratch), graph);
    mt_status status = check_graph(check, &scratch.arena, path ? path : call->session->path, graph, err);
    mt_scratch_close(&scratch);
    return status;
}

/* One unreadable file does not stop the others from being checked, nor a pipeline from getting its log. */
static bool goes_on(const checking *check, mt_status failure)
{
    return failure != MT_ERR_CANCELLED && (check->many || check->sarif.log);
}

static mt_status check_models(checking *check, mt_words paths, mt_error *err)
{
    json_t *unreadable = mt_json_array(check->call->reply->json, "unreadable");
    size_t failures = 0;
    for (size_t i = 0; i < paths.count; i++) {
        mt_error failure;
        mt_status status = check_model(check, paths.items[i], &failure);
        if (status == MT_OK)
            continue;
        if (!failures++ || status == MT_ERR_CANCELLED)
            *err = failure;
        if (!goes_on(check, status))
            return status;
        mt_json_text(unreadable, NULL, failure.message);
        if (check->sarif.log)
            mt_sarif_add_failure(&check->sarif, failure.message);
        else
            mt_say(check->call->reply, "%s", failure.message);
    }
    if (failures && check->many)
        mt_error_prefix(err, "%zu of %zu files could not be checked", failures, paths.count);
    return failures ? err->status : MT_OK;
}

static mt_status read_rules(const mt_call *call, const char *option, mt_words *ids, mt_error *err)
{
    mt_words lists = mt_args_all(call->arena, call->args, option);
    for (size_t i = 0; i < lists.count; i++) {
        mt_words terms = mt_terms_split(call->arena, lists.items[i]);
        for (size_t k = 0; k < terms.count; k++) {
            const mt_rule *rule = NULL;
            MT_TRY(mt_rule_find(terms.items[k], &rule, err));
            MT_PUSH(call->arena, *ids, rule->id);
        }
    }
    return MT_OK;
}

mt_status mt_call_check_options(const mt_call *call, mt_check_options *out, mt_error *err)
{
    *out = (mt_check_options){.target = mt_args_dtype(call->args, "--target", call->session->target),
                              .backend = mt_backend_named(mt_args_text(call->args, "--for")),
                              .measurement = call->graph ? mt_session_measurement(call->session) : NULL};
    out->backend = out->backend ? out->backend : call->session->backend;
    MT_TRY(read_rules(call, "--only", &out->only, err));
    return read_rules(call, "--ignore", &out->ignore, err);
}

static mt_status run_check(const mt_call *call, mt_error *err)
{
    mt_words paths = mt_args_all(call->arena, call->args, "MODEL");
    if (!paths.count && !call->graph)
        return mt_fail(err, MT_ERR_USAGE, "check needs a MODEL; see `help check`");
    bool as_sarif = mt_args_has(call->args, "--sarif");
    if (as_sarif && call->reply->json)
        return mt_fail(err, MT_ERR_USAGE, "check: give --json or --sarif, not both");
    checking check = {
        .call = call, .many = paths.count > 1, .list = mt_json_array(call->reply->json, "findings")};
    MT_TRY(mt_call_check_options(call, &check.options, err));
    const char *fails_on = mt_args_text(call->args, "--fail-on");
    while (fails_on && strcmp(mt_severity_name(check.fails_on), fails_on) != 0)
        check.fails_on++;
    if (as_sarif)
        check.sarif = mt_sarif_begin(call->reply);

    mt_status status = paths.count ? check_models(&check, paths, err) : check_model(&check, NULL, err);
    call->reply->partial = status != MT_OK && paths.count && goes_on(&check, status);
    mt_json_count(call->reply->json, "errors", check.counts[MT_ERROR]);
    mt_json_count(call->reply->json, "warnings", check.counts[MT_WARNING]);
    mt_json_count(call->reply->json, "notes", check.counts[MT_NOTE]);
    if (as_sarif && (status == MT_OK || call->reply->partial))
        mt_say_json(call->reply, check.sarif.log);
    return status;
}

const mt_command mt_command_check = {
    .name = "check",
    .summary = "Find what is wrong, and what would break in a narrower type",
    .help = "Runs every rule on the model as it is. With a target, it also reports what would happen in that "
            "type: a weight that overflows it is an error, and a risk is a warning. Nothing is executed.\n"
            "It exits with 1 if there is an error. Given several models it checks each, and exits with 2 at "
            "the end if one could not be read.\n"
            "JSON: `findings`, each with `file`, `rule`, `severity`, `node`, `value`, `scope`, `message` and "
            "`fix` (a script line, or null); the counts `errors`, `warnings` and `notes`; and `unreadable`.",
    .params =
        (const mt_param[]){
            {"MODEL", MT_ARG_PATH,
             .help = "models to check; at the prompt or in a script, the current snapshot by default",
             .repeats = true},
            {"--target", MT_ARG_DTYPE, "T", "also report what would break in this type", MT_TARGET_CHOICES},
            {"--for", MT_ARG_CHOICE, "BACKEND", "also report the kernels and long sums of this back end",
             MT_BACKEND_NAMES},
            {"--fail-on", MT_ARG_CHOICE, "LEVEL", "the mildest finding that makes it exit with 1",
             "error|warning|note"},
            {"--only", MT_ARG_RULE, "RULE", "run only these rules, and list all their findings",
             .repeats = true},
            {"--ignore", MT_ARG_RULE, "RULE", "do not run these rules", .repeats = true},
            {"--sarif", MT_ARG_FLAG, NULL, "answer with a SARIF 2.1.0 log"},
            {0},
        },
    .takes_models = true,
    .run = run_check,
};

static mt_status run_target(const mt_call *call, mt_error *err)
{
    (void)err;
    mt_dtype target = call->session->target = mt_args_dtype(call->args, "T", call->session->target);
    mt_json_text(call->reply->json, "target", target ? mt_dtype_name(target) : NULL);
    mt_say(call->reply, "target %s", target ? mt_dtype_name(target) : "none");
    return MT_OK;
}

const mt_command mt_command_target = {
    .name = "target",
    .summary = "Set the type that the screen, `check` and `weights` measure against",
    .help = "It lasts until the script or the program ends. Without a type, it shows the present one.",
    .params =
        (const mt_param[]){{"T", MT_ARG_DTYPE, .help = "a float type, or none", .choices = MT_TARGET_CHOICES},
                           {0}},
    .needs_no_model = true,
    .needs_session = true,
    .run = run_target,
};
