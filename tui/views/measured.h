/* The lists of the Measured view. To add one, add a row to `mt_measured_lists`. */
#ifndef MT_VIEWS_MEASURED_H
#define MT_VIEWS_MEASURED_H

#include "tui/views/part.h"
#include "tui/views/sheet.h"

/* What a row is about; any of it may be missing. */
typedef struct {
    mt_node_id node;
    mt_value_id value;
    bool is_run;
    mt_run_place run;
} mt_row_subject;

/* There is a measurement whenever these are called. */
typedef struct {
    const char *title;
    const char *caption;                  /* what the columns mean; NULL for the summary of the measurement */
    mt_sheet (*sheet)(const mt_app *app); /* without columns, if this measurement has no such list */
    mt_row_subject (*row)(const mt_app *app, size_t item);
} mt_measured_list;

enum {
    MT_LIST_NODES,
    MT_LIST_OUTPUTS,
    MT_LIST_SAMPLES,
    MT_LIST_STEPS,
    MT_LIST_RANKING,
    MT_LIST_QUANTISERS,
    MT_LIST_PLACEMENT,
    MT_MEASURED_LISTS
};

extern const mt_measured_list mt_measured_lists[MT_MEASURED_LISTS];

/* The same snapshot and samples, predicted if the measurement is real and the reverse; or NULL. */
const mt_measurement *mt_app_counterpart(const mt_app *app);
double mt_counterpart_error(const mt_app *app, const mt_value *value);

#endif
