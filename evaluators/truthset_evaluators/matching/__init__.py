"""Affinities between annotations, and every rule that matches predictions to ground truth.

A *source* is a prediction, and a *target* is a ground-truth object. Each rule's docstring states
how it breaks ties. The rules are grouped by their input:

- `dense`: an affinity matrix. COCO's rule, Pascal VOC's, and optimal assignment.
- `candidates`: the same rules with the same results, on the `pairs` that overlap.
- `sparse`: a list of candidate pairs, for tasks that never make a matrix.
- `keys`: items that match only if they are equal.
"""
