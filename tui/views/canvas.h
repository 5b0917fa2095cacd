/* Drawing. Views write UTF-8 in styles; this clips it, makes it safe, and fits it to the terminal's colours
 * and characters. Nothing drawn outside the screen or a pen's limit has any effect. */
#ifndef MT_VIEWS_CANVAS_H
#define MT_VIEWS_CANVAS_H

#include "passes/rule.h"
#include "tui/views/model/names.h"

/* One of these, with or without MT_BOLD. */
typedef unsigned mt_style;
enum {
    MT_PLAIN,
    MT_DIM,
    MT_LINE,
    MT_ACCENT,
    MT_BAD,
    MT_RISKY,
    MT_GOOD,
    MT_INK_F64,
    MT_INK_F32,
    MT_INK_F16,
    MT_INK_BF16,
    MT_INK_E4M3,
    MT_INK_E5M2,
    MT_INK_TINY_FLOAT,
    MT_INK_INTEGER,
    MT_INK_COUNT,
    MT_BOLD = 1 << 8,
    MT_UNDERLINED = 1 << 9,
};

typedef enum { MT_THEME_AUTO, MT_THEME_DARK, MT_THEME_LIGHT, MT_THEME_BASIC, MT_THEME_NONE } mt_theme;

/* Chooses the automatic theme, and the characters that the locale has. */
void mt_canvas_open(void);
void mt_canvas_use_theme(mt_theme theme);
void mt_canvas_use_ascii(bool ascii);

/* For between two numbers, where the usual stand-in would read as "greater than". */
const char *mt_arrow(void);

mt_style mt_dtype_style(mt_dtype dtype);
mt_style mt_severity_style(mt_severity severity);
const char *mt_severity_glyph(mt_severity severity);

typedef struct {
    int y, x, height, width;
} mt_box;

mt_box mt_canvas_box(void);
void mt_canvas_clear(mt_box box);

/* Puts the drawing on the terminal, with the cursor at y, x; hidden if `y` is negative. */
void mt_canvas_show(int y, int x);

/* Each takes lines off *box, as many as it has, and returns them. */
mt_box mt_box_take_top(mt_box *box, int height);
mt_box mt_box_take_bottom(mt_box *box, int height);

/* Writes along one line, from `x` up to `end`. */
typedef struct {
    int y, x, end;
    bool selected;
} mt_pen;

mt_pen mt_pen_at(mt_box box, int line);
mt_pen mt_pen_row(mt_box box, int line, bool selected); /* paints a selected line's ground */
int mt_pen_room(const mt_pen *pen);

/* Text that does not fit ends in an ellipsis. */
void mt_put(mt_pen *pen, mt_style style, const char *text);
void mt_putf(mt_pen *pen, mt_style style, const char *format, ...) MT_PRINTF(3, 4);
void mt_put_repeated(mt_pen *pen, mt_style style, const char *glyph, int count);

/* One column of a heat map, in two halves. Without colours for that, a character shows the upper. */
enum { MT_SHADES = 10, MT_SHADE_WILD = MT_SHADES, MT_SHADE_CURSOR, MT_SHADE_NONE };
void mt_put_shades(mt_pen *pen, int upper, int lower);
bool mt_canvas_has_shades(void);

/* A pen for the next `width` columns; this one moves past them and a space. */
mt_pen mt_pen_column(mt_pen *pen, int width);
void mt_put_left(mt_pen *pen, int width, mt_style style, const char *text);
void mt_put_right(mt_pen *pen, int width, mt_style style, const char *text);

/* Draws a rule along the top of *box, takes that line off, and gives a pen for a title on it. */
mt_pen mt_box_rule(mt_box *box);
void mt_box_title(mt_box *box, const char *title);

/* Lines that scroll: `mt_page page = {.box = box, .scroll = n};`. `line` ends as their count. */
typedef struct {
    mt_box box;
    int scroll, line;
    mt_pen pen;
} mt_page;

mt_pen *mt_page_line(mt_page *page);
void mt_page_heading(mt_page *page, const char *title); /* after a blank line, unless it is the first */

/* Goes on from the pen, and on new lines after `indent` columns, breaking between words where it can. */
void mt_page_wrap(mt_page *page, mt_style style, int indent, const char *text);

#endif
