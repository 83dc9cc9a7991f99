"""Running the app in this process."""

import gc
import signal
import socket
import threading
from collections.abc import Callable
from contextlib import nullcontext, suppress

import uvicorn

from coachable.errors import InputError
from coachable.review.rating.service import RatingService
from coachable.review.service import ReviewService
from coachable.review.web.api import create_app
from coachable.review.web.guard import Access
from coachable.review.web.rating_api import create_rating_app


def listen(host: str, port: int) -> socket.socket:
    """Port 0 is any free one."""
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise InputError(f"Cannot listen on {host}:{port}: {error.strerror}. See --host and --port.") from error
    # Connections inherit this. Without it, a reply's body waits 40 ms for the client to acknowledge its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def address(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = socket.gethostname() if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
    return f"http://{host}:{port}/"


def make_server(service: ReviewService | RatingService, access: Access) -> uvicorn.Server:
    app = create_app(service, access) if isinstance(service, ReviewService) else create_rating_app(service, access)
    return uvicorn.Server(uvicorn.Config(app, log_level="warning", proxy_headers=False, ws="none", lifespan="off"))


def run(
    service: ReviewService | RatingService, access: Access, listener: socket.socket, ready: Callable[[], None]
) -> None:
    """Until the process is interrupted or told to end."""
    server = make_server(service, access)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    ranking = service.ranker.in_background() if isinstance(service, ReviewService) else nullcontext()
    with suppress(KeyboardInterrupt), ranking:
        if isinstance(service, ReviewService):  # The page then need not wait for its examples.
            threading.Thread(target=service.model.gallery, daemon=True).start()
        gc.freeze()  # Else every full collection walks all of torch, and stalls an answer for a tenth of a second.
        try:
            ready()
            server.run([listener])
        finally:
            gc.unfreeze()  # Native libraries report frozen objects as leaks at exit.
