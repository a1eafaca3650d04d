"""Taking secrets out of everything that a lease sends: whole, encoded, or cut short."""

import base64
import contextlib
import html
import json
import os
import re
import shlex
import tempfile
import typing
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote, quote_plus

from pydantic import BaseModel

from crosswarp_jobs.events import Collected
from crosswarp_jobs.secrets import SHORTEST

STARS = "***"
_TELLING = 16
"""This much of a secret's start or end is masked wherever it stands. Less is masked only beside a cut."""
_SHORTEST_LINE = 8
_CUT = re.compile(r"\ufffd*\n?\[\.\.\. [^\]\n]*\.\.\.\]\n?\ufffd*|\.{3,}|…|\A|\Z")
_DOTS = re.compile(r"\.{3,}|\xe2\x80\xa6")
"""A cut in a file, which is read as Latin-1 so that a character is a byte."""
_CHUNK_BYTES = 1024 * 1024

Span = tuple[int, int]
Model = typing.TypeVar("Model", bound=BaseModel)


class Mask:
    def __init__(self, secrets: Iterable[str] = (), tokens: Iterable[str] = ()) -> None:
        """`tokens` are the farm's. No job is given them, so they are looked for only whole."""
        self._secrets = {form for secret in secrets for form in _forms(secret)}
        self._whole = self._secrets | {token for token in tokens if len(token) >= _TELLING}
        ends = {end for form in self._secrets for end in (form[:SHORTEST], form[-SHORTEST:])}
        self._signs = [json.dumps(sign, ensure_ascii=False)[1:-1] for sign in ends | (self._whole - self._secrets)]

    def json(self, event: BaseModel) -> str:
        text = event.model_dump_json()
        return self.model(event).model_dump_json() if any(sign in text for sign in self._signs) else text

    def model(self, model: Model) -> Model:
        masked: Model = self._value(model)
        return masked.model_copy(update={"ids": self.ids(model.ids)}) if isinstance(model, Collected) else masked

    def text(self, text: str) -> str:
        return _starred(text, [*_occurrences(text, self._whole), *_fragments(text, self._secrets, _CUT)])

    def ids(self, ids: Sequence[str]) -> list[str]:
        """Tests whose ids differ only in a secret are numbered, so that they stay apart."""
        masked, seen = [], Counter[str]()
        for name in ids:
            shown = _starred(name, _occurrences(name, self._whole))
            if shown != name:
                seen[shown] += 1
                if seen[shown] > 1:
                    shown = shown.replace(STARS, f"{STARS}{seen[shown]}", 1)
            masked.append(shown)
        return masked

    def restore(self, masked: Sequence[str], own: Sequence[str]) -> list[str]:
        """Ids that came back from the head, as a worker that collected `own` knows them."""
        real = dict(zip(self.ids(own), own, strict=True)) if self._secrets else {}
        return [real.get(name, name) for name in masked]

    @contextlib.contextmanager
    def file(self, path: Path, scratch: Path) -> Iterator[Path]:
        """The file, or a copy with a star for each byte of a secret, so that its offsets hold."""
        places = list(self._places(path)) if self._whole else []
        if not places:
            yield path
            return
        with tempfile.NamedTemporaryFile(dir=scratch) as copy, path.open("rb") as original:
            copy.writelines(iter(lambda: original.read(_CHUNK_BYTES), b""))
            for start, end in places:
                copy.seek(start)
                copy.write(b"*" * (end - start))
            copy.flush()
            yield Path(copy.name)

    def _value(self, value: Any) -> Any:
        match value:
            case str():
                return self.text(value)
            case list() | tuple():
                return type(value)(map(self._value, value))
            case dict():
                return {self._value(key): self._value(each) for key, each in value.items()}
            case BaseModel():
                free = (name for name, field in type(value).model_fields.items() if not _is_fixed(field.annotation))
                return value.model_copy(update={name: self._value(getattr(value, name)) for name in free})
        return value

    def _places(self, path: Path) -> Iterator[Span]:
        secrets, tokens = (
            [form.encode().decode("latin-1") for form in forms]
            for forms in (self._secrets, self._whole - self._secrets)
        )
        overlap, window = max(map(len, secrets + tokens)) + _TELLING, ""
        with path.open("rb") as file:
            while chunk := file.read(_CHUNK_BYTES):
                window = window[-overlap:] + chunk.decode("latin-1")
                offset = file.tell() - len(window)
                spans = [*_occurrences(window, tokens), *_fragments(window, secrets, _DOTS)]
                yield from ((offset + start, offset + end) for start, end in spans)


def _occurrences(text: str, forms: Iterable[str]) -> list[Span]:
    return [(at, at + len(form)) for form in forms for at in _find(text, form)]


def _fragments(text: str, forms: Iterable[str], cut: re.Pattern[str]) -> Iterator[Span]:
    """Whole or in part: output is cut by us, by pytest's assertions and at the end of each test."""
    present = [form for form in forms if form[:SHORTEST] in text or form[-SHORTEST:] in text]
    cuts = [each.span() for each in cut.finditer(text)] if present else []
    for form in present:
        for at in _find(text, form[:_TELLING]):
            yield at, at + _alike(text[at : at + len(form)], form)
        for at in _find(text, last := form[-_TELLING:]):
            end = at + len(last)
            yield end - _alike(text[max(end - len(form), 0) : end][::-1], form[::-1]), end
        for start, end in cuts:
            for size in range(SHORTEST if start < end else _SHORTEST_LINE, min(_TELLING, len(form))):
                if text.endswith(form[:size], 0, start):
                    yield start - size, start
                if text.startswith(form[-size:], end):
                    yield end, end + size


def _forms(secret: str) -> set[str]:
    """The ways in which programs commonly print a value."""
    secret = os.fsencode(secret).decode(errors="replace")
    plain = {secret.strip(), *(line.strip() for line in secret.splitlines() if len(line.strip()) >= _SHORTEST_LINE)}
    forms = set(plain)
    for text in plain:
        forms |= {repr(text)[1:-1], repr(text.encode())[2:-1], repr(f'"{text}')[2:-1]}
        forms |= {text.encode("unicode_escape").decode(), *_in_json(text)}
        forms |= {quote(text), quote(text, safe=""), quote_plus(text)}
        forms |= {text.replace("'", r"'\''"), shlex.quote(text).strip("'")}
    # What a test printed is escaped once more by the report that holds it.
    forms |= {each for form in forms for each in (*_in_json(form), *_in_xml(form), repr(form)[1:-1])}
    data = secret.strip().encode()
    # In a longer text, such as a Basic header, the value may start at any of three places in a group.
    for skip in range(3):
        if len(code := base64.b64encode(data[skip : len(data) - (len(data) - skip) % 3]).decode()) >= _SHORTEST_LINE:
            forms.add(code)
    return {form for form in forms if len(form) >= SHORTEST}


def _in_json(text: str) -> set[str]:
    return {json.dumps(text)[1:-1], json.dumps(text, ensure_ascii=False)[1:-1]}


def _in_xml(text: str) -> set[str]:
    bare = html.escape(text, quote=False)
    return {bare, bare.replace('"', "&quot;"), html.escape(text)}


def _is_fixed(annotation: Any) -> bool:
    """One of a few words, such as an outcome, which the head must get as it is."""
    return typing.get_origin(annotation) is typing.Literal or any(map(_is_fixed, typing.get_args(annotation)))


def _alike(one: str, other: str) -> int:
    """How many characters they share at their start."""
    pairs = enumerate(zip(one, other, strict=False))
    return next((at for at, (ours, theirs) in pairs if ours != theirs), min(len(one), len(other)))


def _find(text: str, part: str) -> Iterator[int]:
    at = -1
    while (at := text.find(part, at + 1)) >= 0:
        yield at


def _starred(text: str, spans: Iterable[Span]) -> str:
    parts, done = list[str](), 0
    for start, end in sorted(spans):
        if start >= done:
            parts += text[done:start], STARS
        done = max(done, end)
    return "".join(parts) + text[done:]
