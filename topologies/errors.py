"""Errors in user input. They are shown as one message, without a traceback."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
lazy from difflib import get_close_matches

MAX_LISTED_CHOICES = 16
MAX_VALUE_LENGTH = 80


class InputError(ValueError):
    """A spec, file or argument is invalid. The message names the cause."""


def create_choice_error(subject: str, value: object, choices: Iterable[str]) -> InputError:
    """Return the error for a `value` of `subject` that is not in `choices`, with the closest match."""
    by_lowercase = {choice.lower(): choice for choice in choices}
    message = f"unknown {subject} {format_value(value)}"
    text = str(value)[:MAX_VALUE_LENGTH].lower()
    if nearest := get_close_matches(text, by_lowercase, n=1, cutoff=0.4):
        message += f"; did you mean {by_lowercase[nearest[0]]!r}?"
    if 0 < len(by_lowercase) <= MAX_LISTED_CHOICES:
        message += f" (choices: {', '.join(by_lowercase.values())})"
    return InputError(message)


def format_value(value: object) -> str:
    """Return the `repr` of `value`, truncated for an error message."""
    text = repr(value)
    return text if len(text) <= MAX_VALUE_LENGTH else text[: MAX_VALUE_LENGTH - 3] + "..."


@contextmanager
def add_error_context(context: object) -> Iterator[None]:
    """Prefix the message of an `InputError` with `context`, such as a file, a line or a key."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{context}: {error}") from None
