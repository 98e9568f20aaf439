{% set n, m = system.inputs | length, system.outputs | length %}
/* Gaussian rules, normalised in the log domain so that a distant input never gives 0 / 0. */
static void infer(const real *x, real *out)
{
    static const struct {
        real log_weight, centre[{{ n }}], per_width[{{ n }}], consequent[{{ m * (n + 1) }}]; /* for each output: slopes, offset */
    } rules[{{ rows | length }}] = {
{% for weight, centre, per_width, consequent in rows %}
        { {{- numbers(weight) }}, { {{- numbers(centre) }}}, { {{- numbers(per_width) }}},
         { {{- numbers(consequent) }}}},
{% endfor %}
    };
    real level[{{ rows | length }}], best = -(real)INFINITY, total = 0;
    for (int r = 0; r < {{ rows | length }}; r++) {
        real distance = 0;
        for (int i = 0; i < {{ n }}; i++) {
            const real z = least(MATH(fabs)(x[i] - rules[r].centre[i]) * rules[r].per_width[i], {{ number(1e17 if precision == "float" else 1e150) }});
            distance = {{ "most(distance, z * z)" if system.and_method == "min" else "distance + z * z" }};
        }
        level[r] = rules[r].log_weight - distance / 2;
        best = most(best, level[r]);
    }
    for (int o = 0; o < {{ m }}; o++) out[o] = 0;
    for (int r = 0; r < {{ rows | length }}; r++) {
        if (level[r] - best <= -40) continue; /* below rounding error */
        const real strength = MATH(exp)(level[r] - best);
        total += strength;
        for (int o = 0; o < {{ m }}; o++) {
            const real *row = rules[r].consequent + o * {{ n + 1 }};
            real value = row[{{ n }}];
            for (int i = 0; i < {{ n }}; i++) value += row[i] * x[i];
            out[o] += strength * value;
        }
    }
    for (int o = 0; o < {{ m }}; o++) out[o] /= total;
}
