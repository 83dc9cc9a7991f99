"""The most that coachable reads. Each limit is checked before the memory that it guards is taken."""

from dataclasses import dataclass

from coachable.errors import InputError


@dataclass(frozen=True)
class Limit:
    most: int
    unit: str
    remedy: str

    def check(self, count: int, subject: object) -> None:
        if count > self.most:
            raise InputError(f"{subject} is over the limit of {self.most:,} {self.unit}. {self.remedy}")


FILE_BYTES = Limit(1_000_000_000, "bytes", "Use a sample or a smaller copy of it.")
LINE_LENGTH = Limit(10_000_000, "characters in a line", "Check that it is a table with a row per case.")
COLUMNS = Limit(50_000, "columns", "Leave out those that are not needed, or pass an array in Python.")
CELLS = Limit(200_000_000, "cells", "Use a sample of the rows, or fewer columns.")
SLOTS = Limit(10_000, "slots", "Choose fewer concepts with --concepts or --ignore.")
CLASSES = Limit(25_000, "classes", "Merge some, or give --kind NAME=continuous if it is an amount.")
CATEGORIES = Limit(1_000, "categories", "Merge some, or leave it out of --input.")
PIXELS = Limit(170_000_000, "pixels", "Scale it down, or cut it into tiles.")
