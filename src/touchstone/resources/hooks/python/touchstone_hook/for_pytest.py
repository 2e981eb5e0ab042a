"""Adds the plugin to each run of pytest that no test started."""

from __future__ import annotations

import sys
from typing import Any

from .run import Run


def install() -> None:
    module: Any = sys.modules["_pytest.config"]
    get_config = module.get_config

    def with_plugin(*args: Any, **kwargs: Any) -> Any:
        config = get_config(*args, **kwargs)
        if not Run.current:
            # pytest is only partly imported when `install` runs.
            from .pytest_plugin import register  # noqa: PLC0415

            register(config)
        return config

    module.get_config = with_plugin
