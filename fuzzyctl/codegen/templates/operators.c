{% set formulas = {
    "min": "least(a, b)", "max": "most(a, b)", "prod": "a * b", "sum": "a + b", "probor": "a + b - a * b",
    "einstein_product": "a * b / (2 - a - b + a * b)", "einstein_sum": "(a + b) / (1 + a * b)",
    "hamacher_product": "least(a, b) > 0 ? a * b / (a + b - a * b) : 0",
    "hamacher_sum": "most(a, b) < 1 ? most(a, b) + least(a, b) * (1 - most(a, b)) * (1 - most(a, b)) / (1 - a * b) : 1",
    "bounded_difference": "most(least(a, b) - (1 - most(a, b)), 0)", "bounded_sum": "least(a + b, 1)",
    "drastic_product": "most(a, b) == 1 ? least(a, b) : 0", "drastic_sum": "least(a, b) == 0 ? most(a, b) : 1",
    "nilpotent_minimum": "least(a, b) > 1 - most(a, b) ? least(a, b) : 0",
    "nilpotent_maximum": "least(a, b) < 1 - most(a, b) ? most(a, b) : 1"} %}
{% for name, key in (("and_of", "and_method"), ("or_of", "or_method"), ("imply", "implication"), ("aggregate", "aggregation")) if system and system[key] is defined %}

static real {{ name }}(real a, real b) { return {{ formulas[system[key]] }}; }
{% endfor %}
