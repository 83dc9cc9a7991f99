"""The efforts `quick` and `best`, and feeding a backbone."""

import logging
import threading
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from sklearn.linear_model import Ridge
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch.utils._python_dispatch import TorchDispatchMode

import coachable
from coachable import InputError, Settings
from coachable._utils.threads import in_threads
from coachable.features import encoder as encoders
from coachable.features.building import make_encoder
from coachable.features.places import places_of
from coachable.inputs import images
from coachable.training import weights
from coachable.training.effort import adapting, pooling, probe
from coachable.training.effort.sizes import sizes_to_try
from coachable.training.losses import Batch
from coachable.training.objectives import InterventionAware, draw
from tests.builders import MIXED, QUICK, toy_data, untrained, write_pictures

TINY, VIT, CPU = "test_resnet.r160_in1k", "test_vit.r160_in1k", torch.device("cpu")


@pytest.fixture(autouse=True)
def _offline(monkeypatch, tmp_path):
    """A backbone has the same random weights whenever it is built, as a pretrained one has."""
    import timm

    def create(name, create=timm.create_model, **options):
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            return create(name, **options | {"pretrained": False})

    monkeypatch.setattr(timm, "create_model", create)
    monkeypatch.setattr(images.Images, "default_backbone", VIT)
    monkeypatch.setenv("COACHABLE_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def data(tmp_path):
    return coachable.read_table(write_pictures(tmp_path, rows=80), input="image", images="images", target="label")


def drawn(folder, paint, rows=200, input="image", **options):
    """Data whose pictures `paint` makes from the class, 0 or 1, and a generator."""
    rng = np.random.default_rng(0)
    for row in range(rows):
        Image.fromarray(paint(row % 2, rng).astype(np.uint8)).save(folder / f"{row}.png")
    frame = pd.DataFrame({"image": [f"{row}.png" for row in range(rows)], "label": ["a", "b"] * (rows // 2)})
    frame = frame.assign(sign=["no", "yes"] * (rows // 2), patient=np.arange(rows) // 4, age=rng.normal(size=rows))
    ignore = {"patient", "age"} - {*input.split(","), options.get("group")}
    return coachable.read_table(
        frame, input=input.split(","), images=folder, target="label", ignore=list(ignore), **options
    )


def small_mark(label, rng):
    """Among 36 grey patches of stripes, one is red or orange."""
    picture = rng.integers(256, size=(6, 96, 1)).repeat(16, 0).repeat(3, 2)
    top, left = 16 * rng.integers(6, size=2)
    picture[top : top + 16, left : left + 16] = (255, 60 * label, 0)
    return picture


def splits_of(data, **fields):
    with weights.untrained(data, Settings(**fields), None) as (_, splits, settings):
        return splits, settings


@pytest.mark.parametrize("seed", [0, 1])
def test_attention_finds_the_one_patch_that_holds_the_label(seed):
    """All else is noise. The patch's first 16 channels mark it, and the others each say a little of the label."""
    generator = torch.Generator().manual_seed(seed)
    tokens, cases = torch.randn(1200, 1, 37, 48, generator=generator), torch.arange(1200)
    marked, target = 1 + torch.randint(36, (1200,), generator=generator), cases % 2
    tokens[cases, 0, marked, :16] += 2
    tokens[cases, 0, marked, 16:] += target[:, None] - 0.5
    learnt = pooling._trained(tokens[:1000], probe.Labels(target[:1000], torch.zeros(1000, 0), 2))
    *by_query, _ = learnt(tokens[1000:]).detach().view(200, -1, 48)[:, :, 16:].sum(2).T
    assert max(roc_auc_score(target[1000:], own) for own in by_query) > 0.95
    assert roc_auc_score(target[1000:], tokens[1000:, 0, 1:, 16:].sum((1, 2))) < 0.85


def test_the_map_shows_where_attention_looks():
    rng = np.random.default_rng(0)
    pictures = images.Images([Image.fromarray(small_mark(0, rng).astype(np.uint8)) for _ in range(5)])
    encoder = make_encoder(pictures, Settings(image_size=96), None, CPU)
    batch = torch.from_numpy(encoder.preprocessing.loader(pictures)(np.arange(5), None))
    marks = (batch[:, 0] - batch[:, 2])[:, ::16, ::16].flatten(1).argmax(1)
    patches = encoder.backbone.tokens(batch)[0, :, 1:].detach()
    encoder = pooling._with_queries(encoder, (patches[:, marks[0]] - patches.mean(1)).unsqueeze(2))
    for row in range(1, 5):
        case = pictures.take(np.array([row]))
        (places,) = places_of(encoder, case, features := encoder.features(case)[0], ("image",))
        hottest = np.unravel_index(np.linalg.norm(places.features - features, axis=1).argmax(), places.shape)
        assert list(hottest) == [place * places.shape[0] // 6 for place in divmod(int(marks[row]), 6)]


def test_the_pooling_learns_nothing_from_the_cases_that_it_calls_unseen(tmp_path, monkeypatch):
    data = drawn(tmp_path, small_mark, rows=80, group="patient")
    splits, _ = splits_of(data, image_size=32)
    seen, patients = splits.seen_by_encoder, np.array(data.train.table.text("patient").cells())
    assert 0.4 < seen.mean() < 0.6 and not set(patients[seen]) & set(patients[~seen])

    met, loader = set(), images.ImagePreprocessing.loader

    def noting(self, inputs):
        return lambda rows, change: met.update(inputs.take(rows).sources) or loader(self, inputs)(rows, change)

    monkeypatch.setattr(pooling, "may_mirror", lambda *_: True)
    monkeypatch.setattr(images.ImagePreprocessing, "loader", noting)
    monkeypatch.setenv("COACHABLE_CACHE", str(tmp_path / "another"))
    adapting.adapted(data, data.schema, Settings(image_size=32), None, CPU)
    sources = np.array(data.train.inputs.sources)
    assert met & set(sources[~seen]) <= {sources[0]} and len(met & set(sources[seen])) > 0.9 * seen.sum()


def test_a_second_run_reads_no_picture_and_has_the_same_features(tmp_path, monkeypatch):
    data = drawn(tmp_path, small_mark, rows=60)
    first, _ = splits_of(data, image_size=32)
    afresh = first.encoder.features(data.train.inputs, cache=False)
    np.testing.assert_allclose(first.encoded_splits[0].features, afresh, atol=5e-3)
    monkeypatch.setattr(encoders.Encoder, "running", lambda *_: pytest.fail("The backbone ran."))
    second, _ = splits_of(data, image_size=32, seed=1)
    np.testing.assert_array_equal(second.encoded_splits[0].features, first.encoded_splits[0].features)


def test_learnt_pooling_gives_the_same_features_in_onnx(tmp_path):
    data = drawn(tmp_path, small_mark, rows=60)
    encoder = make_encoder(data.train.inputs, Settings(image_size=32), None, CPU)
    encoder = replace(pooling._with_queries(encoder, torch.randn(2, 64, 2)), precision="32-true")
    batch = encoder.preprocessing.loader(data.train.inputs)(np.arange(2), None)
    graph = torch.onnx.export(encoder.backbone.eval(), (torch.from_numpy(batch),), dynamo=True, verbose=False)
    (features,) = graph(torch.from_numpy(batch))
    np.testing.assert_allclose(features, encoder.of_batch(batch)[:, : encoder.width], atol=1e-4)


def test_copies_change_only_the_picture_among_several_inputs(tmp_path):
    data = drawn(tmp_path, lambda label, rng: stripes(0, 4, rng), rows=60, input="image,age")
    splits, _ = splits_of(data, image_size=32)
    (rows, features), (picture, age) = splits.copies, splits.encoder.spans
    own = splits.encoded_splits[0].features[rows]
    assert splits.seen_by_encoder[rows].all() and len(rows) == len(data.train) // 2
    assert (features[:, picture] != own[:, picture]).any(1).all() and (features[:, age] == own[:, age]).all()


def test_no_copies_are_used_where_they_change_the_label(tmp_path):
    data = drawn(tmp_path, lambda label, rng: rng.integers(20, size=(32, 32, 3)) + 100 + 3 * label, rows=300)
    assert splits_of(data, image_size=32)[0].copies is None


def stripes(slope, width, rng, side=32):
    y, x = np.mgrid[:side, :side]
    return (((x + slope * y + rng.integers(8)) // width % 2) * 200)[..., None] + rng.integers(50, size=(side, side, 3))


@pytest.mark.parametrize(
    ("paint", "augmentation"),
    [
        (lambda label, rng: stripes(2 * label - 1, 4, rng), "zoom"),
        (lambda label, rng: stripes(rng.choice([-1, 1]), 2 + 4 * label, rng), "crop"),
    ],
)
def test_pictures_are_mirrored_only_where_left_and_right_do_not_matter(tmp_path, paint, augmentation):
    splits, settings = splits_of(drawn(tmp_path, paint), backbone=TINY, image_size=32, finetune=True)
    assert settings.augmentation == augmentation and splits.seen_by_encoder.all()


@pytest.mark.parametrize(("is_fine", "size"), [(True, 32), (False, 16)])
def test_pictures_grow_only_if_the_label_needs_their_detail(tmp_path, monkeypatch, is_fine, size):
    def paint(label, rng):
        return stripes(label, 1, rng) if is_fine else stripes(0, 1, rng) // 2 + np.array([100 * label, 0, 0])

    monkeypatch.setattr(adapting, "sizes_to_try", lambda *_: [16, 32])
    splits, settings = splits_of(drawn(tmp_path, paint), backbone=TINY)
    assert splits.encoder.preprocessing.size == settings.image_size == size


def test_the_sizes_follow_the_pictures_their_number_and_the_user():
    def sizes(side, count, **fields):
        return sizes_to_try(images.Images([Image.new("RGB", (side, side))] * count), Settings(**fields), CPU)

    assert sizes(32, 100) == sizes(1000, 6000) == [128, 192]
    assert sizes(32, 100, effort="best") == [128, 192, 256] == sizes(1000, 6000, effort="best")[:-1]
    assert sizes(1000, 10**6) == [128] and sizes(1000, 100, image_size=96) == [96]
    assert sizes(60, 100, backbone=TINY) == [64, 160] and sizes(200, 100, backbone=TINY) == [None]


@pytest.mark.parametrize("cases", [10, 60])
def test_the_probe_is_scikit_learns_ridge_regression(monkeypatch, cases):
    monkeypatch.setattr(probe, "_PENALTIES", [0.3])
    features, target = np.random.default_rng(0).normal(size=(cases + 5, 20)), np.arange(cases + 5.0) % 3
    labels = probe.Labels.of(target, np.zeros((cases + 5, 0), dtype=np.float32), 1)
    errors = probe.ridge_errors(torch.tensor(features[5:]), labels[5:], torch.tensor(features[:5]), labels[:5])
    theirs = make_pipeline(StandardScaler(), Ridge(0.3 * cases)).fit(features[5:], target[5:]).predict(features[:5])
    np.testing.assert_allclose(errors[:, 0], (theirs - target[:5]) ** 2 / target[5:].var(), rtol=1e-3, atol=1e-6)


@pytest.mark.parametrize("inputs", ["image", "image,age"])
def test_best_keeps_the_better_of_a_frozen_and_a_fine_tuned_model(tmp_path, inputs):
    data = drawn(tmp_path, lambda label, rng: stripes(0, 2 + 4 * label, rng), rows=80, input=inputs)
    model = coachable.train(data, Settings(**QUICK, effort="best", image_size=32))
    frozen, tuned = model.fitted.choices.tried
    assert (frozen.candidate, tuned.candidate) == (f"frozen {VIT}", f"fine-tuned {VIT}")
    assert model.settings.finetune == (tuned.loss < frozen.loss)
    model.save(tmp_path / "model")
    assert coachable.load(tmp_path / "model").predict(data.test) == model.predict(data.test)


def test_best_without_a_pretrained_backbone_says_so(caplog):
    coachable.train(toy_data(), Settings(**QUICK, effort="best"))
    assert "has nothing to try" in caplog.text


def test_only_the_first_run_says_how_long_it_will_take(data, monkeypatch, caplog):
    caplog.set_level(logging.INFO, "coachable")
    monkeypatch.setattr(adapting, "TRIAL_CASES", 10)
    monkeypatch.setattr(adapting, "perf_counter", iter([0, 16 * 60]).__next__)  # A minute for each picture.
    for _ in range(2):
        splits_of(data, backbone=TINY, image_size=32)
    assert caplog.text.count(f"up to about {len(data.train) + len(data.val)} minutes") == 1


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
    both = [make_encoder(inputs, Settings(workers=n), torch.nn.Flatten(), torch.device("cpu")) for n in (0, 2)]
    found.append(both[0].features(inputs, cache=False))
    together, read = threading.Barrier(2, timeout=30), images.read_picture
    monkeypatch.setattr(images, "read_picture", lambda source: (together.wait(), read(source))[1])
    np.testing.assert_array_equal(both[1].features(inputs, cache=False), found[0])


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
        coachable.train(data, Settings(**QUICK, backbone=TINY, image_size=32, precision=name))
        for name in ("32-true", "bf16-mixed")
    )
    half.save(tmp_path / "model")
    features = [m.encoder.features(data.test.inputs) for m in (full, half, coachable.load(tmp_path / "model"))]
    assert 0 < np.abs(features[0] - features[1]).max() < 0.1 * np.abs(features[0]).max()
    np.testing.assert_array_equal(features[1], features[2])


def test_by_default_the_precision_is_the_machines_and_each_has_its_own_cache(data, monkeypatch):
    encoder, features = make_encoder(data.train.inputs, Settings(image_size=32), None, CPU), []
    for has_it in (False, True, False):
        monkeypatch.setattr(encoders, "has_bfloat16", lambda _, has_it=has_it: has_it)
        features.append(encoder.features(data.test.inputs))
    assert 0 < np.abs(features[0] - features[1]).max() < 0.02 * np.abs(features[0]).max()
    np.testing.assert_array_equal(features[0], features[2])
    np.testing.assert_array_equal(features[0], replace(encoder, precision="32-true").features(data.test.inputs))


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
