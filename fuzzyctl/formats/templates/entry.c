{% if system %}

static int evaluate(const real *in, real *out)
{
    real x[{{ system.inputs | length }}];
    int status = 0;
{% for v in system.inputs %}
    if (!isfinite(in[{{ loop.index0 }}])) status = {{ name | upper }}_BAD_SIGNAL;
{% if system.outside == "clamp" %}
    x[{{ loop.index0 }}] = least(most(in[{{ loop.index0 }}], {{ number(v.range[0]) }}), {{ number(v.range[1]) }});
{% else %}
    x[{{ loop.index0 }}] = in[{{ loop.index0 }}];
{% endif %}
{% endfor %}
    for (int o = 0; o < {{ system.outputs | length }}; o++) out[o] = (real)NAN;
    if (status == 0) infer(x, out);
{% for v in system.outputs %}
    if (isnan(out[{{ loop.index0 }}])) {
        out[{{ loop.index0 }}] = {{ number((v.range[0] + v.range[1]) / 2) }};
        status = status ? status : {{ name | upper }}_NO_RULE;
    }
{% endfor %}
    return status;
}

int {{ name }}_eval(const real in[{{ system.inputs | length }}], real out[{{ system.outputs | length }}]) { return evaluate(in, out); }
{% endif %}
{% if law %}

void {{ name }}_init({{ name }}_state *s)
{
{% for state in law.states %}
    s->{{ state }} = {{ number(law.starts[state]) if law.starts.get(state) else 0 }};
{% endfor %}
    s->status = 0;
}

{% if not channels.is_single %}
{% include "channels.c" %}
{% else %}
{% if takes_over %}
void {{ name }}_start({{ name }}_state *s, real u)
{
    {{ name }}_init(s);
    s->mode = {{ modes.take_over }};
    s->given = u;
}

real {{ name }}_follow({{ name }}_state *s, real r, real y, real u)
{
    s->mode = {{ modes.follow }};
    s->given = u;
    return {{ name }}_step(s, r, y);
}

{% endif %}
real {{ name }}_step({{ name }}_state *s, real r, real y)
{
{% for key, value in constants.items() %}
    const real {{ key }} = {{ number(value) }};
{% endfor %}
    {{ name }}_state next = *s;
    real u;
    if (!isfinite(r) || !isfinite(y)) {
        s->status = {{ name | upper }}_BAD_SIGNAL;
        return SAFE;
    }
    next.status = 0;
{{ body }}
    if (!isfinite(u) || next.status == {{ name | upper }}_BAD_SIGNAL) {
        s->status = {{ name | upper }}_BAD_COMMAND;
        return SAFE;
    }
    *s = next;
    return least(most(u, LOW), HIGH);
}
{% endif %}
{% endif %}
