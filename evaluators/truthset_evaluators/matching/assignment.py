"""The kernel of `sparse.optimal`: maximum-weight bipartite matching by augmenting paths."""

from __future__ import annotations

from truthset_native import FloatGrid, Floats, IntGrid, Ints, kernel

# The rows of the scratch tables, which have a column for each target.
OWNER, STATE, QUEUE, VIA, PARENT = range(5)
PRICE, DISTANCE = range(2)
UNSEEN, SEEN, SETTLED = range(3)


@kernel
def assign(
    offsets: Ints,
    targets: Ints,
    weights: Floats,
    profits: Floats,
    marks: IntGrid,
    costs: FloatGrid,
    chosen: Ints,
) -> None:
    """Set `chosen` to the edge of each source, or -1, so that the total weight is greatest.

    Source `i` has the edges from `offsets[i]` up to `offsets[i + 1]`. Each source in turn takes the
    shortest augmenting path, which ends at a free target or at a source that becomes unmatched.
    `profits` and `costs[PRICE]` are the dual variables of the sources and the targets.
    `marks[OWNER]` and `chosen` start at -1, and all other scratch values at 0.
    """
    for source in range(len(chosen)):
        for edge in range(offsets[source], offsets[source + 1]):
            profits[source] = max(profits[source], weights[edge] - costs[PRICE, targets[edge]])
        row, row_distance, best, displaced, end = source, 0.0, profits[source], source, -1
        settled = seen = 0
        while True:
            for edge in range(offsets[row], offsets[row + 1]):
                target = targets[edge]
                distance = row_distance + max(
                    0.0, profits[row] + costs[PRICE, target] - weights[edge]
                )
                if marks[STATE, target] == UNSEEN:
                    marks[STATE, target], marks[QUEUE, seen] = SEEN, target
                    seen += 1
                elif marks[STATE, target] == SETTLED or distance >= costs[DISTANCE, target]:
                    continue
                costs[DISTANCE, target] = distance
                marks[VIA, target], marks[PARENT, target] = edge, row

            next_at, nearest, is_free = -1, best, True
            for at in range(settled, seen):
                target = marks[QUEUE, at]
                distance, free = costs[DISTANCE, target], marks[OWNER, target] < 0
                if distance < nearest or (distance == nearest and free and not is_free):
                    next_at, nearest, is_free = at, distance, free
            if next_at < 0:
                break
            target = marks[QUEUE, next_at]
            if is_free:
                best, end = nearest, target
                break
            marks[QUEUE, next_at], marks[QUEUE, settled] = marks[QUEUE, settled], target
            marks[STATE, target] = SETTLED
            settled += 1
            row, row_distance = marks[OWNER, target], nearest
            if row_distance + profits[row] < best:
                best, displaced = row_distance + profits[row], row

        profits[source] -= best
        for at in range(seen):
            target = marks[QUEUE, at]
            marks[STATE, target] = UNSEEN
            if at < settled:
                costs[PRICE, target] += best - costs[DISTANCE, target]
                profits[marks[OWNER, target]] -= best - costs[DISTANCE, target]
        if end < 0 and displaced != source:
            end, chosen[displaced] = targets[chosen[displaced]], -1
        while end >= 0:
            row = marks[PARENT, end]
            previous = chosen[row]
            chosen[row], marks[OWNER, end] = marks[VIA, end], row
            end = targets[previous] if previous >= 0 else -1
