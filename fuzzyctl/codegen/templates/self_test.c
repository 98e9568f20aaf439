{% set n_in, n_out = vectors.inputs.shape[1], vectors.outputs.shape[1] %}
#ifdef {{ NAME }}_SELF_TEST
#include <string.h>

#ifdef __AVR__ /* Here constants are copied to RAM, which the vectors would fill, unless they are marked for flash. */
extern void *memcpy_P(void *, const void *, size_t);
#define IN_FLASH __attribute__((__progmem__))
#define FETCH memcpy_P
#else
#define IN_FLASH
#define FETCH memcpy
#endif

int {{ name }}_self_test(void)
{
    /* For each call, its {{ n_in }} input(s) and then its {{ n_out }} output(s). */
    static const {{ real }} vectors[] IN_FLASH = {
        {{ numbers(vectors.rows) }}};
    static const {{ real }} tolerances[] = { {{- numbers(vectors.tolerances) -}} };
{% if step %}
    {{ name }}_state s;
    {{ name }}_init(&s);
{% endif %}
    for (int call = 0; call < {{ vectors.inputs | length }}; call++) {
        {{ real }} in[{{ n_in + n_out }}], out[{{ n_out }}];
        const {{ real }} *expected = in + {{ n_in }};
        FETCH(in, vectors + {{ n_in + n_out }} * call, sizeof in);
{% if not step %}
        {{ name }}_eval(in, out);
{% else %}
{% set is_single = model.named_channels.is_single %}
{% set n_measured = step.measured | length %}
{% set signals %}{{ "in[0], in[1]" if is_single else "in, in + %s_N_R" % NAME }}{% for place in range(n_in - n_measured, n_in) %}, in[{{ place }}]{% endfor %}{% endset %}
{% set result, and_out = ("out[0] = ", "") if is_single else ("", ", out") %}
        const int is_manual = call >= {{ vectors.manual.start }} && call < {{ vectors.manual.stop }};
        const int has_failed = call >= {{ vectors.failed.start }} && call < {{ vectors.failed.stop }};
{% if not fixed %}
        if (has_failed) in[{{ n_in - 1 }}{{ " - call %% %d" % (n_measured + 1) if n_measured else "" }}] = (real)NAN;
{% endif %}
{% if not is_single %}
        memcpy(out, expected, sizeof out);
{% endif %}
        if (is_manual) {{ result }}{{ name }}_follow(&s, {{ signals }}, {{ "expected[0]" if is_single else "out" }});
{% if fixed %}
        else if (has_failed) {{ result }}{{ name }}_fail(&s{{ and_out }});
{% endif %}
        else {{ result }}{{ name }}_step(&s, {{ signals }}{{ and_out }});
        if (has_failed && s.status != {{ NAME }}_BAD_SIGNAL) return call + 1;
{% for place, demand in body.demands.items() %}
        out[{{ place }}] = s.{{ demand.name }}; /* Rounding may move a switching by a sample. */
{% endfor %}
{% endif %}
        for (int o = 0; o < {{ n_out }}; o++) {
            if (!(out[o] >= expected[o] - tolerances[o] && out[o] <= expected[o] + tolerances[o])) return call + 1;
        }
    }
    return 0;
}
#endif
