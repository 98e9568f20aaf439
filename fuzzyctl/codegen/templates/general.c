{% set mamdani = system.implication is defined %}
{% if mamdani %}
{% include "defuzzify.c" %}

{% endif %}
static void infer(const real *x, real *out)
{
{% if premises %}
    const real mu[{{ premises | length }}] = {
{% for clause, text in premises %}
        {{ text }}, /* {{ comment(clause) }} */
{% endfor %}
    };
{% else %}
    (void)x;
{% endif %}
    const real w[{{ strengths | length }}] = {
{% for text in strengths %}
        {{ text }}, /* rule {{ loop.index }} */
{% endfor %}
    };
{% for output in outputs if output.pairs %}
{% set o = output.place %}
    { /* {{ comment(system.outputs[o].name) }} */
{% if mamdani %}
        static const real knots[] = { {{- numbers(output.knots) }}};
        fired_sets f;
        f.n = 0;
{% if output.singletons %}
        static const real singletons[] = { {{- numbers(output.singletons) }}};
        f.singletons = singletons;
{% endif %}
{% if system.singletons | select | list %}
        f.n_singletons = {{ output.singletons | length }};
{% endif %}
{% for set, rule in output.pairs %}
        fire(&f, {{ set }}, w[{{ rule }}]);
{% endfor %}
        out[{{ o }}] = defuzzify(&f, knots, {{ output.knots | length }}, {{ output.straight | int }});
{% else %}
        real total = 0, sum = 0;
{% for strength, value in output.pairs %}
        total += {{ strength }};
        if ({{ strength }} > 0) sum += {{ strength }} * ({{ value }});
{% endfor %}
        out[{{ o }}] = total > 0 ? sum{{ " / total" if system.defuzzifier == "wtaver" else "" }} : (real)NAN;
{% endif %}
    }
{% endfor %}
}
