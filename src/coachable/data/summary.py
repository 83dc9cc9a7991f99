"""What was understood of a data set, in words."""

from coachable.data.cases import Data
from coachable.schema import Concept
from coachable.text import aligned


def describe(data: Data) -> str:
    concepts = [[concept.name, concept.kind, _values(concept)] for concept in data.schema.concepts]
    target = data.schema.target
    table = aligned(
        [["Concept", "Kind", "Values"], *concepts, [f"Target: {target.name}", target.kind, _values(target)]],
        left=range(3),
    )
    return f"{table}\nCases: {', '.join(f'{len(cases):,} {name}' for name, cases in data.splits.items())}"


def _values(concept: Concept, most: int = 6) -> str:
    if concept.kind == "continuous":
        return f"mean {concept.mean:.4g}, standard deviation {concept.std:.4g}"
    shown = (" < " if concept.kind == "ordinal" else ", ").join(concept.values[:most])
    return shown if len(concept.values) <= most else f"{shown}, … ({len(concept.values):,} in all)"
