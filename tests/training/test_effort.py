"""The efforts `quick` and `best`, and feeding a backbone."""

import logging
import threading
from collections import Counter

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import coachable
from coachable import InputError, Settings
from coachable._utils.threads import in_threads
from coachable.features.encoder import make_encoder
from coachable.inputs import images
from coachable.training.effort import candidates, race, trials
from coachable.training.effort.candidates import Candidate, best_candidates, quick_candidates
from coachable.training.effort.trials import Trial
from coachable.training.losses import Batch
from coachable.training.objectives import InterventionAware, draw
from tests.builders import MIXED, QUICK, toy_data, untrained, write_pictures

pytestmark = pytest.mark.brief_fitting

TINY = "test_resnet.r160_in1k"


@pytest.fixture(autouse=True)
def _offline(monkeypatch, tmp_path, untrained_timm):
    monkeypatch.setattr(images.Images, "default_backbone", TINY)
    monkeypatch.setattr(candidates, "find_spec", lambda _: None)
    monkeypatch.setenv("COACHABLE_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def data(tmp_path):
    return coachable.read_table(write_pictures(tmp_path, rows=80), input="image", images="images", target="label")


def scripted(monkeypatch, loss_of):
    """Trials give these losses, with a little noise. Returns the list of (candidate, cases) that get tried."""
    tried = []

    def trial(candidate, sample, _):
        tried.append((candidate, len(sample.train)))
        noise = np.random.default_rng(len(tried)).normal(0, 0.05, 200)
        return Trial(candidate, torch.tensor(loss_of(candidate) + noise - noise.mean()), 1.0)

    monkeypatch.setattr(race, "trial", trial)
    return tried


@pytest.mark.parametrize(("loss_when_enlarged", "size"), [(0.299, 64), (0.2, 160)])
def test_quick_enlarges_small_pictures_only_if_that_is_clearly_better(data, monkeypatch, loss_when_enlarged, size):
    scripted(monkeypatch, lambda candidate: 0.3 if candidate.image_size == 64 else loss_when_enlarged)
    assert coachable.train(data, Settings(**QUICK)).encoder.preprocessing.size == size


def test_what_the_user_has_set_is_not_tried_otherwise(data):
    assert quick_candidates(data, Settings(image_size=96)) == []
    assert {own.image_size for own in best_candidates(data, Settings(image_size=96), True)} == {96}
    assert {own.finetune for own in best_candidates(data, Settings(finetune=False), True)} == {False}
    assert {own.epochs for own in best_candidates(data, Settings(finetune=True, epochs=7), True)} == {7}


def test_losers_drop_out_early_and_the_close_ones_meet_a_larger_sample(monkeypatch):
    monkeypatch.setattr(race, "_FIRST_SAMPLE", 20)
    losses = {"poor": 0.5, "good": 0.202, "as good": 0.2, "hopeless": 0.9, "promising": 0.3}
    field = [Candidate(name, finetune=name in ("hopeless", "promising")) for name in losses]
    tried = scripted(monkeypatch, lambda candidate: losses[candidate.backbone])
    finalists, record = race.race(field, toy_data(), Settings())
    assert [own.backbone for own, cases in tried if cases == 60] == ["good", "as good", "promising"]
    assert [own.backbone for own in finalists] == ["as good", "promising"]
    assert len(record) == len(tried) == 8


def test_best_says_what_it_tried_resumes_and_repeats(data, tmp_path, monkeypatch, caplog):
    caplog.set_level(logging.INFO, "coachable")
    settings, run, runs = Settings(**QUICK, effort="best"), trials._run, Counter()
    monkeypatch.setattr(trials, "_run", lambda candidate, *rest: runs.update([candidate]) or run(candidate, *rest))
    first = coachable.train(data, settings)
    assert f"fine-tuned {TINY} at 64 px" in caplog.text
    assert "Expect about" in caplog.text
    assert {own.candidate for own in first.fitted.choices.tried} == set(map(str, runs))

    resumed = coachable.train(data, settings)
    assert {count for candidate, count in runs.items() if candidate.finetune} == {1}
    monkeypatch.setenv("COACHABLE_CACHE", str(tmp_path / "another"))
    afresh = coachable.train(data, settings)
    assert first.settings == resumed.settings == afresh.settings
    assert first.predict(data.test) == afresh.predict(data.test)


def test_best_without_a_pretrained_backbone_says_so(caplog):
    coachable.train(toy_data(), Settings(**QUICK, effort="best"))
    assert "has nothing to try" in caplog.text


@pytest.mark.parametrize("overlapped", [False, True])
def test_threads_keep_the_order_and_run_only_a_little_ahead(overlapped):
    begun = []
    for position, result in enumerate(in_threads(lambda n: begun.append(n) or n, range(23), 2, overlapped)):
        assert result == position
        assert len(begun) <= position + 4
    assert position == 22


def test_two_workers_decode_at_once_and_give_the_same_features(data, monkeypatch):
    monkeypatch.setattr(images.Images, "batching", lambda self, rows, shape: (np.arange(len(rows)), 1))
    inputs, found = data.train.inputs.take(np.arange(6)), []
    encoders = [make_encoder(inputs, Settings(workers=n), torch.nn.Flatten(), torch.device("cpu")) for n in (0, 2)]
    found.append(encoders[0].features(inputs, cache=False))
    together, read = threading.Barrier(2, timeout=30), images.read_picture
    monkeypatch.setattr(images, "read_picture", lambda source: (together.wait(), read(source))[1])
    np.testing.assert_array_equal(encoders[1].features(inputs, cache=False), found[0])


def test_a_cached_picture_is_not_decoded_again_and_bad_ones_are_all_named(data, tmp_path, monkeypatch):
    settings, decoded = Settings(**QUICK, image_size=32), []
    coachable.train(data, settings)
    monkeypatch.setattr(images, "decode", lambda source, **_: decoded.append(source))
    coachable.train(data, settings)
    assert decoded == list(data.test.inputs.sources)
    monkeypatch.undo()
    bad = [data.train.inputs.sources[3], data.val.inputs.sources[1]]
    for path in bad:
        path.write_bytes(path.read_bytes()[:60])
    with pytest.raises(InputError, match=f"(?s){bad[0].name}.*{bad[1].name}"):
        coachable.train(data, Settings(**QUICK, backbone="none"))


def test_extraction_follows_the_precision_also_once_the_model_is_stored(data, tmp_path):
    full, half = (
        coachable.train(data, Settings(**QUICK, image_size=32, precision=name)) for name in ("32-true", "bf16-mixed")
    )
    half.save(tmp_path / "model")
    features = [m.encoder.features(data.test.inputs) for m in (full, half, coachable.load(tmp_path / "model"))]
    assert 0 < np.abs(features[0] - features[1]).max() < 0.1 * np.abs(features[0]).max()
    np.testing.assert_array_equal(features[1], features[2])


class Recorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        self.calls.append((operation, [own.shape for own in arguments if isinstance(own, torch.Tensor)]))
        return operation(*arguments, **options or {})


def test_a_step_reads_no_value_and_is_the_same_program_for_each_horizon():
    """Tensors on the meta device have no values, so reading one, or a shape that depends on one, fails."""
    network, losses, batch = untrained(MIXED)
    batch, programs = Batch(*(tensor.to("meta") for tensor in batch)), {}
    network.to("meta"), losses.to("meta")
    for step in range(400, 412):
        network.zero_grad()
        with Recorder() as recorder:
            InterventionAware(losses)(network, batch.inputs, batch, step).backward()
        horizon = len(draw(losses.settings, step, (1, 5), "meta").gumbel)
        assert programs.setdefault(horizon, recorder.calls) == recorder.calls
    assert 1 < len(programs) < 12


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="There is no CUDA device.")
def test_a_cuda_graph_replays_a_step():
    network, losses, batch = untrained(MIXED)
    batch, objective = Batch(*(tensor.cuda() for tensor in batch)), InterventionAware(losses.cuda())
    draws = draw(losses.settings, 400, (len(batch.target), 5), torch.device("cuda"))
    with torch.cuda.stream(warm_up := torch.cuda.Stream()):
        objective.given(network.cuda(), batch.inputs, batch, draws).backward()
    torch.cuda.current_stream().wait_stream(warm_up)
    expected = network.head.first.weight.grad.clone()
    network.zero_grad()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        objective.given(network, batch.inputs, batch, draws).backward()
    graph.replay()
    torch.testing.assert_close(network.head.first.weight.grad, expected, rtol=1e-3, atol=1e-5)
