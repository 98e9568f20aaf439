/* The parts in turn. One in which no rule fires passes on its default, or the middle of its range. */
static int evaluate(const real *in, real *out)
{
    real value[{{ system.slots | length }}];
    int status = 0;
    for (int i = 0; i < {{ system.inputs | length }}; i++) value[i] = in[i];
{% for place in system.order %}
{% set part = system.parts[place] %}
    { /* {{ comment(part.outputs | map(attribute="name") | join(", ")) }} */
        const real x[] = { {%- for v in part.inputs %}value[{{ system.slots[v.name] }}]{{ "" if loop.last else ", " }}{% endfor %}};
        status |= evaluate_{{ place + 1 }}(x, value + {{ system.slots[part.outputs[0].name] }});
    }
{% endfor %}
    if (status & {{ NAME }}_BAD_SIGNAL) status = {{ NAME }}_BAD_SIGNAL;
{% for v in system.outputs %}
    out[{{ loop.index0 }}] = status == {{ NAME }}_BAD_SIGNAL ? {{ number(system.fallback(v)) }} : value[{{ system.slots[v.name] }}];
{% endfor %}
    return status;
}
