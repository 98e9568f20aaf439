{% set n_r, n_y, n_u = law.named_channels.labels | map("length") %}
{% set is_single = law.named_channels.is_single %}
{% set measured %}{% for name in law.measured %}, v[W + {{ loop.index0 }}]{% endfor %}{% endset %}
{{ controller.header }}
{{ controller.source }}
/* The FMI 2.0 interfaces. The controller runs at the start time and every CONTROLLER_DT after it.
 *
 * Model exchange: each sample is a time event. It is taken for good when the event ends, so an event iteration may
 * change the inputs any number of times.
 *
 * Co-simulation: fmi2DoStep(t, h) takes the samples in [t, t + h), on the inputs that were last set. If one is due at t,
 * reading u after setting the inputs already gives its command.
 *
 * A master's time is rounded: more so the later it is, and without bound if it adds up its steps. So co-simulation
 * counts only the steps, and either kind sets its clock by the master whenever that is at a sample but for rounding.
 */
#include <stdlib.h>
#include <string.h>

/* A shared library must have plain names. CMake tells that it builds one by defining {{ name }}_EXPORTS. */
#if defined FMI2_OVERRIDE_FUNCTION_PREFIX || defined DISABLE_PREFIX || defined {{ name }}_EXPORTS
#if defined _WIN32 || defined __CYGWIN__
#define API(type, function) __declspec(dllexport) type function
#else
#define API(type, function) __attribute__((visibility("default"))) type function
#endif
#else
#ifndef FMI2_FUNCTION_PREFIX
#define FMI2_FUNCTION_PREFIX {{ name }}_
#endif
#define JOIN_NOW(a, b) a##b
#define JOIN(a, b) JOIN_NOW(a, b)
#define API(type, function) type JOIN(FMI2_FUNCTION_PREFIX, function)
#endif

/* The standard's types, as far as they are used here. */
enum { OK = 0, DISCARD = 2, FAILED = 3 };
enum { MODEL_EXCHANGE, CO_SIMULATION };
typedef unsigned int reference;
typedef struct {
    void (*logger)(void *environment, const char *instance, int status, const char *category, const char *message, ...);
    void *(*allocate)(size_t count, size_t size);
    void (*release)(void *memory);
    void (*step_finished)(void *environment, int status);
    void *environment;
} callbacks;
typedef struct {
    int needs_iteration, terminate, nominals_changed, states_changed, has_next_time;
    double next_time;
} event_info;

/* Where the references of each group of real variables start. */
enum { N_U = {{ n_u }}, R = 0, Y = {{ n_r }}, W = Y + {{ n_y }}, U = W + {{ law.measured | length }}, U_MANUAL = U + N_U, U_START = U_MANUAL + N_U };
enum { SETTINGS = U_START + N_U, N_VALUES = SETTINGS + {{ settings | length }} };
static const double STARTS[N_VALUES] = { {{- variables | map(attribute="start") | map("default", 0.0, true) | join(", ") -}} };
static const double RESTING[N_U] = { {{- resting | join(", ") -}} };
static const double SAME_TIME = 1e-6 * CONTROLLER_DT;

typedef struct {
    controller_state state;
    double values[N_VALUES];
    double start, now, samples; /* the time of some sample, the present, and the samples taken from that one on */
    double doubt;               /* how far the master's rounding may have moved the present since the last sample */
    double step;                /* by which model exchange last moved the present */
    int manual, has_started;
    int is_open; /* whether a sample that is due now shows in the outputs, though it has not been taken for good */
} progress;

typedef struct {
    progress at;
    int type;
    callbacks host;
    char name[];
} unit;

static int fail(const unit *c, const char *message)
{
    if (c->host.logger) c->host.logger(c->host.environment, c->name, FAILED, "logStatusError", "%s", message);
    return FAILED;
}

static double next_sample(const progress *p) { return p->start + p->samples * CONTROLLER_DT; }

/* If any u_start was given. A command without one starts from its bias. */
static void take_over(progress *p)
{
    double u[N_U];
    int is_any_given = 0;
    for (int i = 0; i < N_U; i++) {
        const int is_given = p->values[U_START + i] != STARTS[U_START + i];
        u[i] = is_given ? p->values[U_START + i] : RESTING[i];
        is_any_given |= is_given;
    }
    if (is_any_given) hand_over(&p->state, {{ TAKE_OVER }}, {{ "u[0]" if is_single else "u" }});
}

static void take_sample(progress *p)
{
    double *v = p->values;
{% for setting in settings %}
    p->state.settings.{{ setting }} = v[SETTINGS + {{ loop.index0 }}];
{% endfor %}
    if (!p->has_started) take_over(p);
{% if is_single %}
    v[U] = p->manual ? controller_follow(&p->state, v[R], v[Y]{{ measured }}, v[U_MANUAL]) : controller_step(&p->state, v[R], v[Y]{{ measured }});
{% else %}
    memcpy(v + U, v + U_MANUAL, N_U * sizeof *v);
    (p->manual ? controller_follow : controller_step)(&p->state, v + R, v + Y{{ measured }}, v + U);
{% endif %}
    p->samples += 1;
    p->has_started = 1;
    p->doubt = 0;
}

static void take_samples_before(progress *p, double time)
{
    while (next_sample(p) < time) take_sample(p);
}

/* How near to the present a sample must be to count as due now. It is never nearer to the step before. */
static double leeway(const progress *p, double step) { return least(SAME_TIME + p->doubt, least(step, CONTROLLER_DT) / 2); }

/* If the next sample is due within so long of the present, it is due now. */
static void set_clock(progress *p, double within)
{
    if (next_sample(p) == p->now || fabs(next_sample(p) - p->now) > within) return;
    p->start = p->now;
    p->samples = 0;
}

/* How things are now, for reading. */
static progress shown(const unit *c)
{
    progress p = c->at;
    while (p.is_open && next_sample(&p) <= p.now) take_sample(&p);
    return p;
}

static int restart(unit *c)
{
    memset(&c->at, 0, sizeof c->at);
    memcpy(c->at.values, STARTS, sizeof STARTS);
    controller_init(&c->at.state);
    c->at.is_open = 1;
    return OK;
}

static int input_was_set(unit *c)
{
    c->at.is_open |= c->type == CO_SIMULATION;
    return OK;
}

API(const char *, fmi2GetTypesPlatform)(void) { return "default"; }
API(const char *, fmi2GetVersion)(void) { return "2.0"; }

API(void *, fmi2Instantiate)(const char *name, int type, const char *guid, const char *resources, const callbacks *host,
                             int visible, int logging)
{
    (void)resources, (void)visible, (void)logging;
    unit *c = name ? calloc(1, sizeof *c + strlen(name) + 1) : NULL;
    if (!c) return NULL;
    strcpy(c->name, name);
    c->type = type;
    if (host) c->host = *host;
    if (!guid || strcmp(guid, "{{ guid }}") != 0) {
        fail(c, "the GUID is not that of this binary; unpack the unit again");
        free(c);
        return NULL;
    }
    restart(c);
    return c;
}

API(void, fmi2FreeInstance)(void *c) { free(c); }
API(int, fmi2Reset)(void *c) { return restart(c); }

API(int, fmi2SetupExperiment)(void *component, int has_tolerance, double tolerance, double start, int has_stop, double stop)
{
    unit *c = component;
    (void)has_tolerance, (void)tolerance, (void)has_stop, (void)stop;
    if (!isfinite(start)) return fail(c, "the start time must be finite");
    c->at.start = c->at.now = c->type == MODEL_EXCHANGE ? start : 0;
    return OK;
}

API(int, fmi2SetReal)(void *component, const reference which[], size_t n, const double value[])
{
    unit *c = component;
    for (size_t i = 0; i < n; i++) {
        if ((which[i] >= U && which[i] < U_MANUAL) || which[i] >= N_VALUES) return fail(c, "that is no input or parameter");
        c->at.values[which[i]] = value[i];
    }
    return input_was_set(c);
}

API(int, fmi2GetReal)(void *c, const reference which[], size_t n, double value[])
{
    const progress p = shown(c);
    for (size_t i = 0; i < n; i++) {
        if (which[i] >= N_VALUES) return fail(c, "there is no such real variable");
        value[i] = p.values[which[i]];
    }
    return OK;
}

API(int, fmi2SetBoolean)(void *component, const reference which[], size_t n, const int value[])
{
    unit *c = component;
    for (size_t i = 0; i < n; i++) {
        if (which[i] != 0) return fail(c, "there is no such boolean variable");
        c->at.manual = value[i];
    }
    return input_was_set(c);
}

API(int, fmi2GetBoolean)(void *c, const reference which[], size_t n, int value[])
{
    for (size_t i = 0; i < n; i++) {
        if (which[i] != 0) return fail(c, "there is no such boolean variable");
        value[i] = ((unit *)c)->at.manual;
    }
    return OK;
}

API(int, fmi2GetInteger)(void *c, const reference which[], size_t n, int value[])
{
    for (size_t i = 0; i < n; i++) {
        if (which[i] != 0) return fail(c, "there is no such integer variable");
        value[i] = shown(c).state.status;
    }
    return OK;
}

API(int, fmi2GetFMUstate)(void *c, void **saved)
{
    if (!*saved && !(*saved = malloc(sizeof(progress)))) return fail(c, "there is no memory for a copy of the state");
    *(progress *)*saved = ((unit *)c)->at;
    return OK;
}

API(int, fmi2SetFMUstate)(void *c, void *saved)
{
    ((unit *)c)->at = *(const progress *)saved;
    return OK;
}

API(int, fmi2FreeFMUstate)(void *c, void **saved)
{
    (void)c;
    if (saved) {
        free(*saved);
        *saved = NULL;
    }
    return OK;
}

API(int, fmi2DoStep)(void *component, double time, double step, int no_rollback)
{
    unit *c = component;
    (void)no_rollback;
    if (!isfinite(time + step) || step < 0) return fail(c, "a step must go forwards, to a finite time");
    progress *p = &c->at;
    p->start = next_sample(p) - p->now; /* The clock starts again at each step, and so keeps all its digits. */
    p->samples = 0;
    p->now = step;
    p->is_open = 0;
    /* A step that is the difference of two times has their rounding. */
    const volatile double end = time + step;
    const double doubt = DBL_EPSILON * (end - time == step ? fabs(time) + step : step);
    p->doubt += doubt;
    const double within = leeway(p, step);
    take_samples_before(p, p->now - within);
    if (p->samples > 0) p->doubt = doubt;
    set_clock(p, within);
    return OK;
}

API(int, fmi2SetTime)(void *c, double time)
{
    if (!isfinite(time)) return fail(c, "the time must be finite");
    progress *p = &((unit *)c)->at;
    if (time == p->now) return OK;
    p->step = fabs(time - p->now);
    p->now = time;
    p->doubt += DBL_EPSILON * fabs(time);
    return OK;
}

API(int, fmi2EnterEventMode)(void *c)
{
    progress *p = &((unit *)c)->at;
    p->is_open = 1;
    set_clock(p, leeway(p, p->step));
    return OK;
}

API(int, fmi2NewDiscreteStates)(void *c, event_info *info)
{
    const progress after = shown(c);
    *info = (event_info){.has_next_time = 1, .next_time = next_sample(&after)};
    return OK;
}

API(int, fmi2EnterContinuousTimeMode)(void *component)
{
    unit *c = component;
    c->at = shown(c);
    c->at.is_open = 0;
    return OK;
}

API(int, fmi2CompletedIntegratorStep)(void *c, int no_rollback, int *needs_event, int *terminate)
{
    (void)c, (void)no_rollback;
    *needs_event = *terminate = 0;
    return OK;
}

/* Calls that have nothing to do here. */
{% set none_such = 'n ? fail(c, "there is no such variable to get or set") : OK' %}
{% set unable = 'fail(c, "this unit does not offer that function")' %}
{% for function, arguments, result in (
    ("SetDebugLogging", "int on|size_t n|const char *const categories[]", "OK"),
    ("EnterInitializationMode", "", "OK"), ("ExitInitializationMode", "", "OK"), ("Terminate", "", "OK"),
    ("GetString", "const reference which[]|size_t n|const char *value[]", none_such),
    ("SetInteger", "const reference which[]|size_t n|const int value[]", none_such),
    ("SetString", "const reference which[]|size_t n|const char *const value[]", none_such),
    ("SetContinuousStates", "const double x[]|size_t n", none_such), ("GetContinuousStates", "double x[]|size_t n", none_such),
    ("GetDerivatives", "double rates[]|size_t n", none_such), ("GetEventIndicators", "double indicators[]|size_t n", none_such),
    ("GetNominalsOfContinuousStates", "double nominals[]|size_t n", none_such),
    ("SerializedFMUstateSize", "void *saved|size_t *size", unable),
    ("SerializeFMUstate", "void *saved|char bytes[]|size_t size", unable),
    ("DeSerializeFMUstate", "const char bytes[]|size_t size|void **saved", unable),
    ("GetDirectionalDerivative", "const reference of[]|size_t m|const reference by[]|size_t n|const double seed[]|double out[]", unable),
    ("SetRealInputDerivatives", "const reference which[]|size_t n|const int order[]|const double value[]", unable),
    ("GetRealOutputDerivatives", "const reference which[]|size_t n|const int order[]|double value[]", unable),
    ("CancelStep", "", unable), ("GetStatus", "int kind|int *value", "DISCARD"),
    ("GetRealStatus", "int kind|double *value", "DISCARD"), ("GetIntegerStatus", "int kind|int *value", "DISCARD"),
    ("GetBooleanStatus", "int kind|int *value", "DISCARD"), ("GetStringStatus", "int kind|const char **value", "DISCARD")) %}
{% set all = ["void *c"] + (arguments.split("|") if arguments else []) %}
API(int, fmi2{{ function }})({{ all | join(", ") }})
{
    {% for argument in all %}(void){{ argument.split()[-1].strip("*[]") }}{{ ";" if loop.last else ", " }}{% endfor %}

    return {{ result }};
}
{% endfor %}
