{% set bits, exponent = ("uint32_t", "UINT32_C(0x7F800000)") if precision == "float" else ("uint64_t", "UINT64_C(0x7FF0000000000000)") %}
/* Without the sign. A compiler may take it that no number is NaN, but it takes nothing for granted of bits. */
static {{ bits }} bits_of(real x)
{
    const union { real value; {{ bits }} bits; } both = {x};
    return both.bits << 1 >> 1;
}

static int is_finite(real x) { return bits_of(x) < {{ exponent }}; }

static int is_nan(real x) { return bits_of(x) > {{ exponent }}; }

/* Rounds here and now. A compiler that reorders sums would otherwise cancel what compensates them. */
static real rounded(real x)
{
    const volatile real stored = x;
    return stored;
}

static real least(real a, real b) { return b < a ? b : a; }

static real most(real a, real b) { return b > a ? b : a; }
{% include "operators.c" %}

/* The formula is that of the piece which holds `side`, which matters only at a vertical edge. */
static real trapezoid(real x, real side, real a, real b, real c, real d)
{
    if (side < b) return side > a ? (x - a) / (b - a) : 0;
    if (side > c) return side < d ? (d - x) / (d - c) : 0;
    return 1;
}

static real lagging(real degree, real lag) { return degree >= 1 ? 1 : degree > lag ? (degree - lag) / (1 - lag) : 0; }

static real bend(real t) { return 2 * t < 1 ? 2 * t * t : 1 - 2 * (1 - t) * (1 - t); }

static real hedge_not(real a) { return most(1 - a, 0); }

static real hedge_very(real a) { return a * a; }

static real hedge_somewhat(real a) { return MATH(sqrt)(most(a, 0)); }

static real hedge_extremely(real a) { return a * a * a; }

static real hedge_indeed(real a) { return bend(a); }

static real hedge_seldom(real a) { return 2 * a <= 1 ? hedge_somewhat(a / 2) : 1 - hedge_somewhat((1 - a) / 2); }

static real spline(real x, real side, real a, real b, real c, real d)
{
    return bend(trapezoid(x, side, a, b, (real)INFINITY, (real)INFINITY)) * bend(trapezoid(x, side, -(real)INFINITY, -(real)INFINITY, c, d));
}

static real gaussmf(real x, real sigma, real c) { return MATH(exp)(-((x - c) / sigma) * ((x - c) / sigma) / 2); }

static real gauss2mf(real x, real s1, real c1, real s2, real c2)
{
    return gaussmf(least(x, c1), s1, c1) * gaussmf(most(x, c2), s2, c2);
}

static real gbellmf(real x, real a, real b, real c) { return 1 / (1 + MATH(pow)(MATH(fabs)((x - c) / a), 2 * b)); }

static real sigmf(real x, real a, real c) { return 1 / (1 + MATH(exp)(-a * (x - c))); }

static real dsigmf(real x, real a1, real c1, real a2, real c2) { return MATH(fabs)(sigmf(x, a1, c1) - sigmf(x, a2, c2)); }

static real psigmf(real x, real a1, real c1, real a2, real c2) { return sigmf(x, a1, c1) * sigmf(x, a2, c2); }

static real concavemf(real x, real side, real a, real b)
{
    return (a <= b ? side < b : side > b) ? (b - a) / (2 * b - a - x) : 1;
}

static real cosinemf(real x, real side, real c, real width)
{
    return 2 * MATH(fabs)(side - c) < MATH(fabs)(width) ? (1 + MATH(cos)({{ number(6.283185307179586) }} * (x - c) / width)) / 2 : 0;
}

static real spikemf(real x, real c, real width) { return MATH(exp)(-MATH(fabs)(10 * (x - c) / width)); }

static real circle(real t) { return t > 0 ? MATH(sqrt)(t * (2 - t)) : 0; }

static real arcmf(real x, real a, real b) { return circle(least((x - a) / (b - a), 1)); }

static real semiellipsemf(real x, real a, real b) { return circle(2 * least((x - a) / (b - a), (b - x) / (b - a))); }

/* Where a monotonic set has the degree w. */
static real inverse_linsmf(real w, real a, real b) { return a + w * (b - a); }

static real inverse_linzmf(real w, real a, real b) { return b - w * (b - a); }

static real inverse_smf(real w, real a, real b) { return a + hedge_seldom(w) * (b - a); }

static real inverse_zmf(real w, real a, real b) { return b - hedge_seldom(w) * (b - a); }

static real inverse_sigmf(real w, real a, real c) { return c + MATH(log)(w / most(1 - w, {{ number(2.0 ** -53) }})) / a; }

static real inverse_concavemf(real w, real a, real b) { return 2 * b - a - (b - a) / w; }

static real inverse_arcmf(real w, real a, real b) { return b - (b - a) * circle(1 - w); }

static real polyline(real x, real side, int n, const real *p)
{
    real singleton = 0; /* Three points at one x can make one. */
    if (side < p[0]) return p[1];
    for (int q = 0; q < 2 * n - 2; q += 2) {
        if (side < p[q + 2]) return most(singleton, p[q + 1] + (p[q + 3] - p[q + 1]) * (x - p[q]) / (p[q + 2] - p[q]));
        if (side == p[q + 2] && q > 0 && side == p[q - 2]) singleton = most(singleton, p[q + 1]);
    }
    return most(singleton, p[2 * n - 1]);
}
