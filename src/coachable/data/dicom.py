"""A DICOM image as the standard displays it (PS3.3, C.11): rescaled, windowed, and inverted for MONOCHROME1."""

import io
import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray

from coachable.data import limits
from coachable.errors import import_extra


def is_dicom(data: bytes) -> bool:
    return data[128:132] == b"DICM"


def dicom_pixels(data: bytes) -> NDArray[Any]:
    """Sixteen bits from black to white, or colour in 8 bits."""
    pydicom = import_extra("pydicom", "dicom")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # About tags that are not read, and a sigmoid's tails.
        scan = pydicom.dcmread(io.BytesIO(data))
        if "PixelData" not in scan:
            raise ValueError("it holds no picture")
        if (frames := int(scan.get("NumberOfFrames") or 1)) > 1:
            raise ValueError(f"it holds {frames} frames. Save the one that was rated")
        limits.PIXELS.check(scan.Rows * scan.Columns, "it")
        stored, kind = scan.pixel_array, scan.PhotometricInterpretation
        if kind.startswith("MONOCHROME"):
            brightness = _brightness(stored, scan, pydicom.pixels)
            inverted = kind == "MONOCHROME1" or scan.get("PresentationLUTShape") == "INVERSE"
            return np.asarray(np.rint(65535 * (1 - brightness if inverted else brightness)), dtype=np.uint16)
        if kind == "PALETTE COLOR":
            colours = pydicom.pixels.apply_color_lut(stored, scan)
            return np.asarray(colours >> (8 * colours.itemsize - 8), dtype=np.uint8)
        return np.asarray(stored >> max(scan.BitsStored - 8, 0), dtype=np.uint8)


def _brightness(stored: NDArray[Any], scan: Any, steps: Any) -> NDArray[np.float64]:
    """From 0 to 1. Without a window, that is all that the stored bits can hold."""
    values = steps.apply_modality_lut(stored, scan)
    if scan.get("VOILUTSequence"):
        shown = steps.apply_voi_lut(np.rint(values).astype(np.int64), scan)
        black, white = 0, 2 ** scan.VOILUTSequence[0].LUTDescriptor[2] - 1
    elif scan.get("WindowCenter") is not None and scan.get("WindowWidth") is not None:
        shown = steps.apply_voi_lut(values, scan)
        black, white = steps.apply_voi_lut(np.array([-1e30, 1e30]), scan)
    else:
        lowest = -(2 ** (scan.BitsStored - 1)) if scan.PixelRepresentation else 0
        possible = steps.apply_modality_lut(np.array([lowest, lowest + 2**scan.BitsStored - 1]), scan)
        shown, black, white = values, possible.min(), possible.max()
    return np.asarray(np.clip((shown.astype(np.float64) - black) / (float(white) - float(black)), 0, 1))
