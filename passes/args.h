/* The command language's words, and the arguments of a command or a pass. One description feeds parsing,
 * help, completion and recipes. */
#ifndef MT_PASSES_ARGS_H
#define MT_PASSES_ARGS_H

#include "core/base/arena.h"
#include "core/numeric/dtype.h"

typedef enum {
    MT_ARG_FLAG, /* an option without a value */
    MT_ARG_TEXT,
    MT_ARG_INT,
    MT_ARG_NUMBER,
    MT_ARG_DTYPE,
    MT_ARG_CHOICE,
    MT_ARG_PATH,
    MT_ARG_NODES,
    MT_ARG_VALUE, /* the name of a value, or several with commas */
    MT_ARG_RULE,  /* a rule id, or several with commas */
    MT_ARG_PASS,
    MT_ARG_COMMAND,
} mt_arg_kind;

/* What a command does with an MT_ARG_PATH. One that it writes may not replace one that it reads. */
typedef enum { MT_READS, MT_WRITES, MT_WRITES_MODEL } mt_path_use;

/* A list of these ends with an all-zero one. */
typedef struct {
    const char *name; /* "--to" for an option, "NODES" for an operand */
    mt_arg_kind kind;
    const char *placeholder; /* for an option's value in the usage line: "T" */
    const char *help;
    const char *choices; /* "f16|bf16|f32": needed for MT_ARG_CHOICE; narrows MT_ARG_DTYPE */
    bool required;
    bool repeats; /* may be given several times; as an operand it takes all that remain */
    mt_path_use use;
} mt_param;

typedef struct {
    const mt_param *param;
    const char *text; /* "" for a flag; a type is spelt our way */
} mt_arg;

typedef MT_LIST(mt_arg) mt_args;
typedef MT_LIST(const char *) mt_words;

/* Splits a line at blanks. '...' is literal; "..." knows \" \\ \n \t \r and \xHH; elsewhere a backslash is an
 * ordinary character. A # begins a comment at the start of the line, or as a word of its own. */
mt_status mt_words_split(mt_arena *arena, const char *line, mt_words *out, mt_error *err);

/* Reads words against the parameters of `lists` (NULL ends it), checking kinds, choices and that required
 * ones are there. Takes `--to f16` and `--to=f16`; after `--` all are operands. `owner` names the command or
 * pass in messages. The arguments own their text, in `arena`. */
mt_status mt_args_parse(mt_arena *arena, const char *owner, const mt_param *const *lists,
                        const char *const *words, size_t count, mt_args *out, mt_error *err);

/* Whether the parser takes a word for an option; a negative number is none. */
bool mt_word_is_option(const char *word);

/* The option of that name, or the parameter that takes the operand at `index`; NULL if there is none. */
const mt_param *mt_params_option(const mt_param *const *lists, const char *name);
const mt_param *mt_params_operand(const mt_param *const *lists, size_t index);

/* By parameter name. The fallback (or NULL, or MT_UNKNOWN) stands for one that was not given. */
bool mt_args_has(const mt_args *args, const char *name);
const char *mt_args_text(const mt_args *args, const char *name);
int64_t mt_args_int(const mt_args *args, const char *name, int64_t fallback);
double mt_args_number(const mt_args *args, const char *name, double fallback);
mt_dtype mt_args_dtype(const mt_args *args, const char *name, mt_dtype fallback);
mt_words mt_args_all(mt_arena *arena, const mt_args *args, const char *name);

/* The arguments as words of a script line, each after a space. */
const char *mt_args_line(mt_arena *arena, const mt_args *args);

/* "--to f16|bf16" or "NODES" */
const char *mt_param_usage(mt_arena *arena, const mt_param *param);

/* Its help, with the choices if its usage has no room for them. */
const char *mt_param_help(mt_arena *arena, const mt_param *param);

/* " NODES --to f16|bf16 [--all]" */
const char *mt_params_usage(mt_arena *arena, const mt_param *params);

#endif
