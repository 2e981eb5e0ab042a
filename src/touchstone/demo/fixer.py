"""The demo's engine, and an example of a `command` one. It uses nothing of Touchstone's.

python fixer.py fix RUFF    removes unused imports with ruff, and describes what it did
python fixer.py review      approves a change that alters nothing but imports
"""

import ast
import json
import os
import subprocess
import sys
from pathlib import Path


def fix(ruff: str) -> dict[str, str]:
    check = [ruff, "check", "--isolated", "--no-cache", "--select", "F401", "--exit-zero"]
    faults = json.loads(subprocess.check_output([*check, "--output-format", "json"]))
    if not faults:
        return {"status": "none", "summary": "ruff found no unused import."}
    subprocess.check_output([*check, "--fix"])
    places = [f"{os.path.relpath(f['filename'])}:{f['location']['row']}: {f['message']}" for f in faults]
    files = ", ".join(sorted({os.path.relpath(fault["filename"]) for fault in faults}))
    return {
        "status": "proposed",
        "risk": "low",
        "title": f"Remove unused imports from {files}",
        "commit_subject": "Remove unused imports",
        "summary": f"Removes {len(faults)} of the imports in {files}, which nothing there uses.",
        "rationale": "\n".join(["ruff reported:", *places]),
    }


def review() -> dict[str, str]:
    for name in subprocess.check_output(["git", "diff", "--name-only"], text=True).splitlines():
        before = subprocess.check_output(["git", "show", f"HEAD:{name}"])
        if without_imports(before) != without_imports(Path(name).read_bytes()):
            return {"verdict": "reject", "reason": f"More than the imports of {name} has changed."}
    return {"verdict": "approve", "reason": "Apart from imports, each file's syntax tree is as it was."}


def without_imports(source: bytes) -> list[str]:
    return [ast.dump(node) for node in ast.parse(source).body if not isinstance(node, ast.Import | ast.ImportFrom)]


if __name__ == "__main__":
    answer = fix(sys.argv[2]) if sys.argv[1] == "fix" else review()
    Path(os.environ["TOUCHSTONE_RESULT"]).write_text(json.dumps(answer))
