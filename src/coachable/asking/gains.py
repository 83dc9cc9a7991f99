"""What a model has gained from decided cases."""

from typing import Literal

from coachable._utils.text import aligned
from coachable.schema import Record


class Gain(Record):
    """The figure on some labelled cases: as the model was trained, and with each case left out of its own fit."""

    name: str
    labels: int
    before: float
    after: float


class Gains(Record):
    """`Model.gains`. It prints as a table."""

    metric: Literal["accuracy", "rmse"]
    new: tuple[Gain, ...]
    """For each source that has labelled new cases."""
    home: Gain
    """On validation cases."""
    not_taken: tuple[str, ...]
    """The sources whose correction gained nothing."""

    def __str__(self) -> str:
        if not self.new:
            return "No new case has a label yet, so no prediction has changed."
        spec, title = (".1%", "Accuracy") if self.metric == "accuracy" else (".4g", "RMSE")
        rows = [
            [own.name, f"{own.labels:,}", f"{own.before:{spec}}", f"{own.after:{spec}}"]
            for own in (*self.new, self.home)
        ]
        notes = [f"{name}: the labels gained nothing, so no correction was taken." for name in self.not_taken]
        table = aligned([[title, "Cases", "As trained", "Now"], *rows])
        return "\n".join([table, "Each case is left out of its own fit.", *notes])
