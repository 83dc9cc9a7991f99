"""Files and folders are written whole, also when the process is killed or another one writes too."""

import errno
import itertools
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from coachable import InputError
from coachable._utils import files
from coachable._utils.files import atomically, atomically_together, current, read_together, write_text

pytestmark = [
    pytest.mark.skipif(not hasattr(os, "fork"), reason="The kills need fork."),
    pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning"),
]

NAMES = ("a", "b", "only-old", "only-new")


@pytest.fixture(autouse=True)
def _quickly(monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: None)  # It matters only when the power fails.


def version(word):
    return {"a": word, "b": word, f"only-{word}": word} if word else {}


def save(place, word):
    with atomically_together(place / "model", place / "model-records") as scratches:
        for scratch, prefix in zip(scratches, ("", "private "), strict=True):
            for name in version(word):
                (scratch / name).write_text(prefix + word)


def read(folder, first=None):
    found = {name: current(folder, name, first) for name in NAMES}
    return {name: path.read_text().removeprefix("private ") for name, path in found.items() if path.exists()}


def read_both(place):
    return read(place / "model"), read(place / "model-records", place / "model")


def is_killed_at(step, work):
    """Do the work in another process, which gets SIGKILL before its change to the disk of this number."""
    if not (child := os.fork()):
        steps = itertools.count()

        def or_die(change):
            return lambda *a, **k: os.kill(os.getpid(), signal.SIGKILL) if next(steps) == step else change(*a, **k)

        for name in ("mkdir", "replace", "rename", "rmdir", "unlink"):
            setattr(os, name, or_die(getattr(os, name)))
        status = 1
        try:
            work()
            status = 0
        finally:
            os._exit(status)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status in (0, -signal.SIGKILL)
    files._remove_abandoned.cache_clear()  # As in the next command.
    return status != 0


@pytest.mark.parametrize("before", [None, "old"])
def test_after_a_kill_at_any_step_both_folders_are_old_or_both_new(tmp_path, before):
    seen = []
    for step in itertools.count():
        place = tmp_path / str(step)
        if before:
            save(place, before)
        was_killed = is_killed_at(step, lambda: save(place, "new"))  # noqa: B023
        model, records = read_both(place)
        assert model == records and model in (version(before), version("new"))
        seen.append(model == version("new"))
        assert not any("private" in file.read_text() for file in (place / "model").rglob("*") if file.is_file())
        assert len({file.read_text() for file in (place / "model").glob("[!.]*")}) <= 1  # For a plain reader.

        is_killed_at(step, lambda: save(place, "old"))  # noqa: B023
        assert read_both(place) in ((model, model), (version("old"),) * 2)
        save(place, "new")
        whole = {"model", "model-records", *(f"{f}/{n}" for f in ("model", "model-records") for n in version("new"))}
        assert {path.relative_to(place).as_posix() for path in place.rglob("*")} == whole
        if not was_killed:
            break
    assert seen == sorted(seen) and not seen[0] and seen[-1] and len(seen) > 15


def test_a_failure_before_the_last_rename_leaves_the_old_folders(tmp_path, monkeypatch):
    def fails(source, target, replace=os.replace):
        if Path(target) == tmp_path / "model/.incoming":
            raise OSError(errno.ENOSPC, "No space left on device")
        replace(source, target)

    save(tmp_path, "old")
    before = set(tmp_path.rglob("*"))
    monkeypatch.setattr(os, "replace", fails)
    with pytest.raises(InputError, match="No space left"):
        save(tmp_path, "new")
    assert read_both(tmp_path) == (version("old"),) * 2 and set(tmp_path.rglob("*")) == before


def test_a_reader_among_several_writers_sees_one_version(tmp_path):
    save(tmp_path, "old")
    with ThreadPoolExecutor(2) as pool:
        writes = [pool.submit(save, tmp_path, word) for word in ("new", "old") * 8]
        while not all(write.done() for write in writes):
            model, records = read_together(lambda: read_both(tmp_path), tmp_path / "model", tmp_path / "model-records")
            assert model == records and model in (version("old"), version("new"))
    assert [write.result() for write in writes] == [None] * 16


def test_any_later_write_removes_abandoned_scratch_and_nothing_else(tmp_path):
    (tmp_path / ".earlier-release.0123abcd.partial").mkdir()
    (tmp_path / ".mine.partial").touch()
    with atomically(tmp_path / "slow") as scratch:
        scratch.write_text("slow")
        files._remove_abandoned.cache_clear()
        write_text(tmp_path / "quick", "quick")
    assert {path.name for path in tmp_path.iterdir()} == {".mine.partial", "slow", "quick"}
