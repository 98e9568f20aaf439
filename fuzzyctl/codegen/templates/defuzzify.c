{% set method, single = system.defuzzifier, precision == "float" %}
{% set lines = system.implication in ("min", "prod") and system.aggregation in ("max", "sum") %}
{% set curves = not lines or outputs | selectattr("pairs") | rejectattr("straight") | list %}
{% set lines = lines and outputs | selectattr("pairs") | selectattr("straight") | list %}
{% set most_fired = outputs | map(attribute="pairs") | map("length") | max %}
{% set singletons = system.singletons | select | list %}
{% set maxima = method not in ("centroid", "bisector") %}
{% set eps = 1e-6 if single else 1e-12 %}
static real degree(int set, real x, real side)
{
    (void)side;
    switch (set) {
{% for clause, text in sets.items() %}
    {{ "default" if loop.last else "case %d" % loop.index0 }}: return {{ text }}; /* {{ comment(clause) }} */
{% endfor %}
    }
}

typedef struct {
    int n, set[{{ most_fired }}];
    real strength[{{ most_fired }}];
{% if singletons %}
    int n_singletons;
    const real *singletons; /* where the output has sets of no width, in rising order */
{% endif %}
} fired_sets;

static void fire(fired_sets *f, int set, real strength)
{
    if (strength == 0) return;
{% if system.aggregation == "max" %}
    if (f->n > 0 && f->set[f->n - 1] == set) {
        f->strength[f->n - 1] = most(f->strength[f->n - 1], strength);
        return;
    }
{% endif %}
    f->set[f->n] = set;
    f->strength[f->n++] = strength;
}
{% if curves or singletons or system.resolution %}

static real height(const fired_sets *f, real x, real side)
{
    real value = 0;
    for (int i = 0; i < f->n; i++) value = aggregate(value, imply(f->strength[i], degree(f->set[i], x, side)));
    return value;
}
{% endif %}
{% if system.resolution %}

typedef struct {
    long k; /* the next point of the grid */
    int s;  /* the next singleton */
    real x;
} cursor;

/* Move to the next point, or return 0 if there is none. */
static int advance(const fired_sets *f, cursor *at, real low, real span)
{
    at->x = low + span * (real)at->k / {{ system.resolution - 1 }};
{% if singletons %}
    const real margin = {{ number(1e-6 if single else 1e-9) }} * span;
    if (at->s < f->n_singletons && f->singletons[at->s] <= at->x + margin) { /* It takes the point's place, or precedes it. */
        if (f->singletons[at->s] >= at->x - margin) at->k++;
        at->x = f->singletons[at->s++];
        return 1;
    }
{% else %}
    (void)f;
{% endif %}
    return at->k++ < {{ system.resolution }};
}

/* Plain sums over {{ system.resolution }} points, as in MATLAB. */
static real defuzzify(const fired_sets *f, const real *knots, int n, int straight)
{
    const real low = knots[0], span = knots[n - 1] - low;
    real area = 0, moment = 0, top = 0;
    (void)straight;
    for (cursor at = {0, 0, 0}; advance(f, &at, low, span);) {
        const real x = at.x, value = height(f, x, x);
        area += value;
        moment += x * value;
        top = most(top, value);
    }
    if (area == 0) return (real)NAN;
{% if method == "centroid" %}
    return moment / area;
{% else %}
    real sum = 0, count = 0;
    for (cursor at = {0, 0, 0}; advance(f, &at, low, span);) {
        const real x = at.x, value = height(f, x, x);
{% if method == "bisector" %}
        if (2 * (sum += value) >= area) return x;
{% elif method in ("mom", "first_mom") %}
{% if method == "first_mom" %}
        if (count > 0 && value < top) break;
{% endif %}
        if (value == top) sum += x, count += 1;
{% elif method in ("leftmost", "rightmost") %}
        if (value == top{{ " && count == 0" if method == "leftmost" else "" }}) sum = x, count = 1;
{% else %}
        if (value == top && (count == 0 || MATH(fabs)(x) {{ "<" if method == "som" else ">" }} MATH(fabs)(sum))) sum = x, count = 1;
{% endif %}
    }
    return sum / count;
{% endif %}
}
{% else %}

/* The aggregated set is cut into pieces, each a parabola through fa, fm and fb, and visited once in each pass. */
typedef struct {
    int pass;
    real origin, area, moment, top, goal, first, last, length, count, places, nearest, first_end;
} totals;
{% if maxima %}

static void peak(totals *t, real a, real b)
{
    const real nearest = least(most(0, a), b);
    if (t->count == 0) t->first = a, t->nearest = (real)INFINITY;
    if (t->count == 0 || a - t->last > t->goal) t->count += 1, t->places += a;
    if (MATH(fabs)(nearest) < MATH(fabs)(t->nearest)) t->nearest = nearest;
    if (t->count == 1) t->first_end = b;
    t->last = b;
    t->length += b - a;
    t->moment += (b - a) * (a + b) / 2;
}
{% endif %}
{% if lines or method != "centroid" %}

static void visit(totals *t, real a, real b, real fa, real fm, real fb)
{
{% if method == "centroid" %}
    const real area = (b - a) * (fa + 4 * fm + fb) / 6;
    t->area += area;
    t->moment += area * ((a + b) / 2 - t->origin) + (b - a) * (b - a) * (fb - fa) / 12;
{% else %}
    const real slope = 4 * fm - 3 * fa - fb, curve = 2 * (fa + fb) - 4 * fm;
{% if method == "bisector" %}
    const real before = t->area;
    t->area += (b - a) * (fa + 4 * fm + fb) / 6;
    for (int over = 0; over < 2; over++) { /* Just under and just over half differ across an empty stretch. */
        const real goal = t->goal * (over ? {{ number(1 + eps / 10) }} : {{ number(1 - eps / 10) }});
        real low = 0, high = 1;
        if (!(before < goal && goal <= t->area)) continue;
        for (int i = 0; i < 53; i++) {
            const real s = (low + high) / 2;
            *(before + (b - a) * s * (fa + s * (slope / 2 + s * curve / 3)) < goal ? &low : &high) = s;
        }
        *(over ? &t->last : &t->first) = a + (b - a) * high;
    }
{% else %}
    const int inside = curve < {{ number(-eps) }} * fm && 0 < slope && slope < -2 * curve;
    const real s = inside ? -slope / 2 / curve : {{ number(0.5) }}, top = inside ? fa + s * (slope + s * curve) : fm;
    const real level = t->top * {{ number(1 - eps) }};
    if (t->pass == 0) {
        t->top = most(most(t->top, top), most(fa, fb));
    } else if (least(least(fa, fb), fm) >= level) {
        peak(t, a, b);
    } else {
        if (fa >= level) peak(t, a, a);
        if (top >= level) peak(t, a + s * (b - a), a + s * (b - a));
        if (fb >= level) peak(t, b, b);
    }
{% endif %}
{% endif %}
}
{% endif %}
{% if lines %}

/* A cell in which every set is a line: cut where a set is clipped, and where another comes out on top. */
static void straight_cell(const fired_sets *f, totals *t, real a, real b)
{
    const real side = (a + b) / 2;
    for (real x = a, end = b; x < b; x = end, end = b) {
        real v0[{{ most_fired }}], v1[{{ most_fired }}], f0 = 0, f1 = 0;
{% if system.implication == "min" %}
        for (int i = 0; i < f->n; i++) {
            const real va = degree(f->set[i], a, side), vb = degree(f->set[i], b, side);
            if (least(va, vb) < f->strength[i] && f->strength[i] < most(va, vb)) {
                const real crossing = a + (b - a) * (f->strength[i] - va) / (vb - va);
                if (x < crossing && crossing < end) end = crossing;
            }
        }
{% endif %}
        for (int i = 0; i < f->n; i++) {
            const real va = degree(f->set[i], x, side), vb = degree(f->set[i], end, side), strength = f->strength[i];
{% if system.implication == "min" %}
            v0[i] = va + vb >= 2 * strength ? strength : least(va, strength);
            v1[i] = va + vb >= 2 * strength ? strength : least(vb, strength);
{% else %}
            v0[i] = va * strength;
            v1[i] = vb * strength;
{% endif %}
{% if system.aggregation == "sum" %}
            f0 += v0[i];
            f1 += v1[i];
{% else %}
            if (v0[i] > f0 || (v0[i] == f0 && v1[i] > f1)) f0 = v0[i], f1 = v1[i];
{% endif %}
        }
{% if system.aggregation == "sum" %}
        if (f0 + f1 > 0) visit(t, x, end, f0, (f0 + f1) / 2, f1);
{% else %}
        for (real s = 0; s < 1;) {
            real until = 1, g0 = f0, g1 = f1;
            for (int i = 0; i < f->n; i++) {
                if (v1[i] <= f1) continue;
                const real crossing = f0 > v0[i] ? most(s, (f0 - v0[i]) / (f0 - v0[i] + v1[i] - f1)) : s;
                if (crossing < until) until = crossing, g0 = v0[i], g1 = v1[i];
            }
            const real fa = f0 + s * (f1 - f0), fb = f0 + until * (f1 - f0);
            if (until > s && fa + fb > 0) visit(t, x + s * (end - x), x + until * (end - x), fa, (fa + fb) / 2, fb);
            s = until, f0 = g0, f1 = g1;
        }
{% endif %}
    }
}
{% endif %}
{% if curves %}

/* A cell by adaptive quadrature. The time that it takes depends on the inputs. */
static void curved_cell(const fired_sets *f, totals *t, real a, real b, real tolerance)
{
    const real side = (a + b) / 2;
    real x = a, f0 = height(f, a, side), width = b - a;
{% if system.implication == "min" %}
    real cut[{{ most_fired }}];
    for (int i = 0; i < f->n; i++) { /* where each set is clipped */
        const real va = degree(f->set[i], a, side), vb = degree(f->set[i], b, side);
        const int crosses = least(va, vb) < f->strength[i] && f->strength[i] < most(va, vb);
        real below = va < vb ? a : b, above = va < vb ? b : a;
        for (int k = 0; crosses && k < {{ 24 if single else 48 }}; k++) {
            const real middle = (below + above) / 2;
            *(degree(f->set[i], middle, side) < f->strength[i] ? &below : &above) = middle;
        }
        cut[i] = crosses ? above : b;
    }
{% endif %}
    while (x < b) {
        real end = x + width > x ? least(b, x + width) : b, f1, f3;
{% if system.implication == "min" %}
        for (int i = 0; i < f->n; i++) end = x < cut[i] && cut[i] < end ? cut[i] : end;
{% endif %}
        real h = (end - x) / 4, f2 = height(f, x + 2 * h, side), f4 = height(f, end, side);
        for (;;) {
            f1 = height(f, x + h, side);
            f3 = height(f, x + 3 * h, side);
            const real left = f0 - 3 * (f1 - f2) - f3, right = f1 - 3 * (f2 - f3) - f4;
            const real misfit = {{ "MATH(fabs)(left - right)" if method == "centroid" else "MATH(fabs)(left) + MATH(fabs)(right)" }};
            if (misfit * h <= tolerance || h < {{ number(1e-4 if single else 1e-9) }} * (b - a) || x + h == x) break;
            end = x + 2 * h, h /= 2, f4 = f2, f2 = f1, width = 2 * h;
        }
{% if method == "centroid" %}
        const real area = (7 * (f0 + f4) + 32 * (f1 + f3) + 12 * f2) * h / {{ number(22.5) }}; /* Boole's rule */
        t->area += area;
        t->moment += area * (x + 2 * h - t->origin) + (14 * (f4 - f0) + 32 * (f3 - f1)) * h * h / {{ number(22.5) }};
{% else %}
        visit(t, x, x + 2 * h, f0, f1, f2);
        visit(t, x + 2 * h, end, f2, f3, f4);
{% endif %}
        x = end, f0 = f4, width = most(2 * width, 8 * h);
    }
}
{% endif %}

{% if singletons and method in ("centroid", "bisector") %}
/* Singletons have no area. Where nothing else fires, this is their {{ "mean" if method == "centroid" else "median" }}, weighted by height. */
static real balance_singletons(const fired_sets *f)
{
    real weight = 0, sum = 0;
    for (int s = 0; s < f->n_singletons; s++) weight += height(f, f->singletons[s], f->singletons[s]);
    if (weight == 0) return (real)NAN;
{% if method == "centroid" %}
    for (int s = 0; s < f->n_singletons; s++) sum += f->singletons[s] * height(f, f->singletons[s], f->singletons[s]);
    return sum / weight;
{% else %}
    real under = 0, over = 0;
    for (int s = 0; s < f->n_singletons; s++) {
        if (2 * sum < weight * {{ number(1 - eps / 10) }}) under = f->singletons[s];
        if (2 * sum <= weight * {{ number(1 + eps / 10) }}) over = f->singletons[s];
        sum += height(f, f->singletons[s], f->singletons[s]);
    }
    return (under + over) / 2;
{% endif %}
}

{% elif singletons %}
/* Visit the singletons from number s up to x, and return the number of the next. */
static int visit_singletons(const fired_sets *f, totals *t, int s, real x)
{
    for (; s < f->n_singletons && f->singletons[s] <= x; s++) {
        const real place = f->singletons[s], value = height(f, place, place);
        visit(t, place, place, value, value, value);
    }
    return s;
}

{% endif %}
{% set without_area = "balance_singletons(f)" if singletons else "(real)NAN" %}
static real defuzzify(const fired_sets *f, const real *knots, int n, int straight)
{
    totals t = {0};
{% if curves %}
    real area = 0;
    for (int k = 0; k < n - 1; k++) {
        const real middle = (knots[k] + knots[k + 1]) / 2;
        area += (knots[k + 1] - knots[k]) * height(f, middle, middle);
    }
    const real tolerance = most(area, {{ number(1e-30 if single else 1e-290) }}) * (straight ? {{ number(1e-6 if single else 1e-11) }} : {{ number(1e-6 if single else 1e-7 if method == "centroid" else 1e-11) }});
{% else %}
    (void)straight;
{% endif %}
    t.origin = (knots[0] + knots[n - 1]) / 2;
    for (t.pass = 0; t.pass < {{ 1 if method == "centroid" else 2 }}; t.pass++) {
{% if method == "bisector" %}
        t.goal = t.area / 2;
        t.area = 0;
{% elif method != "centroid" %}
        t.goal = {{ number(1e-5) }} * (knots[n - 1] - knots[0]); /* Closer peaks count as one. */
{% endif %}
{% if singletons and maxima %}
        int s = 0;
{% endif %}
        for (int k = 0; k < n - 1; k++) {
{% if singletons and maxima %}
            s = visit_singletons(f, &t, s, knots[k]);
{% endif %}
{% if singletons %}
            const real side = (knots[k] + knots[k + 1]) / 2;
            if (side == knots[k] || side == knots[k + 1]) continue; /* Here a singleton would pass for a wide set. */
{% endif %}
{% if lines and curves %}
            if (straight) straight_cell(f, &t, knots[k], knots[k + 1]);
            else curved_cell(f, &t, knots[k], knots[k + 1], tolerance);
{% elif lines %}
            straight_cell(f, &t, knots[k], knots[k + 1]);
{% else %}
            curved_cell(f, &t, knots[k], knots[k + 1], tolerance);
{% endif %}
        }
{% if singletons and maxima %}
        visit_singletons(f, &t, s, knots[n - 1]);
{% endif %}
    }
{% if method == "centroid" %}
    return t.area > 0 ? t.origin + t.moment / t.area : {{ without_area }};
{% elif method == "bisector" %}
    return t.goal > 0 ? (t.first + t.last) / 2 : {{ without_area }};
{% else %}
    if (t.top <= 0) return (real)NAN;
{% if method == "mom" %}
    return t.length > {{ number(1e-9) }} * (knots[n - 1] - knots[0]) ? t.moment / t.length : t.places / t.count;
{% elif method == "som" %}
    return t.nearest;
{% elif method == "first_mom" %}
    return (t.first + t.first_end) / 2;
{% elif method in ("leftmost", "rightmost") %}
    return t.{{ "first" if method == "leftmost" else "last" }};
{% else %}
    return MATH(fabs)(t.first) > MATH(fabs)(t.last) ? t.first : t.last;
{% endif %}
{% endif %}
}
{% endif %}
