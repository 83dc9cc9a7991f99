from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from coachable.cli import shared

StoreFolder = Annotated[
    Path | None, Option(metavar="FOLDER", help="Where the answers are kept. By default, DIR-review.")
]


def serve(
    folder: shared.ModelFolder,
    source: Annotated[
        Path | None, Argument(metavar="[TABLE|FOLDER]", help="The cases. By default, those of the last time.")
    ] = None,
    images: shared.Images = None,
    store: StoreFolder = None,
    reliability: shared.Reliability = None,
    double: Annotated[
        float | None,
        Option(metavar="SHARE", min=0, max=1, help="Send this share of the cases to two reviewers, blind. It is kept."),
    ] = None,
    host: Annotated[str, Option(metavar="H", help="Any but loopback needs a token in COACHABLE_TOKEN.")] = "127.0.0.1",
    port: Annotated[int, Option(metavar="N", min=0, max=65535, help="0 takes any free one.")] = 8000,
    allow_host: Annotated[
        list[str] | None, Option(metavar="NAME", help="A further name of this server. Repeatable.")
    ] = None,
    device: shared.Device = None,
) -> None:
    """Let experts review cases in a browser, and keep their answers."""
    import os
    from contextlib import closing

    from coachable._utils.console import log
    from coachable.errors import import_extra

    for module in ("fastapi", "uvicorn"):
        import_extra(module, "review")

    from coachable.review.service import ReviewService
    from coachable.review.store.database import store_folder
    from coachable.review.web import server
    from coachable.review.web.guard import Access

    access = Access.of(host, allow_host or (), os.environ.get("COACHABLE_TOKEN") or None)
    with (
        server.listen(host, port) as listener,
        closing(ReviewService(folder, store_folder(folder, store), device, serves=True)) as service,
    ):
        service.trust(shared.parse_reliability(reliability, service.model.schema.names))
        service.fill(source, images)
        if double is not None:
            service.queue.set_double_share(double)

        def ready() -> None:
            tally = service.queue.tally()
            cases, done = f"{sum(tally.values()):,}", f"{tally['done']:,}"
            log.info("Cases: %s, done: %s. Answers go to %s. Stop with Ctrl+C.", cases, done, service.store.folder)
            log.info("The team's progress and agreement are at %steam.", server.address(listener))
            print(f"Open {server.address(listener)}", flush=True)

        server.run(service, access, listener, ready)
