"""A DICOM image as the standard displays it (PS3.3, C.11): rescaled, windowed, and inverted for MONOCHROME1."""

import io
import warnings
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from coachable._utils import limits
from coachable.errors import import_extra

_FIRST_TAGS = tuple(bytes([8, 0, element, 0]) for element in (0x00, 0x05, 0x08, 0x12, 0x16))
"""How a data set starts that older software saved without the preamble and header."""
_IMAGE_GROUP = 0x0028
_RGB_ONCE_DECODED = ("RGB", "YBR_FULL", "YBR_FULL_422", "YBR_ICT", "YBR_RCT")


def is_dicom(data: bytes) -> bool:
    return data[128:132] == b"DICM" or data.startswith(_FIRST_TAGS)


class Scan(NamedTuple):
    shown: NDArray[Any]
    """Sixteen bits from black to white, or colour in 8 bits."""
    values: NDArray[Any] | None
    """The rescaled values of a deep grey image without a window, with the brightest highest."""
    aspect: float
    """A pixel's height over its width."""


def read_scan(data: bytes) -> Scan:
    pydicom = import_extra("pydicom", "dicom")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # About tags that are not read, and a sigmoid's tails.
        scan = pydicom.dcmread(io.BytesIO(data), force=True)
        _drop_empty_tags(scan)
        if "PixelData" not in scan:
            raise ValueError("it holds no picture")
        if (frames := int(scan.get("NumberOfFrames") or 1)) > 1:
            raise ValueError(f"it holds {frames} frames. Save the one that was rated")
        limits.PIXELS.check(scan.Rows * scan.Columns, "it")
        if "TransferSyntaxUID" not in scan.file_meta:  # Without a header, nothing is compressed.
            is_little_endian, uid = scan.original_encoding[1], pydicom.uid
            scan.file_meta.TransferSyntaxUID = (
                uid.ImplicitVRLittleEndian if is_little_endian else uid.ExplicitVRBigEndian
            )
        stored, kind = scan.pixel_array, scan.PhotometricInterpretation
        if stored.size > scan.Rows * scan.Columns * scan.SamplesPerPixel:
            raise ValueError("it holds more frames than it declares. Save the one that was rated")
        _lift_frame_tags(scan)
        if kind.startswith("MONOCHROME"):
            return _grey(stored, scan, pydicom.pixels)
        if kind == "PALETTE COLOR":
            colours = pydicom.pixels.apply_color_lut(stored, scan)
            # Some palettes pad 8-bit entries to 16 bits, so the type does not tell their depth.
            return Scan((colours >> 8 if colours.max() > 255 else colours).astype(np.uint8), None, _aspect(scan))
        if kind not in _RGB_ONCE_DECODED:
            raise ValueError(f"its colours are {kind}, which pydicom does not convert. Save it as RGB")
        return Scan((stored >> max(scan.BitsStored - 8, 0)).astype(np.uint8), None, _aspect(scan))


def _drop_empty_tags(scan: Any) -> None:
    """The standard allows empty tags, but pydicom assumes that a tag which is present has a value."""
    for tag in [tag for tag in scan.keys() if tag.group == _IMAGE_GROUP]:  # noqa: SIM118  (Iterating parses every tag.)
        with suppress(ValueError):
            if scan[tag].is_empty:
                del scan[tag]


def _aspect(scan: Any) -> float:
    for name in ("PixelAspectRatio", "PixelSpacing", "ImagerPixelSpacing"):
        with suppress(TypeError, ValueError, ZeroDivisionError):
            height, width = map(float, scan.get(name))
            if 0.1 <= height / width <= 10:
                return float(height / width)
    return 1.0


def _lift_frame_tags(scan: Any) -> None:
    """An enhanced image keeps its rescaling and window in groups, where pydicom does not look."""
    for groups in ("SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence"):
        for group in scan.get(groups) or ():
            for name in ("PixelValueTransformationSequence", "FrameVOILUTSequence", "PixelMeasuresSequence"):
                if items := group.get(name):
                    scan.update({element.tag: element for element in items[0] if not element.is_empty})


def _grey(stored: NDArray[Any], scan: Any, steps: Any) -> Scan:
    """Without a window, black to white is all that the stored bits can hold."""
    inverted = scan.PhotometricInterpretation == "MONOCHROME1" or scan.get("PresentationLUTShape") == "INVERSE"
    raw = None
    values = steps.apply_modality_lut(stored.astype(np.int64), scan)  # A table's index is computed in this type.
    if scan.get("VOILUTSequence"):
        descriptor = scan.VOILUTSequence[0].LUTDescriptor
        black, white = 0, 2 ** descriptor[2] - 1
        descriptor[2] = 16  # pydicom holds the index in the entries' type, where 8 bits would wrap round.
        shown = steps.apply_voi_lut(np.rint(values).astype(np.int64), scan)
    elif scan.get("WindowCenter") is not None and scan.get("WindowWidth") is not None:
        shown = steps.apply_voi_lut(values, scan)
        black, white = steps.apply_voi_lut(np.array([-1e30, 1e30]), scan)
    else:
        lowest = -(2 ** (scan.BitsStored - 1)) if scan.PixelRepresentation else 0
        possible = steps.apply_modality_lut(np.array([lowest, lowest + 2**scan.BitsStored - 1]), scan)
        shown, black, white = values, possible.min(), possible.max()
        if scan.BitsStored > 8:
            raw = float(black) + float(white) - values if inverted else values
            raw = raw.astype(np.int64 if (raw % 1 == 0).all() else np.float32)
    brightness = np.clip((shown.astype(np.float64) - black) / (float(white) - float(black)), 0, 1)
    return Scan(np.rint(65535 * (1 - brightness if inverted else brightness)).astype(np.uint16), raw, _aspect(scan))
