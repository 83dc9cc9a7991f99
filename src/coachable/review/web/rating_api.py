"""The routes and the page of `serve --rate`."""

from fastapi import APIRouter, FastAPI
from pydantic import BaseModel, Field

from coachable.review import views
from coachable.review.rating import naming
from coachable.review.rating.service import RatingProgress, RatingService, Sheet
from coachable.review.web.app import assemble
from coachable.review.web.guard import Access
from coachable.review.web.requests import Claim, NewConcept, NewRating, Number, Reviewer


class NextSheet(BaseModel):
    sheet: Sheet | None
    previous: int | None = Field(description="The case that this reviewer rated last.")


def create_rating_app(service: RatingService, access: Access) -> FastAPI:
    routes = APIRouter()

    @routes.get("/rating")
    def progress() -> RatingProgress:
        """How many cases are rated."""
        return service.progress()

    @routes.post("/rating/next")
    def next_sheet(who: Claim) -> NextSheet:
        """The next case to rate, which nobody else gets for 15 minutes; or null."""
        return NextSheet(sheet=service.next(who.reviewer), previous=service.previous(who.reviewer))

    @routes.get("/cases/{number}/rating")
    def look(number: Number, reviewer: Reviewer) -> Sheet:
        """A case that has been handed out, with this reviewer's ratings."""
        return service.look(number, reviewer)

    @routes.post("/cases/{number}/rating")
    def rate(number: Number, new: NewRating) -> Sheet:
        """Rate or correct any of its concepts. They are on disk before the reply is sent."""
        service.require_same(number, new.digest)
        return service.rate(number, new.reviewer, new.revision, new.values, new.saw_guess)

    @routes.get("/suggestions")
    def suggestions() -> naming.ShownSuggestions:
        """What the model sees beyond its concepts, as pairs of training cases. The first request takes seconds."""
        return naming.shown(service.suggestions())

    @routes.post("/concepts")
    def name_concept(new: NewConcept) -> views.ModelInfo:
        """Add a concept to rate. `update --store` then adds it to the model."""
        concept = naming.new_concept(new.name, new.kind, new.values, service.model.schema, service.model.layout)
        service.name_concept(concept, new.reviewer, new.suggestion)
        return service.info

    @routes.delete("/concepts")
    def withdraw_concept(name: str) -> views.ModelInfo:
        """Stop rating a concept that was named here. Its ratings stay in the store."""
        service.withdraw_concept(name)
        return service.info

    return assemble(service, [routes], {"/": "rate.html"}, access)
