"""Ratings that come after training: they fill the blanks of its splits, and the belief is fitted again."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray

from coachable._utils.console import log
from coachable._utils.text import counted
from coachable.asking.encoded_cases import EncodedCases
from coachable.asking.fitted import Taught
from coachable.asking.simulated_experts import sample_amounts
from coachable.belief.answers import Answers
from coachable.belief.outcomes import Outcomes
from coachable.data.labels import slots_rated, with_blanks_filled
from coachable.data.ratings import Ratings
from coachable.learning.belief import fit_joint, learnt_concepts
from coachable.learning.linear import Design, fit_baseline
from coachable.learning.matching import Rated
from coachable.learning.networks import fit_reference
from coachable.learning.pipeline import affordable_cases, count_outcomes, fit_detector
from coachable.model.model import Model
from coachable.schema import Schema


def with_ratings(model: Model, ratings: Ratings, parts: Mapping[str, Rated]) -> Model:
    """With these ratings beside those of earlier updates, and in their place where both speak. It is not refitted."""
    schema, rows, slots = model.schema, [np.empty(0, np.intp)], [ratings.slots[:0]]
    for name in filter(parts.__contains__, ("train", "val")):
        part = parts[name]
        said = consensus(schema, ratings.slots[part.rows], part.case_of, len(part.cases))
        said[slots_rated(schema, part.cases.answers)] = np.nan
        is_new = np.isfinite(said).any(1)
        rows.append(part.positions[is_new] + (len(model.split("train")) if name == "val" else 0))
        slots.append(said[is_new])
    new_rows, new_slots = np.concatenate(rows), np.concatenate(slots)
    if not len(new_rows):
        return model
    earlier = model.fitted.taught
    all_rows = np.union1d(new_rows, earlier.rows.cpu().numpy() if earlier else new_rows)
    merged = np.full((len(all_rows), schema.slots), np.nan, dtype=np.float32)
    merged[all_rows.searchsorted(new_rows)] = new_slots
    if earlier:
        places = all_rows.searchsorted(earlier.rows.cpu().numpy())
        merged[places] = with_blanks_filled(schema, merged[places], earlier.slots.cpu().numpy())
    log.info("The model now learns from the ratings of %s that its table lacks.", counted(len(all_rows), "case"))
    taught = Taught(torch.tensor(all_rows), torch.tensor(merged))
    return replace(model, fitted=replace(model.fitted, taught=taught))


def consensus(schema: Schema, slots: NDArray[np.float32], case_of: NDArray[np.intp], cases: int) -> NDArray[np.float32]:
    """Of each case's ratings: the mean of numbers, and else what most raters say. NaN where there is no majority."""
    said, outcomes = Answers.of(slots), Outcomes(schema)
    zeros, rows = torch.zeros(cases, schema.slots), torch.tensor(case_of)
    means = zeros.index_add(0, rows, said.values) / zeros.index_add(0, rows, said.known)
    votes = torch.where(means == 0.5, torch.nan, means.round())
    is_possible = outcomes.per_factor(outcomes.possible(Answers.of(votes.numpy())))[:, outcomes.factor_of_slot] > 0
    is_number = outcomes.is_numeric[outcomes.factor_of_slot]
    return torch.where(is_number, means, torch.where(is_possible, votes, torch.nan)).numpy()


def without_only_sources(schema: Schema, ratings: Ratings, parts: Mapping[str, Rated]) -> Ratings:
    """A lone rater's ratings of blanks become the labels, so they cannot show how often that person errs."""
    if len(set(ratings.raters or ())) > 1:
        return ratings
    slots = ratings.slots.copy()
    for part in (parts[name] for name in ("train", "val") if name in parts):
        is_checked = slots_rated(schema, part.cases.answers) | (np.bincount(part.case_of) > 1)[:, None]
        slots[part.rows] = np.where(is_checked[part.case_of], slots[part.rows], np.nan)
    return replace(ratings, slots=slots)


def with_taught(model: Model, cases: EncodedCases, start: int = 0) -> EncodedCases:
    """The training split with what `update` has filled in, or the validation split if `start` is the former's size."""
    if (taught := model.fitted.taught) is None:
        return cases
    rows, slots = taught.rows.cpu().numpy() - start, np.full_like(cases.answers, np.nan)
    is_here = (rows >= 0) & (rows < len(cases))
    slots[rows[is_here]] = taught.slots.cpu().numpy()[is_here]
    return replace(cases, answers=with_blanks_filled(model.schema, cases.answers, slots))


def refitted(model: Model) -> Model:
    """With a joint belief from all the ratings that it has. A model folder of version 1 also gets its probes."""
    network, schema, fitted, device = model.network, model.schema, model.fitted, model.network.device
    train, val = (model.encode(model.split(name)) for name in ("train", "val"))
    design, heeded = Design.of(model.encoder, network, train), learnt_concepts(schema, train)
    if fitted.linear is None:
        linear = fit_baseline(design, train, val, schema.outputs).to(device)
        fitted = replace(fitted, linear=linear, novelty=fit_detector(model.encoder, train, val))
    train, val = with_taught(model, train), with_taught(model, val, len(train))
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(model.settings.seed)
        if fitted.taught:
            filled = train.with_textbook(schema)
            reference = fit_reference(schema, filled, val.with_textbook(schema)).to(device)
            fitted = replace(fitted, reference=reference, counts=count_outcomes(network, fitted.outcomes, filled))
            fitted = fitted.with_choices(amounts=sample_amounts(schema, filled.answers))
        joint, _ = fit_joint(fitted, design, train, val.sample(affordable_cases(network)), heeded)
    policy = "information" if network.predicts_concepts else "random"
    return replace(model, fitted=replace(fitted, joint=joint).with_choices(answer_weights=(), default_policy=policy))
