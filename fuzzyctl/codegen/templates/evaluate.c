
{% if system.path == "tree" %}
{% include "tree.c" %}
{% else %}
static int evaluate(const real *in, real *out)
{
    real x[{{ system.inputs | length }}];
    int status = 0;
{% for v in system.inputs %}
    if (!is_finite(in[{{ loop.index0 }}])) status = {{ NAME }}_BAD_SIGNAL;
{% if system.outside == "clamp" %}
    x[{{ loop.index0 }}] = least(most(in[{{ loop.index0 }}], {{ number(v.range[0]) }}), {{ number(v.range[1]) }});
{% else %}
    x[{{ loop.index0 }}] = in[{{ loop.index0 }}];
{% endif %}
{% endfor %}
    for (int o = 0; o < {{ system.outputs | length }}; o++) out[o] = (real)NAN;
    if (status == 0) infer(x, out);
{% for v in system.outputs %}
    if (is_nan(out[{{ loop.index0 }}])) {
        out[{{ loop.index0 }}] = {{ number(system.fallback(v)) }};
        status = status ? status : {{ NAME }}_NO_RULE;
    }
{% endfor %}
    return status;
}
{% endif %}
{% if is_public %}

int {{ name }}_eval(const real in[{{ system.inputs | length }}], real out[{{ system.outputs | length }}]) { return evaluate(in, out); }
{% endif %}
