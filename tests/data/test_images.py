import io

import numpy as np
import pydicom
import pytest
from PIL import Image

import coachable
from coachable import InputError
from coachable.data.images import decode
from coachable.data.paths import Finder
from tests.builders import write_pictures

PICTURE = np.array([[[255, 0, 0], [0, 255, 0], [0, 0, 255]], [[0, 0, 0], [255, 255, 255], [255, 0, 0]]], np.uint8)


def saved(image, format="PNG", **options):
    file = io.BytesIO()
    np.save(file, image) if format == "npy" else image.save(file, format, **options)
    return file.getvalue()


def scan(stored, kind="MONOCHROME2", **tags):
    dataset, file = pydicom.Dataset(), io.BytesIO()
    dataset.SOPClassUID = pydicom.uid.SecondaryCaptureImageStorage
    dataset.set_pixel_data(np.array([stored], dtype=np.uint16), kind, 12)
    dataset.update(tags)
    dataset.save_as(file, enforce_file_format=True)
    return file.getvalue()


def test_every_form_of_a_picture_gives_its_pixels():
    image, turned = Image.fromarray(PICTURE), Image.Exif()
    turned[0x0112] = 6
    hidden = np.dstack([PICTURE, np.full((2, 3), 255, np.uint8)])
    hidden[1, 1] = (9, 9, 9, 0)
    forms = [
        saved(image.convert("P")),
        saved(image.convert("CMYK"), "TIFF"),
        saved(image.rotate(90, expand=True), exif=turned),
        saved(Image.fromarray(hidden)),
        saved(PICTURE, "npy"),
    ]
    for form in forms:
        np.testing.assert_array_equal(decode(form), PICTURE)


@pytest.mark.parametrize("format", ["PNG", "TIFF", "npy"])
def test_sixteen_bits_are_kept(format):
    deep = np.array([[0, 300], [4000, 65535]], dtype=np.uint16)
    np.testing.assert_array_equal(
        decode(saved(deep if format == "npy" else Image.fromarray(deep), format))[..., 0], deep
    )


def test_dicom_is_rescaled_windowed_and_inverted():
    tags = {"RescaleSlope": 2, "RescaleIntercept": -1000, "WindowCenter": [40.5, 900], "WindowWidth": [401, 50]}
    stored, shown = [0, 420, 470, 520, 620, 4095], np.array([0, 0, 0.25, 0.5, 1, 1])
    np.testing.assert_allclose(decode(scan(stored, **tags)).ravel() / 65535, shown, atol=1e-4)
    np.testing.assert_allclose(decode(scan(stored, "MONOCHROME1", **tags)).ravel() / 65535, 1 - shown, atol=1e-4)
    np.testing.assert_allclose(decode(scan(stored)).ravel() / 65535, np.array(stored) / 4095, atol=1e-4)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (saved(np.array([{}]), "npy"), "not a whole array of numbers"),
        (saved(np.zeros((9, 9, 9)), "npy"), "shape"),
        (saved(np.full((2, 2), np.nan), "npy"), "NaN"),
        (saved(Image.new("L", (2, 2)), "TIFF", save_all=True, append_images=[Image.new("L", (2, 2))]), "several pages"),
        (scan([1, 2], NumberOfFrames=2), "2 frames"),
        (b"P5 20000 20000 255 ", "limit of 170,000,000 pixels"),
        (b"P5 13100 13100 255 ", "limit of 170,000,000 pixels"),
    ],
    ids=range(7),
)
def test_what_is_not_one_picture_is_refused(content, message):
    with pytest.raises(InputError, match=message):
        decode(content)


def test_paths_are_found_however_they_are_spelt(tmp_path):
    (folder := tmp_path / "images" / "Cats").mkdir(parents=True)
    for name in ("007.PNG", "two.png", "two.jpg", "../one.png"):
        (folder / name).touch()
    finder = Finder(folder.parent)
    for cell in ("Cats\\007.PNG", "cats/007.png", "cats/007", "cats/7", "./images/cats/007", "C:\\me\\cats\\007.png"):
        assert finder.find_all([cell]) == [folder / "007.PNG"]
    assert finder.find_all(["/data/upload/3/0a1b2c3d-one.png"]) == [folder.parent / "one.png"]
    assert not any(path.exists() for path in finder.find_all(["dogs/one.png", "cats/007.jpg"]))
    for cells, message in ((["cats/two"], "'two.jpg', 'two.png'"), (["/a/one.png", "/b/one.png"], "both come down")):
        with pytest.raises(InputError, match=message):
            finder.find_all(cells)


def test_absent_and_damaged_files_are_listed_together_or_skipped(tmp_path, caplog):
    table = write_pictures(tmp_path)
    (tmp_path / "images/003.png").unlink()
    (tmp_path / "images/005.png").write_text("not a picture")
    with pytest.raises(InputError, match="(?s)row 5.*003.png.*row 7.*005.png.*--skip-unreadable"):
        coachable.read_table(table, input="image", target="label")
    data = coachable.read_table(table, input="image", target="label", skip_unreadable=True)
    assert sum(map(len, data.splits.values())) == 58 and "Left out 2 cases" in caplog.text
