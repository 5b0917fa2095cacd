/* `help`, `passes` and `rules`: the tables, for people. */
#include "passes/rule.h"

#include "core/base/suggestion.h"
#include "tui/commands/table.h"

const char *mt_command_usage(mt_arena *arena, const mt_command *command, bool in_shell)
{
    bool names_model = in_shell && !command->needs_no_model && !command->takes_models;
    return mt_arena_printf(arena, "%s%s%s%s%s", command->name, names_model ? " MODEL" : "",
                           mt_params_usage(arena, command->params), command->takes_pass ? " [OPTIONS]" : "",
                           in_shell && command->changes_model ? " -o OUT" : "");
}

const char *mt_command_synopsis(mt_arena *arena, const mt_command *command, bool in_shell)
{
    if (!in_shell || command->needs_session)
        return mt_arena_printf(arena, ":%s", mt_command_usage(arena, command, false));
    return mt_arena_printf(arena, "mantissa %s", mt_command_usage(arena, command, true));
}

static void describe(const mt_call *call, const char *usage, const char *summary, const char *help,
                     const mt_param *const *lists)
{
    mt_reply *reply = call->reply;
    mt_json_text(reply->json, "usage", usage);
    mt_json_text(reply->json, "summary", summary);
    mt_json_text(reply->json, "help", help);
    mt_say(reply, "usage: %s", usage);
    mt_say_blank(reply);
    mt_say_wrapped(reply, 0, mt_arena_printf(call->arena, "%s.\n%s", summary, help));
    mt_say_blank(reply);
    mt_table table = {.reply = reply, .indent = 2};
    for (; *lists; lists++)
        for (const mt_param *param = *lists; param->name; param++)
            mt_table_row(&table, "%s\t%s", mt_param_usage(call->arena, param),
                         mt_param_help(call->arena, param));
    mt_table_end(&table);
}

static mt_status describe_pass(const mt_call *call, const char *name, mt_error *err)
{
    const mt_pass *pass = NULL;
    MT_TRY(mt_pass_find(name, &pass, err));
    const char *usage =
        mt_arena_printf(call->arena, "%s %s%s", call->session->on_screen ? ":apply" : "mantissa apply MODEL",
                        pass->name, mt_params_usage(call->arena, pass->params));
    const mt_param *lists[] = {pass->params, mt_pass_common_params, NULL};
    describe(call, usage, pass->summary, pass->help, pass->params ? lists : lists + 1);
    return MT_OK;
}

static mt_status describe_rule(const mt_call *call, const char *id, mt_error *err)
{
    const mt_rule *rule = NULL;
    MT_TRY(mt_rule_find(id, &rule, err));
    mt_json_text(call->reply->json, "id", rule->id);
    mt_json_text(call->reply->json, "severity", mt_severity_name(rule->severity));
    mt_json_text(call->reply->json, "summary", rule->summary);
    mt_json_text(call->reply->json, "help", rule->help);
    mt_say(call->reply, "%s (%s)", rule->id, mt_severity_name(rule->severity));
    mt_say_blank(call->reply);
    mt_say_wrapped(call->reply, 0, mt_arena_printf(call->arena, "%s.\n%s", rule->summary, rule->help));
    return MT_OK;
}

/* `width` is fixed, so that all groups of a list align. */
static void say_entry(const mt_call *call, int width, const char *name, const char *summary)
{
    mt_say(call->reply, "  %-*s  %s", width, name, summary);
}

static void say_heading(const mt_call *call, const char *title, bool is_first)
{
    if (!is_first)
        mt_say_blank(call->reply);
    mt_say(call->reply, "%s", title);
}

static void list_commands(const mt_call *call)
{
    mt_reply *reply = call->reply;
    if (!call->session->on_screen) {
        mt_say(reply, "mantissa, the precision debugger for ONNX models");
        mt_say_blank(reply);
        mt_say(reply, "usage: mantissa [MODEL]                open the screen");
        mt_say(reply, "       mantissa COMMAND MODEL [ARGS]   run one command; --json for scripts");
        mt_say(reply, "       mantissa --help | --version");
    }
    json_t *list = mt_json_array(reply->json, "commands");
    for (const mt_command_group *const *group = mt_command_groups; *group; group++) {
        say_heading(call, (*group)->title, group == mt_command_groups && call->session->on_screen);
        for (const mt_command *const *command = (*group)->commands; *command; command++) {
            json_t *entry = mt_json_object(list, NULL);
            mt_json_text(entry, "name", (*command)->name);
            mt_json_text(entry, "usage", mt_command_usage(call->arena, *command, true));
            mt_json_text(entry, "summary", (*command)->summary);
            say_entry(call, 7, (*command)->name, (*command)->summary);
        }
    }
    mt_say_blank(reply);
    mt_say(reply, "`help NAME` explains a command, a pass or a rule.");
    if (!call->session->on_screen)
        mt_say(reply, "Exit codes: 0 done; 1 the answer is no; 2 it could not be done.");
}

static mt_status run_help(const mt_call *call, mt_error *err)
{
    const char *topic = mt_args_text(call->args, "NAME");
    const mt_command *command = NULL;
    if (!topic) {
        list_commands(call);
    } else if (mt_command_find(topic, &command, err) == MT_OK) {
        const char *usage = mt_command_synopsis(call->arena, command, !call->session->on_screen);
        describe(call, usage, command->summary, command->help, mt_params_of(command, NULL).lists);
    } else if (describe_pass(call, topic, err) != MT_OK && describe_rule(call, topic, err) != MT_OK) {
        mt_suggestion suggestion = {.typed = topic};
        for (size_t i = 0; mt_command_at(i) || mt_pass_at(i) || mt_rule_at(i); i++) {
            mt_suggestion_offer(&suggestion, mt_command_at(i) ? mt_command_at(i)->name : "");
            mt_suggestion_offer(&suggestion, mt_pass_at(i) ? mt_pass_at(i)->name : "");
            mt_suggestion_offer(&suggestion, mt_rule_at(i) ? mt_rule_at(i)->id : "");
        }
        return mt_fail(err, MT_ERR_USAGE, "no command, pass or rule is called '%s'%s", topic,
                       mt_suggestion_text(&suggestion));
    }
    return MT_OK;
}

const mt_command mt_command_help = {
    .name = "help",
    .summary = "List the commands, or explain a command, a pass or a rule",
    .help = "--help after any command does the same.",
    .params = (const mt_param[]){{"NAME", MT_ARG_COMMAND, .help = "a command, a pass or a rule"}, {0}},
    .needs_no_model = true,
    .run = run_help,
};

static mt_status run_passes(const mt_call *call, mt_error *err)
{
    if (mt_args_has(call->args, "PASS"))
        return describe_pass(call, mt_args_text(call->args, "PASS"), err);
    json_t *list = mt_json_array(call->reply->json, "passes");
    for (const mt_pass_family *const *family = mt_pass_families; *family; family++) {
        say_heading(call, (*family)->title, family == mt_pass_families);
        for (const mt_pass *const *pass = (*family)->passes; *pass; pass++) {
            json_t *entry = mt_json_object(list, NULL);
            mt_json_text(entry, "name", (*pass)->name);
            mt_json_text(entry, "group", (*family)->title);
            mt_json_text(entry, "usage",
                         mt_arena_printf(call->arena, "%s%s", (*pass)->name,
                                         mt_params_usage(call->arena, (*pass)->params)));
            mt_json_text(entry, "summary", (*pass)->summary);
            say_entry(call, 16, (*pass)->name, (*pass)->summary);
        }
    }
    return MT_OK;
}

const mt_command mt_command_passes = {
    .name = "passes",
    .summary = "List the passes, or explain one",
    .help = "A pass is a change to the model, which `preview` shows and `apply` makes.",
    .params = (const mt_param[]){{"PASS", MT_ARG_PASS, .help = "the pass to explain"}, {0}},
    .needs_no_model = true,
    .run = run_passes,
};

static mt_status run_rules(const mt_call *call, mt_error *err)
{
    if (mt_args_has(call->args, "ID"))
        return describe_rule(call, mt_args_text(call->args, "ID"), err);
    json_t *list = mt_json_array(call->reply->json, "rules");
    for (const mt_rule_group *const *group = mt_rule_groups; *group; group++) {
        say_heading(call, (*group)->title, group == mt_rule_groups);
        for (const mt_rule *const *rule = (*group)->rules; *rule; rule++) {
            json_t *entry = mt_json_object(list, NULL);
            mt_json_text(entry, "id", (*rule)->id);
            mt_json_text(entry, "group", (*group)->title);
            mt_json_text(entry, "severity", mt_severity_name((*rule)->severity));
            mt_json_text(entry, "summary", (*rule)->summary);
            say_entry(call, 20, (*rule)->id,
                      mt_arena_printf(call->arena, "%-7s  %s", mt_severity_name((*rule)->severity),
                                      (*rule)->summary));
        }
    }
    return MT_OK;
}

const mt_command mt_command_rules = {
    .name = "rules",
    .summary = "List the rules, or explain one with an example",
    .help = "A rule is something that `check` and the screen look for.",
    .params = (const mt_param[]){{"ID", MT_ARG_RULE, .help = "the rule to explain"}, {0}},
    .needs_no_model = true,
    .run = run_rules,
};
