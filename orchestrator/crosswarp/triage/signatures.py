"""Word a fault so that hosts, paths, addresses, sizes and parameters drop out."""

import re
import zlib
from collections.abc import Collection, Sequence

from crosswarp.triage.cleaning import LONGEST_LINE
from crosswarp.triage.evidence import Frame
from crosswarp.triage.rules import Hit, rulebook

LONGEST_GIST = 110
_LONGEST_READ = 500

_SENTENCE_END = re.compile(r"(?<=\w\w|\w[)'`\"\]])[.!?] +(?=[A-Z(`])")
_DTYPE = re.compile(
    r"\b(?:torch\.|tl\.|c10::|at::)?(?:v\d+)?(?:b?float|u?int|complex|bf|fp|[fi])(?:8|16|32|64|128)(?:_?e\d\w*)?\b"
    r"|\b(?:c10::|at::|torch\.(?:cuda\.|xpu\.)?|CUDA|XPU|CPU)?"
    r"(?:Half|BFloat16|Float8_\w+|Float|Double|Long|Int|Short|Char|Byte|Bool)(?:Tensor|Type)?\b"
    r"|\b(?:float|double|half)\b|\bf[48]E\d\w*"
)
# Each of Intel's runtimes has its own prefix for the same statuses.
_STATUS = re.compile(r"\b(?:(?:UR_RESULT|ZE_RESULT|PI)_ERROR_([A-Z_]++)|([A-Z]{3,12}_STATUS_[A-Z_]++))\b")
_IR_TYPE = re.compile(
    r"(?:\b(?:tensor|vector|memref)|[!#][\w.]++)<(?:[^<>]++|<(?:[^<>]++|<(?:[^<>]++|<[^<>]*+>)*+>)*+>)*+>"
)
_NUMBERED = re.compile(r"(?<=[A-Za-z_])(?<!\b0x)\d++\b")
_VARYING = tuple(
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r" ?Code:? \d++, (?:Mess+age: )?", " "),
        (r"(when calling `?\w++) ?\(.*", r"\1"),
        (r"\b(?:cpu|(?:cuda|xpu):\d++) and (?:cpu|(?:cuda|xpu):\d++)", "D and D"),
        # Old releases of Triton append the arguments' specializations to a kernel's name.
        (r"(?<=\w)_(?:\d++[cde]*+){2,}+\b", ""),
        (r"\b[a-z]{2,8}://[^\s'\")]++", "URL"),
        (r"(\[(?:Errno|WinError) (?!2\])\d++\][^:]*+): ['\"].*", r"\1"),
        # A file's name says something, and a folder's is the host's.
        (r"(?<![\w.~/-])~?/(?:[^\s/'\":,()]++/)++[\w-]*+(?![^\s'\":,()])", "PATH"),
        (r"(?<![\w.~/-])(?:[A-Z]:\\|(?:~|\.\.?)?/|(?=[\w.-]++/[\w./-]*\.\w))(?:[^\s/\\'\":,()]++[/\\])*+(?! )", ""),
        (r"Intel\(R\) (?:(?:Arc|Iris|Data Center)[\w ()]{0,30}?(?: Graphics|\d{4})|Graphics \[\w++\])", "GPU"),
        (
            r"\b(?:(?:NVIDIA )?(?:GeForce |Quadro )?[RG]TX |NVIDIA |Tesla |AMD (?:Radeon|Instinct) (?:RX )?)"
            r"[A-Z]{0,2}\d{1,4}[\w-]*+(?: (?:Ti|SUPER|XTX?)\b)?",
            "GPU",
        ),
        (r"(?<=\d)(?:\.dev\d++|rc\d++|a0)?\+(?:cu|rocm|xpu|cpu|git)[\w.]*+", ""),
        (r"\['[^']*+'(?:, '[^']*+'){1,200}+\]", "[…]"),
        (r"\bpid_\d++[\w-]*+", "pid"),
        (r"\btmp[\w-]{6,}+", "tmp"),
        (r"\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b", "N"),
        (r"\b(?:[0-9a-f]{4}:)?[0-9a-f]{2}:[0-9a-f]{2}\.\d\b", "N"),
        (r"\b0x(?!7[08]0000[0-9a-f]{2}\b)[0-9a-fA-F]++|(?<![\w.])(?=[a-z]*+\d)[0-9a-z]{20,}+\b", "N"),
        (r"(?<![\w.])(?=[a-f]*+\d)[0-9a-f]{7,}+\b(?!\.\d)", "N"),
        (r"\b(?:\d++x)++(?<!\b0x)", ""),
        (r"\b(tensor|array)\(.*", r"\1"),
        (r"\b(sm_?|gfx|compute_|gw|python|cpython-)\d[\d.a-f]*+", r"\1N"),
        (r"\b(triton_[a-z]{3}_fused)\w*+", r"\1"),
        (r"(?<![\w.])[-+]?(?:\d++(?:\.\d++)*+(?:e[-+]?\d++)?(?:ms|s)?|nan|inf)(?: ?(?:[KMGT]i?B|bytes))?(?!\w)", "N"),
        (r"\b(?:True|False|N bytes)\b", "N"),
        (r"\bN(?:, ?N\b)++,?|\bN,(?=\))", "N"),
        (r"\s++", " "),
    )
)


def gist(text: str, parameters: Collection[str] = (), *, dtypes: bool = False) -> str:
    """The first sentence of a message, with all that varies replaced. `dtypes` keeps the names of data types."""
    text = _IR_TYPE.sub("T", text[:LONGEST_LINE])[:_LONGEST_READ]
    # A data type has a stand-in of its own, which must not depend on whether a report shows the parameters.
    for value in sorted((each for each in parameters if each in text), key=lambda each: (-len(each), each)):
        if not _DTYPE.fullmatch(value):
            text = re.sub(rf"(?<![\w-]){re.escape(value)}(?![\w-])", "…", text)
    sentences = _SENTENCE_END.split(text, maxsplit=2)
    # An opening such as "Native API failed." says nothing without the sentence after it.
    text = ". ".join(sentences[: 2 if sentences[0].endswith(("failed", "error")) else 1])
    for pattern, replacement in _VARYING:
        text = pattern.sub(replacement, text)
    if not dtypes:
        text = _NUMBERED.sub("N", _DTYPE.sub("T", text))
    text = text.strip(" .!:")
    if len(text) <= LONGEST_GIST:
        return text
    # Two long messages may differ only in the part that is cut.
    return f"{text[: LONGEST_GIST - 6]}…{zlib.crc32(text[: 2 * LONGEST_GIST].encode(errors='replace')) >> 16:04x}"


def status_in(text: str) -> str:
    """A driver's or library's own name for an error, which outlasts the sentence around it."""
    status = _STATUS.search(text)
    return status[1] or status[2] if status else ""


def wording(hit: Hit) -> str:
    """What a rule's hit adds to a signature: its name and what it keeps, or else the clause that it matched."""
    rule, dtypes = hit.rule, hit.rule.kind == "unsupported" and not hit.rule.placed
    kept = re.search(rule.keep, hit.line) if rule.keep else None
    detail = gist(" ".join(filter(None, kept.groups())), dtypes=dtypes) if kept else ""
    if rule.name or detail:
        return ": ".join(filter(None, (rule.name, detail)))
    if any(status.start() <= hit.start < status.end() for status in _STATUS.finditer(hit.line)):
        return status_in(hit.line)
    before = hit.line[: hit.start]
    start = max((before.rfind(mark) + len(mark) for mark in (": ", ". ", '("', "('") if mark in before), default=0)
    return gist(hit.line[start:].removesuffix('")').removesuffix("')"), dtypes=dtypes)


def own_frame(frames: Sequence[Frame]) -> Frame | None:
    """The innermost of the project's frames, above any launch: a project may wrap Triton's autotuner."""
    library = rulebook().library_frames
    own = None
    for frame in frames:
        if frame.is_test or not library.search(frame.path):
            own = frame
        elif own is not None and "triton/runtime/" in frame.path:
            break
    return own


def placed(what: str, frames: Sequence[Frame]) -> str:
    frame = own_frame(frames)
    return what if frame is None else f"{what} in {frame}"


def placed_exactly(what: str, frames: Sequence[Frame]) -> str:
    """For a crash, the library function that it died in matters as much as the caller."""
    own = own_frame(frames)
    if not frames or frames[-1] is own:
        return placed(what, frames)
    return f"{what} in {frames[-1].function}" + (f" from {own}" if own else "")
