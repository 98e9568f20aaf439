{% from "signatures.c" import signature with context %}
{% set is_single = model.named_channels.is_single %}
{% set bits = "32" if fixed else "" %}
{% set and_u = "" if is_single else ", u" %}
{% set commands = "%s u" % real if is_single else "const %s u[]" % real %}
{% set result = real if is_single else "int" %}
{% set states = body.states | map(attribute="name") | list %}
{% macro u(command) %}{{ "u" if is_single else "u[%d]" % command }}{% endmacro %}
{% macro limited(command) %}
{% set held = "least%s(most%s(%s, %s), %s)" % ((bits, bits, u(command)) + body.limits[command]) %}
{{ held if fixed else "is_finite(%s) ? %s : %s" % (u(command), held, body.safe[command]) }}
{%- endmacro %}
{% macro remember() %}
{% for state in state_names(LAST) %}
{% if state in states %}
    s->{{ state }} = {{ u(loop.index0) }};
{% endif %}
{% endfor %}
{% endmacro %}
{% macro any_bad(values) %}{% for value in values %}!is_finite({{ value }}){{ "" if loop.last else " || " }}{% endfor %}{% endmacro %}

{{ signature("init") }}
{
{% for state in body.states %}
    s->{{ state.name }} = {{ state.start }};
{% endfor %}
{% for setting in body.settings %}
    s->settings.{{ setting.name }} = {{ setting.start }};
{% endfor %}
    s->status = 0;
}

/* Ends a sample at which the law could not run. The next good one takes up from this command. */
static {{ result }} send_instead({{ name }}_state *s, int status, {{ commands }})
{
{% if MISSED in states %}
    if (s->{{ MISSED }} < {{ LONG_FAILURE }}) s->{{ MISSED }} += 1;
{% endif %}
{% for state in state_names(FORCED) %}
{% if state in states %}
    s->{{ state }} = {{ u(loop.index0) }};
{% endif %}
{% endfor %}
{{ remember() }}    s->status = status;
{% if not is_single %}
    (void)u;
{% endif %}
    return {{ "u" if is_single else "status" }};
}

static {{ result }} send_safe({{ name }}_state *s, int status{{ "" if is_single else ", %s u[]" % real }})
{
{% for command in body.safe %}
    {{ "const %s " % real if is_single else "" }}{{ u(loop.index0) }} = {{ command }};
{% endfor %}
    return send_instead(s, status, u);
}
{% if is_public %}

{{ signature("fail") }} { return send_safe(s, {{ NAME }}_BAD_SIGNAL{{ and_u }}); }
{% endif %}

{{ signature("step") }}
{
{% if not fixed %}
    if ({{ any_bad(body.signals) }}) return send_safe(s, {{ NAME }}_BAD_SIGNAL{{ and_u }});
{% endif %}
{% for line in body.lines %}
    {{ line }}
{% endfor %}
{% if not fixed %}
    if ({{ any_bad(body.wanted) }}
        {%- for low, high in body.limits if body.settings %} || !({{ low }} <= {{ high }}){% endfor -%}
        {% if step.obstacle %} || status == {{ NAME }}_BAD_SIGNAL{% endif %}) return send_safe(s, {{ NAME }}_BAD_COMMAND{{ and_u }});
{% endif %}
{% for state, value in body.following.items() %}
    s->{{ state }} = {{ value }};
{% endfor %}
    s->status = {{ body.status }};
{% for command in body.sent %}
    {{ "const %s " % real if is_single else "" }}{{ u(loop.index0) }} = {{ command }};
{% endfor %}
{{ remember() }}    return {{ "u" if is_single else "s->status" }};
}

/* The next step starts from these commands, or gives them. Beyond the limits they would wind it up. */
static void hand_over({{ name }}_state *s, {{ real }} mode, {{ commands }})
{
    s->{{ MODE }} = mode;
{% for state in state_names(GIVEN) %}
    s->{{ state }} = {{ limited(loop.index0) }};
{% if state_names(LAST)[loop.index0] in states %}
    s->{{ state_names(LAST)[loop.index0] }} = s->{{ state }};
{% endif %}
{% endfor %}
}
{% if is_public %}

{{ signature("start") }}
{
    {{ name }}_init(s);
    hand_over(s, {{ TAKE_OVER }}, u);
}
{% endif %}

{{ signature("follow") }}
{
{% if not fixed %}
    if ({{ any_bad(body.signals) }}) { /* Manual needs no sensor. */
{% for _ in body.sent %}
        {{ u(loop.index0) }} = {{ limited(loop.index0) }};
{% endfor %}
        return send_instead(s, {{ NAME }}_BAD_SIGNAL, u);
    }
{% endif %}
    hand_over(s, {{ FOLLOW }}, u);
    return {{ name }}_step(s, r, y{{ and_u }});
}
{% if is_public and body.settings %}

{{ signature("retune") }}
{
    {{ name }}_state as_before = *s;
{% if is_single %}
    const {{ real }} u = {{ name }}_step(&as_before, r, y);
{% else %}
    {{ name }}_step(&as_before, r, y, u);
{% endif %}
{% if not fixed %}
    if (as_before.status & ({{ NAME }}_BAD_SIGNAL | {{ NAME }}_BAD_COMMAND)) return {{ name }}_step(s, r, y{{ and_u }});
{% endif %}
    s->settings = *settings;
    hand_over(s, {{ CARRY_ON }}, u);
    return {{ name }}_step(s, r, y{{ and_u }});
}
{% endif %}
