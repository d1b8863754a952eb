-- Panoptic quality, as in `truthset_evaluators.panoptic.evaluator`.
WITH

counts AS (
    SELECT slice_id, coalesce(source_label, target_label) AS label,
        count(*) FILTER (status = 'matched') AS true_positives,
        count(*) FILTER (status = 'false_positive') AS false_positives,
        count(*) FILTER (status = 'false_negative') AS false_negatives,
        coalesce(sum(affinity) FILTER (status = 'matched'), 0) AS ious,
        bool_or(try_cast(metrics ->> 'is_stuff' AS BOOLEAN)) AS is_stuff
    FROM matches
    WHERE status <> 'ignored'
    GROUP BY ALL
),

classes AS MATERIALIZED (
    SELECT *,
        ious / (true_positives + (false_positives + false_negatives) / 2) AS pq,
        coalesce(ious / nullif(true_positives, 0), 0) AS sq,
        true_positives / (true_positives + (false_positives + false_negatives) / 2) AS rq
    FROM counts
),

overall AS (
    SELECT slice_id, NULL AS label, avg(pq) AS pq, avg(sq) AS sq, avg(rq) AS rq,
        avg(pq) FILTER (NOT is_stuff) AS pq_things,
        avg(sq) FILTER (NOT is_stuff) AS sq_things,
        avg(rq) FILTER (NOT is_stuff) AS rq_things,
        avg(pq) FILTER (is_stuff) AS pq_stuff,
        avg(sq) FILTER (is_stuff) AS sq_stuff,
        avg(rq) FILTER (is_stuff) AS rq_stuff,
        coalesce(sum(true_positives), 0) AS true_positives,
        coalesce(sum(false_positives), 0) AS false_positives,
        coalesce(sum(false_negatives), 0) AS false_negatives
    FROM slices LEFT JOIN classes USING (slice_id)
    GROUP BY slice_id
)

SELECT slice_id, label, name, value
FROM classes UNPIVOT INCLUDE NULLS (
    value FOR name IN (pq, sq, rq, true_positives, false_positives, false_negatives)
)
UNION ALL
FROM overall UNPIVOT INCLUDE NULLS (value FOR name IN (COLUMNS(* EXCLUDE (slice_id, label))))
