"""What a log holds once its source lines and test names are set aside."""

from dataclasses import dataclass, field


@dataclass
class Frame:
    path: str
    function: str
    source: str = ""

    @property
    def file(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def place(self) -> str:
        return f"{self.path}:{self.function}"

    @property
    def is_test(self) -> bool:
        return self.function.startswith("test") and "/unittest/" not in self.path

    def __str__(self) -> str:
        return f"{self.file}:{self.function}" if self.function else self.file


@dataclass
class Raised:
    """One exception. Its first line names its type, and its frames run from the outermost to the innermost."""

    lines: list[str]
    frames: list[Frame]

    @property
    def type(self) -> str:
        return self.lines[0].partition(":")[0].rpartition(".")[2]


@dataclass
class Evidence:
    chain: list[Raised] = field(default_factory=list)
    """The exceptions that ended the test, the root cause first."""
    output: list[str] = field(default_factory=list)
    stack: list[Frame] = field(default_factory=list)
    """Where faulthandler found the process."""
    signal: str | None = None
    ending: str | None = None
    """The line that says how the process ended."""
    timed_out: bool = False
    failed_earlier: bool = False
    """The chain is an earlier failure of a test whose process then died."""
    test: str | None = None
    parameters: set[str] = field(default_factory=set)
