/* What the reference says, in any markup. */
#include "passes/rule.h"
#include "tui/commands/table.h"
#include "tui/manual/manual.h"
#include "tui/views/keys.h"
#include "tui/views/screen.h"

#include <string.h>

/* Help text has a paragraph on each line; lines that begin with a space are an example. */
static void write_help(mt_text *out, const mt_markup *markup, const char *summary, const char *help)
{
    markup->paragraph(out, mt_arena_printf(out->arena, "%s.", summary));
    while (help && *help) {
        mt_text example = {.arena = out->arena};
        size_t indent = strspn(help, " "), length = strcspn(help, "\n");
        if (!indent && length)
            markup->paragraph(out, mt_arena_strndup(out->arena, help, length));
        for (; indent && strspn(help, " ") >= indent; length = strcspn(help, "\n")) {
            mt_text_printf(&example, "%s%.*s", example.length ? "\n" : "", (int)(length - indent),
                           help + indent);
            help += length + (help[length] == '\n');
        }
        if (indent)
            markup->code(out, mt_text_string(&example));
        else
            help += length + (help[length] == '\n');
    }
}

static void write_params(mt_text *out, const mt_markup *markup, const mt_param *params)
{
    for (; params && params->name; params++)
        markup->item(out, mt_param_usage(out->arena, params), mt_param_help(out->arena, params));
}

static void write_group(mt_text *out, const mt_markup *markup, const mt_command_group *group, bool in_shell)
{
    markup->heading(out, 2, group->title);
    for (const mt_command *const *command = group->commands; *command; command++) {
        markup->heading(out, 3, (*command)->name);
        markup->code(out, mt_command_synopsis(out->arena, *command, in_shell));
        write_help(out, markup, (*command)->summary, (*command)->help);
        write_params(out, markup, (*command)->params);
        write_params(out, markup, (*command)->changes_model ? mt_command_output_params : NULL);
        markup->end_items(out);
    }
}

void mt_manual_commands(mt_text *out, const mt_markup *markup)
{
    markup->heading(out, 1, "Commands");
    markup->paragraph(
        out,
        "There is one command language. At the screen's `:` prompt and in a script, a command works on "
        "the current snapshot and takes no MODEL. In a shell, one that changes the model needs `-o OUT`, and "
        "one that is shown with a colon has no use, since nothing lasts from one run to the next. "
        "The examples run in the folder `examples`, which is installed in `share/mantissa`.");
    markup->paragraph(
        out, "With `--json` a command prints one JSON object and nothing else; a number that is not finite "
             "is \"inf\", \"-inf\" or \"nan\". Types have the names that the screen shows, and the usual "
             "spellings (fp16, half, FLOAT16, float8_e4m3fn) work too. The exit codes are:");
    markup->item(out, "0", "Done. A pass that found nothing to do is done");
    markup->item(out, "1",
                 "It ran, and the answer is no: `check` found an error, `diff` a difference, or `tune` "
                 "missed the tolerance");
    markup->item(out, "2", "It could not be done. Standard error gives the cause");
    markup->end_items(out);
    for (const mt_command_group *const *group = mt_command_groups; *group; group++)
        write_group(out, markup, *group, true);
    write_group(out, markup, &mt_screen_commands, false);
}

void mt_manual_passes(mt_text *out, const mt_markup *markup)
{
    markup->heading(out, 1, "Passes");
    markup->paragraph(
        out, "`preview PASS` shows what a pass would do, and `apply PASS` does it. Any choice of its sites "
             "gives a valid model. Every pass also takes:");
    write_params(out, markup, mt_pass_common_params);
    markup->end_items(out);
    for (const mt_pass_family *const *family = mt_pass_families; *family; family++) {
        markup->heading(out, 2, (*family)->title);
        for (const mt_pass *const *pass = (*family)->passes; *pass; pass++) {
            markup->heading(out, 3, (*pass)->name);
            markup->code(out, mt_arena_printf(out->arena, "apply %s%s", (*pass)->name,
                                              mt_params_usage(out->arena, (*pass)->params)));
            write_help(out, markup, (*pass)->summary, (*pass)->help);
            write_params(out, markup, (*pass)->params);
            markup->end_items(out);
        }
    }
}

void mt_manual_rules(mt_text *out, const mt_markup *markup)
{
    markup->heading(out, 1, "Rules");
    markup->paragraph(
        out, "`check` and the screen run these. Each is listed with its usual severity; only an error makes "
             "`check` exit with 1, unless `--fail-on` says otherwise.");
    for (const mt_rule_group *const *group = mt_rule_groups; *group; group++) {
        markup->heading(out, 2, (*group)->title);
        for (const mt_rule *const *rule = (*group)->rules; *rule; rule++) {
            markup->heading(out, 3, (*rule)->id);
            write_help(
                out, markup,
                mt_arena_printf(out->arena, "%s (%s)", (*rule)->summary, mt_severity_name((*rule)->severity)),
                (*rule)->help);
        }
    }
}

void mt_manual_keys(mt_text *out, const mt_markup *markup)
{
    markup->heading(out, 1, "Keys");
    markup->paragraph(out,
                      "`?` shows these on the screen. The name after each is the action that `bind` takes.");
    for (const mt_key_section *section = mt_key_sections; section->title; section++) {
        markup->heading(out, 2, section->title);
        for (mt_action action = section->first; action <= section->last; action++)
            markup->item(
                out, mt_actions[action].keys,
                mt_arena_printf(out->arena, "%s (`%s`)", mt_actions[action].help, mt_actions[action].name));
        markup->end_items(out);
    }
    markup->heading(out, 2, "At the prompt");
    for (const mt_action_info *key = mt_prompt_keys; key->keys; key++)
        markup->item(out, key->keys, key->help);
    markup->end_items(out);
}

void mt_manual_man(mt_text *out, const mt_markup *markup)
{
    mt_text_add(out, ".TH MANTISSA 1 \"\" \"mantissa " MT_VERSION "\" \"User Commands\"\n"
                     ".nr HY 0\n.nh\n.ds AD l\n.ad l\n" /* a hyphen added to an option would be a lie */
                     ".SH NAME\nmantissa \\- the precision debugger for ONNX models\n");
    markup->heading(out, 1, "Synopsis");
    markup->code(out, "mantissa [MODEL]\nmantissa COMMAND MODEL [ARGS]\nmantissa --help | --version");
    markup->heading(out, 1, "Description");
    markup->paragraph(
        out,
        "Given a model, mantissa opens a screen that shows the graph with the type of every value, explains "
        "float8 and half-precision problems, and previews and applies each fix, with undo. Given a "
        "command, it runs that and ends.");
    markup->paragraph(out, "On the screen, `t` sets a target type, `e` goes to a finding, `f` previews its "
                           "fix, `Enter` applies it, `x` exports and `?` shows every key.");
    markup->heading(out, 1, "Examples");
    markup->paragraph(out, "See what would break in f16, then convert, keeping wide only what must be:");
    markup->code(out, "mantissa check encoder.onnx --target f16\n"
                      "mantissa tune encoder.onnx --to f16 --inputs encoder-inputs.npz -o half.onnx");
    mt_manual_commands(out, markup);
    mt_manual_passes(out, markup);
    mt_manual_rules(out, markup);
    mt_manual_keys(out, markup);
    markup->heading(out, 1, "Environment");
    markup->item(out, "MANTISSA_ORT", "The ONNX Runtime library that `measure` and `tune` load.");
    markup->item(out, "NO_COLOR", "If it is not empty, the screen uses no colour.");
    markup->item(out, "XDG_CONFIG_HOME, XDG_STATE_HOME", "They replace ~/.config and ~/.local/state below.");
    markup->heading(out, 1, "Files");
    markup->item(out, "~/.config/mantissa/settings",
                 "Commands that the screen runs as it starts, such as `theme` and `bind`.");
    markup->item(out, "~/.local/state/mantissa/",
                 "The prompt's history, and the steps that were not exported.");
    markup->heading(out, 1, "See also");
    markup->paragraph(
        out, "The manual is installed in `share/doc/mantissa`. It begins with a tour, in `docs/tour.md`.");
}
