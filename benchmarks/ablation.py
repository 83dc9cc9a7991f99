"""What each part of the belief is worth: `python -m benchmarks.ablation DATA OUT`

One part at a time is dropped, and all weights are fitted again. Real data is scored on its validation cases, and
generated tables on fresh rows. A figure is the squared error with no answer, with one, with all, or with all when a
fifth are wrong. Each cell gives the largest rise among the four, in standard errors of that figure.
"""

from dataclasses import replace
from functools import partial
from unittest.mock import patch

import torch

import coachable
from benchmarks import data_sets, generated
from benchmarks.studies import in_order, run, study
from coachable.asking.rollout import choose
from coachable.belief.members import MEMBERS, TERMS
from coachable.belief.mixture import Mixture
from coachable.belief.stacking import Stack
from coachable.learning import belief
from coachable.learning.linear import as_columns
from coachable.learning.pipeline import cross_fit

REAL = [data_sets.cells, data_sets.birds, data_sets.nodules, data_sets.reviews, data_sets.thyroid, data_sets.rubric]
REAL += [data_sets.demo, data_sets.mnist]
GENERATED = {
    "parity": partial(generated.joint_rule, "parity"),
    "mean": generated.mean_of_ratings,
    **{name: partial(generated.non_linear, name) for name in ("curved", "skewed", "thresholds")},
}


def zero_weight(names, name):
    """Keeps one weight of a stack at 0."""
    fit = Stack.fit

    def bounded(stack, prior, upper, *arguments):
        is_kept = torch.tensor([own != name for own in names])
        return fit(stack, prior, upper * is_kept if len(upper) == len(names) else upper, *arguments)

    return patch.object(Stack, "fit", bounded)


def zero_exponent(row):
    fit = belief._fit_exponents
    return patch.object(belief, "_fit_exponents", lambda *given: fit(*given).index_fill(0, torch.tensor(row), 0))


def no_patterns():
    def independent(members):
        if (mixture := members.mixture) is None:
            return members
        tables = mixture.tables.unflatten(2, mixture.log_weights.shape)[..., 0].contiguous()
        return replace(members, mixture=Mixture(0 * mixture.log_weights[:, :1], tables))

    fit = belief.fit_members
    return patch.object(belief, "fit_members", lambda *given: [*map(independent, fit(*given))])


PARTS = {f"Member: {name}": partial(zero_weight, MEMBERS, name) for name in MEMBERS[1:]}
PARTS |= {f"Term: {name}": partial(zero_weight, TERMS, name) for name in TERMS[1:-1]}
PARTS |= {"The network's evidence": partial(zero_exponent, 0), "The probe's evidence": partial(zero_exponent, 1)}
PARTS |= {"Rating patterns": no_patterns}


def once(name):
    """A member that no weight changes is fitted only the first time."""
    fit, found = getattr(belief, name), []

    def remembered(*given):
        found[:] = found or [fit(*given)]
        return found[0]

    return patch.object(belief, name, remembered)


@torch.no_grad()
def errors(model, cases):
    """Brier's score, or a number's squared error, [cases, 4]."""
    fitted, outputs = replace(model.fitted, joint=cross_fit(model, model.full_records).joints[-1]), []
    for rate in (0.0, 0.2):
        start, answers, target = cases.drawn("ablation", rate, model.schema).opened(fitted.belief(rate))
        impact = start.impact(answers)
        early = [] if rate else [start, start.after(choose(start, model.policy("information")(start)), impact)]
        outputs += [state.outputs for state in (*early, start.after_all(impact))]
    found = torch.stack(outputs, 1) if model.schema.target.is_numeric else torch.stack(outputs, 1).softmax(2)
    return (found - as_columns(target, model.schema.outputs).unsqueeze(1)).square().sum(2).numpy()


def rises(model, cases):
    with once("fit_members"), once("fit_concept_heads"), once("fit_answer_trees"):
        whole = errors(model, cases)
        for dropped in PARTS.values():
            with dropped():
                added = errors(model, cases) - whole
            yield (added.mean(0) * len(added) ** 0.5 / (whole.std(0) + 0.01)).max()


@study(in_order(*(read.__name__ for read in REAL), *GENERATED), scale=1, decimals=1)
def ablation(folder, seed):
    models = [data_sets.default_model(read, folder, seed) for read in REAL]
    columns = [[*rises(model, model.known("val"))] for model in models]
    for table in GENERATED.values():
        data = coachable.read_table(table(seed), input="x*", target="y", split="split")
        model = coachable.train(data, coachable.Settings(seed=seed))
        columns.append([*rises(model, model.encode(data.test))])
    yield from zip(PARTS, zip(*columns, strict=True), strict=True)


if __name__ == "__main__":
    run(__name__)
