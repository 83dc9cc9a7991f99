from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option

from coachable._utils.spelling import number
from coachable.cli import shared


def serve(
    folder: shared.ModelFolder,
    source: Annotated[
        Path | None, Argument(metavar="[TABLE|FOLDER]", help="The cases. By default, those of the last time.")
    ] = None,
    images: shared.Images = None,
    store: shared.StoreFolder = None,
    reliability: shared.Reliability = None,
    double: Annotated[
        str | None,
        Option(metavar="SHARE", help="Send this share of the cases to two reviewers, blind: 0.2 or 20%. It is kept."),
    ] = None,
    host: Annotated[str, Option(metavar="H", help="Any but loopback needs a token in COACHABLE_TOKEN.")] = "127.0.0.1",
    port: Annotated[int, Option(metavar="N", min=0, max=65535, help="0 takes any free one.")] = 8000,
    allow_host: Annotated[
        list[str] | None, Option(metavar="NAME", help="A further name of this server. Repeatable.")
    ] = None,
    device: shared.Device = None,
    rate: Annotated[bool, Option("--rate", help="Rate the training cases that would teach most.")] = False,
    rate_test: Annotated[bool, Option("--rate-test", help="Rate random test cases, to evaluate with.")] = False,
    renamed: Annotated[
        list[str] | None,
        Option(metavar="OLD=NEW", help="Keep the answers of a renamed concept, or CONCEPT::VALUE. Repeatable."),
    ] = None,
) -> None:
    """Let experts review or rate cases in a browser, and keep their answers."""
    import os
    from contextlib import ExitStack, closing

    from coachable._utils.console import log
    from coachable.errors import InputError, import_extra

    if (rate and rate_test) or ((rate or rate_test) and (source or images or reliability or double is not None)):
        raise InputError(
            "--rate and --rate-test each serve one of the model's own splits. Choose one, and give no other cases, "
            "--images, --reliability or --double."
        )
    for module in ("fastapi", "uvicorn"):
        import_extra(module, "review")

    from coachable.review.rating.service import RatingService
    from coachable.review.service import ReviewService
    from coachable.review.store.database import store_folder
    from coachable.review.web import server
    from coachable.review.web.guard import Access

    share, names = None if double is None else _share(double), dict(map(_renaming, renamed or ()))
    access = Access.of(host, allow_host or (), os.environ.get("COACHABLE_TOKEN") or None)
    with server.listen(host, port) as listener, ExitStack() as stack:
        address, place = server.address(listener), store_folder(folder, store)
        service: RatingService | ReviewService
        if rate or rate_test:
            service = RatingService(folder, place, "train" if rate else "test", device, names)
            stack.callback(service.close)
            verb, out = ("update", "DIR") if rate else ("export-answers", "FILE.csv")
            notes = [f"Ratings go to {place}. Stop with Ctrl+C."]
            notes += [f"Afterwards: coachable {verb} {folder} --store {place} --out {out}"]
        else:
            service = stack.enter_context(closing(ReviewService(folder, place, device, serves=True, renamed=names)))
            service.trust(shared.parse_reliability(reliability, service.model.schema.names))
            service.fill(source, images)
            if share is not None:
                service.queue.set_double_share(share)
            overall = service.queue.overall()
            cases = f"Cases: {overall.cases:,}, done: {overall.done:,}."
            notes = [f"{cases} Answers go to {service.store.folder}. Stop with Ctrl+C."]
            notes += filter(None, [service.learner.problem])
            notes += [f"The team's progress and agreement are at {address}team."]

        def ready() -> None:
            for note in notes:
                log.info("%s", note)
            print(f"Open {address}", flush=True)

        server.run(service, access, listener, ready)


def _share(text: str) -> float:
    amount, whole = number(text.removesuffix("%")), 100 if text.endswith("%") else 1
    if amount is None or not 0 <= amount <= whole:
        raise BadParameter(f"--double takes a share from 0 to 1 or a percentage, such as 0.2 or 20%, not {text!r}.")
    return amount / whole


def _renaming(text: str) -> tuple[str, str]:
    old, _, new = (part.strip() for part in text.partition("="))
    if not old or not new:
        raise BadParameter(f"--renamed takes OLD=NEW, or CONCEPT::OLD=NEW for a value, not {text!r}.")
    return old, new
