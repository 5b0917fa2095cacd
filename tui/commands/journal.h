/* Unexported steps survive a hang-up or a kill: they are kept as a recipe in the user's state folder.
 *
 * A model has numbered slots there. Each running screen writes only to a slot of its own, and holds a lock on
 * it and on the one that it offers. So a record without a lock is from a run that has ended, and it stays
 * until the user recovers or discards it. */
#ifndef MT_COMMANDS_JOURNAL_H
#define MT_COMMANDS_JOURNAL_H

#include "tui/commands/session.h"

typedef enum { MT_FOLDER_CONFIG, MT_FOLDER_STATE } mt_user_folder;

/* The path of `name` in mantissa's XDG folder, or NULL if the user has no home. State folders are created. */
const char *mt_user_path(mt_arena *arena, mt_user_folder folder, const char *name);

/* All zero is closed. */
typedef struct {
    mt_arena arena;
    const char *path;      /* of the first slot; NULL if there is nowhere to keep it */
    const char *stamp;     /* names the state of the model's files */
    size_t replacements;   /* the session's, when the stamp was made */
    int locks;             /* the descriptor of the file of locks; not above 0 if there is none */
    unsigned own, offered; /* slots, from 1; or 0 */
    size_t recorded;       /* the step last seen unexported, from 1; or 0 */
    mt_words offer;        /* the script lines that the newest ended run left for this very file; or none */
    const char *offer_path;
} mt_journal;

void mt_journal_open(mt_journal *journal, const mt_session *session);
void mt_journal_close(mt_journal *journal); /* the records stay */

/* Records the steps from the model on disk to the current snapshot, or drops this run's record when nothing
 * is unexported. Costs nothing while those stay the same, and so reports a failure once. */
mt_status mt_journal_update(mt_journal *journal, const mt_session *session, mt_error *err);

void mt_journal_drop(mt_journal *journal); /* this run's record */

/* Deletes the record that is on offer, and offers the next, if other runs left more. */
void mt_journal_discard_offer(mt_journal *journal);

#endif
