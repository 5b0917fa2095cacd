#include "passes/calibration.h"

static mt_calibrator *in_use;

void mt_use_calibrator(mt_calibrator *calibrator)
{
    in_use = calibrator;
}

mt_status mt_calibrate(mt_arena *arena, const mt_graph *graph, const mt_calibration *asked,
                       const mt_observed **out, mt_error *err)
{
    if (!in_use)
        return mt_fail(err, MT_ERR_RUNTIME, "--inputs needs a run, and this program cannot run models");
    return in_use(arena, graph, asked, out, err);
}
