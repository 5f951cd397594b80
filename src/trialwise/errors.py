"""Our errors, and the checks and wording that their messages share."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class InputError(ValueError):
    """Input that cannot be analysed. The message says where, what is wrong and what to do.

    It is a `ValueError`. The command line prints its message and ends with status 2.

    Examples
    --------
    >>> from trialwise import InputError, load_region
    >>> try:
    ...     load_region("dmfpc", "bold.nii.gz")
    ... except InputError as error:
    ...     print(error)
    there is no built-in region 'dmfpc'. Did you mean 'dmpfc'?
    """


class RunError(RuntimeError):
    """A failure that is not the input's fault, such as a full disk."""


def as_list(names: str | Iterable[str] | None) -> list[str]:
    """An argument that may be one name, several or none."""
    return [names] if isinstance(names, str) else list(names or ())


def listing(items: Iterable[object], most: int = 12) -> str:
    """Join the first few items with commas, and count the rest."""
    names = [str(item) for item in items]
    shown = ", ".join(names[:most]) or "none"
    if len(names) > most:
        return f"{shown} and {len(names) - most} more"
    return shown


def unknown(kind: str, name: object, known: Iterable[object]) -> InputError:
    """The error for a name that is not among the known ones, with any near spelling."""
    names = [str(item) for item in known]
    near = get_close_matches(str(name), names, n=1)
    hint = f"Did you mean {near[0]!r}?" if near else f"Use one of: {listing(names, 30)}."
    return InputError(f"there is no {kind} {name!r}. {hint}")


def require(kind: str, names: Iterable[object], known: Iterable[object]) -> None:
    """Raise for the first of `names` that is not known."""
    known = list(known)
    for name in names:
        if name not in known:
            raise unknown(kind, name, known)


@contextmanager
def located(place: object) -> Iterator[None]:
    """Start the message of any InputError raised inside with the file or setting it is about."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None
