"""SAIL-ON's wire protocol. Each route only unpacks a request for the engine."""

from typing import Annotated, Any, NoReturn

from fastapi import APIRouter, Depends, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import PlainTextResponse
from pydantic import BaseModel
from starlette.exceptions import HTTPException

from truthset._core.version import __version__
from truthset.harness._engine import Engine
from truthset.harness._errors import ProtocolError
from truthset.harness._parameters import parse_round, parse_text_list
from truthset.harness._server.bodies import JSON_BODY, Parts, as_object, openapi_body, parts_of
from truthset.harness._server.middleware import AccessControl
from truthset_schemas.errors import listed, shown


class Csv(PlainTextResponse):
    media_type = "text/csv"


class Failure(BaseModel):
    """Why a request failed. `stack_trace` is always empty."""

    reason: str
    message: str
    stack_trace: str


async def _engine_of(request: Request) -> Engine:
    engine: Engine = request.app.state.engine
    return engine


Sessions = Annotated[Engine, Depends(_engine_of)]
Body = Annotated[Parts, Depends(parts_of)]
_END: dict[int | str, dict[str, Any]] = {204: {"description": "The test has no more rounds."}}
_CONFIGURATION = {
    "test_ids": ["OND.1.1.1234"],
    "protocol": "OND",
    "domain": "image_classification",
    "novelty_detector_version": "my-agent",
    "hints": [],
    "detection_threshold": 0.5,
}

router = APIRouter(responses={"default": {"model": Failure, "description": "Status 400 or 500."}})


def application(engine: Engine, token: str | None, *, local: bool) -> FastAPI:
    """The server, as an ASGI application."""
    app = FastAPI(
        title="truthset harness",
        description="Blind testing, by the protocol of DARPA SAIL-ON.",
        version=__version__,
        redoc_url=None,
        redirect_slashes=False,
        exception_handlers={HTTPException: _no_route, RequestValidationError: _no_parameter},
    )
    app.state.engine = engine
    app.include_router(router)
    app.add_middleware(AccessControl, token=token, local=local)
    return app


async def _no_route(request: Request, error: Any) -> NoReturn:
    requested = shown(f"{request.method} {request.scope['path']}")
    raise ProtocolError("UnknownRoute", f"there is no route {requested}: /docs lists them")


async def _no_parameter(request: Request, error: Any) -> NoReturn:
    names = [fault["loc"][-1] for fault in error.errors()]
    raise ProtocolError("MissingParamsError", f"the query needs {listed(names)}")


def _lines(ids: list[str]) -> Csv:
    return Csv("".join(f"{sample_id}\n" for sample_id in ids))


@router.get("/test/ids", response_class=Csv)
def list_tests(engine: Sessions, body: Body, protocol: str = "", domain: str = "") -> Csv:
    """The tests, one id on each line. A form's JSON `test_requirements` may replace the query."""
    requested = body.object("test_requirements") if "test_requirements" in body else {}
    return _lines(
        engine.test_ids(requested.get("protocol", protocol), requested.get("domain", domain))
    )


@router.post(
    "/session",
    openapi_extra=openapi_body(
        {"test_ids": "One id on each line.", "configuration": "JSON, as in the other form."},
        {"configuration": _CONFIGURATION},
    ),
)
def new_session(engine: Sessions, body: Body) -> dict[str, str]:
    """Start a session. Its id is its only credential."""
    requested: Any
    if JSON_BODY in body:
        requested = as_object("configuration", body.object(JSON_BODY).get("configuration"))
    else:
        requested = body.object("configuration") | {"test_ids": body.text("test_ids").splitlines()}
    names = "test_ids", "protocol", "domain", "novelty_detector_version", "hints"
    values = [*map(requested.get, names), requested.get("detection_threshold", 0.5)]
    return {"session_id": engine.open_session(*values)}


@router.get("/session/latest")
def resume(engine: Sessions, session_id: str) -> dict[str, list[str]]:
    """The tests that the session has completed."""
    return {"finished_tests": engine.finished_tests(session_id)}


@router.get("/test/metadata")
def metadata(engine: Sessions, session_id: str, test_id: str) -> dict[str, Any]:
    """What an agent may know of a test."""
    return engine.metadata(session_id, test_id)


@router.get("/session/dataset", response_class=Csv, responses=_END)
def dataset(engine: Sessions, session_id: str, test_id: str, round_id: str | None = None) -> Csv:
    """A round's ids, one on each line, or with no round the whole test's."""
    return _lines(engine.dataset(session_id, test_id, parse_round(round_id)))


@router.post(
    "/session/results",
    response_class=PlainTextResponse,
    openapi_extra=openapi_body(
        {
            "test_identification": "JSON with session_id, test_id, round_id and result_types.",
            "detection_file": "CSV. Each of the result_types has a part `<type>_file`.",
            "classification_file": "CSV.",
        }
    ),
)
def results(engine: Sessions, body: Body) -> str:
    """Post results. They are on disk when this returns."""
    named: Any = body.object("test_identification")
    kinds = named.get("result_types")
    kinds = parse_text_list("result_types", kinds.split("|") if isinstance(kinds, str) else kinds)
    texts = {kind: body.text(f"{kind}_file") for kind in kinds}
    if unexpected := body.keys() - {"test_identification", *(f"{kind}_file" for kind in kinds)}:
        raise ProtocolError(
            "BadParameter", f"result_types does not name {listed(sorted(unexpected))}"
        )
    engine.post_files(named.get("session_id"), named.get("test_id"), named.get("round_id"), texts)
    return "OK"


@router.get("/session/feedback", response_class=Csv)
def feedback(
    engine: Sessions, session_id: str, test_id: str, feedback_type: str, feedback_ids: str = ""
) -> Csv:
    """Feedback on the round last posted, for ids that are joined by `|`."""
    ids = list(filter(None, feedback_ids.split("|")))
    return Csv(engine.feedback(session_id, test_id, feedback_type, ids))


@router.get("/session/evaluations/round")
def round_evaluation(
    engine: Sessions, session_id: str, test_id: str, round_id: str | None = None
) -> dict[str, Any]:
    """The accuracy within a round that has been posted."""
    return engine.round_scores(session_id, test_id, parse_round(round_id))


@router.delete("/test", response_class=PlainTextResponse)
def complete(engine: Sessions, session_id: str, test_id: str) -> str:
    """End a test, and have it scored and stored."""
    engine.complete(session_id, test_id)
    return "OK"


@router.get("/session/evaluations")
def evaluation(
    engine: Sessions, session_id: str, test_id: str, baseline_session_id: str | None = None
) -> dict[str, Any]:
    """A completed test's metrics, or a blind case's score."""
    return engine.scores(session_id, test_id, baseline_session_id)


@router.delete(
    "/session", response_class=PlainTextResponse, openapi_extra=openapi_body({"logs": "Any text."})
)
def terminate(engine: Sessions, body: Body, session_id: str) -> str:
    """End a session, and leave its logs with the operator."""
    logs = b"\n".join(body.values()).decode(errors="backslashreplace") if body else None
    engine.terminate(session_id, logs)
    return "OK"


@router.get("/session/samples", responses=_END)
def samples(
    engine: Sessions, session_id: str, test_id: str, round_id: str | None = None
) -> dict[str, list[Any]]:
    """A round of a blind case: each sample's JSON form, and its class."""
    return {"samples": engine.samples(session_id, test_id, parse_round(round_id))}


@router.post(
    "/session/inferences",
    response_class=PlainTextResponse,
    openapi_extra=openapi_body(example={"inferences": [{"label": "cat"}]}),
)
def inferences(
    engine: Sessions, body: Body, session_id: str, test_id: str, round_id: str | None = None
) -> str:
    """Post an inference for each sample, in order, as the metadata's `inference_schema` says."""
    posted: Any = body.object(JSON_BODY).get("inferences")
    engine.post_inferences(session_id, test_id, parse_round(round_id), posted)
    return "OK"
