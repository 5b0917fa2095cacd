#include "tui/commands/recipe_fits.h"

#include "tui/commands/overwrite.h"

#include <assert.h>
#include <string.h>

typedef struct mt_fitted_line {
    size_t step;
    const char *line, *without_inputs;
    mt_fits fits;
} fitted_line;

void mt_session_keep_fits(mt_session *session, const mt_plan *plan)
{
    for (size_t i = 0; i < plan->parts.count; i++)
        mt_session_keep_fits(session, plan->parts.items[i]);
    if (!plan->fits.count || plan->result == plan->base || !mt_args_has(&plan->args, "--inputs"))
        return;
    mt_arena *arena = &session->arena;
    mt_plan bare = {.pass = plan->pass, .base = plan->base};
    for (size_t i = 0; i < plan->args.count; i++)
        if (strcmp(plan->args.items[i].param->name, "--inputs") != 0)
            MT_PUSH(arena, bare.args, plan->args.items[i]);
    fitted_line kept = {session->history.current,
                        mt_arena_printf(arena, "\n%s\n", mt_plan_command(arena, plan)),
                        mt_plan_command(arena, &bare)};
    for (size_t i = 0; i < plan->fits.count; i++)
        MT_PUSH(arena, kept.fits, plan->fits.items[i]);
    MT_PUSH(arena, session->fitted, kept);
}

/* A step comes after its parent, so both lists are in the order of the text. */
mt_status mt_recipe_save_fits(const mt_call *call, const char *recipe, mt_id_list steps, const char **text,
                              mt_error *err)
{
    const char *rest = *text;
    mt_text named = {.arena = call->arena};
    json_t *files = mt_json_array(call->reply->json, "files");
    size_t saved = 0;
    for (size_t i = 0; i < call->session->fitted.count; i++) {
        const fitted_line *kept = &call->session->fitted.items[i];
        if (!mt_ids_contain(&steps, (uint32_t)kept->step))
            continue;
        const char *path = mt_arena_printf(call->arena, "%s.%zu.fits", recipe, ++saved);
        MT_TRY(mt_may_write(call, path, MT_WRITES, err));
        MT_TRY(mt_fits_write(path, kept->fits, err));
        mt_json_text(files, NULL, path);
        mt_say(call->reply, "wrote %s, which the recipe needs", path);
        const char *found = strstr(rest, kept->line);
        assert(found);
        mt_text_add_bytes(&named, rest, (size_t)(found - rest));
        mt_text_printf(&named, "\n%s --fitted %s", kept->without_inputs, mt_quote(call->arena, path));
        rest = found + strlen(kept->line) - 1;
    }
    mt_text_add(&named, rest);
    *text = mt_text_string(&named);
    return MT_OK;
}
