-- Each class's number of true spans. The other metrics are declared measures.
SELECT slice_id, label, 'support' AS name, sum(is_true) AS value
FROM (
    SELECT slice_id, status, target_label AS label, 1 AS is_true FROM matches
    UNION ALL
    SELECT slice_id, status, source_label, 0 FROM matches
)
WHERE label IS NOT NULL AND status <> 'ignored'
GROUP BY ALL
