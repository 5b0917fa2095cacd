/* What can be done to the selected row and to the model. One table feeds the menu, and the keys that start a
 * line at the prompt. */
#ifndef MT_VIEWS_OFFERS_H
#define MT_VIEWS_OFFERS_H

#include "tui/views/selection.h"

typedef enum { MT_OF_FINDING, MT_OF_ROW, MT_OF_MODEL } mt_offer_kind;

typedef struct {
    mt_offer_kind kind;
    const char *label;
    unsigned facts;                              /* the menu has it where all of these hold */
    const char *start;                           /* of its line; NULL if its key's action does the work */
    const char *(*words)(const mt_selected *at); /* what follows that; or NULL */
    const char *end;   /* after the words: one that ends in a space leaves the line at the prompt */
    mt_action key;     /* 0 for none */
    const char *needs; /* for when that key is pressed on a row without the words */
} mt_offer;

extern const mt_offer mt_offers[]; /* a NULL label ends it */

/* NULL if the selection has no words for it. */
const char *mt_offer_line(const mt_offer *offer, const mt_selected *at);

/* Does it in the current view. A line that is complete runs at once. */
void mt_offer_take(mt_app *app, const mt_offer *offer);

/* Starts the line of this action at the prompt; false if it has none. */
bool mt_offer_by_key(mt_app *app, mt_action action);

#endif
