"""The REST client."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import unquote, urlencode

import urllib3

from truthset.harness._database import Key
from truthset.harness._protocol import ProtocolError, RoundError, ServerError, check_size
from truthset_schemas.errors import InputError, shown

# The waits add up to 15 seconds, in which a server can restart.
_RETRY = urllib3.Retry(
    5, allowed_methods=None, backoff_factor=0.5, status_forcelist=(502, 503, 504)
)
_TIMEOUT = urllib3.Timeout(connect=10, read=600)

Query = Mapping[str, Any]
Body = tuple[bytes, str]  # The content and its media type.


class Client:
    """Has the same requests as `Engine`, and sends them by SAIL-ON's wire protocol."""

    def __init__(self, url: str, token: str | None) -> None:
        try:
            parts = urllib3.util.parse_url(url)
        except (ValueError, TypeError):
            parts = urllib3.util.Url()
        if parts.scheme not in ("http", "https") or not parts.host:
            raise InputError("url takes a server's address, such as http://127.0.0.1:8340")
        self._url = parts._replace(auth=None).url.rstrip("/")
        token = token or unquote((parts.auth or "").partition(":")[2])
        self._headers = urllib3.make_headers(basic_auth=(token and f"agent:{token}") or None)
        self._pool = urllib3.PoolManager(retries=_RETRY, timeout=_TIMEOUT, maxsize=16)

    def test_ids(self, protocol: str, domain: str) -> list[str]:
        return _lines(self._send("GET", "/test/ids", {"protocol": protocol, "domain": domain}))

    def open_session(
        self,
        test_ids: Sequence[str],
        protocol: str,
        domain: str,
        agent: str,
        hints: Sequence[str],
        threshold: float,
    ) -> str:
        configuration = {
            "test_ids": test_ids,
            "protocol": protocol,
            "domain": domain,
            "novelty_detector_version": agent,
            "hints": hints,
            "detection_threshold": threshold,
        }
        reply = self._json("POST", "/session", {}, _as_json({"configuration": configuration}))
        return str(reply["session_id"])

    def finished_tests(self, session_id: str) -> list[str]:
        reply = self._json("GET", "/session/latest", {"session_id": session_id})
        return list(reply["finished_tests"])

    def metadata(self, key: Key) -> dict[str, Any]:
        return self._json("GET", "/test/metadata", _query(key))

    def dataset(self, key: Key, number: int | None) -> list[str]:
        return _lines(self._send("GET", "/session/dataset", _query(key, number)))

    def samples(self, key: Key, number: int | None) -> list[Any]:
        return list(self._json("GET", "/session/samples", _query(key, number))["samples"])

    def post_files(self, key: Key, number: int | None, texts: Mapping[str, str]) -> None:
        identification = _query(key, number) | {"result_types": list(texts)}
        parts = {"test_identification": json.dumps(identification)}
        parts |= {f"{kind}_file": text for kind, text in texts.items()}
        self._send("POST", "/session/results", {}, _as_files(parts))

    def post_inferences(self, key: Key, number: int | None, inferences: list[Any]) -> None:
        body = _as_json({"inferences": inferences})
        self._send("POST", "/session/inferences", _query(key, number), body)

    def feedback(self, key: Key, kind: str, ids: Sequence[str]) -> str:
        requested = {"feedback_type": kind, "feedback_ids": "|".join(ids)}
        return self._send("GET", "/session/feedback", _query(key) | requested)

    def round_scores(self, key: Key, number: int) -> dict[str, Any]:
        return self._json("GET", "/session/evaluations/round", _query(key, number))

    def complete(self, key: Key) -> None:
        self._send("DELETE", "/test", _query(key))

    def scores(self, key: Key, baseline_id: str | None) -> dict[str, Any]:
        query = _query(key) | {"baseline_session_id": baseline_id}
        return self._json("GET", "/session/evaluations", query)

    def terminate(self, session_id: str, logs: str | None) -> None:
        body = None if logs is None else _as_files({"logs": logs})
        self._send("DELETE", "/session", {"session_id": session_id}, body)

    def _json(
        self, method: str, path: str, query: Query, body: Body | None = None
    ) -> dict[str, Any]:
        text = self._send(method, path, query, body)
        if (reply := _object_in(text)) is None:
            raise ServerError("BadReply", f"{self._url} is not a harness: it said {shown(text)}")
        return reply

    def _send(self, method: str, path: str, query: Query, body: Body | None = None) -> str:
        content, headers = None, self._headers
        if body is not None:
            content, headers = body[0], {**headers, "Content-Type": body[1]}
            check_size(len(content))
        given = {name: value for name, value in query.items() if value is not None}
        url = f"{self._url}{path}?{urlencode(given, errors='replace')}"
        try:
            response = self._pool.request(
                method, url, body=content, headers=headers, redirect=False
            )
        except urllib3.exceptions.HTTPError as error:
            cause = getattr(error, "reason", None) or error
            raise ServerError("Unreachable", f"{self._url} does not answer: {cause}") from None
        text = response.data.decode(errors="replace")
        if response.status == 200:
            return text
        if response.status == 204:
            raise RoundError
        reply = _object_in(text) or {}
        if not {"reason", "message"} <= reply.keys():
            raise ServerError("BadReply", f"{self._url} said {response.status}: {shown(text)}")
        cls = ProtocolError if response.status == 400 else ServerError
        raise cls(str(reply["reason"]), str(reply["message"]))


def _query(key: Key, number: int | None = None) -> dict[str, Any]:
    return {"session_id": key[0], "test_id": key[1], "round_id": number}


def _lines(text: str) -> list[str]:
    return list(filter(None, text.split("\n")))


def _object_in(text: str) -> dict[str, Any] | None:
    try:
        parsed = json.loads(text)
    except ValueError:
        return None
    return parsed if isinstance(parsed, dict) else None


def _as_json(content: object) -> Body:
    return json.dumps(content).encode(), "application/json"


def _as_files(texts: Mapping[str, str]) -> Body:
    files = {name: (name, text.encode(errors="backslashreplace")) for name, text in texts.items()}
    return urllib3.encode_multipart_formdata(files)
