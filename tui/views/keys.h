/* The screen's keys. One table binds them and feeds the footer, `?`, `bind` and the manual. No curses here.
 */
#ifndef MT_VIEWS_KEYS_H
#define MT_VIEWS_KEYS_H

#include "core/base/text.h"

/* A Unicode character, a control character, or one of these. */
typedef uint32_t mt_key;

#define MT_CTRL(letter) ((mt_key)(letter)&0x1f)

enum {
    MT_KEY_NONE = 0,
    MT_KEY_TAB = '\t',
    MT_KEY_ENTER = '\r',
    MT_KEY_ESC = 27,
    MT_KEY_BACKSPACE = 127,
    MT_KEY_UP = 0x110000,
    MT_KEY_DOWN,
    MT_KEY_LEFT,
    MT_KEY_RIGHT,
    MT_KEY_HOME,
    MT_KEY_END,
    MT_KEY_PAGE_UP,
    MT_KEY_PAGE_DOWN,
    MT_KEY_DELETE,
    MT_KEY_BACK_TAB,
    MT_KEY_CLICK,
    MT_KEY_WHEEL_UP,
    MT_KEY_WHEEL_DOWN,
    MT_KEY_HANGUP, /* the terminal is gone, or a signal asks the program to end */
    MT_KEY_F1,     /* and the eleven after it */
};

/* Where a key applies. Of the contexts in force, the last in this order wins. */
typedef enum {
    MT_KEYS_ANYWHERE,
    MT_KEYS_GRAPH,
    MT_KEYS_FINDINGS,
    MT_KEYS_LAYERS,
    MT_KEYS_WEIGHTS,
    MT_KEYS_HISTORY,
    MT_KEYS_TENSOR,
    MT_KEYS_PREVIEW,
} mt_key_context;

typedef enum {
    MT_DO_PROMPT,
    MT_DO_SEARCH,
    MT_DO_HELP,
    MT_DO_CLOSE,
    MT_DO_QUIT,
    MT_DO_CANCEL,
    MT_DO_DOWN,
    MT_DO_UP,
    MT_DO_NEXT_FINDING,
    MT_DO_PREVIOUS_FINDING,
    MT_DO_FIX,
    MT_DO_PASSES,
    MT_DO_UNDO,
    MT_DO_REDO,

    MT_DO_TAKE,
    MT_DO_LEAVE,
    MT_DO_APPLY,

    MT_DO_NEXT_SITE,
    MT_DO_PREVIOUS_SITE,
    MT_DO_TAKE_ALL,
    MT_DO_LEAVE_ALL,
    MT_DO_LIST_SITES,

    MT_DO_CHOOSE,
    MT_DO_OPEN,
    MT_DO_FOLD,
    MT_DO_PAGE_DOWN,
    MT_DO_PAGE_UP,
    MT_DO_TOP,
    MT_DO_BOTTOM,
    MT_DO_NEXT_MATCH,
    MT_DO_PREVIOUS_MATCH,
    MT_DO_SORT_RIGHT,
    MT_DO_SORT_LEFT,
    MT_DO_REVERSE,
    MT_DO_DETAIL_DOWN,
    MT_DO_DETAIL_UP,

    MT_DO_GRAPH,
    MT_DO_FINDINGS,
    MT_DO_WEIGHTS,
    MT_DO_HISTORY,
    MT_DO_MEASURED,
    MT_DO_OVERVIEW,
    MT_DO_LAYERS,
    MT_DO_NUMBERS,
    MT_DO_REPORT,
    MT_DO_NEXT_VIEW,
    MT_DO_PREVIOUS_VIEW,

    MT_DO_MENU,
    MT_DO_FIX_RULE,
    MT_DO_FIX_ALL,
    MT_DO_TARGET,
    MT_DO_BACKEND,
    MT_DO_MEASURE,
    MT_DO_FIRST_BAD,
    MT_DO_TUNE,
    MT_DO_EXPORT,
    MT_DO_NEXT_DIFFERENCE,
    MT_DO_PREVIOUS_DIFFERENCE,
    MT_DO_REDRAW,
    MT_DO_SUSPEND,

    MT_DO_PRODUCER,
    MT_DO_CONSUMER,
    MT_DO_OTHER_EDGE,
    MT_DO_BACK,
    MT_DO_FOLD_ALL,
    MT_DO_OPEN_ALL,
    MT_DO_PLUMBING,
    MT_DO_FILTER,
    MT_DO_DETAIL,
    MT_DO_MARK,
    MT_DO_MARK_ALL,

    MT_DO_SET_PRECISION,
    MT_DO_INSERT_CAST,
    MT_DO_RENAME,
    MT_DO_SET_ATTR,
    MT_DO_SET_VALUE,
    MT_DO_SET_IO_TYPE,
    MT_DO_BYPASS,
    MT_DO_ADD_OUTPUT,
    MT_DO_EXTRACT,

    MT_DO_ASIDES,

    MT_DO_NEXT_FIGURE,

    MT_DO_SORT,
    MT_DO_FORMATS,

    MT_DO_PIN,
    MT_DO_COMPARE,

    MT_DO_NEXT_FORM,
    MT_DO_NEXT_SIDE,
    MT_DO_NEXT_SLICE,
    MT_DO_PREVIOUS_SLICE,
    MT_DO_AXIS_ACROSS,
    MT_DO_AXIS_DOWN,
    MT_DO_FIRST_COLUMN,
    MT_DO_LAST_COLUMN,
    MT_DO_ELEMENT,
    MT_DO_NEXT_TENSOR,
    MT_DO_SAVE,

    MT_ACTION_COUNT,
} mt_action;

typedef struct {
    const char *name; /* for `bind` */
    const char *keys; /* the default ones, with spaces between: "j Down" */
    const char *hint; /* a word or two, for the footer */
    const char *help; /* one line */
} mt_action_info;

extern const mt_action_info mt_actions[MT_ACTION_COUNT];

/* The actions `first` to `last`, under one heading. */
typedef struct {
    const char *title;
    mt_key_context context;
    mt_action first, last;
    bool fixed; /* their default keys cannot be given another meaning */
} mt_key_section;

extern const mt_key_section mt_key_sections[]; /* a NULL title ends it */

/* What the prompt's keys do: libedit's, so they have no action and no hint. A NULL `keys` ends it. */
extern const mt_action_info mt_prompt_keys[];

mt_short_text mt_key_name(mt_key key);

typedef struct {
    mt_key key;
    mt_key_context context;
    mt_action action;
    const char *command; /* a line to run instead of the action, or NULL */
    bool fixed;
} mt_binding;

typedef struct {
    mt_arena *arena;
    MT_LIST(mt_binding) bindings;
} mt_keymap;

mt_keymap mt_keymap_default(mt_arena *arena);

/* `meaning` is an action's name, ":" and a command line, or "none". */
mt_status mt_keymap_bind(mt_keymap *keymap, const char *key_name, const char *meaning, mt_error *err);

/* `contexts` has a bit for each one in force beside MT_KEYS_ANYWHERE. NULL for a key that means nothing. */
const mt_binding *mt_keymap_find(const mt_keymap *keymap, mt_key key, unsigned contexts);

/* The first key that does `action`, or MT_KEY_NONE. */
mt_key mt_keymap_key(const mt_keymap *keymap, mt_action action);

/* All that do, with spaces between. */
const char *mt_keymap_keys(mt_arena *arena, const mt_keymap *keymap, mt_action action);

#endif
