/* Unexported steps survive a hang-up or a kill: they are kept as a recipe in the user's state folder. */
#ifndef MT_COMMANDS_JOURNAL_H
#define MT_COMMANDS_JOURNAL_H

#include "tui/commands/session.h"

typedef enum { MT_FOLDER_CONFIG, MT_FOLDER_STATE } mt_user_folder;

/* The path of `name` in mantissa's XDG folder, or NULL if the user has no home. State folders are created. */
const char *mt_user_path(mt_arena *arena, mt_user_folder folder, const char *name);

/* Records the steps that lead to the current snapshot, or drops the record when nothing is unexported. */
mt_status mt_journal_save(const mt_session *session, mt_error *err);

/* The script lines recorded for this file, if it has not changed since; else none. */
mt_words mt_journal_load(mt_arena *arena, const mt_session *session);

void mt_journal_drop(const mt_session *session);

#endif
