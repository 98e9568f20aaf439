{% set single = precision == "float" %}
{% set most_fired = outputs | map(attribute="conclusions") | map("length") | max %}
{% set cells = sets and not system.resolution %}
enum { LOWER, UPPER };

/* The conclusions that fire, each with its lower and upper strength. */
typedef struct {
    int n;
    {{ "int set" if sets else "real value" }}[{{ most_fired }}]{{ "" if sets else "[2]" }};
    real strength[{{ most_fired }}][2];
{% if sets %}
    const real *knots;
    int n_cells;
{% endif %}
{% if cells %}
    real cell[{{ (outputs | map(attribute="knots") | map("length") | max) - 1 }}][2][2]; /* for each edge, its area and moment */
{% endif %}
} footprint;

static void fire(footprint *f, {{ "int set" if sets else "real left, real right" }}, const real strength[2])
{
    if (strength[UPPER] == 0) return;
{% if sets and system.aggregation == "max" %}
    if (f->n > 0 && f->set[f->n - 1] == set) {
        for (int e = LOWER; e <= UPPER; e++) f->strength[f->n - 1][e] = most(f->strength[f->n - 1][e], strength[e]);
        return;
    }
{% endif %}
    {{ "f->set[f->n] = set" if sets else "f->value[f->n][LOWER] = left, f->value[f->n][UPPER] = right" }};
    f->strength[f->n][LOWER] = strength[LOWER];
    f->strength[f->n++][UPPER] = strength[UPPER];
}
{% if sets %}

static real degree(int set, int edge, real x, real side)
{
    (void)side;
    switch (set) {
{% for clause, both in sets.items() %}
    {{ "default" if loop.last else "case %d" % loop.index0 }}: /* {{ comment(clause) }} */
        if (edge == LOWER) return {{ both[0] }};
        return {{ both[1] }};
{% endfor %}
    }
}

static real height(const footprint *f, int edge, real x, real side)
{
    real value = 0;
    for (int i = 0; i < f->n; i++) value = aggregate(value, imply(f->strength[i][edge], degree(f->set[i], edge, x, side)));
    return value;
}
{% endif %}
{% if cells %}
{% if system.implication == "min" %}

/* The first place after a at which a set meets its strength, or b. A dip could hide in a step across one. */
static real until_clipped(const footprint *f, int edge, real a, real b, real side)
{
    for (int i = 0; i < f->n; i++) {
        const real strength = f->strength[i][edge];
        const real first = degree(f->set[i], edge, a, side) - strength, last = degree(f->set[i], edge, b, side) - strength;
        if (least(first, last) >= 0 || most(first, last) <= 0) continue;
        real before = a, after = b, x = a + (b - a) * first / (first - last);
        for (int k = 0; k < {{ 20 if single else 40 }}; k++) {
            const real miss = degree(f->set[i], edge, x, side) - strength;
            if (MATH(fabs)(miss) <= {{ number(1e-6 if single else 1e-10) }} * strength) break;
            *((miss < 0) == (first < 0) ? &before : &after) = x;
            x = (before + after) / 2;
        }
        if (x - a > {{ number(1e-4 if single else 1e-9) }} * (b - a)) b = x;
    }
    return b;
}
{% endif %}

/* The area of an edge within a cell, and its moment about a, by Boole's rule. Its time depends on the inputs. */
static void integrate(const footprint *f, int edge, real a, real b, real sums[2])
{
    const real side = (a + b) / 2;
    real x = a, cut = a, f0 = height(f, edge, a, side), width = b - a;
    const real tolerance = {{ number(1e-6 if single else 1e-10) }} * width * most(f0, height(f, edge, b, side));
    sums[0] = sums[1] = 0;
    while (x < b && tolerance > 0) {
        if (x >= cut) {
            cut = {{ "until_clipped(f, edge, x, b, side)" if system.implication == "min" else "b" }};
            width = cut - x;
        }
        real end = x + width > x ? least(cut, x + width) : cut, h = (end - x) / 4, f1, f3;
        real f2 = height(f, edge, x + 2 * h, side), f4 = height(f, edge, end, side);
        for (;;) {
            f1 = height(f, edge, x + h, side);
            f3 = height(f, edge, x + 3 * h, side);
            const real misfit = MATH(fabs)(f0 - 3 * (f1 - f2) - f3) + MATH(fabs)(f1 - 3 * (f2 - f3) - f4);
            if (misfit * h <= tolerance || h < {{ number(1e-4 if single else 1e-9) }} * (b - a) || x + h == x) break;
            end = x + 2 * h, h /= 2, f4 = f2, f2 = f1;
        }
        const real area = (7 * (f0 + f4) + 32 * (f1 + f3) + 12 * f2) * h / {{ number(22.5) }};
        sums[0] += area;
        sums[1] += area * (x + 2 * h - a) + (14 * (f4 - f0) + 32 * (f3 - f1)) * h * h / {{ number(22.5) }};
        x = end, f0 = f4, width = 16 * h;
    }
}
{% endif %}

/* The area, and the moment about `at`, of the set that follows one edge left of there and one right of it. */
static void switched(const footprint *f, real at, int left, int right, {{ "" if sets else "int end, " }}real *area, real *moment)
{
    *area = *moment = 0;
{% if cells %}
    for (int k = 0; k < f->n_cells; k++) {
        const real a = f->knots[k], b = f->knots[k + 1];
        if (a < at && at < b) {
            real before[2], after[2];
            integrate(f, left, a, at, before);
            integrate(f, right, at, b, after);
            *area += before[0] + after[0];
            *moment += before[1] + before[0] * (a - at) + after[1];
        } else {
            const real *sums = f->cell[k][b <= at ? left : right];
            *area += sums[0];
            *moment += sums[1] + sums[0] * (a - at);
        }
    }
{% else %}
    for (long k = 0; k < {{ system.resolution if sets else "f->n" }}; k++) {
{% if sets %}
        const real x = f->knots[0] + (f->knots[f->n_cells] - f->knots[0]) * (real)k / {{ system.resolution - 1 }};
{% else %}
        const real x = f->value[k][end];
{% endif %}
        const int edge = x == at ? UPPER : x < at ? left : right;
        const real weight = {{ "height(f, edge, x, x)" if sets else "f->strength[k][edge]" }};
        *area += weight;
        *moment += weight * (x - at);
    }
{% endif %}
}

/* The least (towards -1) or greatest (1) centroid within the footprint, by Karnik and Mendel's iteration. */
static real extreme(const footprint *f, real towards)
{
    const real close = {{ number(1e-7 if single else 1e-13) ~ " * (f->knots[f->n_cells] - f->knots[0])" if sets else "0" }};
    real at = {{ "f->knots[0]" if sets else "0" }}, area, moment;
    int left = UPPER, right = UPPER;
    for (int turn = 0; turn < 1000; turn++) {
        switched(f, at, left, right, {{ "" if sets else "towards < 0 ? LOWER : UPPER, " }}&area, &moment);
        if (area <= 0) return turn ? at : (real)NAN;
        const real moved = at + moment / area;
        if (turn && towards * (moved - at) <= close) break;
        at = moved;
        left = towards < 0 ? UPPER : LOWER;
        right = towards < 0 ? LOWER : UPPER;
    }
    return at;
}

static real reduce(footprint *f)
{
{% if cells %}
    int first = -1, last = -1;
    real lower_area = 0;
    for (int k = 0; k < f->n_cells; k++) {
        for (int e = LOWER; e <= UPPER; e++) integrate(f, e, f->knots[k], f->knots[k + 1], f->cell[k][e]);
        lower_area += f->cell[k][LOWER][0];
        if (f->cell[k][UPPER][0] > 0) first = first < 0 ? k : first, last = k;
    }
    if (first >= 0 && lower_area == 0) return (f->knots[first] + f->knots[last + 1]) / 2;
{% endif %}
    return (extreme(f, -1) + extreme(f, 1)) / 2;
}

static void infer(const real *x, real *out)
{
{% if premises %}
    const real mu[{{ premises | length }}][2] = {
{% for clause, both in premises.items() %}
        { {{- both[0] }}, {{ both[1] }}}, /* {{ comment(clause) }} */
{% endfor %}
    };
{% else %}
    (void)x;
{% endif %}
    const real w[{{ strengths | length }}][2] = {
{% for both in strengths %}
        { {{- both[0] }}, {{ both[1] }}}, /* rule {{ loop.index }} */
{% endfor %}
    };
    footprint f;
{% for output in outputs %}
    { /* {{ comment(system.outputs[output.place].name) }} */
{% if sets %}
        static const real knots[] = { {{- numbers(output.knots) }}};
        f.knots = knots;
        f.n_cells = {{ output.knots | length - 1 }};
{% endif %}
        f.n = 0;
{% for concluded, rule in output.conclusions %}
        fire(&f, {{ concluded }}, w[{{ rule }}]);
{% endfor %}
        out[{{ output.place }}] = reduce(&f);
    }
{% endfor %}
}

