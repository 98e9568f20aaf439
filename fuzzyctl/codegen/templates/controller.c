{% from "signatures.c" import signature with context %}
{% set is_single = model.named_channels.is_single %}
{% set and_u = "" if is_single else ", u" %}
{% set arguments = step.arguments | join(", ") ~ and_u %}
{% set commands = "%s u" % real if is_single else "const %s u[]" % real %}
{% set result = real if is_single else "int" %}
{% macro statements(lines, indent=4) %}{{ lines | join("\n") | indent(indent, first=true) }}{% endmacro %}

{{ signature("init") }}
{
{{ statements(body.reset) }}
}

/* Ends a sample at which the law could not run. The next good one takes up from this command. */
static {{ result }} send_instead({{ name }}_state *s, int status, {{ commands | replace("const ", "") if body.demands else commands }})
{
{{ statements(body.record_missed + ([] if is_single else ["(void)u;"])) }}
    return {{ "u" if is_single else "status" }};
}

static {{ result }} send_safe({{ name }}_state *s, int status{{ "" if is_single else ", %s u[]" % real }})
{
{{ statements(([real ~ " u;"] if is_single else []) + body.choose_safe) }}
    return send_instead(s, status, u);
}
{% if is_public %}

{{ signature("fail") }} { return send_safe(s, {{ NAME }}_BAD_SIGNAL{{ and_u }}); }
{% endif %}

{{ signature("step") }}
{
{% if is_single %}
    {{ real }} u;
{% endif %}
{% if not fixed %}
    if (!({{ body.signals_are_good }})) return send_safe(s, {{ NAME }}_BAD_SIGNAL{{ and_u }});
{% endif %}
{{ statements(body.compute) }}
{% if not fixed %}
    if (!({{ body.commands_are_good }})) return send_safe(s, {{ NAME }}_BAD_COMMAND{{ and_u }});
{% endif %}
{{ statements(body.commit) }}
    return {{ "u" if is_single else "s->status" }};
}

/* Bumpless transfer: the next step starts from these commands, or gives them. Beyond the limits they would wind it up. */
static void hand_over({{ name }}_state *s, {{ real }} mode, {{ commands }})
{
{{ statements(body.hand_over) }}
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
    if (!({{ body.signals_are_good }})) { /* Manual needs no sensor. */
{{ statements(body.limit_given, 8) }}
        return send_instead(s, {{ NAME }}_BAD_SIGNAL, u);
    }
{% endif %}
    hand_over(s, {{ FOLLOW }}, u);
    return {{ name }}_step(s, {{ arguments }});
}
{% if is_public and body.settings %}

{{ signature("retune") }}
{
    {{ name }}_state as_before = *s;
    {{ "const %s u = " % real if is_single and not body.demands else "" }}{{ name }}_step(&as_before, {{ arguments }});
{% for place, demand in body.demands.items() %}
    {{ "const %s u" % real if is_single else "u[%d]" % place }} = as_before.{{ demand.name }};
{% endfor %}
{% if not fixed %}
    if (as_before.status & ({{ NAME }}_BAD_SIGNAL | {{ NAME }}_BAD_COMMAND)) return {{ name }}_step(s, {{ arguments }});
{% endif %}
    s->settings = *settings;
    hand_over(s, {{ CARRY_ON }}, u);
    return {{ name }}_step(s, {{ arguments }});
}
{% endif %}
