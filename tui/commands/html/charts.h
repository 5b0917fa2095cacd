/* A measurement along the model, as inline SVG. */
#ifndef MT_HTML_CHARTS_H
#define MT_HTML_CHARTS_H

#include "core/base/text.h"
#include "passes/measure/measure.h"

/* A chart of each value's error and one of its peak, from the first node to the last. */
void mt_html_charts(mt_text *page, const mt_measurement *measurement);

#endif
