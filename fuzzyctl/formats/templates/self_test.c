{% set n_in, n_out = vectors.inputs.shape[1], vectors.outputs.shape[1] %}
#ifdef {{ NAME }}_SELF_TEST
int {{ name }}_self_test(void)
{
    /* For each call, its {{ n_in }} input(s) and then its {{ n_out }} output(s). */
    static const {{ real }} vectors[] = {
        {{ numbers(vectors.rows) }}};
    static const {{ real }} tolerances[] = { {{- numbers(vectors.tolerances) -}} };
{% if step %}
    {{ name }}_state s;
    {{ name }}_init(&s);
{% endif %}
    for (int call = 0; call < {{ vectors.inputs | length }}; call++) {
        const {{ real }} *in = vectors + {{ n_in + n_out }} * call, *expected = in + {{ n_in }};
        {{ real }} out[{{ n_out }}];
{% if not step %}
        {{ name }}_eval(in, out);
{% elif model.named_channels.is_single %}
        out[0] = {{ name }}_step(&s, in[0], in[1]);
{% else %}
        {{ name }}_step(&s, in, in + {{ NAME }}_N_R, out);
{% endif %}
        for (int o = 0; o < {{ n_out }}; o++) {
            if (!(out[o] >= expected[o] - tolerances[o] && out[o] <= expected[o] + tolerances[o])) return call + 1;
        }
    }
    return 0;
}
#endif
