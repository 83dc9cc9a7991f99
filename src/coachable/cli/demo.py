from pathlib import Path
from typing import Annotated

from typer import Option

from coachable.cli.shared import Device, Overwrite, show


def demo(
    out: Annotated[Path, Option(metavar="DIR", help="Where the table, model and report go.")] = Path("coachable-demo"),
    overwrite: Overwrite = False,
    device: Device = None,
) -> None:
    """Train on handwritten digits and watch answers and decided cases raise the accuracy. It needs no network."""
    import shlex

    import coachable
    from coachable._utils.console import log
    from coachable.data.summary import describe
    from coachable.features.devices import best_device
    from coachable.model import storage
    from coachable.report import write_report
    from coachable.tasks.digits import NAMES, OTHER_SCANNER, PLACES, write_table

    folder, report = out / "model", out / "report.html"
    settings = coachable.Settings(backbone="small-cnn", image_size=16, epochs=20, accelerator=device or "auto")
    best_device(settings.accelerator)  # An absent device is refused before anything is written.
    storage.require_free(folder, overwrite)
    if out.is_dir() and any(out.iterdir()) and not (out / "digits.csv").exists():
        raise coachable.InputError(f"{out} holds other files. Choose a new folder with --out.")
    table = write_table(out)
    in_order = {place: {"values": NAMES} for place in PLACES}
    data = coachable.read_table(table, input="image", images=out / "images", target="sum", describe=in_order)
    log.info("Wrote %s: is the sum of four digits low, medium or high?\n\n%s\n", table, describe(data))
    model = coachable.train(data, settings)
    model.save(folder, overwrite=overwrite)
    evaluation = coachable.evaluate(model, reliability=1)  # The simulated expert is never wrong.
    show(evaluation)
    write_report(evaluation, report, examples=True)
    cases = {path: model.open(path) for path in (out / "images" / name for name in data.test.ids[-5:])}
    doubtful = min(cases, key=lambda path: cases[path].prediction.probability or 0)
    show(f"\nWhy {doubtful.name} gets its label:\n\n{cases[doubtful].explain()}")
    coached = coachable.update(model, cases=out / OTHER_SCANNER, images=out / "images")
    show(f"\nCoaching: a simulated second scanner shows the ink faint. From its labels alone:\n\n{coached.gains}")

    paths = (table, out / "images", folder, out / OTHER_SCANNER)
    table_, images, model_, other = (shlex.quote(str(path)) for path in paths)
    show(
        f"\nOpen the report in a browser:\n  {report}\n"
        f"Answer the model's questions yourself:\n  coachable serve {model_} {table_}\n"
        f"See that explanation with its heat maps:\n"
        f"  coachable explain {model_} {shlex.quote(str(doubtful))} --out why.html\n"
        f"Keep what the second scanner's cases taught:\n"
        f"  coachable update {model_} --cases {other} --images {images} --out coached-model\n"
        f"The table is a template for your own data:\n"
        f"  coachable train {table_} --input image --images {images} --target sum --out my-model"
    )
