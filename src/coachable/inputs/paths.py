"""Finding the image files that a table names, however it spells them."""

import filecmp
import os
import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from urllib.parse import unquote

from coachable._utils.console import log
from coachable._utils.spelling import folded, value_key
from coachable.errors import InputError, listed
from coachable.inputs.decoding import IMAGE_SUFFIXES
from coachable.tables.layout import Layout
from coachable.tables.load import existing
from coachable.tables.table import Table

_ABSOLUTE = re.compile(r"/|[A-Za-z][A-Za-z0-9]*:/")
_UPLOADED = re.compile(r"/data/upload/\d+/[0-9a-f]{8}-(.+)")
_IN_BOTH = (
    "Warning: The images of %s are taken from %s, but other files of the same names lie beside that table. "
    "To take those, leave out --images."
)


def as_posix(cell: str) -> str:
    """A path with forward slashes, and without what Label Studio puts in front of it."""
    path = cell.replace("\\", "/")
    if path.startswith("/data/local-files/?d="):
        return "/" + unquote(path.partition("=")[2])
    return f"/{unquote(uploaded[1])}" if (uploaded := _UPLOADED.fullmatch(path)) else path


def stem_key(name: str) -> str:
    """Equal for `007.PNG`, `007` and the `7` that a spreadsheet makes of it."""
    stem, dot, suffix = name.rpartition(".")
    return value_key(stem if f"{dot}{suffix}".lower() in IMAGE_SUFFIXES else name)


class Finder:
    """An exact name wins. Otherwise letter case is ignored, and the extension may be left out."""

    def __init__(self, folder: Path, searches: bool = False) -> None:
        """If it `searches`, a name that is not where it is written is looked for in all folders below."""
        self.folder, self.searches = folder, searches
        self._listings: dict[Path, dict[str, list[str]]] = {}

    def find_all(self, cells: Sequence[str]) -> list[Path]:
        """A path for each of these distinct cells. Where there is no such file, it is the path as written."""
        found, shortened = [], dict[Path, str]()
        for cell in cells:
            written = as_posix(cell)
            path = self._whole(cell, written)
            if path is None and (path := self._by_ending(written) or self._anywhere(written)):
                other = shortened.setdefault(path, written)
                if folded(other) != folded(written):
                    raise InputError(f"{other!r} and {written!r} both come down to {path}. See --images.")
            found.append(path or self.folder / written)
        return found

    def count(self, cells: Sequence[str]) -> int:
        return sum(bool(self._whole(cell, as_posix(cell)) or self._by_ending(as_posix(cell))) for cell in cells)

    def _whole(self, cell: str, written: str) -> Path | None:
        if os.path.isfile(path := self.folder / cell):  # noqa: PTH113  (A name that is too long is just absent.)
            return path
        if cell != written and os.path.isfile(path := self.folder / written):  # noqa: PTH113
            return path
        return None if _ABSOLUTE.match(written) else self._walk(written.split("/"))

    def _by_ending(self, written: str) -> Path | None:
        """A path from another machine is found by its longest ending, and so is one that starts with the folder."""
        parts = written.split("/")
        if not _ABSOLUTE.match(written):
            parts = [part for part in parts if part != "."] or [""]
            return self._walk(parts[1:]) if folded(parts[0]) == folded(self.folder.name) else None
        return next(filter(None, (self._walk(parts[start:]) for start in range(1, len(parts)))), None)

    def _anywhere(self, written: str) -> Path | None:
        parts = [part for part in written.split("/") if part not in ("", ".")]
        if not self.searches or not parts:
            return None
        parts = parts[-1:] if _ABSOLUTE.match(written) else parts
        starts = {
            folder for holder in self._holders.get(stem_key(parts[-1]), ()) for folder in (holder, *holder.parents)
        }
        starts = {folder for folder in starts if folder.is_relative_to(self.folder)}
        found = sorted({path for folder in starts if (path := self._walk(parts, folder))})
        if len(found) > 1:
            raise InputError(
                f"{written!r} could be any of {listed(map(str, found), 3)}. Write its folder in the table."
            )
        return found[0] if found else None

    @cached_property
    def _holders(self) -> dict[str, list[Path]]:
        """By `stem_key`, the folders that have such a file."""
        holders: dict[str, list[Path]] = {}
        for folder, below, names in os.walk(self.folder):
            below[:] = [name for name in below if not name.startswith((".", "__MACOSX"))]
            for key in set(map(stem_key, names)):
                holders.setdefault(key, []).append(Path(folder))
        return holders

    def _walk(self, parts: Sequence[str], start: Path | None = None) -> Path | None:
        path = start or self.folder
        for part in (part for part in parts if part not in ("", ".")):
            alike = self._listing(path).get(stem_key(part), [])
            same = [name for name in alike if folded(name) == folded(part)]
            extended = [name for name in alike if folded(name.rpartition(".")[0]) == folded(part)]
            lax = [] if part.lower().endswith(IMAGE_SUFFIXES) else extended or alike
            names = [part] if part in alike or part == ".." else same or lax
            if len(names) > 1:
                raise InputError(f"{part!r} could be any of {listed(sorted(names))} in {path}. Write the whole name.")
            if not names:
                return None
            path /= names[0]
        return path if path.is_file() else None

    def _listing(self, folder: Path) -> dict[str, list[str]]:
        if folder not in self._listings:
            self._listings[folder] = {}
            for entry in folder.iterdir() if folder.is_dir() else ():
                self._listings[folder].setdefault(stem_key(entry.name), []).append(entry.name)
        return self._listings[folder]


def image_folder(table: Table, column: str, given: str | None, earlier: Layout | None = None) -> Path:
    """The folder that was given, else whichever likely one holds most of the table's first files.

    The folder of an `earlier` table is a likely one. Among several inputs, each may have a subfolder of its name.
    """
    beside, names = table.path.parent if table.path else Path.cwd(), table.text(column).texts[:20]

    def count(folder: Path) -> int:
        return max(Finder(own).count(names) for own in [folder, *[folder / column] * bool(earlier and earlier.parts)])

    if given is not None:
        folder = existing(beside / given if not Path(given).exists() and (beside / given).exists() else Path(given))
        if table.path and count(folder) and count(beside) and _differ(names, folder, beside):
            log.warning(_IN_BOTH, table.name, folder)
        return folder
    known = [beside / Path(earlier.images).name, Path(earlier.images)] if earlier and earlier.images else []
    counts = {folder.resolve(): count(folder) for folder in [beside, *known, beside / "images", Path.cwd()]}
    if earlier and earlier.searches_images and not any(counts.values()):
        return known[-1]
    folder = max(counts, key=counts.__getitem__)
    if table.path and folder in known[1:] and not folder.is_relative_to(beside.resolve()):
        log.info("Took the images of %s from %s, as in training. For others, give --images.", table.name, folder)
    return folder


def _differ(names: Sequence[str], first: Path, second: Path) -> bool:
    """Whether any name is a file in both folders, with different contents."""
    pairs = zip(Finder(first).find_all(names), Finder(second).find_all(names), strict=True)
    return any(one.is_file() and other.is_file() and not filecmp.cmp(one, other) for one, other in pairs)
