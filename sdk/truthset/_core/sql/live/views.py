"""The queries of the live views."""

from __future__ import annotations

import glob
from collections.abc import Mapping
from pathlib import Path

from truthset._core.sql import views
from truthset._core.sql.database import Types
from truthset._core.sql.live import fields, objects
from truthset._core.sql.outcomes import LABEL_CONFIDENCE
from truthset._core.sql.quoting import quote_name, quote_text
from truthset._core.sql.schema import COLUMNS
from truthset._core.tasks import NO_TASK

_CASE_ROW = {"case_id": "VARCHAR", "case_row": "BIGINT"}
_PART_ROW = {"part_id": "VARCHAR", "part_row": "BIGINT"}
# Matches `parts` and `evaluations`, letter by letter. DuckDB's patterns have no alternatives, it
# refuses one that matches no file, and a store may have no parts.
_PARTS_OR_EVALUATIONS = "[pe][av][ra][tl][su]*"
_FROM_CASES = ("sample", "ground_truth")
_PATH = "string_split(replace(filename, '\\', '/'), '/')"

# The rule of `results.counting`. The first release wrote `aggregator` in place of `aggregation`.
_COUNTING = f"""(
    SELECT evaluation_id, run, is_task,
        if(is_task OR len(declared) = 0, configured, coalesce(
            list_filter(declared, lambda one: one.key = (run ->> 'score_metric'))[1], declared[1]
        ).value -> 'confidence_threshold')::DOUBLE AS threshold,
        NOT is_task OR (run -> '/configuration/by_label')::VARCHAR IS DISTINCT FROM 'false'
            AS by_label
    FROM (
        SELECT evaluation_id, manifest -> 'run' AS run,
            coalesce(run ->> '/aggregation/base', run ->> 'aggregator', '{NO_TASK}') != '{NO_TASK}'
                AS is_task,
            CASE WHEN json_type(run, '/configuration/confidence_threshold')
                IN ('DOUBLE', 'BIGINT', 'UBIGINT') THEN run -> '/configuration/confidence_threshold'
            END AS configured,
            list_filter(
                map_entries(coalesce(run -> '/aggregation/measures', '{{}}')::MAP(VARCHAR, JSON)),
                lambda one: json_exists(one.value, 'confidence_threshold')
            ) AS declared
        FROM main._runs
    )
)"""
# The columns of `evaluations` that the manifest's `run` has under another name, or not at all.
_EVALUATIONS = {
    "evaluation_id": "evaluation_id",
    "configuration": "run -> 'configuration'",
    "score": "manifest ->> 'score'",
    "case_versions": "list_transform(json_extract(run, '$.cases[*]'), lambda one: "
    "{name: one ->> 'name', version: one ->> 'version'})",
    "evaluator_name": "run ->> 'name'",
    "failed_count": "coalesce(run ->> 'failed', '0')",
    "tags": "coalesce(tags, run -> 'tags', '{}')",
    "reader_choices": "coalesce(run -> 'reader_choices', '[]')",
    "confidence_threshold": "threshold",
}
# The others join `_runs` anyway, or `metrics_by` does so for them.
_OF_EVALUATIONS = ("metrics", "samples", "plots", "failures")
_IS_WHOLE = "evaluation_id IN (SELECT evaluation_id FROM main._runs)"
_VERSION_KEYS = {"test_case": "name", "sample_count": "size"}


def live_queries(root: Path, types: Types, format_version: int) -> dict[str, str]:
    """Return each view's query, after those that it reads. `types` has the fields known now."""
    return _Store(root, types, format_version).queries()


class _Store:
    def __init__(self, root: Path, types: Types, format_version: int) -> None:
        self._root, self._types, self._format = glob.escape(str(root)), types, format_version

    def queries(self) -> dict[str, str]:
        results = self._table("samples", "samples", "_results", _CASE_ROW, _PART_ROW)
        inferred = self._with_inferences(results)
        cases = self._scan(
            "cases/*/samples.parquet",
            _CASE_ROW | {"sample_id": "VARCHAR"} | dict.fromkeys(_FROM_CASES, "JSON"),
        )
        samples = (
            f"(SELECT * EXCLUDE ({', '.join(_FROM_CASES)}) FROM {inferred}) JOIN "
            f"(SELECT case_id, case_row, sample, ground_truth FROM {cases}) "
            "USING (case_id, case_row)"
        )
        matches, metrics = self._table("matches", "_matches"), self._table("metrics")
        versions = self._versions()
        suites = "SELECT evaluation_id FROM main._runs WHERE (manifest -> '/run/is_suite')::BOOLEAN"
        return {
            "_runs": self._runs(),
            "evaluations": self._evaluations(),
            "metrics": self._select("metrics", metrics),
            "samples": self._select("samples", samples),
            "matches": self._matches(matches),
            "true_objects": self._true_objects(results, cases),
            "predicted_objects": self._predicted_objects(inferred),
            "test_cases": self._select("test_cases", versions),
            "test_samples": self._select(
                "test_samples", f"{versions} JOIN {cases} USING (case_id)"
            ),
            "plots": self._select("plots", self._table("plots", is_optional=True)),
            "failures": self._select("failures", self._table("failures", is_optional=True)),
            "_results": self._select("_results", _with_exact_keys(results)),
            "_matches": self._select("_matches", matches),
            "_totals": self._select(
                "_totals", f"{metrics} WHERE test_case IS NULL OR evaluation_id NOT IN ({suites})"
            ),
            "_inputs": self._select("_inputs", samples),
        }

    def _glob(self, pattern: str) -> str:
        return quote_text(f"{self._root}/{pattern}")

    def _manifests(self, folders: str) -> str:
        """Return the manifests that are whole, each with the name of its folder as `owner`."""
        return f"""(
            SELECT {_PATH} AS path, path[-2] AS owner, TRY_CAST(content AS JSON) AS manifest
            FROM read_text({self._glob(f"{folders}/manifest.json")})
        )"""

    def _whole(self, folder: str) -> str:
        """Return the manifests whose files all have their sizes, even if copied in by hand."""
        return f"""(
            SELECT owner, manifest
            FROM {self._manifests(f"{folder}/[!.]*")}
            JOIN (
                SELECT {_PATH}[-2] AS owner, list(parse_filename(filename, true) || size) AS files
                FROM read_blob({self._glob(f"{folder}/*/*.parquet")})
                GROUP BY ALL
            ) USING (owner)
            WHERE list_has_all(files, list_transform(
                json_keys(manifest, 'tables'),
                lambda name: name || (manifest ->> ('/tables/' || name || '/bytes'))
            ))
        )"""

    def _runs(self) -> str:
        """An evaluation counts once it and its parts are whole. A later format is an error."""
        refusal = "error('the store has a new format, so export the live file again')"
        return f"""
            SELECT owner AS evaluation_id, manifest
            FROM {self._whole("evaluations")},
                (SELECT map(list(owner), list(true)) AS parts FROM {self._whole("parts")})
            WHERE owner = (manifest ->> '/run/id')
                AND len(list_filter(
                    manifest ->> '$.parts[*]', lambda part_id: parts[part_id] IS NULL
                )) = 0
                AND NOT EXISTS (
                    FROM read_text({self._glob("truthset-store.json")})
                    WHERE if((content ->> 'format_version')::INT > {self._format}, {refusal}, false)
                )"""

    def _with_inferences(self, results: str) -> str:
        """Return rows with their inferences, which format 1 has in the same file."""
        pattern = f"{_PARTS_OR_EVALUATIONS}/*/samples.parquet"
        parts = f"""(
            SELECT part_id, part_row, inference AS shared, true AS is_found
            FROM {self._scan(pattern, _PART_ROW | {"inference": "JSON"})}
            WHERE {_PATH}[-3] = 'parts'
        )"""
        return f"""(
            SELECT * EXCLUDE (shared) REPLACE (coalesce(inference, shared) AS inference)
            FROM {results} LEFT JOIN {parts} USING (part_id, part_row)
            WHERE part_id IS NULL OR is_found
        )"""

    def _evaluations(self) -> str:
        tags = f"""(
            SELECT path[-4] AS evaluation_id,
                arg_max(manifest -> 'tags', TRY_CAST(owner AS BIGINT)) AS tags
            FROM {self._manifests("evaluations/*/tags/*")}
            GROUP BY ALL
        )"""
        values = {
            name: _EVALUATIONS.get(name, f"run ->> '{name}'") for name in COLUMNS["evaluations"]
        }
        relation = (
            f"main._runs JOIN {_COUNTING} USING (evaluation_id) LEFT JOIN {tags} "
            "USING (evaluation_id) ORDER BY created_at, evaluation_id"
        )
        return self._select("evaluations", relation, values)

    def _matches(self, rows: str) -> str:
        stated = f"json_extract(metrics, '{LABEL_CONFIDENCE}')::VARCHAR"
        relation = (
            f"(SELECT *, TRY_CAST({stated} AS DOUBLE) AS {LABEL_CONFIDENCE} FROM {rows}) "
            f"JOIN {_COUNTING} USING (evaluation_id)"
        )
        return views.select_matches(f"({self._select('matches', relation)})")

    def _versions(self) -> str:
        values = ", ".join(
            f"manifest ->> '{_VERSION_KEYS.get(name, name)}' AS {name}"
            for name in COLUMNS["test_cases"]
        )
        manifests = self._manifests("catalog/case/*/*")
        return (
            f"(SELECT manifest ->> 'id' AS case_id, {values} FROM {manifests} WHERE case_id != '')"
        )

    def _scan(self, pattern: str, columns: Mapping[str, str | None]) -> str:
        """Read each file as these types. A column that it lacks is NULL."""
        schema = ", ".join(
            f"'{name}': {{name: '{name}', type: {quote_text(kind or 'JSON')}, default_value: NULL}}"
            for name, kind in columns.items()
        )
        options = f"schema = MAP {{{schema}}}, hive_partitioning = false"
        return f"read_parquet({self._glob(pattern)}, {options})"

    def _table(
        self, table: str, *others: str | Mapping[str, str], is_optional: bool = False
    ) -> str:
        """Return the rows of the evaluations' files, with the columns of some views."""
        columns: dict[str, str | None] = {}
        for view in (table, *others):
            columns |= COLUMNS[view] if isinstance(view, str) else view
        columns.pop("position", None)
        # DuckDB 1.5 refuses a pattern that matches no file.
        scan = self._scan(f"evaluations/*/{'' if is_optional else table}*.parquet", columns)
        return f"""(
            SELECT *, {views.POSITION} AS position FROM {scan}
            WHERE regexp_full_match(parse_filename(filename, true), '{table}(-[0-9]+)?')
                AND parse_filename(parse_dirpath(filename)) = evaluation_id
        )"""

    def _select(self, view: str, relation: str, given: Mapping[str, str] | None = None) -> str:
        values, parsed = {}, {}
        if view in _OF_EVALUATIONS:
            relation = f"(FROM {relation} WHERE {_IS_WHOLE})"
        for name, fixed in views.stored_columns(view).items():
            if fixed is None:
                column = fields.TypedColumn(name, self._types[view][name], self._union(view, name))
                values[name], parsed[name] = column.value, f"{column.parsed} AS {name}"
                relation += f" LEFT JOIN {column.types} ON true"
            else:
                values[name] = f"CAST({(given or {}).get(name, quote_name(name))} AS {fixed})"
        if parsed:
            relation = f"(SELECT * REPLACE ({', '.join(parsed.values())}) FROM {relation})"
        return views.select(values, relation)

    def _union(self, view: str, column: str) -> str:
        """Return DuckDB's own union of all the files that may have a column."""
        folder = _PARTS_OR_EVALUATIONS if column == "inference" else "evaluations"
        pattern = "cases/*/samples" if column in _FROM_CASES else f"{folder}/*/{view}"
        options = "union_by_name = true, hive_partitioning = false"
        files = f"read_parquet({self._glob(f'{pattern}.parquet')}, {options})"
        return f"(FROM {files} UNION ALL BY NAME SELECT NULL AS {column})"

    def _true_objects(self, results: str, cases: str) -> str:
        rows = f"(SELECT case_id AS owner, case_row AS key, ground_truth FROM {cases})"
        found = objects.found_in(rows, self._manifests("cases/*"), "ground_truth")
        columns = "evaluation_id, sample_id, case_id AS owner, case_row AS key"
        keys = f"(SELECT {columns} FROM {results} WHERE {_IS_WHOLE})"
        return views.select_objects("true_objects", f"{keys} JOIN {found} USING (owner, key)")

    def _predicted_objects(self, results: str) -> str:
        """The layout of inferences is in the manifest of their part, or else their evaluation."""
        key = "{evaluation_id: evaluation_id, sample_id: sample_id}"
        rows = f"""(
            SELECT coalesce(part_id, evaluation_id) AS owner, {key} AS key, inference
            FROM {results} WHERE {_IS_WHOLE}
        )"""
        manifests = f"""(
            SELECT evaluation_id AS owner, manifest FROM main._runs
            UNION ALL SELECT owner, manifest FROM {self._manifests("parts/*")}
        )"""
        found = objects.found_in(rows, manifests, "inference")
        return views.select_objects("predicted_objects", f"(SELECT *, key.* FROM {found})")


def _with_exact_keys(results: str) -> str:
    """Give the samples' metrics the names in the layout, since Parquet's may have been changed."""
    stored = "list_slice(json_extract(metrics, '$.*'), 1, len(names))"
    values = f"list_transform({stored}, lambda one: {fields.member('one')})"
    return f"""(
        SELECT * REPLACE (coalesce(to_json(map(names, {values})), metrics) AS metrics)
        FROM {results}
        JOIN (
            SELECT evaluation_id, ((layout -> '$.parts[*]')[
                list_position(layout ->> '$.names[*]', 'metrics')
            ] -> 'names')::VARCHAR[] AS names
            FROM (SELECT *, manifest -> '/tables/samples/layout' AS layout FROM main._runs)
        ) USING (evaluation_id)
    )"""
