"""Reads the `*.compiles.jsonl` files in which a job reports compilers that the probe cannot see."""

from pathlib import Path

from pydantic import ValidationError

from crosswarp_jobs.compiles import Compile

_EXAMPLE = '{"kernel": "matmul", "seconds": 14.8}'
_MOST_PROBLEMS = 20


def read_reported(folder: Path) -> tuple[list[Compile], list[str]]:
    """The compiles, and a sentence for each line that is not one. A bad line costs only itself."""
    compiles, problems = [], []
    for path in sorted(folder.rglob("*.compiles.jsonl")):
        name = path.relative_to(folder)
        if not path.is_file():
            problems.append(f"{name}: not a regular file.")
            continue
        try:
            lines = path.read_bytes().removeprefix(b"\xef\xbb\xbf").splitlines()
        except OSError as error:
            problems.append(f"{name}: {error.strerror}.")
            continue
        for number, line in enumerate(lines, start=1):
            if not line.strip():
                continue
            try:
                compile = Compile.model_validate_json(line)
            except ValidationError as error:
                problems.append(f"{name}:{number}: {_first_problem(error)}. A line looks like {_EXAMPLE}")
            else:
                compiles.append(compile.model_copy(update={"origin": "reported", "recipe": None}))
    if len(problems) > _MOST_PROBLEMS:
        problems[_MOST_PROBLEMS:] = [f"{len(problems) - _MOST_PROBLEMS} more lines could not be read."]
    return compiles, problems


def _first_problem(error: ValidationError) -> str:
    problem = error.errors()[0]
    place = ".".join(map(str, problem["loc"]))
    return f"{place}: {problem['msg']}" if place else problem["msg"]
