"""Skip lists as intel-xpu-backend-for-triton keeps them: reading one, and finding the tests that it names."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from crosswarp_jobs.errors import InputError

SKIP_LISTED = "On the skip list"
"""Opens the reason of a test that was skipped for that."""
STALE = "Stale entry: "
"""Opens a lane's note on an entry that matches no test."""

_REGEXP = re.compile(r'(.+?)\[r"(.*)"\]@regexp')
_REMARK = re.compile(r"([^\[]*?[^\s\[]|.*?\](?:@regexp)?)\s+#\s*(.*)")


@dataclass(frozen=True, eq=False)
class Entry:
    text: str
    place: str
    name: str
    pattern: re.Pattern[str] | None = None
    """Has to match from the start of a test's parameters."""
    comment: str = ""

    @property
    def reason(self) -> str:
        return f"{SKIP_LISTED} ({self.place})" + (f": {self.comment}" if self.comment else ".")


def is_inline(item: str) -> bool:
    """Whether an item of `skip_list` is entries, rather than the path of some."""
    return "::" in item or "\n" in item


def inlined(name: str, text: str) -> str:
    """A file as an item of `skip_list`, for an agent that does not have it."""
    return f"\0{name}\n{text}"


def parse_inline(item: str) -> list[Entry]:
    name, _, text = item[1:].partition("\n") if item.startswith("\0") else ("skip_list", "", item)
    return parse(text, name)


def files_for(suite: str | None, names: Iterable[str]) -> list[str]:
    """A folder has a file for each suite. A job with no suites takes them all."""
    return sorted(name for name in names if (name == f"{suite}.txt" if suite else name.endswith(".txt")))


def parse(text: str, file: str) -> list[Entry]:
    """A line that starts with # explains the entries below."""
    entries, comment, after_entry = [], "", False
    for number, line in enumerate(map(str.strip, text.removeprefix("\ufeff").split("\n")), 1):
        if not line or line.startswith("#"):
            comment = f"{'' if after_entry else comment} {line.lstrip('# ')}".strip()[:300] if line else ""
            after_entry = False
        else:
            entries.append(_entry(line, f"{file}:{number}", comment))
            after_entry = True
    return entries


def _entry(line: str, place: str, comment: str) -> Entry:
    # Parameters may hold any text, so a line that ends as they do has no remark.
    if not line.endswith(("]", "]@regexp")) and (remarked := _REMARK.fullmatch(line)):
        line, comment = remarked[1], remarked[2][:300]
    if not line.endswith("@regexp"):
        return Entry(line, place, line.removeprefix("./").removesuffix("/"), comment=comment)
    if not (found := _REGEXP.fullmatch(line)):
        raise InputError(f'{place}: write a pattern as FILE::TEST[r"PATTERN"]@regexp.')
    try:
        return Entry(line, place, found[1].removeprefix("./"), re.compile(found[2]), comment)
    except (re.error, OverflowError, RecursionError) as error:
        raise InputError(f'{place}: "{found[2]}" is not a regular expression: {error}.') from None


def split_id(test: str) -> tuple[str, str, str]:
    """The file, the function with its classes, and the parameters with their brackets."""
    file, _, rest = test.partition("::")
    function, bracket, parameters = rest.partition("[")
    return file, function, bracket + parameters


def match(entries: Sequence[Entry], ids: Sequence[str], starts: Sequence[str]) -> tuple[dict[int, Entry], list[Entry]]:
    """An entry for each position that has one, and the entries that match nothing.

    `starts` are the paths to the ids' root from each folder that an entry's path may start at.
    """
    by_name: dict[str, list[Entry]] = defaultdict(list)
    for entry in entries:
        for name in {entry.name, _as_pytest_writes(entry.name)}:
            by_name[name].append(entry)
    functions: dict[tuple[str, str], tuple[list[str], list[Entry]]] = {}
    found, used = {}, set[Entry]()
    for position, test in enumerate(ids):
        file, function, parameters = split_id(test)
        if (file, function) not in functions:
            paths = dict.fromkeys(posixpath.normpath(posixpath.join(start, file)) for start in starts)
            names = [
                *(f"{path}::{function}" for path in paths),
                *dict.fromkeys([function, function.rpartition("::")[2]]),
            ]
            wider = [*names, *(scope for path in paths for scope in _scopes(path, function))]
            functions[file, function] = names, [entry for name in wider for entry in by_name.get(name, ())]
        names, general = functions[file, function]
        matching = [entry for name in names for entry in by_name.get(name + parameters, ()) if not entry.pattern]
        matching += [entry for entry in general if not entry.pattern or entry.pattern.match(parameters[1:-1])]
        if matching:
            found[position] = matching[0]
            used.update(matching)
    return found, [entry for entry in entries if entry not in used]


def _as_pytest_writes(name: str) -> str:
    start, bracket, parameters = name.partition("[")
    return start + bracket + "".join(each if each.isascii() else ascii(each)[1:-1] for each in parameters)


def _scopes(path: str, function: str) -> Iterator[str]:
    """The classes, the file and the folders that hold a function."""
    while function := function.rpartition("::")[0]:
        yield f"{path}::{function}"
    while path:
        yield path
        path = path.rpartition("/")[0]
