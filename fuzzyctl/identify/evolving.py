"""The compiled learner behind `GSETSK`, on one flat array so that it can be part of a controller's state.

`settings` is built by `pack_settings`. The memory starts as zeros, and `parts` names its pieces:

- head: samples seen, live rules, rules ever born, rules ever removed
- stats (inputs + outputs, 4): mean, variance, least and greatest value
- sets (inputs, capacity + 1, 4): centre, radius in units of the input's usual radius, plasticity, rules using it
- rules (capacity, width): potential, a set for each input, the point of birth, each output's coefficients about
  that point (the offset last), the RLS covariance, and the usual size of its squared error
"""

import math

import numpy as np

from fuzzyctl._jit import Array, index, inlined, inner

N, M, CAPACITY, RADIUS, LOG_PHI, DECAY, LEAST, FORGETTING, TOLERANCE, H0 = range(
    10
)  # settings; h0 has one for each input
SEEN, LIVE, BORN, REMOVED, HEAD = range(5)
MEAN, VARIANCE, LOW, HIGH = range(4)
CENTRE, REACH, PLASTICITY, USERS = range(4)

_WINDOW = 1000.0  # samples over which an input's spread is remembered
_PRIOR = 1e4
_FAR = 3.0  # Beyond this many radii a sample gets a rule, however well it was predicted.
_SURPRISE = 25.0  # A squared error this many times the usual one makes a rule forget at once.
_MATURE = 8.0  # potential
_SPLIT = 0.6  # A rule that cannot fit its region gets a neighbour from this many radii out.
_ALIKE = 0.4  # Sets whose centres come closer than this many radii become one.


def pack_settings(
    h0: Array, m: int, capacity: int, *, radius: float, phi: float, decay: float, least: float, forgetting: float,
    tolerance: float,
) -> Array:  # fmt: skip
    """The constants of a learner with `m` outputs. Where an input's `h0` is 0, its radius follows the stream."""
    return np.array(
        [len(h0), m, capacity, radius, math.log(phi), decay, least, forgetting, tolerance, *h0], dtype=float
    )


def _rule_width(n: int, m: int) -> int:
    return 2 + 2 * n + (m + n + 1) * (n + 1)


def sizes(settings: Array) -> tuple[int, int]:
    """The lengths of the memory, and of the scratch array that `learn` and `predict` need."""
    n, m, capacity = settings[:3].astype(int).tolist()
    return HEAD + 4 * (n + m) + 4 * n * (capacity + 1) + capacity * _rule_width(n, m), capacity + 2 * (n + 1 + m)


def parts(settings: Array, memory: Array) -> tuple[Array, Array, Array, Array]:
    """Views of the head, stats, sets and rules."""
    n, m, capacity = settings[:3].astype(int).tolist()
    head, stats, sets, rules = np.split(memory, np.cumsum([HEAD, 4 * (n + m), 4 * n * (capacity + 1)]))
    return head, stats.reshape(-1, 4), sets.reshape(n, -1, 4), rules.reshape(capacity, -1)


def usual_radii(settings: Array, memory: Array) -> Array:
    """The radius of a new set on each input; 0 for an input that has not yet varied."""
    spread = np.sqrt(parts(settings, memory)[1][: int(settings[N]), VARIANCE])
    return np.where(settings[H0:] > 0, settings[H0:], settings[RADIUS] * spread)


@inlined
def spread_of(memory: Array, i: int) -> float:
    """The recent standard deviation of input i, or of an output if i is past the inputs."""
    return math.sqrt(memory[HEAD + 4 * i + VARIANCE])


@inlined
def range_of(memory: Array, i: int) -> tuple[float, float]:
    """The least and the greatest value that input i has had."""
    return memory[HEAD + 4 * i + LOW], memory[HEAD + 4 * i + HIGH]


@inlined
def _set(p: Array, i: int, k: float) -> int:
    return HEAD + 4 * index(p[N] + p[M] + i * (p[CAPACITY] + 1) + k)


@inlined
def _rule(p: Array, r: int) -> int:
    n = index(p[N])
    return _set(p, n, 0.0) + r * (2 + 2 * n + (index(p[M]) + n + 1) * (n + 1))


@inlined
def _per_radius(p: Array, memory: Array, i: int) -> float:
    radius = p[H0 + i] or p[RADIUS] * spread_of(memory, i)
    return 1.0 / radius if radius > 0.0 else 0.0


@inner
def _fire(p: Array, memory: Array, x: Array, work: Array) -> float:
    """Put each rule's squared distance, in radii, into `work`. Returns the least."""
    n = index(p[N])
    live = index(memory[LIVE])
    scales = index(p[CAPACITY])
    for i in range(n):
        work[scales + i] = _per_radius(p, memory, i)
    least = math.inf
    for r in range(live):
        at = _rule(p, r)
        farthest = 0.0
        for i in range(n):
            s = _set(p, i, memory[at + 1 + i])
            farthest = max(farthest, abs(x[i] - memory[s + CENTRE]) * work[scales + i] / memory[s + REACH])
        work[r] = min(farthest, 1e150) ** 2
        least = min(least, work[r])
    return least


@inner
def _share(p: Array, memory: Array, work: Array, least: float) -> None:
    """Turn the distances in `work` into normalised firing strengths, in the log domain."""
    total = 0.0
    for r in range(index(memory[LIVE])):
        power = p[LOG_PHI] * (work[r] - least)
        work[r] = math.exp(power) if power > -40.0 else 0.0
        total += work[r]
    for r in range(index(memory[LIVE])):
        work[r] /= total


@inner
def _blend(p: Array, memory: Array, x: Array, work: Array, o: int, out: Array) -> None:
    """The weighted mean of the rules' slopes for output o, and then of their values at x."""
    n = index(p[N])
    for j in range(n + 1):
        out[j] = 0.0
    for r in range(index(memory[LIVE])):
        if work[r] > 0.0:
            at = _rule(p, r)
            b = at + 1 + 2 * n + o * (n + 1)
            out[n] += work[r] * memory[b + n]
            for i in range(n):
                out[i] += work[r] * memory[b + i]
                out[n] += work[r] * memory[b + i] * (x[i] - memory[at + 1 + n + i])


@inner
def local_model(p: Array, memory: Array, x: Array, work: Array, out: Array) -> None:
    """The linear model at x: for each output, its slope along each input and then its value."""
    _share(p, memory, work, _fire(p, memory, x, work))
    for o in range(index(p[M])):
        _blend(p, memory, x, work, o, out[o * (index(p[N]) + 1) :])


@inner
def _observe(p: Array, memory: Array, x: Array, y: Array) -> None:
    memory[SEEN] += 1.0
    weight = 1.0 / min(memory[SEEN], _WINDOW)
    for i in range(x.size + y.size):
        at = HEAD + 4 * i
        value = x[i] if i < x.size else y[i - x.size]
        change = value - memory[at + MEAN]
        limit = 6.0 * spread_of(memory, i)
        if memory[SEEN] > 20.0 and limit > 0.0:  # One wild value must not widen every set.
            change = min(max(change, -limit), limit)
        memory[at + MEAN] += weight * change
        memory[at + VARIANCE] = (1.0 - weight) * (memory[at + VARIANCE] + (weight * change) * change)
        if memory[SEEN] == 1.0:
            memory[at + VARIANCE] = 0.0
            memory[at + LOW] = value
            memory[at + HIGH] = value
        memory[at + LOW] = min(memory[at + LOW], value)
        memory[at + HIGH] = max(memory[at + HIGH], value)


@inner
def _remove(p: Array, memory: Array, r: int) -> None:
    at = _rule(p, r)
    last = _rule(p, index(memory[LIVE]) - 1)
    for i in range(index(p[N])):
        memory[_set(p, i, memory[at + 1 + i]) + USERS] -= 1.0
    for j in range(_rule(p, 1) - _rule(p, 0)):
        memory[at + j] = memory[last + j]
        memory[last + j] = 0.0
    memory[LIVE] -= 1.0
    memory[REMOVED] += 1.0


@inner
def _same_sets(p: Array, memory: Array, r: int, sets: Array) -> bool:
    at = _rule(p, r) + 1
    for i in range(index(p[N])):  # noqa: SIM110 (numba has no generators here)
        if memory[at + i] != sets[i]:
            return False
    return True


@inner
def _tidy(p: Array, memory: Array) -> None:
    """As an input's spread grows, its sets come to overlap. Join those, and the rules that they make equal."""
    joined = False
    for i in range(index(p[N])):
        scale = _per_radius(p, memory, i)
        for r in range(index(memory[LIVE])):
            for other in range(r):
                first = _rule(p, other) + 1 + i
                second = _rule(p, r) + 1 + i
                a = _set(p, i, memory[first])
                b = _set(p, i, memory[second])
                if a != b and abs(memory[a + CENTRE] - memory[b + CENTRE]) * scale < _ALIKE:
                    memory[a + USERS] += 1.0
                    memory[b + USERS] -= 1.0
                    memory[second] = memory[first]
                    joined = True
                    break
    r = index(memory[LIVE]) - 1
    while joined and r > 0:
        for other in range(r):
            if _same_sets(p, memory, other, memory[_rule(p, r) + 1 :]):
                _remove(p, memory, other if memory[_rule(p, other)] <= memory[_rule(p, r)] else r)
                break
        r -= 1


@inner
def _choose_set(p: Array, memory: Array, i: int, value: float, cover: float) -> float:
    """The set that will hold a value: one within `cover` radii, or one stretched towards it, or a new one."""
    scale = _per_radius(p, memory, i)
    best = -1
    free = -1
    least = math.inf
    for k in range(index(p[CAPACITY]) + 1):
        s = _set(p, i, k)
        distance = abs(value - memory[s + CENTRE]) * scale / memory[s + REACH]
        if memory[s + USERS] == 0.0:
            free = k if free < 0 else free
        elif distance < least:
            best = k
            least = distance
    if least <= cover:
        return best
    if best >= 0 and cover == 1.0:
        s = _set(p, i, best)
        gap = (value - memory[s + CENTRE]) * scale
        reach = memory[s + REACH]
        plasticity = memory[s + PLASTICITY]
        if plasticity >= 0.05 and reach + 1.0 - abs(gap) >= 0.25 * (reach + 1.0 + abs(gap)):  # the Jaccard index
            stretch = 0.5 * plasticity * (abs(gap) + 1.0 - reach)
            memory[s + CENTRE] += math.copysign(stretch, gap) / scale
            memory[s + REACH] = reach + stretch
            memory[s + PLASTICITY] = 0.5 * plasticity
            return best
    s = _set(p, i, free)
    memory[s + CENTRE] = value
    memory[s + REACH] = 1.0
    memory[s + PLASTICITY] = 0.5
    return free


@inner
def _make_room(p: Array, memory: Array, x: Array, work: Array) -> None:
    """Remove the rule of least potential, if that has faded and the rule does not fire here."""
    weakest = 0
    for r in range(index(memory[LIVE])):
        weakest = r if memory[_rule(p, r)] < memory[_rule(p, weakest)] else weakest
    if memory[_rule(p, weakest)] < 1.0 and work[weakest] < 0.01:
        _remove(p, memory, weakest)
        _share(p, memory, work, _fire(p, memory, x, work))


@inner
def _grow(p: Array, memory: Array, x: Array, y: Array, work: Array, cover: float) -> None:
    """Add a rule at x, unless one has the same sets. It starts as the model there; `work` holds the strengths."""
    n = index(p[N])
    live = index(memory[LIVE])
    at = _rule(p, live)
    chosen = work[index(p[CAPACITY]) + n :]
    for i in range(n):
        chosen[i] = _choose_set(p, memory, i, x[i], cover)
    for r in range(live):
        if _same_sets(p, memory, r, chosen):
            return
    for o in range(y.size):
        b = at + 1 + 2 * n + o * (n + 1)
        _blend(p, memory, x, work, o, memory[b:])
        memory[b + n] = memory[b + n] if live else y[o]
    for i in range(n):
        memory[at + 1 + i] = chosen[i]
        memory[at + 1 + n + i] = x[i]
        memory[_set(p, i, chosen[i]) + USERS] += 1.0
    memory[at] = 1.0
    memory[LIVE] += 1.0
    memory[BORN] += 1.0


@inlined
def _downdate(memory: Array, c: int, v: Array, gain: float, keep: float) -> None:
    for i in range(v.size):
        for j in range(v.size):
            memory[c + i * v.size + j] = (memory[c + i * v.size + j] - gain * (v[i] * v[j])) / keep


@inner
def _adapt(p: Array, memory: Array, at: int, weight: float, x: Array, y: Array, common: Array, work: Array) -> None:
    """One step of a rule's recursive least squares, on the mean of its own error and the model's, `common`.

    On their own errors alone, the rules' blend would be biased wherever the target curves.
    A rule forgets only as much as it fires.
    """
    n = index(p[N])
    size = n + 1
    c = at + 1 + 2 * n + y.size * (n + 1)
    z = work[:size]
    cz = work[size:]
    for i in range(size):
        z[i] = x[i] - memory[at + 1 + n + i] if i < n else 1.0
        variance = memory[HEAD + 4 * i + VARIANCE] if i < n else 1.0
        ceiling = _PRIOR / variance if variance > 1e-290 else 0.0
        diagonal = memory[c + i * (size + 1)]
        if diagonal <= 0.0:
            memory[c + i * (size + 1)] = ceiling
        elif diagonal > 2.0 * ceiling > 0.0:
            # Without excitation the covariance would grow for ever, so this coefficient is observed to stay put.
            for j in range(size):
                cz[j] = memory[c + i * size + j]
            _downdate(memory, c, cz[:size], 1.0 / (diagonal + ceiling), 1.0)
    leverage = squared = 0.0
    for i in range(size):
        cz[i] = 0.0
        for j in range(size):
            cz[i] += memory[c + i * size + j] * z[j]
        leverage += weight * z[i] * cz[i]
    errors = work[2 * size :]
    for o in range(y.size):
        errors[o] = y[o]
        for i in range(size):
            errors[o] -= memory[at + 1 + 2 * n + o * size + i] * z[i]
        errors[o] += 0.5 * (common[o] - errors[o])
        squared += errors[o] ** 2 / (memory[HEAD + 4 * (n + o) + VARIANCE] + 1e-290)
    leverage = max(leverage, 0.0)
    usual = c + size * size
    squared = weight * squared / (1.0 + leverage)
    keep = 1.0 - (1.0 - p[FORGETTING]) * weight
    if p[FORGETTING] < 1.0 and squared > _SURPRISE * (memory[usual] + 1e-5):  # The plant has changed here.
        keep *= max(_SURPRISE * (memory[usual] + 1e-5) / squared, 0.01)
    memory[usual] += 0.1 * weight * (min(squared, 1e6) - memory[usual])
    gain = weight / (keep + leverage)
    for o in range(y.size):
        for i in range(size):
            memory[at + 1 + 2 * n + o * size + i] += gain * cz[i] * errors[o]
    _downdate(memory, c, cz[:size], gain, keep)


@inner
def _is_strained(p: Array, memory: Array, work: Array, least: float) -> bool:
    """Whether the nearest rule has had time to learn, and its usual error is still beyond the tolerance."""
    for r in range(index(memory[LIVE])):
        if work[r] == least:
            return memory[_rule(p, r)] > _MATURE and memory[_rule(p, r + 1) - 1] > p[TOLERANCE] ** 2
    return False


@inner
def learn(p: Array, memory: Array, x: Array, y: Array, work: Array) -> None:
    """One sample: update the scales, grow, reinforce, prune, and adapt the consequents."""
    common = work[index(p[CAPACITY]) :]
    rest = work[index(p[CAPACITY]) + y.size :]
    _observe(p, memory, x, y)
    if memory[SEEN] < 64.0 or memory[SEEN] % 16.0 == 0.0:
        _tidy(p, memory)
    least = _fire(p, memory, x, work)
    if least > 1.0 or (least > _SPLIT**2 and _is_strained(p, memory, work, least)):
        _share(p, memory, work, least)
        wanted = least > _FAR**2
        for o in range(y.size):
            _blend(p, memory, x, work, o, rest)
            wanted = wanted or abs(y[o] - rest[x.size]) >= p[TOLERANCE] * spread_of(memory, x.size + o)
        if wanted and memory[LIVE] == p[CAPACITY]:
            _make_room(p, memory, x, work)
        if wanted and memory[LIVE] < p[CAPACITY]:
            _grow(p, memory, x, y, work, 1.0 if least > 1.0 else _SPLIT)
        least = _fire(p, memory, x, work)
    for r in range(index(memory[LIVE]) - 1, -1, -1):
        at = _rule(p, r)
        memory[at] = p[DECAY] * memory[at] + (
            math.exp(p[LOG_PHI] * (work[r] - least)) if work[r] < least + 12.0 else 0.0
        )
        if memory[at] < p[LEAST] and work[r] > least:
            work[r] = work[index(memory[LIVE]) - 1]
            _remove(p, memory, r)
    _share(p, memory, work, least)
    for o in range(y.size):
        _blend(p, memory, x, work, o, rest)
        common[o] = y[o] - rest[x.size]
    for r in range(index(memory[LIVE])):
        if work[r] > 1e-6:
            _adapt(p, memory, _rule(p, r), work[r], x, y, common, rest)
