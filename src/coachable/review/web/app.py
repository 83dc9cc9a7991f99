"""The frame of the web app, and the routes that reviewing and rating share."""

import io
import mimetypes
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles
from PIL import Image

from coachable._utils.console import log
from coachable._utils.text import as_csv
from coachable.errors import InputError
from coachable.inputs.uploads import TooLarge
from coachable.review import export, views
from coachable.review.base import Service
from coachable.review.store.database import StoreFailure
from coachable.review.store.refusals import Conflict, NotFound
from coachable.review.web.guard import API, Access, Guard
from coachable.review.web.requests import Claim, Holders, Number, Refusal, Size

_STATUSES = {NotFound: 404, Conflict: 409, TooLarge: 413, StoreFailure: 503}
PNG: dict[int | str, dict[str, Any]] = {200: {"content": {"image/png": {}}}}
_CSV: dict[int | str, dict[str, Any]] = {200: {"content": {"text/csv": {}}}}


def assemble(service: Service, routers: Iterable[APIRouter], pages: Mapping[str, str], access: Access) -> FastAPI:
    app = FastAPI(title="coachable review", version="1", docs_url=None, redoc_url=None)
    responses: dict[int | str, dict[str, Any]] = {"4XX": {"model": Refusal, "description": "Refused, with the cause."}}
    for routes in (*routers, _shared_routes(service)):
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


def picture_response(image: Image.Image | None, size: int) -> Response:
    if image is None:
        raise NotFound("This case has no image.")
    image.thumbnail((size, size), Image.Resampling.LANCZOS)
    image.save(out := io.BytesIO(), "PNG", compress_level=1)
    return Response(out.getvalue(), media_type="image/png")


def _shared_routes(service: Service) -> APIRouter:
    routes = APIRouter()

    def table(name: str, rows: Iterable[Sequence[object]]) -> Response:
        disposition = {"Content-Disposition": f'attachment; filename="{name}"'}
        return Response(as_csv(rows), media_type="text/csv", headers=disposition)

    @routes.get("/model")
    async def model() -> views.ModelInfo:
        """The concepts, the target and the limits of uploads."""
        return service.info

    @routes.get("/cases/{number}/image", response_class=Response, responses=PNG)
    def image(number: Number, size: Size = 4096) -> Response:
        """The input as a PNG with no side longer than `size`."""
        return picture_response(service.picture(number), size)

    @routes.post("/cases/{number}/claim")
    async def claim(number: Number, who: Claim) -> Holders:
        """Keep the case from being handed to others for two minutes from now."""
        return Holders(holders=service.claim(number, who.reviewer))

    @routes.post("/cases/{number}/release")
    async def release(number: Number, who: Claim) -> Holders:
        """End the claim, unless the reviewer has answers in force."""
        return Holders(holders=service.release(number, who.reviewer))

    @routes.get("/answers.csv", response_class=Response, responses=_CSV)
    def answers() -> Response:
        """A row per case and reviewer, as `train` and `evaluate --answers` read it."""
        return table("answers.csv", export.answer_rows(service.store))

    @routes.get("/log.csv", response_class=Response, responses=_CSV)
    def actions() -> Response:
        """Every action, with its reviewer, time and model."""
        return table("log.csv", export.log_rows(service.store))

    return routes
