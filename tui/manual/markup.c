#include "tui/manual/manual.h"

#include <ctype.h>
#include <string.h>

/* ---- Markdown. Help text has `code` in backticks already; any other markup in it is meant literally. */

static void markdown_text(mt_text *out, const char *text)
{
    for (bool in_code = false; *text; text++) {
        in_code ^= *text == '`';
        mt_text_printf(out, "%s%c", !in_code && strchr("*<\\", *text) ? "\\" : "", *text);
    }
}

static void markdown_heading(mt_text *out, int level, const char *title)
{
    mt_text_printf(out, "%s%.*s %s\n", out->length ? "\n" : "", level, "###", title);
}

static void markdown_paragraph(mt_text *out, const char *text)
{
    mt_text_add(out, "\n");
    markdown_text(out, text);
    mt_text_add(out, "\n");
}

static void markdown_code(mt_text *out, const char *lines)
{
    mt_text_printf(out, "\n```text\n%s\n```\n", lines);
}

static void markdown_item(mt_text *out, const char *term, const char *meaning)
{
    const char *fence = strchr(term, '`') ? "`` " : "`", *closing = strchr(term, '`') ? " ``" : "`";
    mt_text_printf(out, "\n- %s%s%s%s", fence, term, closing, *meaning ? ": " : "");
    markdown_text(out, meaning);
}

static void markdown_end_items(mt_text *out)
{
    if (out->length && out->chars[out->length - 1] != '\n')
        mt_text_add(out, "\n");
}

const mt_markup mt_markdown = {markdown_heading, markdown_paragraph, markdown_code, markdown_item,
                               markdown_end_items};

/* ---- roff, for man */

/* What roff would take for its own, or set as a typographer's sign that no shell understands. */
static const char *roff_escape(char c)
{
    static const char special[] = "\\-'\"~^", *const escapes[] = {"\\e",   "\\-",   "\\(aq",
                                                                  "\\(dq", "\\(ti", "\\(ha"};
    const char *found = strchr(special, c);
    return found ? escapes[found - special] : NULL;
}

/* One line, up to the end of `text` or its first newline. Backticks mark bold if `has_code`. */
static const char *roff_line(mt_text *out, const char *text, bool has_code)
{
    mt_text_add(out, "\\&");
    for (bool in_code = false; *text && *text != '\n'; text++) {
        in_code ^= *text == '`';
        if (*text == '`')
            mt_text_add(out, !has_code ? "\\(ga" : in_code ? "\\fB" : "\\fR");
        else if (roff_escape(*text))
            mt_text_add(out, roff_escape(*text));
        else
            mt_text_add_bytes(out, text, 1);
    }
    mt_text_add(out, "\n");
    return text + (*text == '\n');
}

static void roff_heading(mt_text *out, int level, const char *title)
{
    mt_text_add(out, level == 1 ? ".SH " : level == 2 ? ".SS " : ".PP\n.B ");
    for (; *title; title++)
        mt_text_printf(out, "%c", level == 1 ? toupper((unsigned char)*title) : *title);
    mt_text_add(out, "\n");
}

static void roff_paragraph(mt_text *out, const char *text)
{
    mt_text_add(out, ".PP\n");
    roff_line(out, text, true);
}

/* A line too long for the terminal goes on under itself. */
static void roff_code(mt_text *out, const char *lines)
{
    mt_text_add(out, ".PP\n.RS 8\n");
    while (*lines) {
        mt_text_add(out, ".ti -4n\n");
        lines = roff_line(out, lines, false);
    }
    mt_text_add(out, ".RE\n");
}

static void roff_item(mt_text *out, const char *term, const char *meaning)
{
    mt_text_add(out, ".TP\n.B ");
    roff_line(out, term, false);
    roff_line(out, meaning, true);
}

static void roff_end_items(mt_text *out)
{
    (void)out;
}

const mt_markup mt_roff = {roff_heading, roff_paragraph, roff_code, roff_item, roff_end_items};
