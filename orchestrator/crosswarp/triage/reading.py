"""Read pytest's reports, Python's tracebacks and faulthandler's dumps, in one pass over a log's lines."""

import re

from crosswarp.triage import endings
from crosswarp.triage.cleaning import clean_lines
from crosswarp.triage.evidence import Evidence, Frame, Raised
from crosswarp_jobs.postmortem import SECTIONS

LONGEST_MESSAGE = 200

_TITLE = re.compile(r"_{1,200}+ (?:ERROR (?:at \w+ of|collecting) )?([^_ ].*) _+$")
_SECTION = re.compile(r"[-=]{3,200}+ (.+) [-=]{3}")
_GROUP_MARGIN = re.compile(r" {2,16}+[|+](?: |$)")
_PYTHON_FRAME = re.compile(r'\s*+File "([^"]*+)", line [\d?]++(,)?(?: in (.+))?')
_NOTEBOOK_FRAME = re.compile(r"File ([^\s\"]++)(?<=\d,) in (?:[\w<>]++\.)*+([\w<>]++)\(")
_RICH_FRAME = re.compile(r"│ ?(\S+):\d++ in (\S++) ++│$")
_PYTEST_FRAME = re.compile(r"([^\s:][^:]*+):\d++:(?: in (\S+)| [\w.]++)?$")
_DEFINITION = re.compile(r"(?:[> ] {3})?(?:async )?def (\w+)")
_ARGUMENT = re.compile(r"[A-Za-z_]\w*+ ++= ")
_TEXT_VALUE = re.compile(r"""= (['"])((?![\d.]++['"]).{2,80}?)\1(?:,|$)""")
_EXCEPTION = re.compile(r"(?!File$)[A-Za-z_][\w.<>]*+(?::|$)")
_EXCEPTION_NAME = re.compile(
    r"[\w.]*(?:Error|Exception|OutOfResources|Failure|Failed|LanguageConstruct|Expired|Timeout|exc\.\w++)(?::|$)"
)
_SUMMARY = re.compile(r"(?:FAILED|ERROR) (?:\[[\d.]++s\] )?\S+\.py(?:::|$| )")
_PROGRESS = re.compile(r"[^\s:]++::[\w:]++(?:\[.*?\](?= |$))? ?")
_THREAD = re.compile(r"(Current thread|Thread|Stack) .{0,100}\(most recent call first\)|~+ Stack of ")
_QUOTES_A_CHILD = re.compile(r"occurred in a subprocess:|terminated with the following error:|Caught \w+ in .* \d+\.$")
_TRACEBACK = ("Traceback (most recent call last):", "  Traceback (most recent call last)")
_CHAINED = ("The above exception was the direct cause", "During handling of the above exception")


def read(log: str) -> Evidence:
    reader = _Reader()
    for line in clean_lines(log):
        reader.feed(line)
    return reader.finish()


def _quotes_a_child(raised: Raised) -> bool:
    return raised.type != "AssertionError" and any(map(_QUOTES_A_CHILD.search, raised.lines[:3]))


def _with_child(raised: Raised) -> list[Raised]:
    """pytest marks a quoted traceback as part of the message."""
    start = next((index for index, line in enumerate(raised.lines) if index and line.endswith(_TRACEBACK)), None)
    if start is None or not _quotes_a_child(raised):
        return [raised]
    return [*read("\n".join(raised.lines[start:])).chain, Raised(raised.lines[:start], raised.frames)]


def title_in(line: str) -> str | None:
    """The test whose report this line opens."""
    title = _TITLE.match(line)
    return title[1] if title and not line.startswith("_ _ _") else None


class _Reader:
    def __init__(self) -> None:
        self.found = Evidence()
        self.section = "report"
        self.chains: dict[str, list[Raised]] = {}
        """By where it stood: pytest's first chain, and the last of each other sort."""
        self.chain: list[Raised] = []
        self.chained = False
        self.quoting = False
        """The next exception is another process's, and caused the one whose message quotes it."""
        self.frames: list[Frame] = []
        self.entry = Frame("", "")
        """In pytest's long style a frame's place follows its source, and its exception too."""
        self.marked: Raised | None = None
        self.message: Raised | None = None
        self.in_traceback = False
        self.in_group = False
        self.unsorted: list[str] = []
        """Output and indented lines, in order. Where no traceback turns up, indentation does not mean source."""
        self.threads: list[tuple[bool, list[Frame]]] = []
        self.listing = False
        """pytest-timeout lists a thread's frames as a traceback does, the innermost last."""
        self.died_in_report = False

    def feed(self, line: str) -> None:
        if not line or self.section == "another test":
            self.marked = None
            return
        if line[:1] in "_-=" and self._heading(line):
            self.marked, self.message, self.in_traceback = None, None, False
        elif self.section == "aside":
            self.section = "output" if line == "Kernel log:" else "aside"
        elif self.section == "report" and (line == "E" or line.startswith("E  ")):
            self._marked_line(line[1:])
        else:
            self.marked = None
            self.in_group |= "Exception Group Traceback" in line
            margin = _GROUP_MARGIN.match(line) if self.in_group else None
            self._line(line[margin.end() :] if margin else line)

    def _heading(self, line: str) -> bool:
        if line.startswith("_ _ _"):
            return True
        if title := _TITLE.match(line):
            if self.found.test is not None and self.chains:
                self.section = "another test"
            else:
                self.section = "report"
                self.found.test, _, parameters = title[1].partition("[")
                self.found.parameters.update(re.findall(r"(?<!\w)[A-Za-z]\w{1,40}", parameters))
            return True
        if section := _SECTION.match(line):
            name = section[1]
            captured = name == "output" or name.startswith("Captured")
            self.section = "output" if captured else "aside" if name in ("warnings summary", *SECTIONS) else "report"
        return section is not None

    def _marked_line(self, text: str) -> None:
        if self.marked is None:
            self.marked = self._raised("pytest", [])
        lines, stripped = self.marked.lines, text.strip()
        if lines:
            if len(lines) < LONGEST_MESSAGE:
                lines.append(text[3:])
        elif stripped.startswith("assert "):
            lines.append(f"AssertionError: {stripped}")
        else:
            lines.append(stripped)

    def _raised(self, sort: str, lines: list[str]) -> Raised:
        if not (self.chained or self.quoting):
            self.chain = []
        if sort != "pytest" or sort not in self.chains:
            self.chains[sort] = self.chain
        raised = Raised(lines, self.frames)
        self.chain.insert(len(self.chain) - self.quoting, raised)
        self.quoting = False
        self.frames, self.chained, self.in_traceback, self.message = [], False, False, None
        return raised

    def _line(self, line: str) -> None:
        if line.startswith(_CHAINED):
            self.chained, self.message = True, None
        elif line.endswith(_TRACEBACK):
            self.quoting |= self.message is not None and _quotes_a_child(self.message)
            self.frames, self.in_traceback, self.message, self.listing = [], True, None, False
        elif thread := _THREAD.match(line):
            self.threads.append((thread[1] == "Current thread", []))
            self.message, self.listing = None, thread[1] is None
        elif frame := _PYTHON_FRAME.match(line):
            self._python_frame(Frame(frame[1].replace("\\", "/"), frame[3] or ""), dumped=frame[2] is None)
        elif frame := _NOTEBOOK_FRAME.match(line) or _RICH_FRAME.match(line):
            self._python_frame(Frame(frame[1].rstrip(",").rsplit(":", 1)[0].replace("\\", "/"), frame[2]), dumped=False)
        elif line.startswith(("│", "╭─", "╰─")) or (self.in_traceback and line.startswith(("-> ", "--> ", "---> "))):
            return
        elif self.in_traceback and line[:1] in " \t":
            self._source(line)
        elif _EXCEPTION.match(line) and (self.in_traceback or self._stands_alone(line)):
            self.message = self._raised(self.section, [line])
            self.found.output.append(line)
        elif _SUMMARY.match(line):
            self._summary(line)
        elif self.message is not None or self.section == "output" or not self._report_line(line):
            self._printed(line)
        elif line.startswith(" "):
            self.unsorted.append(line)

    def _stands_alone(self, line: str) -> bool:
        """Whether this is an exception with no traceback above it, and no part of another one's message."""
        return self.message is None and _EXCEPTION_NAME.match(line, 0, 200) is not None

    def _python_frame(self, frame: Frame, dumped: bool) -> None:
        if dumped and frame.function:
            if not self.threads:
                self.threads.append((True, []))
            self.threads[-1][1].append(frame)
        elif self.listing:
            self.threads[-1][1].insert(0, frame)
        else:
            # Where a SyntaxError points is no frame, and pytest's styles do not list it as one.
            self.frames += [frame] if frame.function else []
            self.in_traceback, self.message = True, None

    def _source(self, line: str) -> None:
        if self.frames and not self.frames[-1].source:
            self.frames[-1].source = line.strip()

    def _summary(self, line: str) -> None:
        self.message = None
        test, _, reason = line.rpartition("] - ") if "] - " in line else line.partition(" - ")
        if reason and "summary" not in self.chains:
            self.found.test = self.found.test or test.partition("[")[0].rpartition("::")[2]
            first = f"AssertionError: {reason}" if reason.startswith("assert ") else reason
            self.chains["summary"] = [Raised([first], [])]

    def _report_line(self, line: str) -> bool:
        """Take in a line of pytest's own: a frame, its source or its arguments."""
        # pytest strips its report, and with it the indentation of a first line of source.
        if line[:1] in " \t>" or line.startswith(("@", "def ", "async def ")):
            if definition := _DEFINITION.match(line):
                self.entry.function = self.entry.function or definition[1]
            if line.startswith(">"):
                self.entry.source = line[1:].strip()
            elif not self.entry.function:
                self._source(line)
            return not line.lstrip().startswith("what():")
        if _ARGUMENT.match(line):
            if not (self.frames or self.chain):
                self.found.parameters.update(text for _, text in _TEXT_VALUE.findall(line))
            return True
        frame = _PYTEST_FRAME.match(line)
        if frame is None:
            return False
        if frame[2]:
            self.frames.append(Frame(frame[1], frame[2]))
        else:
            self.entry.path = frame[1]
            (self.frames if line.endswith(":") or not self.chain else self.chain[-1].frames).append(self.entry)
        self.entry = Frame("", "")
        return True

    def _printed(self, line: str) -> None:
        if progress := _PROGRESS.match(line):
            line = line[progress.end() :] if ".py::" in progress[0] else line
        if not line or line.startswith("Extension modules:"):
            return
        found = self.found
        quoted = (
            self.message is not None and self.message.type == "AssertionError" and line.startswith((" ", "assert "))
        )
        signal = None if quoted else endings.signal_in(line)
        timed_out = endings.says_timed_out(line)
        if not found.output and endings.is_workers_exit(line):
            found.ending, self.died_in_report = line, True
        elif signal or timed_out:
            self.message = None
            self.died_in_report |= self.section == "report"
            if not (found.signal or found.timed_out or endings.is_workers_exit(found.ending or "")):
                found.signal, found.timed_out, found.ending = signal, timed_out, line
        elif found.ending is None and endings.exit_status_in(line):
            found.ending = line
        elif self.message is not None and len(self.message.lines) < LONGEST_MESSAGE:
            self.message.lines.append(line)
        found.output.append(line)
        self.unsorted.append(line)

    def finish(self) -> Evidence:
        found, chains = self.found, self.chains
        reported = chains.get("pytest") or chains.get("report") or chains.get("summary")
        found.chain = [each for raised in reported or chains.get("output", []) for each in _with_child(raised)]
        found.failed_earlier = bool(reported) and self.died_in_report
        if reported and not self.died_in_report:
            # The test lived to raise, so a death in its output is a child process's.
            found.signal, found.timed_out, found.ending = None, False, None
        if not (chains or self.frames or self.entry.source):
            found.output = self.unsorted
        current = [frames for is_current, frames in self.threads if is_current and frames]
        testing = [frames for _, frames in self.threads if any(frame.is_test for frame in frames)]
        others = [frames for _, frames in reversed(self.threads) if frames]
        found.stack = next((frames[::-1] for frames in current + testing + others), [])
        return found
