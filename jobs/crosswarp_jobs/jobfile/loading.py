"""A job's text and the command line's changes to it, read and checked."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

from crosswarp_jobs.errors import InputError, suggestion
from crosswarp_jobs.jobfile.document import Document, KeyPath, has_types, parse
from crosswarp_jobs.jobfile.model import KINDS, Job, Layer
from crosswarp_jobs.jobfile.validation import validate
from crosswarp_jobs.keys.sharing import RunKeys
from crosswarp_jobs.submission import Submission

_WHOLE_JOB = ("name", "reference", "baseline", "compile", "suites", "variants", "overrides", *RunKeys.model_fields)
# These change when or how fast a job runs, and not what it shows.
_NOT_NARROWING = ("priority", "timeout.queue", "fail_on", "order", "spares", "compile_ahead", *RunKeys.model_fields)
_ALWAYS_TEXT = {"env", "requires", "activate", "setup", "command", "bench", "name"}


@dataclass(frozen=True)
class LoadedJob:
    name: str
    job: Job
    document: Document
    command_line: Layer
    command_line_document: Document
    narrowed: bool


def load(submission: Submission) -> LoadedJob:
    document = parse(submission.job_text, submission.job_file)
    if document.data is None:
        document.fail((), "the file is empty. A job needs at least `pytest: ARGUMENTS` or `command: SCRIPT`.")
    if not isinstance(document.data, dict):
        document.fail((), "a job is a mapping (KEY: VALUE), such as `pytest: tests`.")
    changes = Document("--set", {}, {})
    for assignment in submission.set:
        _assign(assignment, document, changes)
    if submission.gpus:
        _put(changes, ["gpus"], ",".join(submission.gpus), "--gpu")
    if submission.ref is not None:
        _put(changes, ["source", "ref"], submission.ref, "--ref")
    job, command_line = validate(Job, document), validate(Layer, changes)
    if "suites" in job.model_fields_set and not job.suites:
        document.fail(("suites",), "suites is empty. Add a suite, or use pytest or command.")
    if job.baseline and job.baseline not in job.variants:
        known = f"It has: {', '.join(job.variants)}." if job.variants else "Add `variants`, or use --base REF."
        hint = suggestion(job.baseline, job.variants)
        document.fail(("baseline",), f'baseline: the job has no variant "{job.baseline}".{hint} {known}')
    for suite in submission.suites:
        if suite not in job.suites:
            known = f"It has: {', '.join(job.suites)}." if job.suites else "It has no suites."
            raise InputError(f'--suite: {document.name} has no suite "{suite}".{suggestion(suite, job.suites)} {known}')
    changed = any(each.partition("=")[0].strip() not in _NOT_NARROWING for each in submission.set)
    narrowed = bool(submission.gpus or submission.suites or changed or submission.args is not None)
    return LoadedJob(job.name or PurePath(submission.job_file).stem, job, document, command_line, changes, narrowed)


def _assign(assignment: str, document: Document, changes: Document) -> None:
    key, equals, text = assignment.partition("=")
    keys = key.strip().split(".")
    if not equals or not all(keys):
        raise InputError(f"--set {assignment}: write KEY=VALUE, such as --set timeout.test=5m.")
    place = f"--set {key}"
    if (
        keys[0] in ("suites", "variants")
        and len(keys) > 2
        and keys[1] not in (known := document.data.get(keys[0]) or {})
    ):
        raise InputError(f'{place}: the job has no {keys[0][:-1]} "{keys[1]}".{suggestion(keys[1], known)}')
    is_text = keys[-1] in _ALWAYS_TEXT - {"env", "requires"} or (len(keys) > 1 and keys[-2] in _ALWAYS_TEXT)
    structured = has_types(tuple(keys)) or (text.lstrip().startswith(("[", "{")) and not is_text)
    value = parse(text, place, tuple(keys)).data if structured else text
    _put(document if keys[0] in _WHOLE_JOB else changes, keys, value, place)


def _put(document: Document, keys: Sequence[str], value: Any, place: str) -> None:
    here: Any = document.data
    path: KeyPath = ()
    for depth, key in enumerate(keys, 1):
        path = (*path, step := _step(here, key, place))
        if key in KINDS and not {"env", "requires", "timeout", "build"} & set(keys):
            for other in set(KINDS) - {key}:
                here.pop(other, None)
        present = here[step] if isinstance(step, int) else here.get(step)
        if depth < len(keys):
            if present is None:
                here[step], document.places[path] = {}, place
            here = here[step]
        elif isinstance(value, dict) and isinstance(present, dict):
            for name, inner in value.items():
                _put(document, [*keys, name], inner, place)
        else:
            here[step] = value
            document.places = {old: at for old, at in document.places.items() if old[: len(path)] != path}
            document.places[path] = place


def _step(container: object, key: str, place: str) -> str | int:
    if isinstance(container, dict):
        return key
    if not isinstance(container, list):
        raise InputError(f'{place}: "{key}" is inside a value that has no keys. Set all of that value.')
    if key not in map(str, range(len(container))):
        raise InputError(f'{place}: "{key}" is not a place in a list of {len(container)}. Count from 0.')
    return int(key)
