"""GitPython, for onboarding and the demo. It is slow to import, so it is loaded on first use."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from touchstone.core.errors import TouchstoneError
from touchstone.core.lazy import LazyModule
from touchstone.system.git import Git

if TYPE_CHECKING:
    import git
else:
    git = LazyModule("git")


@contextmanager
def open_git(folder: Path) -> Iterator["git.Git"]:
    """Runs git in `folder`, without the user's git settings, hooks or `GIT_DIR`. Not thread-safe.

    GitPython passes git the whole of `os.environ`, so that is replaced until the block ends.
    """
    saved, isolated = dict(os.environ), Git(folder).environment()
    os.environ.clear()
    # Without the second setting, importing GitPython fails when git is missing.
    os.environ.update(isolated, GIT_PYTHON_REFRESH="quiet")
    try:
        commands = git.Git()
        commands.set_persistent_git_options(C=str(folder))
        yield commands
    except git.GitCommandNotFound:
        raise TouchstoneError("git-missing", "git is not on PATH; install it") from None
    except git.GitCommandError as error:
        cause = " ".join(error.stderr.split()).removeprefix("stderr: '").removesuffix("'")
        raise TouchstoneError("git-failed", f"git {error.command[3]} failed in {folder}: {cause}") from None
    finally:
        os.environ.clear()
        os.environ.update(saved)
