"""Errors that end a command with a short message and no traceback."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

from stepworth.core.terminal import printable


class StepworthError(Exception):
    """A check found a fault, or work could not finish. The message names the place and the fix."""

    exit_code = 1

    def __str__(self) -> str:
        """A message may quote a file or a server, and whoever prints it must be safe."""
        return printable(super().__str__(), lines=True)


class InputError(StepworthError, ValueError):
    """A file, parameter or argument cannot be used as given."""

    exit_code = 2


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Around the import of a package that only that extra installs."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise InputError(f"{error.name} is missing. Run: pip install 'stepworth[{extra}]'") from None


def suggestion(name: str, known: Iterable[str]) -> str:
    """The sentence that follows an unknown name: its nearest match, or else the choices."""
    choices = sorted(known)
    if close := get_close_matches(name, choices, n=1):
        return f"Did you mean {close[0]!r}?"
    return f"Choose from: {', '.join(choices[:20])}{', ...' if len(choices) > 20 else ''}."
