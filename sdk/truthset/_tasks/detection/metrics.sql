-- The summary numbers, as in `truthset_evaluators.detection.summary`.
--
-- A lane is one area range at one threshold. `kernels.py` there describes a match's `state`: words
-- of 64 bits, with a bit for each lane in which it is a true positive, or a false one. DuckDB reads
-- a word's bytes in reverse order, which moves bit b to xor(b, 56).
WITH

-- The part of `rules.py` there that matters after matching. COCO's rules are not recorded.
rules(name, recall_steps, frequencies, has_thresholds) AS (
    VALUES ('lvis', 100, ['rare', 'common', 'frequent'], false),
        ('voc07', 10, [], true), ('voc12', 0, [], true), ('dota', 10, [], true)
),

settings AS MATERIALIZED (
    SELECT slice_id,
        configuration ->> 'geometry' AS geometry,
        (configuration -> 'thresholds')::DOUBLE[] AS thresholds,
        json_keys(configuration, 'area_ranges') AS area_ranges,
        (configuration -> 'max_detections')::BIGINT[] AS stated_caps,
        if(len(stated_caps) > 0, stated_caps, [4294967296]) AS caps,
        coalesce(recall_steps, 100) AS recall_steps, frequencies, has_thresholds,
        (configuration -> 'confidence_threshold')::DOUBLE AS confidence_threshold,
        (configuration -> 'by_label')::BOOLEAN AS by_label,
        (len(area_ranges) * len(thresholds) + 59) // 60 AS word_count
    FROM slices LEFT JOIN rules ON rules.name = (configuration ->> 'rules')
),

lanes AS MATERIALIZED (
    SELECT slice_id, caps, recall_steps AS steps,
        lane // len(thresholds) AS area, lane % len(thresholds) AS level,
        lane // 60 AS word, (2 ** xor(lane % 60, 56))::UBIGINT AS bit
    FROM (SELECT *, unnest(range(len(area_ranges) * len(thresholds))) AS lane FROM settings)
),

-- A row for each match and each word of lanes. Most settings need one word.
states AS MATERIALIZED (
    SELECT slice_id, word, confidence, position,
        if(by_label, least(source_label, target_label), NULL) AS label,
        confidence >= confidence_threshold AS is_confident,
        state[1:8]::BIT::UBIGINT AS head,
        state[8 * word + 9:8 * word + 16]::BIT::UBIGINT AS hits,
        state[8 * (word_count + word) + 9:8 * (word_count + word) + 16]::BIT::UBIGINT AS misses
    FROM matches
    JOIN (
        SELECT slice_id, by_label, confidence_threshold, word_count,
            unnest(range(word_count)) AS word
        FROM settings
    ) USING (slice_id)
),

-- The upper half of the head has a bit for each area range in which the match's target counts,
-- and after those one for its frequency.
tallies AS MATERIALIZED (
    SELECT slice_id, label, head & 4294967295 AS in_areas, count(*) AS n,
        count(*) FILTER (is_confident AND (hits >> 56) & 1 = 1) AS true_count,
        count(*) FILTER (is_confident AND (misses >> 56) & 1 = 1) AS false_count
    FROM states
    WHERE word = 0
    GROUP BY ALL
),

-- `bits` are an area range's lanes in one word.
class_areas AS (
    SELECT slice_id, label, area, word, bits,
        sum(n * ((in_areas >> xor(32 + area, 56)::UBIGINT) & 1)::BIGINT)::BIGINT AS objects
    FROM tallies
    JOIN (SELECT slice_id, area, word, bit_or(bit) AS bits FROM lanes GROUP BY ALL) USING (slice_id)
    GROUP BY ALL
),

-- Each class's predictions by falling confidence. Ties keep their stored order. One sort serves
-- all lanes, since filtering a list is much faster than a window over a row for each lane.
rankings AS (
    SELECT slice_id, label, word,
        list(
            {'hits': hits, 'misses': misses, 'head': head}
            ORDER BY confidence DESC NULLS LAST, position ASC
        ) AS ranking
    FROM states
    WHERE (hits | misses) != 0
    GROUP BY ALL
),

-- Most predictions are false at every threshold. They are dropped here, and only counted. The
-- lower half of the head is a prediction's rank in its image.
shortlists AS (
    SELECT c.slice_id, c.label, area, c.word, objects,
        [
            {
                'hits': p.hits,
                'misses': p.misses,
                'place': place,
                'rank': (p.head >> 56) + 256 * ((p.head >> 48) & 255)
                    + 65536 * ((p.head >> 40) & 255) + 16777216 * ((p.head >> 32) & 255)
            }
            FOR p, place IN [p FOR p IN ranking IF ((p.hits | p.misses) & bits) != 0]
            IF (p.misses & bits) != bits
        ] AS kept,
        [
            {'hits': p.hits, 'misses': p.misses, 'rank': p.rank, 'dropped': p.place - place}
            FOR p, place IN kept
        ] AS contenders
    FROM class_areas AS c
    LEFT JOIN rankings AS r
        ON r.slice_id = c.slice_id AND r.word = c.word AND r.label IS NOT DISTINCT FROM c.label
    WHERE objects > 0
),

-- A lane's true positives, each with its place among the predictions that are scored there.
true_positives AS (
    SELECT slice_id, label, area, level, objects, caps, steps,
        coalesce([
            {'place': p.dropped + place, 'rank': p.rank}
            FOR p, place IN [p FOR p IN contenders IF ((p.hits | p.misses) & bit) != 0]
            IF (p.hits & bit) != 0
        ], []) AS found
    FROM shortlists JOIN lanes USING (slice_id, area, word)
),

-- `reached` counts the recall levels that each true positive reaches. They are the same floats as
-- NumPy's, some of which lie just above their decimal value. With no steps, each object is a level.
curves AS (
    SELECT slice_id, label, area, level, if(steps = 0, objects, steps + 1) AS level_count,
        [n / hit.place FOR hit, n IN found] AS precisions,
        [
            if(
                steps = 0, n,
                steps * n // objects + (steps * n // objects * (1 / steps) <= n / objects)::BIGINT
            )
            FOR n IN generate_series(1, len(found))
        ] AS reached,
        [len([hit FOR hit IN found IF hit.rank < cap]) / objects FOR cap IN caps] AS recalls
    FROM true_positives
),

-- The precision at a level is the highest from there on, so each curve is summed from its end. A
-- step's amount is its width, and the total's is the area so far. No lambda may index a long list,
-- since DuckDB would copy that list for each item.
lane_values AS (
    SELECT slice_id, label, area, level, recalls,
        list_reduce(
            [
                {'height': step[1], 'amount': (step[2] - step[3])::DOUBLE}
                FOR step IN list_reverse(list_zip(precisions, reached, [0] || reached, true))
            ],
            lambda total, step: {
                'height': greatest(total.height, step.height),
                'amount': total.amount + step.amount * greatest(total.height, step.height)
            },
            {'height': 0::DOUBLE, 'amount': 0::DOUBLE}
        ).amount / level_count AS average_precision
    FROM curves
),

-- Each threshold's part of a name: `50` for an overlap of 0.5, `at_3` on another scale, or
-- `within_2` for a distance.
named AS MATERIALIZED (
    SELECT *, geometry = 'keypoints' AS is_pose,
        [
            CASE
                WHEN geometry = 'distance' THEN printf('within_%.9g', threshold)
                WHEN thresholds[1] < 0 OR thresholds[-1] > 1 THEN printf('at_%.9g', threshold)
                ELSE printf('%.9g', 100 * threshold)
            END
            FOR threshold IN thresholds
        ] AS level_names,
        range(len(thresholds)) AS all_levels
    FROM settings
),

-- The lanes behind each suffix of a name. COCO's two thresholds have no lane unless they are set.
suffixes AS (
    SELECT slice_id, '' AS suffix, 0 AS area, all_levels AS levels FROM named
    UNION ALL
    SELECT slice_id, '_' || name, 0, [list_position(level_names, name) - 1]
    FROM (
        SELECT slice_id, level_names,
            has_thresholds OR geometry IN ('affinity', 'distance', '3d') AS names_each,
            unnest(if(names_each, level_names, ['50', '75'])) AS name
        FROM named
    )
    UNION ALL
    SELECT slice_id, '_' || unnest(area_ranges[2:]), unnest(range(1, len(area_ranges))), all_levels
    FROM named
),

-- A summary is a mean over lanes: of recall if it has a cap, or else of average precision. A name
-- that could mean two things is left out.
summaries AS MATERIALIZED (
    FROM (
        SELECT slice_id, prefix || suffix AS name, area, levels,
            if(prefix = 'mar', len(caps), NULL) AS cap, NULL::BIGINT AS frequency_bit
        FROM suffixes JOIN named USING (slice_id), (VALUES ('map'), ('mar')) AS prefixes(prefix)
        WHERE prefix = 'map' OR is_pose OR area > 0 OR (suffix = '' AND len(stated_caps) = 0)
        UNION ALL
        SELECT slice_id, if(is_pose, 'mar_top_', 'mar_') || caps[cap], 0, all_levels, cap, NULL
        FROM (
            SELECT *, unnest(generate_series(1, len(stated_caps) - is_pose::BIGINT)) AS cap
            FROM named
        )
        UNION ALL
        SELECT slice_id, 'map_' || unnest(frequencies), 0, all_levels, NULL,
            32 + len(area_ranges) + unnest(range(len(frequencies)))
        FROM named
    )
    QUALIFY count(*) OVER (PARTITION BY slice_id, name) = 1
),

class_summaries AS MATERIALIZED (
    SELECT s.slice_id, c.label, name,
        avg(if(cap IS NULL, average_precision, recalls[cap]))
            FILTER (frequency_bit IS NULL OR (bits >> xor(frequency_bit, 56)::UBIGINT) & 1 = 1)
            AS value
    FROM (SELECT *, unnest(levels) AS level FROM summaries) AS s
    JOIN (SELECT slice_id, label, bit_or(in_areas) AS bits FROM tallies GROUP BY ALL) AS c
        USING (slice_id)
    LEFT JOIN lane_values AS v
        ON v.slice_id = s.slice_id AND v.label IS NOT DISTINCT FROM c.label AND v.area = s.area
        AND v.level = s.level
    GROUP BY ALL
),

counts AS (
    SELECT slice_id, label, coalesce(sum(true_count), 0) AS true_positives,
        coalesce(sum(false_count), 0) AS false_positives,
        coalesce(sum(n) FILTER ((in_areas >> xor(32, 56)) & 1 = 1), 0) - true_positives
            AS false_negatives,
        true_positives / nullif(true_positives + false_positives, 0) AS precision,
        true_positives / nullif(true_positives + false_negatives, 0) AS recall,
        2 * true_positives / nullif(2 * true_positives + false_positives + false_negatives, 0) AS f1
    FROM slices LEFT JOIN tallies USING (slice_id)
    GROUP BY GROUPING SETS ((slice_id, label), (slice_id))
    HAVING label IS NOT NULL OR grouping(label) = 1
)

FROM class_summaries WHERE label IS NOT NULL
UNION ALL
SELECT slice_id, NULL, name, avg(value)
FROM summaries LEFT JOIN class_summaries USING (slice_id, name)
GROUP BY slice_id, name
UNION ALL
FROM counts UNPIVOT INCLUDE NULLS (value FOR name IN (COLUMNS(* EXCLUDE (slice_id, label))))
