"""One pass of fuzzy min-max learning. `boxes` is (capacity, 2, columns): the min and the max point of each."""

from fuzzyctl._jit import Array, compiled, inlined, inner


@inlined
def _simpson(boxes: Array, j: int, x: Array, gamma: float) -> float:
    total = 0.0
    for i in range(x.size):
        total += 1.0 - min(max(gamma * max(x[i] - boxes[j, 1, i], boxes[j, 0, i] - x[i]), 0.0), 1.0)
    return total / x.size


@inlined
def _squared_to_centre(boxes: Array, j: int, x: Array) -> float:
    total = 0.0
    for i in range(x.size):
        total += (x[i] - 0.5 * (boxes[j, 0, i] + boxes[j, 1, i])) ** 2
    return total


@inlined
def _can_expand(boxes: Array, j: int, x: Array, theta: float) -> bool:
    size = 0.0
    for i in range(x.size):
        size += max(boxes[j, 1, i], x[i]) - min(boxes[j, 0, i], x[i])
    return size <= x.size * theta


@inlined
def _overlap(vj: float, wj: float, vk: float, wk: float) -> bool:
    """The four cases as Hou et al. correct them, so that one interval may share an end with the one around it."""
    return vj < vk < wj < wk or vk < vj < wk < wj or vj <= vk <= wk <= wj or vk <= vj <= wj <= wk


@inner
def contract(boxes: Array, j: int, k: int) -> None:
    """If two boxes overlap in every dimension, remove the overlap in each (equations 7 to 10)."""
    for i in range(boxes.shape[2]):
        if not _overlap(boxes[j, 0, i], boxes[j, 1, i], boxes[k, 0, i], boxes[k, 1, i]):
            return
    for i in range(boxes.shape[2]):
        vj, wj, vk, wk = boxes[j, 0, i], boxes[j, 1, i], boxes[k, 0, i], boxes[k, 1, i]
        if vj < vk < wj < wk:
            boxes[j, 1, i] = boxes[k, 0, i] = 0.5 * (vk + wj)
        elif vk < vj < wk < wj:
            boxes[j, 0, i] = boxes[k, 1, i] = 0.5 * (vj + wk)
        else:
            outer, within = (j, k) if vj <= vk and wk <= wj else (k, j)
            if boxes[within, 1, i] - boxes[outer, 0, i] < boxes[outer, 1, i] - boxes[within, 0, i]:
                boxes[outer, 0, i] = boxes[within, 1, i]
            else:
                boxes[outer, 1, i] = boxes[within, 0, i]


@compiled
def present(points: Array, boxes: Array, count: int, theta: float, gamma: float, typical: float, novel: float) -> int:
    """Show every point once. Returns the new number of boxes, or -1 if there is no room for another.

    With `gamma` > 0 this is FMNN. Otherwise it is CFMN, in which a box grows only for a point within a squared
    distance of `typical` from its centre, and only a point at least `novel` from every centre starts a box.
    """
    for h in range(len(points)):
        x, best, best_score, is_novel = points[h], -1, -1e308, True
        for j in range(count):
            score = _simpson(boxes, j, x, gamma) if gamma > 0.0 else -_squared_to_centre(boxes, j, x)
            is_novel = is_novel and (gamma > 0.0 or -score >= novel)
            if score > best_score and (gamma > 0.0 or -score <= typical) and _can_expand(boxes, j, x, theta):
                best, best_score = j, score
        if best >= 0:
            grew = False
            for i in range(x.size):
                grew = grew or not boxes[best, 0, i] <= x[i] <= boxes[best, 1, i]
                boxes[best, 0, i], boxes[best, 1, i] = min(boxes[best, 0, i], x[i]), max(boxes[best, 1, i], x[i])
            for k in range(count if grew else 0):
                if k != best:
                    contract(boxes, best, k)
        elif is_novel:
            if count == len(boxes):
                return -1
            for i in range(x.size):
                boxes[count, 0, i] = boxes[count, 1, i] = x[i]
            count += 1
    return count


@compiled
def simpson_labels(points: Array, boxes: Array, gamma: float, labels: Array) -> None:
    """The box of highest membership for each point."""
    for h in range(len(points)):
        best = -1.0
        for j in range(len(boxes)):
            score = _simpson(boxes, j, points[h], gamma)
            if score > best:
                best, labels[h] = score, j
