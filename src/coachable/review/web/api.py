"""Version 1 of the JSON interface, and the page that uses it."""

import mimetypes
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any, Literal

from fastapi import APIRouter, FastAPI, Query, Request, Response
from fastapi import Path as InPath
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles
from pydantic import BaseModel, Field, StrictBool, StringConstraints

from coachable._utils.console import log
from coachable._utils.text import as_csv
from coachable.errors import InputError
from coachable.explain import cards
from coachable.inputs.uploads import TooLarge
from coachable.review import export, listing, team, views
from coachable.review.service import ReviewService
from coachable.review.store.database import Store, StoreFailure
from coachable.review.store.intake import Uploaded
from coachable.review.store.refusals import Conflict, NotFound
from coachable.review.web import pictures
from coachable.review.web.guard import API, Access, Guard
from coachable.schema import Record

_LARGEST = 2**53
_NO_CONTROLS = r"^[^\x00-\x1f\x7f-\x9f]*$"
_STATUSES = {NotFound: 404, Conflict: 409, TooLarge: 413, StoreFailure: 503}
PNG: dict[int | str, dict[str, Any]] = {200: {"content": {"image/png": {}}}}

Reviewer = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=80, pattern=_NO_CONTROLS)]
Number = Annotated[int, InPath(ge=1, le=_LARGEST, description="The case's number in the queue.")]
Size = Annotated[int, Query(ge=16, le=8192)]


class AtRevision(Record):
    reviewer: Reviewer
    revision: int = Field(ge=0, description="That of the review as you last saw it. A repeated request counts once.")


class NewAnswer(AtRevision):
    concept: str
    value: StrictBool | float | str | list[str] | None = Field(description='null is "can\'t tell".')
    unsure: bool = Field(False, description="The answer counts half.")
    override: bool = Field(False, description="The answer is certain, and is not flagged as doubtful.")


class NewDecision(AtRevision):
    label: StrictBool | float | str


class Turn(AtRevision):
    what: Literal["answer", "decision"] | None = Field(None, description="Refuse to take back the other kind.")


class Claim(Record):
    reviewer: Reviewer


class NewFinal(Record):
    reviewer: Reviewer
    revision: int = Field(ge=0, description="That of the dispute as you last saw it.")
    label: StrictBool | float | str | None = Field(description="null withdraws the final decision.")


class Sharing(Record):
    double_share: float = Field(ge=0, le=1, description="The share of the cases that two reviewers decide, blind.")


class Holders(BaseModel):
    holders: tuple[str, ...] = Field(description="The other reviewers who have this case now.")


class NextRequest(Record):
    reviewer: Reviewer
    passing: int | None = Field(None, ge=1, le=_LARGEST, description="A case to leave until no other is left.")


class CaseNumber(BaseModel):
    number: int | None


class Refusal(BaseModel):
    detail: str


def create_app(service: ReviewService, access: Access) -> FastAPI:
    routers = [_review_routes(service), _queue_routes(service), _team_routes(service), export_routes(service.store)]
    return assemble(routers, {"/": "index.html", "/team": "team.html"}, access)


def assemble(routers: Iterable[APIRouter], pages: Mapping[str, str], access: Access) -> FastAPI:
    app = FastAPI(title="coachable review", version="1", docs_url=None, redoc_url=None)
    responses: dict[int | str, dict[str, Any]] = {"4XX": {"model": Refusal, "description": "Refused, with the cause."}}
    for routes in routers:
        app.include_router(routes, prefix=API, responses=responses)
    static = Path(__file__).with_name("static")
    mimetypes.add_type("text/javascript", ".js")  # Some Windows machines call it plain text.
    app.mount("/static", StaticFiles(directory=static))
    for path, page in pages.items():
        app.add_route(path, _page(static / page), include_in_schema=False)
    app.add_middleware(Guard, access=access)
    for kind in (InputError, RequestValidationError, StoreFailure):
        app.add_exception_handler(kind, _refuse)
    return app


def _page(file: Path) -> Callable[[Request], Response]:
    content = file.read_bytes()
    return lambda _: Response(content, media_type="text/html")


async def _refuse(_: Request, error: Exception) -> Response:
    if isinstance(error, StoreFailure):
        log.error("%s", error)
    detail = str(error)
    if isinstance(error, RequestValidationError):
        detail = " ".join(f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}." for problem in error.errors())
    detail = detail.encode(errors="backslashreplace").decode()
    return JSONResponse({"detail": detail}, _STATUSES.get(type(error), 422))


def _review_routes(service: ReviewService) -> APIRouter:
    routes = APIRouter()

    async def soon(number: int, work: Callable[[], views.Review]) -> views.Review:
        # A step of milliseconds is faster on the event loop. Only one that runs the backbone goes to a thread.
        return work() if service.is_quick(number) else await run_in_threadpool(work)

    @routes.post("/cases/{number}/answers")
    async def answer(number: Number, new: NewAnswer) -> views.Review:
        """Answer or correct any concept. The answer is on disk before the reply is sent."""
        said = (new.concept, new.value, new.unsure, new.override)
        return await soon(number, lambda: service.answer(number, new.reviewer, new.revision, *said))

    @routes.get("/cases/{number}")
    async def look(number: Number, reviewer: Reviewer) -> views.Review:
        """The case as this reviewer left it, with the prediction and the next question."""
        return await soon(number, lambda: service.look(number, reviewer))

    @routes.post("/cases/{number}/undo")
    async def undo(number: Number, turn: Turn) -> views.Review:
        """Take back the decision, or else the latest answer."""
        return await soon(number, lambda: service.undo(number, turn.reviewer, turn.revision, turn.what))

    @routes.post("/cases/{number}/decision")
    async def decide(number: Number, new: NewDecision) -> views.Review:
        """Settle the label: the predicted one, or any other."""
        return await soon(number, lambda: service.decide(number, new.reviewer, new.revision, new.label))

    @routes.get("/cases/{number}/image", response_class=Response, responses=PNG)
    def image(number: Number, size: Size = 4096) -> Response:
        """The input as a PNG with no side longer than `size`."""
        return pictures.response(service.picture(number), size)

    @routes.get("/cases/{number}/explanation")
    def explanation(number: Number, reviewer: Reviewer) -> dict[str, Any]:
        """What `coachable explain --json` gives, after this reviewer's answers; and under `shown`, the page's parts."""
        found = service.explain(number, reviewer)
        return found.to_dict() | {"shown": asdict(cards.shown(found))}

    @routes.get("/examples")
    def examples() -> dict[str, Any]:
        """By concept and value, typical training cases. It is empty where the training table is not at hand."""
        gallery = service.model.gallery()
        return gallery.typical if gallery else {}

    @routes.post("/cases/{number}/claim")
    async def claim(number: Number, who: Claim) -> Holders:
        """Keep the case from being handed to others for two minutes from now."""
        return Holders(holders=service.claim(number, who.reviewer))

    @routes.post("/cases/{number}/release")
    async def release(number: Number, who: Claim) -> Holders:
        """End the claim, unless the reviewer has answers in force."""
        return Holders(holders=service.release(number, who.reviewer))

    return routes


def _queue_routes(service: ReviewService) -> APIRouter:
    routes, layout = APIRouter(), service.model.layout
    any_bytes = {"required": True, "content": {"*/*": {"schema": {"type": "string", "format": "binary"}}}}

    @routes.get("/model")
    async def model() -> views.ModelInfo:
        """The concepts, the target and the limits of uploads."""
        return views.model_info(service.name, service.fingerprint, service.model.schema, layout)

    @routes.get("/cases")
    async def queue(
        state: Literal["open", "unranked", "done", "unreadable"] = "open",
        offset: Annotated[int, Query(ge=0, le=_LARGEST)] = 0,
        limit: Annotated[int, Query(ge=0, le=500)] = 30,
        reviewer: Annotated[Reviewer | None, Query(description="What they have decided counts as done.")] = None,
        clamp: Annotated[bool, Query(description="Beyond the end, give the last page.")] = False,
    ) -> listing.QueuePage:
        """The progress, and the cases in one state, the least certain first."""
        return listing.page(service, state, offset, limit, reviewer, clamp)

    @routes.post("/cases", openapi_extra={"requestBody": any_bytes})
    async def upload(
        request: Request,
        name: Annotated[str, Query(max_length=255)] = "",
        reviewer: Annotated[Reviewer | None, Query(description="The case is claimed for them.")] = None,
    ) -> Uploaded:
        """Add a case. The body is an image file, UTF-8 text, or a JSON object with a value per input column.

        Among several inputs, an image is its file in base64, and a missing input is null.
        """
        return await run_in_threadpool(service.upload, await request.body(), name, reviewer)

    @routes.delete("/cases/{number}")
    def remove(number: Number, reviewer: Reviewer) -> CaseNumber:
        """Remove an upload that nobody else has answered."""
        service.remove_upload(number, reviewer)
        return CaseNumber(number=number)

    @routes.post("/next")
    async def next_case(request: NextRequest) -> CaseNumber:
        """The reviewer's unfinished case, else the least certain one that nobody else has, else null."""
        if request.passing is not None:
            service.queue[request.passing]
        return CaseNumber(number=service.queue.hand_out(request.reviewer, request.passing))

    return routes


def _team_routes(service: ReviewService) -> APIRouter:
    routes = APIRouter()

    @routes.get("/team")
    def overview() -> team.Team:
        """Progress, reliability, agreement and the disputed cases. It claims nothing."""
        return team.overview(service)

    @routes.post("/team")
    def share(sharing: Sharing) -> Sharing:
        """Send this share of the undecided cases, and of later ones, to two reviewers."""
        service.queue.set_double_share(sharing.double_share)
        return sharing

    @routes.post("/disputes/{number}/final")
    def settle(number: Number, new: NewFinal) -> CaseNumber:
        """Give a decided case the label that exports use, whatever its reviewers said."""
        service.settle(number, new.reviewer, new.revision, new.label)
        return CaseNumber(number=number)

    @routes.get("/disputes/{number}/image", response_class=Response, responses=PNG)
    def disputed_image(number: Number, size: Size = 4096) -> Response:
        """The input of an answered case, also one that has left the queue."""
        return pictures.response(service.reviewed_picture(number), size)

    return routes


def export_routes(store: Store) -> APIRouter:
    routes = APIRouter(default_response_class=Response, responses={200: {"content": {"text/csv": {}}}})

    def table(name: str, rows: Iterable[Sequence[object]]) -> Response:
        disposition = {"Content-Disposition": f'attachment; filename="{name}"'}
        return Response(as_csv(rows), media_type="text/csv", headers=disposition)

    @routes.get("/answers.csv")
    def answers() -> Response:
        """A row per case and reviewer, as `train` and `evaluate --answers` read it."""
        return table("answers.csv", export.answer_rows(store))

    @routes.get("/log.csv")
    def actions() -> Response:
        """Every action, with its reviewer, time and model."""
        return table("log.csv", export.log_rows(store))

    return routes
