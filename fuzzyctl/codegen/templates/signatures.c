{% macro signature(function) %}
{% set state = name ~ "_state *s" %}
{% set is_single = model.named_channels.is_single %}
{% macro parameter(signal, qualifier="const ") %}{{ "%s %s" % (real, signal) if is_single or signal in step.measured.values() else "%s%s %s[%s_N_%s]" % (qualifier, real, signal, NAME, signal | upper) }}{% endmacro %}
{% set signals %}{% for signal in step.arguments %}{{ parameter(signal) }}{{ "" if loop.last else ", " }}{% endfor %}{% endset %}
{% set result = real if is_single else "int" %}
{% set command = parameter("u") %}
{% set followed = ", " ~ parameter("u", "") %}
{% set written = "" if is_single else followed %}
{{ linkage }}{{ {
    "init": "void %s_init(%s)" % (name, state),
    "start": "void %s_start(%s, %s)" % (name, state, command),
    "step": "%s %s_step(%s, %s%s)" % (result, name, state, signals, written),
    "fail": "%s %s_fail(%s%s)" % (result, name, state, written),
    "follow": "%s %s_follow(%s, %s%s)" % (result, name, state, signals, followed),
    "retune": "%s %s_retune(%s, const %s_settings *settings, %s%s)" % (result, name, state, name, signals, written),
}[function] }}
{%- endmacro %}
