{% set NAME = name | upper %}
{% set signals = "const real r[%s_N_R], const real y[%s_N_Y]" % (NAME, NAME) %}
{% for key, values in guard.items() %}
static const real {{ key }}[{{ NAME }}_N_U] = { {{- numbers(values) -}} };
{% endfor %}

{% if takes_over %}
static void hand_over({{ name }}_state *s, real mode, const real u[{{ NAME }}_N_U])
{
    s->mode = mode;
{% for state in given %}
    s->{{ state }} = u[{{ loop.index0 }}];
{% endfor %}
}

void {{ name }}_start({{ name }}_state *s, const real u[{{ NAME }}_N_U])
{
    {{ name }}_init(s);
    hand_over(s, {{ modes.take_over }}, u);
}

int {{ name }}_follow({{ name }}_state *s, {{ signals }}, real u[{{ NAME }}_N_U])
{
    hand_over(s, {{ modes.follow }}, u);
    return {{ name }}_step(s, r, y, u);
}

{% endif %}
static int all_finite(const real *values, int count)
{
    for (int i = 0; i < count; i++) {
        if (!isfinite(values[i])) return 0;
    }
    return 1;
}

static int fall_back({{ name }}_state *s, int status, real command[{{ NAME }}_N_U])
{
    for (int i = 0; i < {{ NAME }}_N_U; i++) command[i] = SAFE[i];
    return s->status = status;
}

int {{ name }}_step({{ name }}_state *s, {{ signals }}, real command[{{ NAME }}_N_U])
{
{% for key, value in constants.items() %}
    const real {{ key }} = {{ number(value) }};
{% endfor %}
    {{ name }}_state next = *s;
    real u[{{ NAME }}_N_U];
    if (!all_finite(r, {{ NAME }}_N_R) || !all_finite(y, {{ NAME }}_N_Y)) return fall_back(s, {{ NAME }}_BAD_SIGNAL, command);
    next.status = 0;
{{ body }}
    if (!all_finite(u, {{ NAME }}_N_U) || next.status == {{ NAME }}_BAD_SIGNAL) return fall_back(s, {{ NAME }}_BAD_COMMAND, command);
    *s = next;
    for (int i = 0; i < {{ NAME }}_N_U; i++) command[i] = least(most(u[i], LOW[i]), HIGH[i]);
    return s->status;
}
