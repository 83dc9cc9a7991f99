import io
import struct
import warnings
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pydicom
import pytest
from PIL import Image, ImageOps

import coachable
from coachable import InputError
from coachable.inputs.decoding import decode
from coachable.inputs.paths import Finder
from tests.builders import write_pictures

PICTURE = np.array([[[255, 0, 0], [0, 255, 0], [0, 0, 255]], [[0, 0, 0], [255, 255, 255], [255, 0, 0]]], np.uint8)
DEEP = PICTURE.astype("<u2")


def saved(image, format="PNG", **options):
    file = io.BytesIO()
    np.save(file, image) if format == "npy" else image.save(file, format, **options)
    return file.getvalue()


def tiff(pixels, photometric=1, planar=False):
    """Pillow cannot write these kinds."""
    data = (pixels.transpose(2, 0, 1) if planar else pixels).tobytes()
    strips = 3 if planar else 1
    tags = {256: pixels.shape[1], 257: len(pixels), 258: 8 * pixels.itemsize, 262: photometric, 284: 1 + planar}
    tags |= {277: np.atleast_3d(pixels).shape[2], 339: 1 + "uif".index(pixels.dtype.kind)}
    offsets = (273, 3, strips, 8 if planar else 14)
    entries = sorted([offsets, *((tag, 3, 1, value) for tag, value in tags.items())])
    start = struct.pack("<4sI3H", b"II*\0", 14 + len(data), *(14 + i * len(data) // 3 for i in range(3)))
    return start + data + struct.pack("<H" + "HHII" * len(entries) + "I", len(entries), *np.ravel(entries), 0)


def deep_png(pixels):
    header = struct.pack(">II5B", pixels.shape[1], len(pixels), 16, 2, 0, 0, 0)
    rows = zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in pixels))
    chunks = (b"IHDR" + header, b"IDAT" + rows, b"IEND")
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks
    )


def pages(format, *sides):
    first, *others = (Image.new("L", (side, side), 99 * i) for i, side in enumerate(sides))
    return saved(first, format, save_all=True, append_images=others)


def item(**tags):
    dataset = pydicom.Dataset()
    dataset.update(tags)
    return dataset


def lookup_table(entries, first, bits):
    table = pydicom.Dataset()
    table.add_new("LUTDescriptor", "SS", [len(entries), first, bits])
    table.add_new("LUTData", "OW", np.asarray(entries, "<u2").tobytes())
    return [table]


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


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF"])
def test_a_picture_is_turned_once(format, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    content = saved(Image.fromarray(PICTURE), format, exif=exif)
    expected = ImageOps.exif_transpose(Image.open(io.BytesIO(content)))
    np.testing.assert_array_equal(decode(decode(content)), expected)


def test_decoding_in_threads_leaves_the_filters_of_warnings_alone():
    content = scan([1, 2])
    decode(content)
    before = list(warnings.filters)
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(decode, [content] * 200))
    assert warnings.filters == before


def test_a_flaw_in_other_exif_tags_does_no_harm():
    turned, resolution_as_text = struct.pack("<HHII", 274, 3, 1, 6), struct.pack("<HHI4s", 282, 2, 3, b"72")
    exif = b"Exif\0\0II*\0\x08\0\0\0\x02\0" + turned + resolution_as_text + bytes(4)
    assert decode(saved(Image.new("L", (2, 1)), "JPEG", exif=exif)).size == (1, 2)
    assert decode(saved(Image.new("L", (2, 1)), exif=b"Exif\0\0no TIFF header")).size == (2, 1)


@pytest.mark.parametrize(
    ("numbers", "photometric", "expected"),
    [
        (np.array([-128, -1, 0, 127], "i1"), 1, [-128, -1, 0, 127]),
        (np.array([-300, 300], "<i2"), 1, [-300, 300]),
        (np.array([1, 2**32 - 1], "<u4"), 1, [1, 2**32 - 1]),
        (np.array([0, 65000], "<u2"), 0, [65535, 535]),
        (np.array([0, 2.5], "<f4"), 0, [0, -2.5]),
    ],
)
def test_a_tiff_keeps_its_sign_and_polarity(numbers, photometric, expected):
    assert decode(tiff(numbers[None], photometric)).ravel().tolist() == expected


def test_previews_are_passed_over_and_full_deep_colour_gives_its_top_bits():
    for content in (pages("TIFF", 4, 2, 1), pages("MPO", 4, 4)):
        np.testing.assert_array_equal(decode(content), np.zeros((4, 4, 3)))
    for content in (deep_png(DEEP * 257), tiff(DEEP * 257, 2), tiff(PICTURE, 2, planar=True)):
        np.testing.assert_array_equal(decode(content), PICTURE)


def test_dicom_lookup_tables_are_indexed_without_overflow():
    window = lookup_table(np.arange(4096) // 16, 0, 8)
    assert (decode(scan([0, 256, 4095], VOILUTSequence=window)).ravel() / 257).tolist() == [0, 16, 255]
    signed = {"PixelRepresentation": 1, "BitsStored": 16, "HighBit": 15, "PixelData": struct.pack("<2h", 0, 20000)}
    rescaling = lookup_table(np.arange(30000), -20000, 16)
    assert decode(scan([0, 0], ModalityLUTSequence=rescaling, **signed)).ravel().tolist() == [43691, 65535]


@pytest.mark.parametrize(("bits", "scale"), [(8, 1), (16, 257)])
def test_a_dicom_palette_may_pad_its_entries(bits, scale):
    tags = {}
    for name, entries in {"Red": [255, 0], "Green": [0, 128], "Blue": [0, 9]}.items():
        tags[f"{name}PaletteColorLookupTableDescriptor"] = [2, 0, bits]
        tags[f"{name}PaletteColorLookupTableData"] = (np.array(entries, "<u2") * scale).tobytes()
    np.testing.assert_array_equal(decode(scan([0, 1], "PALETTE COLOR", **tags)), [[[255, 0, 0], [0, 128, 9]]])


def test_an_enhanced_or_headerless_dicom_file_gives_the_same_picture():
    rescaling, window = {"RescaleSlope": 2, "RescaleIntercept": -1000}, {"WindowCenter": 40, "WindowWidth": 400}
    stored = [0, 470, 520, 4095]
    plain = scan(stored, **rescaling, **window)
    enhanced = scan(
        stored,
        SharedFunctionalGroupsSequence=[item(PixelValueTransformationSequence=[item(**rescaling)])],
        PerFrameFunctionalGroupsSequence=[item(FrameVOILUTSequence=[item(**window)])],
    )
    for content in (enhanced, plain[plain.index(b"\x08\0\x16\0") :]):
        np.testing.assert_array_equal(decode(content), decode(plain))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (saved(np.array([{}]), "npy"), "not a whole array of numbers"),
        (saved(np.zeros((9, 9, 9)), "npy"), "shape"),
        (saved(np.full((2, 2), np.nan), "npy"), "NaN"),
        *((pages(format, 2, 2), "several pages or frames") for format in ("TIFF", "GIF", "PNG", "WEBP", "AVIF")),
        (pages("TIFF", 2, 4), "several pages"),
        (pages("TIFF", 4, 2, 4), "several pages"),
        (deep_png(DEEP * 16), "16-bit colour"),
        (tiff(DEEP * 16, 2), "16-bit colour"),
        (tiff(DEEP * 257, 2, planar=True), "16-bit colour"),
        (tiff(np.zeros((2, 2))), "kind of TIFF"),
        (scan([1, 2], PixelData=bytes(12)), "more frames than it declares"),
        (scan([[1, 2, 3]], "RGB", PhotometricInterpretation="HSV"), "colours are HSV"),
        (scan([1, 2], NumberOfFrames=2), "2 frames"),
        (b"P5 20000 20000 255 ", "limit of 170,000,000 pixels"),
        (b"P5 13100 13100 255 ", "limit of 170,000,000 pixels"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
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
