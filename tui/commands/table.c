#include "tui/commands/table.h"

#include "core/base/suggestion.h"

#include <string.h>

#define GROUP(title, ...)                  \
    &(const mt_command_group)              \
    {                                      \
        title, (const mt_command *const[]) \
        {                                  \
            __VA_ARGS__, NULL              \
        }                                  \
    }

const mt_command_group *const mt_command_groups[] = {
    GROUP("Looking", &mt_command_info, &mt_command_values, &mt_command_check, &mt_command_weights,
          &mt_command_diff, &mt_command_target),
    GROUP("Running", &mt_command_measure, &mt_command_tune, &mt_command_record),
    GROUP("Changing", &mt_command_preview, &mt_command_apply, &mt_command_fix, &mt_command_undo,
          &mt_command_redo, &mt_command_history, &mt_command_jump),
    GROUP("Files", &mt_command_export, &mt_command_recipe, &mt_command_report, &mt_command_script),
    GROUP("Help", &mt_command_help, &mt_command_passes, &mt_command_rules, &mt_command_manual),
    NULL,
};

const mt_command *mt_command_at(size_t index)
{
    for (const mt_command_group *const *group = mt_command_groups; *group; group++)
        for (const mt_command *const *command = (*group)->commands; *command; command++)
            if (index-- == 0)
                return *command;
    return NULL;
}

mt_status mt_command_find(const char *name, const mt_command **out, mt_error *err)
{
    mt_suggestion suggestion = {.typed = name};
    for (size_t i = 0; (*out = mt_command_at(i)); i++) {
        if (strcmp((*out)->name, name) == 0)
            return MT_OK;
        mt_suggestion_offer(&suggestion, (*out)->name);
    }
    const mt_pass *pass = NULL;
    if (mt_pass_find(name, &pass, err) == MT_OK)
        return mt_fail(err, MT_ERR_USAGE, "'%s' is a pass: run it with `apply` or `preview`; see `help %s`",
                       name, name);
    return mt_fail(err, MT_ERR_USAGE, "there is no command '%s'%s", name,
                   suggestion.best ? mt_suggestion_text(&suggestion) : "; `help` lists them");
}
