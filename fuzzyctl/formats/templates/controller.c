{% from "signatures.c" import signature with context %}
{% set is_single = model.named_channels.is_single %}
{% set bits = "32" if fixed else "" %}
{% macro u(command) %}{{ "u" if is_single else "u[%d]" % command }}{% endmacro %}
{% macro send(commands) %}
{% if is_single %}
return {{ commands[0] }};
{%- else %}
{% for command in commands %}
u[{{ loop.index0 }}] = {{ command }};
{% endfor %}
return s->status;
{%- endif %}
{% endmacro %}
{% macro any_bad(values) %}{% for value in values %}!isfinite({{ value }}){{ "" if loop.last else " || " }}{% endfor %}{% endmacro %}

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

{{ signature("step") }}
{
{% if not fixed %}
    if ({{ any_bad(body.signals) }}) {
        s->status = {{ NAME }}_BAD_SIGNAL;
        {{ send(body.safe) | indent(8) }}
    }
{% endif %}
{% for line in body.lines %}
    {{ line }}
{% endfor %}
{% if not fixed %}
    if ({{ any_bad(body.wanted) }}
        {%- for low, high in body.limits if body.settings %} || !({{ low }} <= {{ high }}){% endfor -%}
        {% if step.obstacle %} || status == {{ NAME }}_BAD_SIGNAL{% endif %}) {
        s->status = {{ NAME }}_BAD_COMMAND;
        {{ send(body.safe) | indent(8) }}
    }
{% endif %}
{% for state, value in body.following.items() %}
    s->{{ state }} = {{ value }};
{% endfor %}
    s->status = {{ body.status }};
    {{ send(body.sent) | indent(4) }}
}

/* The next step starts from these commands, or gives them. Beyond the limits they would wind it up. */
static void hand_over({{ name }}_state *s, {{ real }} mode, {{ "%s u" % real if is_single else "const %s u[]" % real }})
{
    s->mode = mode;
{% for state in model.given_states %}
{% set held = "least%s(most%s(%s, %s), %s)" % ((bits, bits, u(loop.index0)) + body.limits[loop.index0]) %}
    s->{{ state }} = {{ held if fixed else "isfinite(%s) ? %s : %s" % (u(loop.index0), held, body.safe[loop.index0]) }};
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
    hand_over(s, {{ FOLLOW }}, u);
    return {{ name }}_step(s, r, y{{ "" if is_single else ", u" }});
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
    if (as_before.status & ({{ NAME }}_BAD_SIGNAL | {{ NAME }}_BAD_COMMAND)) return {{ name }}_step(s, r, y{{ "" if is_single else ", u" }});
{% endif %}
    s->settings = *settings;
    return {{ name }}_follow(s, r, y, u);
}
{% endif %}
