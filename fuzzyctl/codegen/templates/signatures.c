{% macro signature(function) %}
{% set state = name ~ "_state *s" %}
{% if model.named_channels.is_single %}
{% set result, command, written = real, real ~ " u", "" %}
{% set signals = "%s r, %s y" % (real, real) %}
{% set followed = ", " ~ command %}
{% else %}
{% set result, command = "int", "const %s u[%s_N_U]" % (real, NAME) %}
{% set signals = "const %s r[%s_N_R], const %s y[%s_N_Y]" % (real, NAME, real, NAME) %}
{% set written = ", %s u[%s_N_U]" % (real, NAME) %}
{% set followed = written %}
{% endif %}
{{ linkage }}{{ {
    "init": "void %s_init(%s)" % (name, state),
    "start": "void %s_start(%s, %s)" % (name, state, command),
    "step": "%s %s_step(%s, %s%s)" % (result, name, state, signals, written),
    "fail": "%s %s_fail(%s%s)" % (result, name, state, written),
    "follow": "%s %s_follow(%s, %s%s)" % (result, name, state, signals, followed),
    "retune": "%s %s_retune(%s, const %s_settings *settings, %s%s)" % (result, name, state, name, signals, written),
}[function] }}
{%- endmacro %}
