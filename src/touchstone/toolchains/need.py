"""One tool that a target needs, and the choice of its version."""

from collections.abc import Iterable
from typing import NamedTuple

from touchstone.toolchains.catalog import TOOLS
from touchstone.toolchains.ranges import ANY, BEYOND, FIRST, NOTHING, Range, line_of, parse, release


class Need(NamedTuple):
    tool: str
    wanted: Range = ANY
    """The versions that are used without a warning."""
    tolerated: Range = NOTHING
    """Other versions that may be used if none of those is available."""
    origin: str = ""
    """The file that declares it."""
    variant: str = ""
    """`headers` for a Python that extensions are compiled against, or `nightly` for Rust."""
    lines: tuple[str, ...] = ()
    """Lines to install in preference to the tool's usual ones."""
    optional: bool = False
    """Whether it is a guess, without which the run goes on."""

    def __str__(self) -> str:
        return self.tool if self.wanted == ANY else f"{self.tool} {self.wanted}"

    @classmethod
    def from_text(cls, text: str) -> "Need":
        tool, _, versions = text.partition("@")
        if tool not in TOOLS:
            raise ValueError(f"unknown tool {tool}")
        return cls(tool, parse(versions))

    @property
    def text(self) -> str:
        """Such as `node@24`."""
        return self.tool if self.wanted == ANY else f"{self.tool}@{self.wanted}"

    @property
    def pin(self) -> Range:
        """The versions of which the newest is installed. Needs that differ only in their oldest version share it."""
        tool = TOOLS[self.tool]
        preferred = (self.wanted & parse(line) for line in (*self.lines, *tool.lines))
        low, high = next(filter(None, preferred), self.wanted).spans[-1]
        if high == BEYOND:
            return Range((line_of(low, tool.line) if tool.lines else (FIRST, BEYOND),))
        line = line_of(low, tool.line)
        return Range((line if high == line[1] else (low, high),))

    @property
    def acceptable(self) -> Range:
        """Every version that may be used: the wanted and tolerated ones, and the rest of each wanted line."""
        length = TOOLS[self.tool].line
        lines = (Range((line_of(low, length),)) for low, _ in self.wanted.spans if low != FIRST)
        found = self.wanted | self.tolerated
        for line in lines:
            found |= line
        major = self.wanted.spans[-1][0][0]
        # An odd line of Node is short-lived, and is seldom packaged. The next one continues it.
        return found | parse(str(major + 1)) if self.tool == "node" and major % 2 else found

    def ranked(self, versions: Iterable[str]) -> list[str]:
        """The acceptable versions, best first: the newest that is wanted, or else the nearest."""
        pin, acceptable = self.pin, self.acceptable
        newest_first = sorted(filter(acceptable.holds, set(versions)), key=release, reverse=True)
        wanted = sorted(filter(self.wanted.holds, newest_first), key=lambda version: not pin.holds(version))
        start = max(pin.spans[0][0], self.wanted.spans[0][0])
        line = Range((line_of(start, TOOLS[self.tool].line),))
        others = [version for version in newest_first if not self.wanted.holds(version)]
        later = [version for version in reversed(others) if release(version) >= start]
        earlier = [version for version in others if release(version) < start]
        return [*wanted, *sorted([*later, *earlier], key=lambda version: not line.holds(version))]
