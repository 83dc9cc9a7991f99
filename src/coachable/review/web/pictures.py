"""A picture as a PNG that a browser shows."""

import io

from PIL import Image
from starlette.responses import Response

from coachable.review.store.refusals import NotFound


def render(image: Image.Image, size: int) -> bytes:
    """With no side longer than `size`. The image itself is shrunk."""
    image.thumbnail((size, size), Image.Resampling.LANCZOS)
    out = io.BytesIO()
    image.save(out, "PNG", compress_level=1)
    return out.getvalue()


def response(image: Image.Image | None, size: int) -> Response:
    if image is None:
        raise NotFound("This case has no image.")
    return Response(render(image, size), media_type="image/png")
