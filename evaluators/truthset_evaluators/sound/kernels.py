"""One-to-one assignment on a sparse graph, so that a long recording needs no matrix."""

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
    """Give each source the edge that makes the total weight greatest, or leave it at -1.

    Source `i` has the edges from `offsets[i]` up to `offsets[i + 1]`. Each in turn takes the
    shortest augmenting path, which ends at a free target or at a source that gives its own up.
    `marks[OWNER]` and `chosen` start at -1, and all other scratch values at 0.
    """
    for source in range(len(chosen)):
        for edge in range(offsets[source], offsets[source + 1]):
            profits[source] = max(profits[source], weights[edge] - costs[PRICE, targets[edge]])
        row, reach, best, loser, end = source, 0.0, profits[source], source, -1
        settled = seen = 0
        while True:
            for edge in range(offsets[row], offsets[row + 1]):
                target = targets[edge]
                distance = reach + max(0.0, profits[row] + costs[PRICE, target] - weights[edge])
                if marks[STATE, target] == UNSEEN:
                    marks[STATE, target], marks[QUEUE, seen] = SEEN, target
                    seen += 1
                elif marks[STATE, target] == SETTLED or distance >= costs[DISTANCE, target]:
                    continue
                costs[DISTANCE, target] = distance
                marks[VIA, target], marks[PARENT, target] = edge, row

            place, nearest, is_free = -1, best, True
            for at in range(settled, seen):
                target = marks[QUEUE, at]
                distance, free = costs[DISTANCE, target], marks[OWNER, target] < 0
                if distance < nearest or (distance == nearest and free and not is_free):
                    place, nearest, is_free = at, distance, free
            if place < 0:
                break
            target = marks[QUEUE, place]
            if is_free:
                best, end = nearest, target
                break
            marks[QUEUE, place], marks[QUEUE, settled] = marks[QUEUE, settled], target
            marks[STATE, target] = SETTLED
            settled += 1
            row, reach = marks[OWNER, target], nearest
            if reach + profits[row] < best:
                best, loser = reach + profits[row], row

        profits[source] -= best
        for at in range(seen):
            target = marks[QUEUE, at]
            marks[STATE, target] = UNSEEN
            if at < settled:
                costs[PRICE, target] += best - costs[DISTANCE, target]
                profits[marks[OWNER, target]] -= best - costs[DISTANCE, target]
        if end < 0 and loser != source:
            end, chosen[loser] = targets[chosen[loser]], -1
        while end >= 0:
            row = marks[PARENT, end]
            earlier = chosen[row]
            chosen[row], marks[OWNER, end] = marks[VIA, end], row
            end = targets[earlier] if earlier >= 0 else -1
