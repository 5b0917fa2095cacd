#include "tui/commands/journal.h"

#include "core/base/output.h"
#include "core/base/path.h"
#include "core/base/text.h"
#include "tui/commands/script.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void make_folders(mt_arena *arena, const char *path)
{
    char *partial = mt_arena_strdup(arena, path);
    for (char *slash = strchr(partial + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(partial, 0700); /* a failure shows when the file is written */
        *slash = '/';
    }
}

const char *mt_user_path(mt_arena *arena, mt_user_folder folder, const char *name)
{
    bool is_state = folder == MT_FOLDER_STATE;
    const char *base = getenv(is_state ? "XDG_STATE_HOME" : "XDG_CONFIG_HOME"), *home = getenv("HOME");
    if (!base || *base != '/') {
        if (!home || !*home)
            return NULL;
        base = mt_arena_printf(arena, "%s/%s", home, is_state ? ".local/state" : ".config");
    }
    const char *path = mt_arena_printf(arena, "%s/mantissa/%s", base, name);
    if (is_state)
        make_folders(arena, path);
    return path;
}

static const char *journal_path(mt_arena *arena, const mt_session *session)
{
    const char *model = session->path ? mt_path_resolve(arena, session->path) : NULL;
    if (!model)
        return NULL;
    return mt_user_path(arena, MT_FOLDER_STATE,
                        mt_arena_printf(arena, "unexported/%016" PRIx64, mt_hash_text(model)));
}

/* The first line of a journal: it differs once the model, or a file that it reads, has changed. */
static const char *stamp(mt_arena *arena, const mt_session *session)
{
    mt_text text = {.arena = arena};
    for (const mt_file *file = mt_graph_source(mt_session_original(session))->files; file;
         file = file->next) {
        struct timespec changed = mt_file_modified(&file->status);
        mt_text_printf(&text, "%zu %jd.%ld;", file->size, (intmax_t)changed.tv_sec, changed.tv_nsec);
    }
    return mt_arena_printf(arena, "# mantissa journal 1 %016" PRIx64, mt_hash_text(mt_text_string(&text)));
}

mt_status mt_journal_save(const mt_session *session, mt_error *err)
{
    if (!mt_session_unexported(session)) {
        mt_journal_drop(session);
        return MT_OK;
    }
    mt_scratch scratch;
    mt_arena *arena = mt_scratch_open(&scratch);
    const char *path = journal_path(arena, session);
    const char *text =
        mt_arena_printf(arena, "%s\n%s", stamp(arena, session), mt_recipe_text(arena, session));
    mt_status status = path ? mt_write_file(path, text, strlen(text), err) : MT_OK;
    mt_scratch_close(&scratch);
    return status;
}

mt_words mt_journal_load(mt_arena *arena, const mt_session *session)
{
    const char *path = journal_path(arena, session);
    mt_words lines = {0}, steps = {0};
    mt_error ignored;
    if (!path || mt_script_read(arena, path, &lines, &ignored) != MT_OK || !lines.count ||
        strcmp(lines.items[0], stamp(arena, session)) != 0)
        return steps;
    for (size_t i = 0; i < lines.count; i++)
        if (strncmp(lines.items[i], "apply ", 6) == 0)
            MT_PUSH(arena, steps, lines.items[i]);
    return steps;
}

void mt_journal_drop(const mt_session *session)
{
    mt_scratch scratch;
    const char *path = journal_path(mt_scratch_open(&scratch), session);
    if (path)
        unlink(path);
    mt_scratch_close(&scratch);
}
