"""Version 1 of the JSON interface, and the page that uses it."""

from collections.abc import Callable
from dataclasses import asdict
from typing import Annotated, Any, Literal

from fastapi import APIRouter, FastAPI, Query, Request, Response
from fastapi.concurrency import run_in_threadpool

from coachable.explain import cards
from coachable.review import team, views
from coachable.review.learner import Saved
from coachable.review.service import ReviewService
from coachable.review.store.intake import Uploaded
from coachable.review.web import requests
from coachable.review.web.app import PNG, assemble, picture_response
from coachable.review.web.guard import Access
from coachable.review.web.requests import LARGEST, AtRevision, CaseNumber, Number, Reviewer, Size


def create_app(service: ReviewService, access: Access) -> FastAPI:
    routers = [_review_routes(service), _queue_routes(service), _team_routes(service)]
    return assemble(service, routers, {"/": "index.html", "/team": "team.html"}, access)


def _review_routes(service: ReviewService) -> APIRouter:
    routes = APIRouter()

    async def run(step: Callable[..., views.Review], number: int, reviewer: str, *rest: object) -> views.Review:
        """A step of milliseconds is faster on the event loop. One that may run the backbone goes to a thread."""
        if service.is_quick(number, reviewer):
            return step(number, reviewer, *rest)
        return await run_in_threadpool(step, number, reviewer, *rest)

    async def act(number: int, new: AtRevision, step: Callable[..., views.Review], *rest: object) -> views.Review:
        service.require_same(number, new.digest)
        return await run(step, number, new.reviewer, new.revision, *rest)

    @routes.post("/cases/{number}/answers")
    async def answer(number: Number, new: requests.NewAnswer) -> views.Review:
        """Answer or correct any concept. The answer is on disk before the reply is sent."""
        answer = service.answer_of(new.concept, new.value, new.unsure, new.override, new.saw_guess)
        return await act(number, new, service.answer_together, [answer])

    @routes.post("/cases/{number}/panel")
    async def answer_together(number: Number, new: requests.NewRating) -> views.Review:
        """Answer several concepts in one step. All are stored or none, and one undo takes them back."""
        answers = [service.answer_of(name, value, saw_guess=new.saw_guess) for name, value in new.values.items()]
        return await act(number, new, service.answer_together, answers)

    @routes.get("/cases/{number}")
    async def look(number: Number, reviewer: Reviewer) -> views.Review:
        """The case as this reviewer left it, with the prediction and the next question."""
        return await run(service.look, number, reviewer)

    @routes.post("/cases/{number}/undo")
    async def undo(number: Number, turn: requests.Turn) -> views.Review:
        """Take back the decision, or else the latest answer."""
        return await act(number, turn, service.undo, turn.what)

    @routes.post("/cases/{number}/decision")
    async def decide(number: Number, new: requests.NewDecision) -> views.Review:
        """Settle the label: the predicted one, or any other."""
        return await act(number, new, service.decide, new.label, new.new_class, new.saw_labels)

    @routes.get("/cases/{number}/explanation")
    def explanation(number: Number, reviewer: Reviewer, guesses: bool = True) -> dict[str, Any]:
        """What `coachable explain --json` gives, after this reviewer's answers; and under `shown`, the page's parts."""
        found = service.explain(number, reviewer)
        return found.to_dict() | {"shown": asdict(cards.shown(found, hide_guesses=not guesses))}

    @routes.get("/examples")
    def examples() -> dict[str, Any]:
        """By concept and value, typical training cases. It is empty where the training table is not at hand."""
        gallery = service.model.gallery()
        return gallery.typical if gallery else {}

    return routes


def _queue_routes(service: ReviewService) -> APIRouter:
    routes = APIRouter()
    any_bytes = {"required": True, "content": {"*/*": {"schema": {"type": "string", "format": "binary"}}}}

    @routes.get("/cases")
    async def queue(
        state: Literal["open", "unranked", "done", "unreadable"] = "open",
        offset: Annotated[int, Query(ge=0, le=LARGEST)] = 0,
        limit: Annotated[int, Query(ge=0, le=500)] = 30,
        reviewer: Annotated[Reviewer | None, Query(description="What they have decided counts as done.")] = None,
        clamp: Annotated[bool, Query(description="Beyond the end, give the last page.")] = False,
    ) -> views.QueuePage:
        """The progress, and the cases in one state, the least certain first."""
        return service.page(state, offset, limit, reviewer, clamp)

    @routes.post("/cases", openapi_extra={"requestBody": any_bytes})
    async def upload(
        request: Request,
        name: Annotated[str, Query(max_length=255)] = "",
        reviewer: Annotated[Reviewer | None, Query(description="Only they can remove it again.")] = None,
        claim: Annotated[bool, Query(description="A new case is claimed for the reviewer.")] = True,
    ) -> Uploaded:
        """Add a case. The body is an image file, UTF-8 text, or a JSON object with a value per input column.

        Among several inputs, an image is its file in base64, and a missing input is null.
        """
        return await run_in_threadpool(service.upload, await request.body(), name, reviewer, claim)

    @routes.delete("/cases/{number}")
    def remove(number: Number, reviewer: Reviewer, digest: str | None = None) -> CaseNumber:
        """Remove one's own upload, if nobody else has answered it."""
        service.require_same(number, digest)
        service.remove_upload(number, reviewer)
        return CaseNumber(number=number)

    @routes.post("/next")
    async def next_case(request: requests.NextRequest) -> CaseNumber:
        """The reviewer's unfinished case, else the least certain one that nobody else has, else null."""
        return CaseNumber(number=service.next(request.reviewer, request.passing))

    return routes


def _team_routes(service: ReviewService) -> APIRouter:
    routes = APIRouter()

    @routes.get("/team")
    def overview() -> team.Team:
        """Progress, reliability, agreement and the disputed cases. It claims nothing."""
        return team.overview(service)

    @routes.post("/team")
    def share(sharing: requests.Sharing) -> requests.Sharing:
        """Send this share of the undecided cases, and of later ones, to two reviewers."""
        service.queue.set_double_share(sharing.double_share, sharing.cancel_waiting)
        return sharing

    @routes.post("/disputes/{number}/final")
    def settle(number: Number, new: requests.NewFinal) -> CaseNumber:
        """Give a decided case its final label, whatever its reviewers said."""
        service.require_same(number, new.digest)
        service.settle(number, new.reviewer, new.revision, new.label)
        return CaseNumber(number=number)

    @routes.post("/team/save")
    def save() -> Saved:
        """Save the model with all that it has learnt, to a new folder beside its own."""
        return service.learner.save(service.folder)

    @routes.post("/classes/rename")
    def rename(renaming: requests.Renaming) -> views.ModelInfo:
        """Rename a class that reviewers named, or merge it into another."""
        service.rename_class(renaming.old, renaming.new, renaming.reviewer)
        return service.info

    @routes.get("/disputes/{number}/image", response_class=Response, responses=PNG)
    def disputed_image(number: Number, size: Size = 4096) -> Response:
        """The input of an answered case, also one that has left the queue."""
        return picture_response(service.reviewed_picture(number), size)

    return routes
