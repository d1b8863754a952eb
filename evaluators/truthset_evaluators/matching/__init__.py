"""Affinities between annotations, and every rule that matches predictions to ground truth.

A *source* is a prediction, and a *target* is a ground-truth object. Each rule's docstring states
how it breaks ties. The rules are grouped by their input:

- `dense`: an affinity matrix. COCO's rule, Pascal VOC's, and optimal assignment.
- `sparse`: a list of candidate pairs, where a matrix would be too large.
- `keys`: items that match only if they are equal.
"""
