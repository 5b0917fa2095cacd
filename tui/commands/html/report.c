/* `report`: the session as one page. */
#include "core/base/output.h"
#include "core/base/path.h"
#include "passes/measure/caveats.h"
#include "tui/commands/checking.h"
#include "tui/commands/html/charts.h"
#include "tui/commands/html/html.h"
#include "tui/commands/measuring.h"
#include "tui/commands/table.h"
#include "tui/commands/verdict.h"

#include <math.h>

enum { MOST_FINDINGS_OF_A_RULE = 200 };

static const char head[] =
    "<!DOCTYPE html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\n"
    "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src "
    "'unsafe-inline'\">\n"
    "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
    "<title>{}: mantissa report</title>\n<style>\n"
    ":root { color-scheme: light dark; --bad: #c62828; --risky: #a66300; --good: #217a3c; --narrow: #2f6fd0;"
    " --dim: #6b7280; --line: #8884 }\n"
    "@media (prefers-color-scheme: dark) { :root { --bad: #ff6b6b; --risky: #f0b040; --good: #5fcf80;"
    " --narrow: #6aa5ff; --dim: #9aa3b0 } }\n"
    "body { font: 15px/1.5 system-ui, sans-serif; max-width: 64rem; margin: 2rem auto; padding: 0 1rem;"
    " overflow-wrap: anywhere }\n"
    "h2 { border-bottom: 1px solid var(--line); margin-top: 2rem }\n"
    "pre, code { font: 13px/1.4 ui-monospace, monospace } pre { white-space: pre-wrap }\n"
    "#verdict { border-left: 6px solid; padding: .1rem 1rem; background: #8881 }\n"
    "#verdict p { color: CanvasText; margin: .4rem 0 } #verdict strong { font-size: 1.25rem }\n"
    "summary { cursor: pointer } li { margin: .3rem 0 } figure { margin: 1rem 0 }\n"
    "svg text { font-size: 12px; fill: var(--dim) } rect { fill: currentColor }\n"
    ".grid { stroke: var(--line) } .limit { stroke: var(--bad); stroke-dasharray: 5 4 }\n"
    ".bad, .error { color: var(--bad) } .warning { color: var(--risky) } .good { color: var(--good) }\n"
    ".narrow { color: var(--narrow) } .dim, .note, .wide { color: var(--dim) }\n"
    "</style></head><body>\n<h1>{}</h1>\n";

typedef struct {
    const char *class, *text;
} verdict;

/* Only a measurement of this very snapshot that met a tolerance is a yes. */
static verdict verdict_of(const mt_call *call, const mt_findings *findings)
{
    const mt_measurement *measurement = mt_session_measurement(call->session);
    if (!measurement)
        return (verdict){findings->counts[MT_ERROR] ? "bad" : "warning",
                         call->session->measurement ? "Not measured since it last changed."
                                                    : "Not measured."};
    const mt_goal *goal = &measurement->goal;
    const char *figure = mt_arena_printf(
        call->arena, "the %s is %.2g on %zu %ssample%s%s%s", mt_metric_words(goal->metric),
        measurement->score, measurement->samples, measurement->made_up_inputs ? "made-up " : "",
        mt_plural(measurement->samples), measurement->as ? ", with every f32 value rounded to " : "",
        measurement->as ? mt_dtype_name(measurement->as) : "");
    if (!call->session->answer.judged)
        return (verdict){isfinite(measurement->score) && !findings->counts[MT_ERROR] ? "warning" : "bad",
                         mt_arena_printf(call->arena, "Measured without a tolerance: %s.", figure)};
    bool met = !call->session->answer.negative;
    mt_words caveats = met ? mt_caveats_of(call->arena, measurement) : (mt_words){0};
    mt_text text = {.arena = call->arena};
    mt_text_printf(&text, "%s, at a tolerance of %g: %s.", met ? "Passed" : "FAILED", goal->tolerance,
                   figure);
    if (met && goal->outputs)
        mt_text_printf(&text, " Only these outputs are judged: %s.", goal->outputs);
    if (met)
        mt_text_printf(&text, " That holds for %s.", mt_arithmetic_text(call->arena, measurement));
    for (size_t i = 0; i < caveats.count; i++)
        mt_text_printf(&text, " %s", caveats.items[i]);
    bool is_doubtful = measurement->made_up_inputs || caveats.count;
    return (verdict){!met || findings->counts[MT_ERROR] ? "bad"
                     : is_doubtful                      ? "warning"
                                                        : "good",
                     mt_text_string(&text)};
}

static void add_verdict(mt_text *page, const mt_call *call, const mt_findings *findings, mt_dtype target)
{
    verdict said = verdict_of(call, findings);
    size_t errors = findings->counts[MT_ERROR], warnings = findings->counts[MT_WARNING];
    mt_json_text(call->reply->json, "verdict", said.text);
    mt_html(page, "<div id=\"verdict\" class=\"{}\"><p><strong>{}</strong></p>\n", said.class, said.text);
    mt_html(page, "<p>{}</p></div>\n",
            mt_arena_printf(call->arena, "The checks find %zu error%s and %zu warning%s%s%s.", errors,
                            mt_plural(errors), warnings, mt_plural(warnings), target ? " with target " : "",
                            target ? mt_dtype_name(target) : ""));
}

static void add_measurement(mt_text *page, const mt_session *session)
{
    const mt_measurement *measurement = session->measurement;
    mt_html(page, "<h2>Measurement</h2>\n");
    if (!measurement) {
        mt_html(page,
                "<p>None. Run <code>measure</code> or <code>tune</code> before <code>report</code>, at the "
                "prompt or in one script.</p>\n");
        return;
    }
    if (!mt_session_measurement(session))
        mt_html(page,
                "<p class=\"warning\">This is of another snapshot, not of the model as it now stands.</p>\n");
    mt_html_charts(page, measurement);
    if (session->answer.text)
        mt_html_lines(page, session->answer.text);
}

static void add_findings_of(mt_text *page, const mt_findings *findings, const mt_rule *rule,
                            mt_severity severity)
{
    size_t count = 0, shown = 0;
    for (size_t i = 0; i < findings->list.count; i++)
        count += findings->list.items[i].rule == rule && findings->list.items[i].severity == severity;
    if (!count)
        return;
    mt_html(page, "<details{}><summary><b class=\"{}\">{}</b> <code>{}</code> ({}): {}</summary><ul>\n",
            severity != MT_NOTE && count <= 5 ? " open" : "", mt_severity_name(severity),
            mt_severity_name(severity), rule->id, mt_arena_printf(page->arena, "%zu", count), rule->summary);
    for (size_t i = 0; i < findings->list.count && shown < MOST_FINDINGS_OF_A_RULE; i++) {
        const mt_finding *finding = &findings->list.items[i];
        if (finding->rule != rule || finding->severity != severity)
            continue;
        shown++;
        mt_html(page, finding->fix ? "<li>{}<br>Fix: <code>{}</code></li>\n" : "<li>{}</li>\n",
                finding->message, finding->fix);
    }
    if (shown < count)
        mt_text_printf(page, "<li class=\"dim\">and %zu more</li>\n", count - shown);
    mt_html(page, "</ul></details>\n");
}

static void add_findings(mt_text *page, const mt_findings *findings)
{
    mt_html(page, findings->list.count ? "<h2>Findings</h2>\n" : "<h2>Findings</h2>\n<p>None.</p>\n");
    for (mt_severity severity = MT_ERROR; severity <= MT_NOTE; severity++)
        for (size_t i = 0; mt_rule_at(i); i++)
            add_findings_of(page, findings, mt_rule_at(i), severity);
}

static void add_steps(mt_text *page, const mt_history *history)
{
    mt_id_list path = mt_history_path(page->arena, history, history->current);
    mt_html(page, path.count ? "<h2>Steps</h2>\n<ol>\n"
                             : "<h2>Steps</h2>\n<p>None: this is the model as opened.</p>\n");
    for (size_t i = 0; i < path.count; i++) {
        const mt_history_step *step = &history->steps.items[path.items[i]];
        mt_html(page, "<li><span class=\"dim\">{}</span>", step->effect);
        mt_html_lines(page, step->command);
        mt_html(page, i + 1 < path.count ? "</li>\n" : "</li></ol>\n");
    }
}

static mt_status add_model(mt_text *page, const mt_call *call, mt_error *err)
{
    mt_reply info = {0};
    mt_status status = mt_run_line(call->session, "info", &info, err);
    mt_scratch scratch;
    *mt_scratch_open(&scratch) = info.arena;
    mt_html(page, "<h2>Model</h2>\n");
    mt_html_lines(page, mt_text_string(&info.text));
    mt_scratch_close(&scratch);
    return status;
}

static mt_status run_report(const mt_call *call, mt_error *err)
{
    const char *path = mt_args_text(call->args, "OUT"), *name = mt_path_name(call->session->path);
    mt_check_options options;
    mt_findings *findings = NULL;
    MT_TRY(mt_call_check_options(call, &options, err));
    MT_TRY(mt_check(call->graph, &options, &findings, err));
    mt_findings_owned_by(call->arena, findings);

    mt_text page = {.arena = call->arena};
    mt_html(&page, head, name, name);
    add_verdict(&page, call, findings, options.target);
    add_measurement(&page, call->session);
    add_findings(&page, findings);
    add_steps(&page, &call->session->history);
    MT_TRY(add_model(&page, call, err));
    mt_html(&page, "<p class=\"dim\">Made by mantissa " MT_VERSION ".</p></body></html>\n");
    MT_TRY(mt_write_file(path, page.chars, page.length, err));
    mt_json_text(call->reply->json, "file", path);
    mt_say(call->reply, "wrote %s (%s)", path, mt_bytes_text(page.length).chars);
    call->reply->outcome = MT_DID_WRITE;
    return MT_OK;
}

const mt_command mt_command_report = {
    .name = "report",
    .summary = "Write the verdict, measurement, findings and steps as one HTML page",
    .help =
        "The page stands alone: it has no script and loads nothing. It holds names, paths and figures, but "
        "no weights and no inputs. After `measure` or `tune`, at the prompt or in the same script, it has "
        "their report, and charts of error and range along the model. It lists 200 findings of each rule. A "
        "missed tolerance stops a script, so there, measure without one first.\n"
        "JSON: `file` and `verdict`.\n"
        "  mantissa report encoder.onnx report.html --target f16",
    .params =
        (const mt_param[]){
            {"OUT", MT_ARG_PATH, .help = "the page to write", .required = true, .use = MT_WRITES},
            {"--target", MT_ARG_DTYPE, "T", "also list what would break in this type", MT_TARGET_CHOICES},
            {"--force", MT_ARG_FLAG, NULL, "allow replacing a model or an input"},
            {0},
        },
    .run = run_report,
};
