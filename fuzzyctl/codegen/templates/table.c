{% set corners = 2 ** (inputs | length) %}
/* At most two triangles of an input fire. Each splits the corners found so far, which are cells of the rule table. */
static void split(real x, int n, const real *node, const int *step, int corners, real *strength, int *cell)
{
    int k = 0;
    for (int j = 1; j < n - 1; j++) k += x >= node[j];
    const real t = step[k] == step[k + 1] ? 0 : least(most((x - node[k]) / (node[k + 1] - node[k]), 0), 1);
    for (int c = 0; c < corners; c++) {
        strength[c + corners] = and_of(strength[c], t);
        cell[c + corners] = cell[c] + step[k + 1];
        strength[c] = and_of(strength[c], 1 - t);
        cell[c] += step[k];
    }
}

/* The exact centroid of the clipped triangles. The table gives each cell's triangle, or n where there is no rule. */
static real centroid(int n, const real *node, const unsigned short *table, const real *strength, const int *cell)
{
    real level[{{ outputs | map("first") | map("length") | max + 1 }}] = {0}, area = 0, moment = 0;
    int first = n, last = 0;
    for (int c = 0; c < {{ corners }}; c++) {
        const int k = table[cell[c]];
        level[k] = most(level[k], strength[c]);
        first = k < first ? k : first;
        last = k > last ? k : last;
    }
    for (int k = first > 0 ? first - 1 : 0; k <= last && k < n - 1; k++) {
        const real a = level[k], b = level[k + 1], shared = least(least(a, b), {{ number(0.5) }}), width = node[k + 1] - node[k];
        const real piece = a - a * a / 2 + b - b * b / 2 - shared + shared * shared;
        const real tilt = b * b * ({{ number(0.25) }} - b * {{ number(1 / 6) }}) - a * a * ({{ number(0.25) }} - a * {{ number(1 / 6) }});
        area += width * piece;
        moment += width * ((node[k] + node[k + 1]) / 2 * piece + width * tilt);
    }
    return area > 0 ? moment / area : (real)NAN;
}

static void infer(const real *x, real *out)
{
{% for nodes, steps in inputs %}
    static const real in{{ loop.index0 }}[] = { {{- numbers(nodes) }}};
    static const int step{{ loop.index0 }}[] = { {{- numbers(steps) }}};
{% endfor %}
{% for nodes, table in outputs %}
    static const real out{{ loop.index0 }}[] = { {{- numbers(nodes) }}};
    static const unsigned short table{{ loop.index0 }}[] = { {{- numbers(table) }}};
{% endfor %}
    real strength[{{ corners }}] = {1};
    int cell[{{ corners }}] = {0};
{% for nodes, steps in inputs %}
    split(x[{{ loop.index0 }}], {{ nodes | length }}, in{{ loop.index0 }}, step{{ loop.index0 }}, {{ 2 ** loop.index0 }}, strength, cell);
{% endfor %}
{% for nodes, table in outputs %}
    out[{{ loop.index0 }}] = centroid({{ nodes | length }}, out{{ loop.index0 }}, table{{ loop.index0 }}, strength, cell);
{% endfor %}
}
