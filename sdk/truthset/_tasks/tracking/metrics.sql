-- The metrics of `truthset_evaluators.tracking.summary`, from the totals of each video's classes.
WITH

totals AS MATERIALIZED (
    SELECT slice_id, totals.*
    FROM (
        SELECT slice_id, unnest(from_json(metrics -> 'totals', '[{
            "label": "VARCHAR", "true_boxes": "BIGINT", "predicted_boxes": "BIGINT",
            "true_tracks": "BIGINT", "matches": "BIGINT", "overlap": "DOUBLE",
            "id_switches": "BIGINT", "fragmentations": "BIGINT", "mostly_tracked": "BIGINT",
            "mostly_lost": "BIGINT", "id_matches": "BIGINT", "hota_matches": ["BIGINT"],
            "hota_overlap": ["DOUBLE"], "hota_association": ["DOUBLE"]
        }]')) AS totals
        FROM results
    )
),

-- Classes have metrics only if every video of the slice was scored by class.
parts AS MATERIALIZED (
    SELECT * REPLACE (NULL::VARCHAR AS label)
    FROM (SELECT slice_id FROM slices) LEFT JOIN totals USING (slice_id)
    UNION ALL
    FROM totals WHERE slice_id NOT IN (SELECT slice_id FROM totals WHERE label IS NULL)
),

sums AS (
    SELECT slice_id, label,
        coalesce(sum(COLUMNS(* EXCLUDE (slice_id, label))), 0)
    FROM (SELECT * EXCLUDE (hota_matches, hota_overlap, hota_association) FROM parts)
    GROUP BY slice_id, label
),

alphas AS (
    SELECT slice_id, label, sum(found) AS found, sum(overlap) AS overlap,
        sum(found) / (sum(boxes) - sum(found)) AS detection,
        sum(association) / greatest(sum(found), 1) AS association
    FROM (
        SELECT slice_id, label, true_boxes + predicted_boxes AS boxes,
            unnest(range(len(hota_matches))) AS alpha, unnest(hota_matches) AS found,
            unnest(hota_overlap) AS overlap, unnest(hota_association) AS association
        FROM parts
    )
    GROUP BY slice_id, label, alpha
),

hota AS (
    SELECT slice_id, label, avg(sqrt(detection * association)) AS hota, avg(detection) AS det_a,
        if(max(found) > 0, avg(association), NULL) AS ass_a,
        if(max(found) > 0, avg(if(found > 0, overlap / found, 1)), NULL) AS loc_a
    FROM alphas
    GROUP BY slice_id, label
),

wide AS (
    SELECT sums.slice_id, sums.label, hota, det_a, ass_a, loc_a,
        (2 * matches - predicted_boxes - id_switches) / nullif(true_boxes, 0) AS mota,
        overlap / nullif(matches, 0) AS motp,
        2 * id_matches / nullif(true_boxes + predicted_boxes, 0) AS idf1,
        id_switches, fragmentations,
        mostly_tracked / nullif(true_tracks, 0) AS mostly_tracked,
        mostly_lost / nullif(true_tracks, 0) AS mostly_lost,
        predicted_boxes - matches AS false_positives,
        true_boxes - matches AS false_negatives,
        true_boxes AS support
    FROM sums
    LEFT JOIN hota ON sums.slice_id = hota.slice_id AND sums.label IS NOT DISTINCT FROM hota.label
)

SELECT slice_id, label, name, value
FROM (SELECT slice_id, label, COLUMNS(* EXCLUDE (slice_id, label))::DOUBLE FROM wide)
UNPIVOT INCLUDE NULLS (value FOR name IN (COLUMNS(* EXCLUDE (slice_id, label))))
WHERE label IS NOT NULL OR name != 'support'
