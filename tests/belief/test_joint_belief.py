"""The joint belief against Bayes' rule, the normal distribution and scikit-learn."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import dirichlet_multinomial, entropy
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression, Ridge

from coachable.asking.policies.information import Information
from coachable.asking.simulated_experts import sometimes_wrong
from coachable.belief import linear, mixture
from coachable.belief.answers import Answers
from coachable.belief.classes import mutual_information
from coachable.belief.outcomes import Outcomes
from coachable.belief.stacking import Stack
from coachable.belief.trees import Trees, fit_trees
from coachable.data.identity import hashes
from coachable.learning.belief import PLAIN_BAYES
from coachable.schema import Concept, Schema
from tests.builders import MIXED, blank_fitted, encoded_of, toy_frame, toy_model, untrained

ERROR = 0.2
SAID = {"round": "no", "colour": "red", "marks": ["dots"], "grade": 4, "weight": 12.5}
FACTORS = {"round": [0], "colour": [1], "marks": [2, 3], "grade": [4]}


def by_bayes_alone(target, error, none=-30.0):
    """The state of one case, under a belief with no other term than Bayes' rule."""
    model, data = toy_model(target)
    joint = replace(model.fitted.joint, answers=PLAIN_BAYES.repeat(3, 1), none_of_these=torch.tensor([none, 0, 0]))
    belief = replace(model.fitted, joint=joint, novelty=None).belief(error)
    return model.encode(data.test).take(slice(1)).opened(belief)[0]


def after(state, **said):
    for name, value in said.items():
        index, slots = state.schema.index(name), np.full((1, state.schema.slots), np.nan)
        slots[0, state.schema.spans[index]] = state.schema.concepts[index].encode(value)
        state = state.after(torch.tensor([index]), state.impact(Answers.of(slots)))
    return state


@pytest.fixture(scope="module")
def enumerated():
    """A state, and P(class, the five discrete factors' true outcomes | input) as a whole table."""
    state = by_bayes_alone("label", ERROR)
    mixture, evidence = state.belief.mixture, state.posterior.evidence[0].double().numpy()
    tables, sizes = mixture.tables.double().numpy() * evidence[:, :, None], state.belief.outcomes.sizes.tolist()
    weights = mixture.log_weights.double().exp().flatten().numpy() * tables[5].sum(0)
    by_component = np.einsum("m,am,bm,cm,dm,em->mabcde", weights, *(tables[r, : sizes[r]] for r in range(5)))
    table = by_component.reshape(3, -1, *sizes[:5]).sum(1)
    classes = state.outputs.softmax(1)[0].numpy() / table.sum((1, 2, 3, 4, 5))
    return state, table * classes.reshape(-1, 1, 1, 1, 1, 1)


def heard(table, said):
    """The table times the probability of answers, which give the outcomes that are possible in some factors."""
    for factor, possible in said.items():
        size = table.shape[factor + 1]
        confusion = np.where(np.eye(size), 1 - ERROR, ERROR / (size - 1))
        table = table * confusion[:, possible].sum(1).reshape(size, *[1] * (4 - factor))
    return table


@pytest.mark.parametrize(
    ("answers", "outcomes"),
    [
        ({"round": "yes"}, {0: [1]}),
        ({"colour": ["blue", "red"]}, {1: [0, 2]}),
        ({"marks": {"dots": False}}, {2: [0]}),
        ({"round": "no", "marks": ["stripes"], "grade": 4}, {0: [0], 2: [0], 3: [1], 4: [3]}),
    ],
)
def test_answers_update_the_class_by_bayes_rule(enumerated, answers, outcomes):
    state, table = enumerated
    expected = heard(table, outcomes).sum((1, 2, 3, 4, 5))
    np.testing.assert_allclose(after(state, **answers).outputs.softmax(1)[0], expected / expected.sum(), atol=1e-5)


def test_answers_update_the_other_concepts_by_bayes_rule(enumerated):
    state, table = enumerated
    expected = heard(table, {0: [1], 4: [0]}).sum((0, 1, 3, 4, 5))
    colours = state.belief.outcomes.spans[1]
    guessed = after(state, round="yes", grade=1).guesses.outcomes[0, colours]
    np.testing.assert_allclose(guessed, expected / expected.sum(), atol=1e-5)
    assert (guessed - state.guesses.outcomes[0, colours]).abs().max() > 1e-3


@pytest.mark.parametrize("name", ["round", "colour", "grade"])
def test_information_is_mutual_information(enumerated, name):
    state, table = enumerated
    (factor,) = FACTORS[name]
    answers = range(table.shape[factor + 1])
    joint = np.array([heard(table, {factor: [said]}).sum((1, 2, 3, 4, 5)) for said in answers])
    mutual = entropy(joint.sum(0)) + entropy(joint.sum(1)) - entropy(joint.ravel())
    assert float(state.posterior.information(state.sums)[0, state.schema.index(name)]) == pytest.approx(
        mutual, abs=1e-5
    )


def test_answers_condition_a_number_as_a_normal_distribution():
    state = by_bayes_alone("amount", 0.0)
    covariance, means = state.belief.joint.gaussian.covariance.double().numpy(), state.posterior.means[0]
    answered = after(state, round="yes", weight=13.0)
    known = answered.answers.known[0].nonzero().flatten().numpy()
    gains = np.linalg.solve(covariance[np.ix_(known, known)], covariance[known, -1])
    surprise = (answered.answers.values[0] - means).numpy()[known]
    assert float(answered.outputs - state.outputs) == pytest.approx(gains @ surprise, abs=1e-4)
    deviation = answered.posterior.deviations({name: sums[:, None] for name, sums in answered.sums.items()})
    assert float(deviation) ** 2 == pytest.approx(covariance[-1, -1] - gains @ covariance[known, -1], rel=1e-3)


def test_none_of_these_is_a_class_whose_concepts_lie_between_their_overall_frequencies_and_the_guesses(enumerated):
    state, table = by_bayes_alone("label", ERROR, none=-2.0), enumerated[1]
    guessed = np.r_[table.sum((0, 2, 3, 4, 5)), table.sum((0, 1, 3, 4, 5))] / table.sum()
    mixed = (state.belief.joint.members.outcome_logs.exp().numpy()[:5] + guessed) / 2
    other = (mixed[:2] @ [ERROR, 1 - ERROR]) * (mixed[2:5] @ [ERROR / 2, ERROR / 2, 1 - ERROR])
    odds = np.exp(-2) * other / heard(table, {0: [1], 1: [2]}).sum()
    assert float(after(state, round="yes", colour="red").none_of_these) == pytest.approx(odds / (1 + odds), rel=1e-3)


def test_a_simulated_experts_moments_are_those_of_the_simulation():
    model, _ = toy_model("amount")
    true, expert = model.known("train").answers.repeat(30, 0), model.belief(0.7).expert
    said = sometimes_wrong(model.schema, true, 0.3, hashes(map(str, range(len(true)))))
    noise = said - expert.offset.numpy() - expert.gain.numpy() * true
    np.testing.assert_allclose(noise.mean(0), 0, atol=0.015)
    np.testing.assert_allclose(np.cov(noise.T), expert.noise_covariance(expert.noise), atol=0.03)


def test_class_frequencies_average_over_the_priors_by_their_likelihood():
    outcomes = Outcomes(Schema(concepts=MIXED.concepts[1:2], target=MIXED.target))
    counts, prior = np.array([[6, 1, 0], [2, 2, 3], [0, 0, 0]]), np.array([0.5, 0.3, 0.2])
    sizes = np.array(mixture._PSEUDO_CASES)
    evidence = np.array([dirichlet_multinomial.pmf(counts[:2], size * prior, 7).prod() for size in sizes])
    evidence[-1] *= len(sizes) - 1
    means = [(counts + size * prior) / (counts.sum(1, keepdims=True) + size) for size in sizes]
    found = mixture.class_frequencies(outcomes, torch.tensor(counts).float(), torch.tensor(prior).float().expand(3, -1))
    np.testing.assert_allclose(found[0], np.average(means, 0, evidence), atol=1e-4)


@pytest.mark.parametrize("classes", [0, 2, 4])
def test_trees_predict_as_scikit_learns_with_gaps_and_a_class_that_is_absent(classes):
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(400, 4)).round(1).astype("f")
    target = (inputs[:, 1] > 0) + (inputs[:, 3] > 0.5) * 2 if classes == 4 else (inputs[:, 1] * inputs[:, 3] > 0) * 1
    target = np.where(target == 2, 3, target)
    inputs[rng.random(inputs.shape) < 0.2] = np.nan
    kind = HistGradientBoostingClassifier if classes else HistGradientBoostingRegressor
    estimator = kind(max_iter=10, max_depth=6).fit(inputs[:300, 1:], target[:300])
    outputs = Trees.of(estimator, torch.arange(1, 4), classes or 1)(torch.tensor(inputs[300:]))
    if classes:
        np.testing.assert_allclose(
            outputs.softmax(1)[:, estimator.classes_], estimator.predict_proba(inputs[300:, 1:]), atol=1e-5
        )
    else:
        np.testing.assert_allclose(outputs[:, 0], estimator.predict(inputs[300:, 1:]), atol=1e-5)


@pytest.mark.parametrize("features", [5, 80])
def test_ridge_and_the_discriminant_are_scikit_learns(features):
    rng = np.random.default_rng(0)
    target = np.arange(60) % 3
    inputs = (rng.normal(size=(60, features)) + 0.1 * rng.normal(size=(3, features))[target]).astype("f")
    ours = linear.ridge_path(torch.tensor(inputs), torch.tensor(target).float()[:, None])[8]
    np.testing.assert_allclose(ours.weight[:, 0], Ridge(linear.RIDGE_PENALTIES[8]).fit(inputs, target).coef_, atol=1e-5)
    ours = linear.discriminant_path(torch.tensor(inputs), torch.tensor(target), 3)[1].weight.T.numpy()
    theirs = LinearDiscriminantAnalysis(solver="lsqr", shrinkage=0.5).fit(inputs, target).coef_
    np.testing.assert_allclose(ours / np.linalg.norm(ours), theirs / np.linalg.norm(theirs), atol=1e-4)


def test_stacking_is_a_logistic_regression_whose_weights_stay_positive():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(300, 3)).astype("f")
    target = (rng.logistic(size=300) < scores @ [1.5, 0.7, -1]).astype(int)
    terms = torch.stack([torch.zeros(300, 3), torch.tensor(scores)], 1).unsqueeze(1)
    found = Stack(torch.zeros(300, 1, 2), terms, torch.tensor(target), torch.ones(300)).fit(
        torch.zeros(3), torch.full((3,), 9.0)
    )
    expected = LogisticRegression(C=1 / 4, fit_intercept=False).fit(scores[:, :2], target).coef_[0]
    np.testing.assert_allclose(found, [*expected, 0], atol=0.01)


@pytest.mark.parametrize("target", ["label", "amount"])
@given(st.permutations(list(SAID)), st.integers(0, 5))
def test_the_order_of_answers_does_not_matter(target, order, count):
    state = by_bayes_alone(target, ERROR)
    one, other = (
        after(state, **{name: SAID[name] for name in names}) for names in (order[:count], sorted(order[:count]))
    )
    torch.testing.assert_close((one.outputs, one.predicted), (other.outputs, other.predicted), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("target", ["label", "amount"])
def test_an_expert_who_answers_at_random_changes_nothing(target):
    chance = {"round": 1 / 2, "colour": 1 / 3, "marks": 1 / 2, "grade": 1 / 4, "weight": 0.0}
    case = toy_model(target)[0].open(toy_frame(1).iloc[0], reliability=chance)
    start = case.prediction
    for name in ("round", "colour", "marks", "grade"):
        end = case.answer(name, SAID[name])
    assert end.probabilities == pytest.approx(start.probabilities, abs=0.01)
    assert end.label == (start.label if target == "label" else pytest.approx(start.label, abs=0.02))


def test_under_the_papers_rule_information_about_a_number_is_the_variance_removed():
    schema = Schema(concepts=MIXED.concepts[:3], target=MIXED.concepts[4])
    network, _, batch = untrained(schema, cases=1, model="cbm")
    state = encoded_of(batch).opened(blank_fitted(network.eval().requires_grad_(False)).plain())[0]
    p, w = state.predicted[0].numpy(), network.head.first.weight.flatten().numpy()
    ticks = w**2 * p * (1 - p)
    expected = [ticks[0], p[1:4] @ w[1:4] ** 2 - (p[1:4] @ w[1:4]) ** 2, ticks[4:].sum()]
    np.testing.assert_allclose(Information(state.belief.outcomes)(state)[0], expected, rtol=1e-3)


def test_only_settled_outcomes_are_counted():
    outcomes = blank_fitted(untrained(MIXED)[0]).outcomes
    rows = [("yes", "red", {"stripes": True}, "2", 10.1), ("yes", ["red", "blue"], [], ["1", "2"], -50)]
    labels = Answers.of([[s for c, v in zip(MIXED.concepts, row, strict=True) for s in c.encode(v)] for row in rows])
    settled = [list(pair) for pair in product([0], (1, 4, 8, 10, 17))] + [[1, 1], [1, 5], [1, 7], [1, 13]]
    assert outcomes.certain(labels).nonzero().tolist() == settled


def test_information_keeps_its_digits_in_a_sure_case():
    candidates = Outcomes(
        Schema(
            concepts=(Concept(name="a", kind="binary", values=("no", "yes")),),
            target=Concept(name="y", kind="binary", values=("no", "yes")),
        )
    ).candidates
    classes, said = np.array([1 - 1e-9, 1e-9]), np.array([[0.3, 0.7], [0.9, 0.1]])
    exact = classes @ (said * np.log(said / (classes @ said))).sum(1)
    found = mutual_information(candidates, *(torch.tensor(own[None]).float() for own in (classes, said)), None)
    assert float(found) == pytest.approx(exact, rel=1e-3, abs=0)


def test_trees_find_a_step_and_blanks_without_keeping_a_cases_value():
    inputs = torch.randn(2000, 3, generator=torch.Generator().manual_seed(0))
    inputs[::7, 2] = torch.nan
    target = ((inputs[:, 1] > 0.4) | inputs[:, 2].isnan()).long()
    trees, _ = fit_trees(inputs[:1000], target[:1000], torch.ones(1000), torch.tensor([1, 2]), 2, rounds=20)
    assert (trees(inputs[1000:]).argmax(1) == target[1000:]).float().mean() > 0.99
    assert not torch.isin(trees.thresholds, inputs).any()
