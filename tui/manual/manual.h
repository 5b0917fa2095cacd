/* The reference pages, the man page and the shells' completions, all written from the program's own tables.
 */
#ifndef MT_MANUAL_H
#define MT_MANUAL_H

#include "core/base/text.h"
#include "passes/args.h"

/* How a kind of document spells the parts of a reference. */
typedef struct {
    void (*heading)(mt_text *out, int level, const char *title);
    void (*paragraph)(mt_text *out, const char *text);
    void (*code)(mt_text *out, const char *lines);
    void (*item)(mt_text *out, const char *term, const char *meaning);
    void (*end_items)(mt_text *out);
} mt_markup;

extern const mt_markup mt_markdown, mt_roff;

void mt_manual_commands(mt_text *out, const mt_markup *markup);
void mt_manual_passes(mt_text *out, const mt_markup *markup);
void mt_manual_rules(mt_text *out, const mt_markup *markup);
void mt_manual_keys(mt_text *out, const mt_markup *markup);
void mt_manual_man(mt_text *out, const mt_markup *markup);

void mt_manual_bash(mt_text *out, const mt_markup *unused);
void mt_manual_zsh(mt_text *out, const mt_markup *unused);

#endif
