"""The routes and the page of `serve --rate`."""

from typing import Annotated

from fastapi import APIRouter, FastAPI, Response
from pydantic import BaseModel, Field, StrictBool

from coachable.review import views
from coachable.review.rating.service import RatingProgress, RatingService, Sheet
from coachable.review.web import pictures
from coachable.review.web.api import PNG, AtRevision, Claim, Number, Reviewer, Size, assemble, export_routes
from coachable.review.web.guard import Access


class NewRating(AtRevision):
    values: Annotated[
        dict[str, StrictBool | float | str | list[str] | None], Field(description='By concept. null is "can\'t tell".')
    ]


class NextSheet(BaseModel):
    sheet: Sheet | None


def create_rating_app(service: RatingService, access: Access) -> FastAPI:
    routes = APIRouter()

    @routes.get("/model")
    def model() -> views.ModelInfo:
        """The concepts and the target."""
        return views.model_info(service.name, service.fingerprint, service.model.schema, service.model.layout)

    @routes.get("/rating")
    def progress() -> RatingProgress:
        """How many cases are rated."""
        return service.progress()

    @routes.post("/rating/next")
    def next_sheet(who: Claim) -> NextSheet:
        """The next case to rate, which nobody else gets for 15 minutes; or null."""
        return NextSheet(sheet=service.next(who.reviewer))

    @routes.get("/cases/{number}/rating")
    def look(number: Number, reviewer: Reviewer) -> Sheet:
        """A case that has been handed out, with this reviewer's ratings."""
        return service.look(number, reviewer)

    @routes.post("/cases/{number}/rating")
    def rate(number: Number, new: NewRating) -> Sheet:
        """Rate or correct any of its concepts. They are on disk before the reply is sent."""
        return service.rate(number, new.reviewer, new.revision, new.values)

    @routes.get("/cases/{number}/image", response_class=Response, responses=PNG)
    def image(number: Number, size: Size = 4096) -> Response:
        """The input as a PNG with no side longer than `size`."""
        return pictures.response(service.picture(number), size)

    return assemble([routes, export_routes(service.store)], {"/": "rate.html"}, access)
