#include "tui/commands/journal.h"

#include "core/base/output.h"
#include "core/base/path.h"
#include "core/base/text.h"
#include "core/onnx/onnx.h"
#include "tui/commands/script.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

/* A record of a file that has changed is never offered, but it is a recipe that the user may still want. */
enum { SLOTS = 100, STALE_SECONDS = 30 * 24 * 3600 };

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

/* The first line of a record: it differs once the model, or a file that it reads, has changed. */
static const char *stamp_of(mt_arena *arena, const mt_graph *graph)
{
    mt_text text = {.arena = arena};
    for (const mt_file *file = mt_graph_source(graph)->files; file; file = file->next) {
        struct timespec changed = mt_file_modified(&file->status);
        mt_text_printf(&text, "%zu %jd.%ld;", file->size, (intmax_t)changed.tv_sec, changed.tv_nsec);
    }
    return mt_arena_printf(arena, "# mantissa journal 1 %016" PRIx64, mt_hash_text(mt_text_string(&text)));
}

static const char *slot_path(mt_arena *arena, const mt_journal *journal, unsigned slot)
{
    return slot == 1 ? journal->path : mt_arena_printf(arena, "%s.%u", journal->path, slot);
}

/* A record is replaced by a rename, which would lose a lock on it, so each has a byte in one file that all
 * share. False only if another process holds it: some file systems have no locks. */
static bool set_lock(const mt_journal *journal, unsigned slot, short type)
{
    off_t byte = (off_t)(mt_hash_text(mt_path_name(journal->path)) >> 40) * SLOTS + slot;
    struct flock lock = {.l_type = type, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1};
    return journal->locks <= 0 || fcntl(journal->locks, F_SETLK, &lock) == 0 ||
           (errno != EAGAIN && errno != EACCES);
}

static mt_words read_steps(mt_journal *journal, const char *path)
{
    mt_words lines = {0}, steps = {0};
    mt_error ignored;
    if (mt_script_read(&journal->arena, path, &lines, &ignored) != MT_OK || !lines.count ||
        strcmp(lines.items[0], journal->stamp) != 0)
        return steps;
    for (size_t i = 0; i < lines.count; i++)
        if (strncmp(lines.items[i], "apply ", 6) == 0)
            MT_PUSH(&journal->arena, steps, lines.items[i]);
    return steps;
}

static void find_offer(mt_journal *journal)
{
    double newest = 0;
    for (unsigned slot = 1; slot <= SLOTS; slot++) {
        const char *path = slot_path(&journal->arena, journal, slot);
        struct stat file;
        if (slot == journal->own || stat(path, &file) != 0 || !S_ISREG(file.st_mode) ||
            !set_lock(journal, slot, F_WRLCK))
            continue;
        mt_words steps = read_steps(journal, path);
        double written = (double)file.st_mtime + 1e-9 * (double)mt_file_modified(&file).tv_nsec;
        unsigned passed_over = slot;
        if (steps.count && (!journal->offered || written > newest)) {
            passed_over = journal->offered;
            journal->offered = slot;
            journal->offer = steps;
            journal->offer_path = path;
            newest = written;
        } else if (!steps.count && time(NULL) - file.st_mtime > STALE_SECONDS) {
            unlink(path);
        }
        if (passed_over)
            set_lock(journal, passed_over, F_UNLCK);
    }
}

/* By the model's real path. NULL if it has none, or the user has no home. */
static const char *first_slot(mt_arena *arena, const mt_session *session)
{
    const char *model = mt_path_resolve(arena, session->path);
    return model ? mt_user_path(arena, MT_FOLDER_STATE,
                                mt_arena_printf(arena, "unexported/%016" PRIx64, mt_hash_text(model)))
                 : NULL;
}

void mt_journal_open(mt_journal *journal, const mt_session *session)
{
    mt_journal_close(journal);
    mt_arena *arena = &journal->arena;
    journal->stamp = stamp_of(arena, mt_session_original(session));
    journal->path = first_slot(arena, session);
    if (!journal->path)
        return;
    journal->locks = open(mt_arena_printf(arena, "%s/.locks", mt_path_folder(arena, journal->path)),
                          O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    find_offer(journal);
}

void mt_journal_close(mt_journal *journal)
{
    if (journal->locks > 0)
        close(journal->locks);
    mt_arena_free(&journal->arena);
    *journal = (mt_journal){0};
}

void mt_journal_drop(mt_journal *journal)
{
    if (!journal->own)
        return;
    unlink(slot_path(&journal->arena, journal, journal->own));
    set_lock(journal, journal->own, F_UNLCK);
    journal->own = 0;
}

void mt_journal_discard_offer(mt_journal *journal)
{
    if (!journal->offered)
        return;
    unlink(journal->offer_path);
    set_lock(journal, journal->offered, F_UNLCK);
    journal->offered = 0;
    journal->offer = (mt_words){0};
    find_offer(journal);
}

static mt_status claim_slot(mt_arena *arena, mt_journal *journal, mt_error *err)
{
    for (unsigned slot = 1; slot <= SLOTS && !journal->own; slot++) {
        if (slot == journal->offered || !set_lock(journal, slot, F_WRLCK))
            continue;
        if (access(slot_path(arena, journal, slot), F_OK) != 0)
            journal->own = slot;
        else
            set_lock(journal, slot, F_UNLCK);
    }
    return journal->own
               ? MT_OK
               : mt_fail(err, MT_ERR_LIMIT, "%s.* holds the limit of %d records", journal->path, SLOTS);
}

/* The next run will make its stamp from the files that it opens, so this does too. */
static mt_status follow_replacement(mt_arena *arena, mt_journal *journal, const mt_session *session,
                                    mt_error *err)
{
    const mt_graph *graph;
    journal->replacements = session->replacements;
    MT_TRY(mt_onnx_open(session->path, &graph, err));
    journal->stamp = stamp_of(&journal->arena, mt_graph_owned_by(arena, graph));
    const char *path = first_slot(&journal->arena, session); /* another, if the export replaced a link */
    mt_journal_drop(journal);
    journal->path = path ? path : journal->path;
    return MT_OK;
}

static mt_status record(mt_arena *arena, mt_journal *journal, const mt_session *session, mt_error *err)
{
    if (journal->replacements != session->replacements)
        MT_TRY(follow_replacement(arena, journal, session, err));
    if (!journal->recorded) {
        mt_journal_drop(journal);
        return MT_OK;
    }
    mt_id_list path = mt_history_path(arena, &session->history, session->history.current);
    for (size_t from = 0; from != session->step_on_disk; path.count--) {
        if (!path.count) {
            mt_journal_drop(journal);
            return mt_fail(err, MT_ERR_USAGE, "an export has replaced the model that they start from");
        }
        from = *path.items++;
    }
    MT_TRY(claim_slot(arena, journal, err));
    const char *text = mt_arena_printf(arena, "%s\n%s", journal->stamp, mt_recipe_text(arena, session, path));
    return mt_write_file(slot_path(arena, journal, journal->own), text, strlen(text), err);
}

mt_status mt_journal_update(mt_journal *journal, const mt_session *session, mt_error *err)
{
    size_t step = mt_session_unexported(session) ? session->history.current + 1 : 0;
    if (!journal->path || (step == journal->recorded && journal->replacements == session->replacements))
        return MT_OK;
    journal->recorded = step;
    mt_scratch scratch;
    mt_status status = record(mt_scratch_open(&scratch), journal, session, err);
    mt_scratch_close(&scratch);
    if (status != MT_OK)
        mt_error_prefix(err, "these steps would not survive a hang-up");
    return status;
}
