"""The tasks, on small generated folders in their publishers' layouts."""

import gzip
import hashlib
import re
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import coachable
from coachable import InputError, Settings
from coachable.data.labels import concept_slots
from coachable.tasks import celeba, cub, mnist, mnist_score, oai
from tests.builders import QUICK


def cells(cases, column):
    return cases.table.text(column).cells()


def trains_with_its_preset(data, model="intcem"):
    """On a small network, but with the paper's optimiser, weights and augmentation."""
    small = {"backbone": "small-cnn", "image_size": 8, "frozen_layers": ()}
    trained = coachable.train(data, Settings(**QUICK | small, model=model))
    assert trained.settings.optimizer == data.preset["optimizer"] != "adamw"
    return trained


@pytest.fixture
def mnist_folder(tmp_path, monkeypatch):
    """Each image shows its digit in one pixel, and its own number in another."""
    monkeypatch.setattr(mnist, "SIZES", {"train": 200, "val": 60, "test": 400})
    for part in ("train", "t10k"):
        digits, images = np.arange(250, dtype=np.uint8) % 10, np.zeros((250, 4, 4), dtype=np.uint8)
        images[:, 0, 0], images[:, 0, 1] = digits, np.arange(250)
        for name, array in ((f"{part}-images-idx3-ubyte", images), (f"{part}-labels-idx1-ubyte", digits)):
            header = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
            (tmp_path / f"{name}.gz").write_bytes(gzip.compress(header + array.tobytes()))
    return tmp_path


def test_mnist_add(mnist_folder, tmp_path):
    data, incomplete = (coachable.read_task(name, mnist_folder) for name in ("mnist-add", "mnist-add-incomplete"))
    assert (data.schema.slots, incomplete.schema.slots, len(incomplete.schema.concepts)) == (72, 54, 8)
    pixels = {name: (255 * c.inputs.fetch(c.inputs.keys)).round().astype(int) for name, c in data.splits.items()}
    digits = pixels["test"][:, :, 0, 0]
    assert digits.max(0).tolist() == [2] * 4 + [4] * 4 + [9] * 4
    assert cells(data.test, "digit_9") == cells(incomplete.test, "digit_9") == list(map(str, digits[:, 8]))
    assert cells(data.test, "sum_at_least_30") == ["yes" if total >= 30 else "no" for total in digits.sum(1)]
    assert not set(pixels["train"][:, :, 0, 1].flat) & set(pixels["val"][:, :, 0, 1].flat)
    trains_with_its_preset(data).save(tmp_path / "model")
    evaluation = coachable.evaluate(coachable.load(tmp_path / "model"), policies=["ucp"])
    assert (evaluation.metric, evaluation.cases) == ("auc", 400)


@pytest.mark.parametrize("task", ["mnist-add", "mnist-add-incomplete"])
def test_mnist_add_names_the_recipe_that_takes_minutes(cli, mnist_folder, monkeypatch, task):
    def stop(data, settings, **_):
        raise InputError(f"{settings.resolved(data.preset).epochs} epochs")

    monkeypatch.setattr("coachable.training.train.train", stop)
    monkeypatch.chdir(Path(__file__).parents[2])
    command = ("train", task, "--data", mnist_folder, "--out", mnist_folder / "model")
    said = cli(*command).err
    assert "take hours" in said and "300 epochs" in said
    said = cli(*command, "--config", re.search(r"--config\s+(\S+)", said)[1]).err
    assert "take hours" not in said and re.search(r"\b\d\d? epochs", said)


def test_mnist_score(mnist_folder, monkeypatch):
    monkeypatch.setattr(mnist_score, "SIZES", {"train": 100, "val": 40, "test": 2000})
    data, incomplete = (coachable.read_task(name, mnist_folder) for name in ("mnist-score", "mnist-score-incomplete"))
    assert [concept.kind for concept in data.schema.concepts] == ["ordinal"] * 10 and data.schema.target.is_numeric
    assert [concept.name for concept in incomplete.schema.concepts] == [f"grade_{n}" for n in (1, 2, 3, 6, 7, 8)]
    assert (data.test.digests == incomplete.test.digests).all()
    grades = np.array([cells(data.test, f"grade_{n}") for n in range(1, 11)], dtype=float).T
    assert np.std(np.array(cells(incomplete.test, "score"), dtype=float) - grades.sum(1)) == pytest.approx(1, abs=0.05)
    trains_with_its_preset(incomplete, "latent-cbm")

    monkeypatch.setattr(mnist_score, "_PIXEL_NOISE", 0)
    clean = coachable.read_task("mnist-score", mnist_folder).test
    corners = 255 * clean.inputs.fetch(clean.inputs.keys)[:, 0, ::8, ::8]
    assert corners.reshape(-1, 10) == pytest.approx(grades, abs=1e-3)


@pytest.fixture
def local_mirror(mnist_folder, monkeypatch):
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=mnist_folder)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setattr(mnist, "MIRROR", f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield
        server.shutdown()


def test_mnist_downloads_are_checked_after_unzipping(mnist_folder, local_mirror, monkeypatch):
    monkeypatch.setenv("COACHABLE_CACHE", str(mnist_folder / "cache"))
    with pytest.raises(InputError, match="wrong checksum"):
        coachable.read_task("mnist-add")
    assert not list(mnist_folder.glob("cache/*"))
    unzipped = {name: gzip.decompress((mnist_folder / f"{name}.gz").read_bytes()) for name in mnist.MD5}
    monkeypatch.setattr(mnist, "MD5", {name: hashlib.md5(content).hexdigest() for name, content in unzipped.items()})
    assert len(coachable.read_task("mnist-add").test) == 400
    for zipped in mnist_folder.glob("*.gz"):
        zipped.unlink()
    assert len(coachable.read_task("mnist-add").test) == 400
    (mnist_folder / "cache/mnist/t10k-labels-idx1-ubyte").write_bytes(b"damaged")
    with pytest.raises(InputError, match="Could not download.*404.*--data"):
        coachable.read_task("mnist-add")


def test_a_cut_mnist_file_is_named(mnist_folder):
    path = mnist_folder / "t10k-images-idx3-ubyte.gz"
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(InputError, match="t10k-images-idx3-ubyte.gz is damaged"):
        coachable.read_task("mnist-add", mnist_folder)


def test_cub(tmp_path):
    folder = tmp_path / "CUB_200_2011"
    (folder / "attributes").mkdir(parents=True)
    (folder / "images").mkdir()
    group_of = {attribute: group for group, members in enumerate(cub.ATTRIBUTES) for attribute in members}
    birds = [(i + 1, f"{i}.jpg", i % 2 + 1, int(i < 20)) for i in range(30)]

    def vote(species, is_train, attribute):
        if attribute == 2:  # Nobody could see it, which leaves no vote.
            return "0 1 2.5"
        return f"{int((attribute % 2 == species % 2) == is_train)} 4 0  3.1"  # Test images vote the other way.

    listings = {
        "../attributes.txt": [(a + 1, f"has_part{group_of.get(a, 'x')}::value_{a}") for a in range(312)],
        "classes.txt": [(1, "001.Auk"), (2, "002.Wren")],
        "images.txt": [(i, name) for i, name, _, _ in birds],
        "image_class_labels.txt": [(i, species) for i, _, species, _ in birds],
        "train_test_split.txt": [(i, is_train) for i, _, _, is_train in birds],
        "attributes/image_attribute_labels.txt": [(i, a, vote(s, t, a)) for i, _, s, t in birds for a in range(1, 313)],
    }
    for name, rows in listings.items():
        (folder / name).write_text("".join(" ".join(map(str, row)) + "\n" for row in rows))
    for _, name, _, _ in birds:
        Image.new("RGB", (9, 12)).save(folder / "images" / name)

    data, incomplete = coachable.read_task("cub", tmp_path), coachable.read_task("cub-incomplete", folder)
    assert [(len(d.schema.concepts), d.schema.slots) for d in (data, incomplete)] == [(28, 112), (7, 22)]
    assert [len(cases) for cases in data.splits.values()] == [16, 4, 10]
    assert cells(data.test, "species")[:2] == ["001.Auk", "002.Wren"]
    # The first group's attribute ids are 2, 5, 7 and 8.
    assert concept_slots(data.test.table, data.schema)[:2, :4].tolist() == [[1, 1, 1, 0], [1, 0, 0, 1]]
    trains_with_its_preset(incomplete)
    (folder / "attributes/image_attribute_labels.txt").unlink()
    with pytest.raises(InputError, match="needs .*image_attribute_labels.txt. Get CUB"):
        coachable.read_task("cub", folder)


def test_celeba(tmp_path):
    names = sorted([*celeba.CONCEPTS, *celeba.HIDDEN, "Bald"])
    signs = pd.DataFrame(np.random.default_rng(0).choice([-1, 1], (600, 9)), columns=names)
    signs.index = [f"{row + 1:06}.jpg" for row in range(600)]
    (tmp_path / "Anno").mkdir()
    (tmp_path / "img_align_celeba").mkdir()
    rows = (f"{name} " + " ".join(f"{sign:2}" for sign in row) for name, row in signs.iterrows())
    (tmp_path / "Anno/list_attr_celeba.txt").write_text("\r\n".join(["600", " ".join(names) + " ", *rows]))

    data = coachable.read_task("celeba", tmp_path)
    assert [len(cases) for cases in data.splits.values()] == [35, 5, 10]
    assert data.schema.names == celeba.CONCEPTS
    for name, label, male in zip(data.test.ids, cells(data.test, "attributes"), cells(data.test, "Male"), strict=True):
        bits = "".join("1" if signs.loc[name, a] == 1 else "0" for a in celeba.CONCEPTS + celeba.HIDDEN)
        assert (int(label), male) == (int(bits, 2), bits[2])
    for name in (name for cases in data.splits.values() for name in cases.ids):
        Image.new("RGB", (9, 11)).save(tmp_path / "img_align_celeba" / name)
    trains_with_its_preset(data)


def test_oai(tmp_path):
    for split in ("train", "val", "test"):
        (tmp_path / split).mkdir()
        grades = pd.DataFrame({name: [0, 1.2, 2, 3, np.nan, 1] for name in oai.GRADES})
        grades.assign(xrkl=[0, np.nan, 1, 4, 2, 3], side=1).to_csv(tmp_path / split / "non_image_data.csv")
        for row in range(6):
            np.savez(tmp_path / split / f"image_{row}.npz", np.full((1, 8, 8), row))
    assert [len(coachable.read_task(name, tmp_path).schema.concepts) for name in oai.SUBSETS] == [10, 6, 6, 6, 6, 6]
    data = coachable.read_task("oai-no-tibia", tmp_path)
    assert not any(name[-2] == "t" for name in data.schema.names)
    assert [float(grade) for grade in cells(data.test, "kl_grade")] == [0, 0, 3, 1, 2]
    assert data.test.inputs.fetch(data.test.inputs.keys)[:, 2, 0, 0].tolist() == [0, 2, 3, 4, 5]
    model = trains_with_its_preset(data, "latent-cbm-sequential")
    levels = np.array([0, 2, 3, np.nan, 1])
    standardised = (levels - np.nanmean(levels)) / np.nanstd(levels, ddof=1)
    np.testing.assert_allclose(concept_slots(data.test.table, model.schema)[:, 0], standardised, rtol=1e-6)
