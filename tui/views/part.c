#include "tui/views/part.h"

#include "tui/views/run.h"

#include <string.h>

const mt_measurement *mt_whole_measurement(const mt_app *app)
{
    return app->display.result ? app->session->preview_measurement : mt_session_measurement(app->session);
}

const mt_entered *mt_part_entered(const mt_app *app)
{
    const mt_entered *entered = mt_entered_of(app);
    const mt_measurement *whole = entered->measurement ? mt_whole_measurement(app) : NULL;
    return whole && whole->graph == entered->measurement->graph &&
                   entered->made_after == app->session->measurements
               ? entered
               : NULL;
}

mt_run_place mt_part_worst_run(const mt_app *app)
{
    const mt_measurement *whole = mt_whole_measurement(app);
    const mt_entered *entered = mt_part_entered(app);
    mt_run_place place = entered ? entered->place : (mt_run_place){whole->worst_sample, MT_EVERY_STEP};
    if (place.step == MT_EVERY_STEP)
        place.step = mt_worst_step(whole, place.sample);
    return place;
}

const char *mt_part_text(mt_arena *arena, const mt_measurement *whole, mt_run_place place)
{
    const char *name = whole->by_sample[place.sample].name, *slash = strrchr(name, '/');
    name = whole->made_up_inputs ? "made-up inputs" : slash && slash[1] ? slash + 1 : name;
    return whole->steps && place.step != MT_EVERY_STEP
               ? mt_arena_printf(arena, "%s, step %zu", name, place.step)
               : mt_arena_strdup(arena, name);
}

mt_status mt_part_measure(mt_app *app, mt_run_place place, mt_value_id watch, mt_measurement **out,
                          mt_error *err)
{
    mt_session *session = app->session;
    const mt_measurement *whole = mt_whole_measurement(app);
    if (whole == session->measurement && session->baseline.graph != whole->graph)
        return mt_fail(err, MT_ERR_USAGE, "other inputs have been used since; measure again first");
    mt_measure_options options = session->setup.options;
    options.as = whole->as;
    options.provider = whole->provider;
    options.ranked = options.trials = 0;
    options.watch = watch;
    options.part =
        (mt_part){true, whole->by_sample[place.sample].index, whole->steps && place.step != MT_EVERY_STEP};
    if (options.part.last_step)
        options.steps = place.step + 1;
    const mt_graph *reference;
    MT_TRY(mt_session_open_reference(session, &app->work, session->setup.against, &reference, err));
    return mt_measure(whole->graph, reference, &options, out, err);
}

/* Whatever a view has worked out from the measurement follows the session's count of them. */
static void show(mt_app *app, mt_measurement *measurement, mt_run_place place)
{
    mt_entered *entered = mt_entered_of(app);
    mt_measurement_free(entered->measurement);
    *entered = (mt_entered){measurement, place, "", ++app->session->measurements};
    if (measurement)
        entered->name = mt_part_text(&measurement->arena, mt_whole_measurement(app), place);
}

typedef struct {
    mt_app *app;
    mt_run_place place;
} request;

static mt_status enter(void *context, mt_error *err)
{
    const request *asked = context;
    mt_measurement *measurement;
    MT_TRY(mt_part_measure(asked->app, asked->place, MT_NONE, &measurement, err));
    show(asked->app, measurement, asked->place);
    return MT_OK;
}

bool mt_part_enter(mt_app *app, mt_run_place place)
{
    return mt_app_work(app, enter, &(request){app, place});
}

bool mt_part_leave(mt_app *app)
{
    if (!mt_part_entered(app))
        return false;
    show(app, NULL, (mt_run_place){0});
    return true;
}
