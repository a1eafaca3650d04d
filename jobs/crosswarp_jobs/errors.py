"""The errors that reach a user, each with its exit status."""

import difflib
from collections.abc import Iterable


class CrosswarpError(Exception):
    """Something that a user can act on. The message says where, what, and what to do."""

    exit_status = 1


class InputError(CrosswarpError):
    """The job file, a flag or a request is wrong."""

    exit_status = 2


class NotFoundError(InputError):
    """The run, test or file that was named does not exist."""


class FarmError(CrosswarpError):
    """The farm could not do it, so trying again may help."""

    exit_status = 3


def suggestion(word: str, choices: Iterable[str], cutoff: float = 0.6) -> str:
    """A sentence to append to an error, or nothing where no choice is close."""
    close = difflib.get_close_matches(word, list(choices), n=1, cutoff=cutoff)
    return f' Did you mean "{close[0]}"?' if close else ""
