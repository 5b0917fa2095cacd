/* The settings file, which is written in commands. */
#include "tui/commands/journal.h"
#include "tui/commands/script.h"
#include "tui/views/commands.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

/* The picker has no model yet, which the `target` command needs. */
static mt_status set_target(mt_app *app, mt_words words, mt_error *err)
{
    mt_dtype target = words.count == 2 ? mt_dtype_parse(words.items[1]) : MT_UNKNOWN;
    if (!mt_dtype_is_float(target) && (words.count != 2 || strcmp(words.items[1], "none") != 0))
        return mt_fail(err, MT_ERR_USAGE, "target takes one float type, or none");
    app->session->target = target;
    return MT_OK;
}

static bool is_setting(const mt_command *command)
{
    static const char *const names[] = {"bind", "theme", "glyphs", "mouse"};
    for (size_t i = 0; i < MT_COUNT(names); i++)
        if (strcmp(command->name, names[i]) == 0)
            return true;
    return false;
}

static mt_status run_setting(mt_app *app, const char *line, mt_error *err)
{
    mt_words words = {0};
    MT_TRY(mt_words_split(&app->work, line, &words, err));
    if (!words.count)
        return MT_OK;
    if (strcmp(words.items[0], "target") == 0)
        return set_target(app, words, err);
    const mt_command *command = mt_screen_command(words.items[0]);
    if (!command || !is_setting(command))
        return mt_fail(err, MT_ERR_USAGE,
                       "'%s' is not a setting; those are bind, theme, glyphs, mouse and target",
                       words.items[0]);
    return mt_screen_command_run(app, command, words, err);
}

/* A bad line is named, and the rest still count. */
void mt_settings_load(mt_app *app)
{
    const char *path = mt_user_path(&app->work, MT_FOLDER_CONFIG, "settings");
    if (!path || (access(path, F_OK) != 0 && (errno == ENOENT || errno == ENOTDIR)))
        return;
    mt_words lines = {0};
    mt_error err;
    if (mt_script_read(&app->work, path, &lines, &err) != MT_OK)
        mt_app_say(app, MT_BAD, "%s", err.message);
    for (size_t i = 0; i < lines.count; i++)
        if (run_setting(app, lines.items[i], &err) != MT_OK && !*app->message) {
            mt_script_explain(lines.items[i], &err);
            mt_app_say(app, MT_BAD, "%s:%zu: %s", path, i + 1, err.message);
        }
}
