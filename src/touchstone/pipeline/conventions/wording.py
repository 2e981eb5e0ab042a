"""Words a commit's subject and a pull request's title as the repository does."""

from collections.abc import Sequence
from functools import cached_property

from touchstone.config.schema import GitSettings
from touchstone.core.conventions.subjects import Style, Topic, conform, style_of
from touchstone.core.patches.test_paths import is_test_path
from touchstone.system.mirror import Mirror

COMMITS_READ = 200
_SUBJECT_WIDTH, _TITLE_WIDTH = 72, 120
_MOST_PATHS = 20
_DOCUMENTS = (".md", ".rst", ".adoc")


class Wording:
    """Words a change to `paths` on the commit `base`. `kind` is its type, which otherwise the paths decide."""

    def __init__(
        self,
        settings: GitSettings,
        mirror: Mirror,
        base: str,
        paths: Sequence[str] = (),
        loop: str = "",
        kind: str = "",
    ) -> None:
        self._settings, self._mirror, self._base = settings, mirror, base
        self._paths, self._loop, self._kind = sorted(paths, key=is_test_path), loop, kind

    @cached_property
    def style(self) -> Style:
        return style_of(self._subjects(f"--max-count={COMMITS_READ}", self._base))

    def subject(self, text: str) -> str:
        return conform(text, self.style, self._settings.subject_template, self._topic, _SUBJECT_WIDTH)

    def title(self, text: str, subject: str) -> str:
        """A title takes its type and scope from the `subject`, as a squash merge makes a subject from the title."""
        template = self._settings.title_template or self._settings.subject_template
        return conform(text, self.style, template, self._topic._replace(like=subject), _TITLE_WIDTH)

    @cached_property
    def _topic(self) -> Topic:
        paths, earlier = self._paths[:_MOST_PATHS], list[str]()
        if paths and self.style.places:
            recent = self._mirror.git.text("rev-list", f"--max-count={COMMITS_READ}", self._base).encode()
            earlier = self._subjects(
                "--no-walk", "--stdin", "--", *(f":(literal){path}" for path in paths), stdin=recent
            )
        return Topic(self._kind or _kind_of(self._paths), paths, earlier, self._loop)

    def _subjects(self, *arguments: str, stdin: bytes = b"") -> list[str]:
        """The subjects that people wrote. First commits, merges, bots' commits and ours do not show the convention."""
        options = (
            "--min-parents=1",
            "--no-merges",
            "--format=%an%x01%(trailers:keyonly,separator=%x20)%x01%<(200,trunc)%s%x00",
        )
        rows = self._mirror.git.raw("log", *options, *arguments, stdin=stdin).decode(errors="replace").split("\0")[:-1]
        fields = (row.split("\x01", 2) for row in rows)
        return [
            text.strip() for by, trailers, text in fields if not by.endswith("[bot]") and "Touchstone-" not in trailers
        ]


def _kind_of(paths: Sequence[str]) -> str:
    if paths and all(map(is_test_path, paths)):
        return "test"
    return "docs" if paths and all(path.lower().endswith(_DOCUMENTS) for path in paths) else "fix"
