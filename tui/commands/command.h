/* The one command language. A line at the prompt, a line in a script and a shell's arguments all come here,
 * and a command's row feeds dispatch, help and completion. */
#ifndef MT_COMMANDS_COMMAND_H
#define MT_COMMANDS_COMMAND_H

#include "tui/commands/reply.h"
#include "tui/commands/session.h"

typedef struct mt_call {
    mt_session *session;
    const struct mt_call *outer; /* the script that runs it, or NULL */
    const mt_graph *graph;       /* the current snapshot; NULL for a command that needs no model */
    const mt_args *args;
    const mt_pass *pass; /* for a command that takes one; its arguments are among `args` */
    mt_reply *reply;
    mt_arena *arena; /* the reply's */
} mt_call;

typedef struct {
    const char *name;
    const char *summary;    /* one line */
    const char *help;       /* paragraphs of plain text, unwrapped */
    const mt_param *params; /* or NULL; every command also takes --json */
    bool needs_no_model;
    bool needs_session; /* it is of use only among other commands: at the prompt or in a script */
    bool needs_shell;   /* it takes over the process, so it cannot run at the prompt or in a script */
    bool takes_models;  /* its operands are models, which it opens itself; with none it takes the session's */
    bool takes_pass;    /* its first operand is a pass, whose own arguments follow */
    bool changes_model; /* it takes -o OUT, and in a shell needs it */
    bool reads_no_weights; /* so its answer holds even if another program has changed the model's files */
    mt_status (*run)(const mt_call *call, mt_error *err);
} mt_command;

typedef struct {
    const char *title;
    const mt_command *const *commands; /* NULL ends it */
} mt_command_group;

extern const mt_command_group *const mt_command_groups[]; /* NULL ends it */

extern const mt_param mt_command_common_params[]; /* --json */
extern const mt_param mt_command_output_params[]; /* -o OUT, --external-data, --force */

const mt_command *mt_command_at(size_t index); /* over all groups; NULL past the last */
mt_status mt_command_find(const char *name, const mt_command **out, mt_error *err);

/* Runs one command, adding to `reply`. Unwinds are caught, and a failure leaves the session as it was. A line
 * without words does nothing. */
mt_status mt_run_words(mt_session *session, const char *const *words, size_t count, mt_reply *reply,
                       mt_error *err);
mt_status mt_run_line(mt_session *session, const char *line, mt_reply *reply, mt_error *err);

/* The same for a shell's arguments, whose first operand is the model to open. */
mt_status mt_run_shell(mt_session *session, const char *const *words, size_t count, mt_reply *reply,
                       mt_error *err);

/* The lists of parameters that apply to a command and its pass (which may be NULL), ending with NULL. */
typedef struct {
    const mt_param *lists[7];
} mt_command_params;

mt_command_params mt_params_of(const mt_command *command, const mt_pass *pass);

/* "export MODEL OUT [--force]"; without MODEL and -o at the prompt. */
const char *mt_command_usage(mt_arena *arena, const mt_command *command, bool in_shell);

/* The usage as one types it: after "mantissa" in a shell, unless the command is of no use there. */
const char *mt_command_synopsis(mt_arena *arena, const mt_command *command, bool in_shell);

/* Whether `path` can be exported to: asked first, so that no long run ends at a mistyped folder. */
mt_status mt_export_check(const mt_call *call, const char *path, mt_error *err);

/* Writes the current snapshot, with the export options among the call's arguments, and reports it. */
mt_status mt_export_current(const mt_call *call, const char *path, mt_error *err);

/* Describes a plan as `preview` and `apply` do. */
void mt_reply_plan(mt_reply *reply, const mt_plan *plan, bool applied);

#endif
