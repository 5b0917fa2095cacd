/* What a command answers: lines for people, or one JSON object for scripts. It prints nothing itself. */
#ifndef MT_COMMANDS_REPLY_H
#define MT_COMMANDS_REPLY_H

#include "core/base/text.h"
#include "core/graph/graph.h"

#include <jansson.h>

/* What a command did, by which the screen chooses how to show it. */
typedef enum {
    MT_DID_ANSWER,  /* the text is all that there is to see */
    MT_DID_APPLY,   /* it added a step, which is the current one */
    MT_DID_PREVIEW, /* it made the session's preview */
    MT_DID_PROPOSE, /* the same by a search for a tolerance, which `negative` says was missed */
    MT_DID_MEASURE, /* it measured the snapshot, and no particular figures were asked for */
    MT_DID_WRITE,   /* it wrote a file, and the text says which */
} mt_outcome;

/* All zero is an empty reply. It must not be moved. */
typedef struct mt_reply {
    mt_arena arena; /* also the command's scratch memory */
    mt_text text;   /* safe for a terminal; each line ends with a newline */
    json_t *json;   /* the object to fill if --json was given, else NULL */
    mt_outcome outcome;
    const struct mt_diff_answer *comparison; /* from a `diff` that found something, else NULL */
    bool negative;                           /* it ran, and the answer is no: exit 1 */
    bool partial; /* it failed, but what it has to say is still worth having, in JSON too */
    void (*flush)(
        struct mt_reply *reply); /* if set, shows and empties `text`: a script calls it after each line */
} mt_reply;

void mt_reply_free(mt_reply *reply);

/* Adds a line. Whatever in it could steer a terminal is escaped, so a model's text may be passed as it is. */
void mt_say(mt_reply *reply, const char *format, ...) MT_PRINTF(2, 3);
void mt_say_blank(mt_reply *reply);

/* Adds paragraphs, wrapped at 80 columns after `indent` spaces. A line that begins with a space is kept
 * whole. */
void mt_say_wrapped(mt_reply *reply, unsigned indent, const char *paragraphs);

/* Aligned columns: `mt_table table = {.reply = reply};`, rows with tabs in the format (not in its arguments)
 * between the cells, then mt_table_end. */
typedef struct {
    mt_reply *reply;
    unsigned indent;
    uint32_t right; /* a bit for each column that is aligned to the right */
    MT_LIST(const char *) rows;
} mt_table;

void mt_table_row(mt_table *table, const char *format, ...) MT_PRINTF(2, 3);
void mt_table_end(mt_table *table);

/* Building JSON. `parent` is an object, or an array if `key` is NULL. With a NULL parent these do nothing and
 * return NULL, so a command can describe its answer without asking whether JSON is wanted. They unwind when
 * memory runs out. */
json_t *mt_json_object(json_t *parent, const char *key);
json_t *mt_json_array(json_t *parent, const char *key);
void mt_json_text(json_t *parent, const char *key, const char *text); /* NULL is null; bad UTF-8 is escaped */
void mt_json_int(json_t *parent, const char *key, int64_t number);
void mt_json_count(json_t *parent, const char *key, uint64_t number);
void mt_json_number(json_t *parent, const char *key,
                    double number); /* "inf", "-inf" or "nan" if not finite */
void mt_json_bool(json_t *parent, const char *key, bool truth);
void mt_json_null(json_t *parent, const char *key);

/* An object that belongs to the reply, and the same as text added to it. */
json_t *mt_json_root(mt_reply *reply);
void mt_say_json(mt_reply *reply, const json_t *json);

/* `dtype` and `shape`. */
void mt_json_type(mt_arena *arena, json_t *object, const mt_type *type);

/* `node`, `value` and `scope`. An unnamed node is given by a NODES term. */
void mt_json_place(mt_arena *arena, json_t *object, const mt_graph *graph, mt_node_id node,
                   mt_value_id value);

#endif
