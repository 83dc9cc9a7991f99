from pathlib import Path
from typing import Annotated

from typer import Option

from coachable.cli import shared


def export_onnx(
    folder: shared.ModelFolder,
    out: Annotated[Path, Option(metavar="FOLDER", help="Where the two graphs and their JSON file go.")],
    policy: Annotated[str | None, Option(metavar="NAME", help="By default, the model's own.")] = None,
    reliability: shared.Reliability = None,
    overwrite: shared.Overwrite = False,
) -> None:
    """Write the encoder and the dialogue as ONNX, to run without PyTorch."""
    from coachable.export import onnx

    model = shared.load_model(folder, "cpu")
    stated = shared.parse_reliability(reliability, model.schema.names)
    source = onnx.export_onnx(model, out, policy, stated, overwrite)
    shared.show(f"Wrote {out}. It agrees with the model in dialogues about {source}.")
