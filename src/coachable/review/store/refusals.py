"""The kinds of `InputError` that have an HTTP status of their own."""

from coachable.errors import InputError


class NotFound(InputError):
    """The queue has no such case."""


class Conflict(InputError):
    """The request was made for a review that has moved on since."""
