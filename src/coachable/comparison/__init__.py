"""`compare`: a grid of models, settings, seeds and policies on one data set."""

import traceback
from collections.abc import Callable, Mapping
from os import PathLike
from pathlib import Path

from torch import nn

from coachable._utils.console import log
from coachable._utils.files import write_text
from coachable.asking.policies import NAMES
from coachable.asking.questions import questions_of
from coachable.asking.rollout import Policy
from coachable.comparison.grid import Plan, runs_of
from coachable.comparison.plots import write_curves
from coachable.comparison.runs import Runner
from coachable.comparison.summary import Comparison, rows_of
from coachable.config import read_config, read_configured
from coachable.data.checks import warn_of_findings
from coachable.errors import InputError, unknown
from coachable.scoring.metrics import metric_of


def compare(
    config: str | PathLike[str],
    out: str | PathLike[str],
    *,
    data: str | PathLike[str] | None = None,
    job: int = 0,
    jobs: int = 1,
    policies: Mapping[str, Policy] | None = None,
    backbones: Mapping[str, Callable[[], nn.Module]] | None = None,
) -> Comparison:
    """Do the config's runs that `out` does not hold yet, then write tables and curves of all that it holds.

    Args:
        config: A TOML file with `[data]`, `[train]` and `[compare]` tables.
        out: The folder of the runs, tables and curves.
        data: The folder that the config's data paths start from. By default, the config's own.
        job: With `jobs`, which share of the runs to do. Gather the jobs' `runs` folders and compare once more.
        jobs: Into how many shares the runs are divided.
        policies: Your own policies by name, evaluated beside the built-in ones.
        backbones: Functions that build your own backbones, by the names that the config gives as `backbone`.

    Returns:
        The figures of the finished runs, and the names of those that failed or are still to do.

    Raises:
        InputError: If the config or its data cannot be used, or `job` is out of range. A run that fails raises nothing.
    """
    if not 0 <= job < jobs:
        raise InputError(f"The job is counted from 0, so with {jobs} jobs it cannot be {job}.")
    configured = read_config(Path(config), ["compare"], None if data is None else Path(data))
    if configured["guarantee"]:
        raise InputError(f"{config}: a comparison sets no stopping rule, so it cannot have a [guarantee] table.")
    plan = Plan.parse(configured.get("compare", {}), f"{config}, [compare]")
    runs, folder = runs_of(plan, configured["train"], str(config)), Path(out)
    for name in {name for run in runs for name in run.measures.policies} - {"all", *NAMES, *(policies or ())}:
        raise unknown("policy", name, NAMES)
    whole = Runner(read_configured(configured["data"]), folder / "runs", policies or {}, backbones or {})
    runners = whole.by_fold(runs, plan.folds)
    warn_of_findings(runners[0].data)

    failed = []
    for number, run in list(enumerate(runs, 1))[job::jobs]:
        runner = runners[run.fold or 0]
        if runner.finished(run):
            continue
        log.info("Run %d of %d: %s", number, len(runs), run)
        report = runner.path(run).with_suffix(".failed")
        try:
            runner.do(run)
            report.unlink(missing_ok=True)
        except Exception as error:  # Whatever ends one run, the others still count.
            write_text(report, f"{run}\n{traceback.format_exc()}")
            log.warning("It failed, and will be tried again next time: %s (see %s)", error, report)
            failed.append(str(run))

    results = [(run, runners[run.fold or 0].finished(run)) for run in runs]
    schema = runners[0].data.schema
    comparison = Comparison(
        metric=metric_of(schema.target),
        questions=sorted({int(share * len(questions_of(schema)) + 1e-9) for share in plan.budgets}),
        rows=rows_of([(run, result) for run, result in results if result]),
        failed=failed,
        pending=[str(run) for run, result in results if not result and str(run) not in failed],
        folds=plan.folds,
    )
    comparison.write(folder)
    write_curves(comparison, folder)
    return comparison
