/* `manual`. */
#include "tui/manual/manual.h"

#include "tui/commands/table.h"

#include <string.h>

static const struct {
    const char *name;
    void (*write)(mt_text *out, const mt_markup *markup);
    const mt_markup *markup;
} pages[] = {
    {"man", mt_manual_man, &mt_roff},
    {"bash", mt_manual_bash, NULL},
    {"zsh", mt_manual_zsh, NULL},
    {"commands", mt_manual_commands, &mt_markdown},
    {"passes", mt_manual_passes, &mt_markdown},
    {"rules", mt_manual_rules, &mt_markdown},
    {"keys", mt_manual_keys, &mt_markdown},
};

static mt_status run_manual(const mt_call *call, mt_error *err)
{
    (void)err;
    const char *name = mt_args_text(call->args, "PAGE");
    mt_text page = {.arena = call->arena};
    for (size_t i = 0; i < MT_COUNT(pages); i++) {
        if (strcmp(pages[i].name, name) != 0)
            continue;
        pages[i].write(&page, pages[i].markup);
        if (pages[i].markup == &mt_markdown)
            mt_text_printf(
                &page,
                "\n<!-- Written by `mantissa manual %s`. Change the program's table, not this page. -->\n",
                name);
    }
    mt_json_text(call->reply->json, "text", mt_text_string(&page));
    mt_text_add(&call->reply->text, mt_text_string(&page));
    return MT_OK;
}

const mt_command mt_command_manual = {
    .name = "manual",
    .summary = "Print the man page, a shell's completions, or a reference page",
    .help =
        "All come from the program's own tables. An installed package has the first three in place already; "
        "from a checkout, this turns on completion in bash:\n"
        "  source <(mantissa manual bash)",
    .params =
        (const mt_param[]){
            {"PAGE", MT_ARG_CHOICE, .help = "the last four are Markdown",
             .choices = "man|bash|zsh|commands|passes|rules|keys", .required = true},
            {0},
        },
    .needs_no_model = true,
    .run = run_manual,
};
