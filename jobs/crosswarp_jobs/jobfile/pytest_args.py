"""The pytest flags that are about a whole lane, and so are Crosswarp's to honour."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

# One-letter flags that take no value may be bundled in front of -n.
_WORKERS = re.compile(r"(?:-([vqsxl]*)n=?|--numprocesses(?:=|$))(.*)", re.DOTALL)
_JUNIT = re.compile(r"--junit-?xml(?:=|$)(.*)", re.DOTALL)
_XDIST_ONLY = re.compile(r"--(?:dist|max-worker-restart|maxprocesses|maxschedchunk)(?:=|$)(.*)", re.DOTALL)


@dataclass
class PytestArgs:
    rest: list[str] = field(default_factory=list)
    workers: str | None = None
    junitxml: str | None = None


def split(args: Sequence[str]) -> PytestArgs:
    found = PytestArgs()
    words = iter(args)

    def value(flag: str, attached: str) -> str:
        if (given := attached or next(words, None)) is None:
            raise ValueError(f"{flag} needs a value.")
        return given

    for word in words:
        if word == "--":
            found.rest += [word, *words]
        elif word in ("-k", "-m", "-o", "-p", "-c", "-W"):
            found.rest += [word, value(word, "")]
        elif match := _WORKERS.fullmatch(word):
            found.rest += [f"-{match[1]}"] if match[1] else []
            count = value(word, match[2])
            found.workers = "1" if count == "0" else count
        elif match := _JUNIT.fullmatch(word):
            found.junitxml = value(word, match[1])
        elif match := _XDIST_ONLY.fullmatch(word):
            value(word, match[1])
        else:
            found.rest.append(word)
    return found
