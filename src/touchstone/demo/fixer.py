"""The demo's engine, and an example of a `command` one. It uses nothing of Touchstone's.

python fixer.py ruff RUFF       removes unused imports with ruff, and describes what it did
python fixer.py edit SCRIPT     makes the edits of a JSON script, and claims that they fix a defect
python fixer.py review SCRIPT   approves, and offers the script's test
"""

import json
import os
import subprocess
import sys
from pathlib import Path


def remove_imports(ruff: str) -> dict[str, object]:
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


def edit(file: str) -> dict[str, object]:
    script = json.loads(Path(file).read_bytes())
    if any(old not in Path(path).read_text(encoding="utf-8") for path, old, _ in script["edits"]):
        return {"status": "none", "summary": "The code that the script edits has changed."}
    for path, old, new in script["edits"]:
        Path(path).write_text(Path(path).read_text(encoding="utf-8").replace(old, new), encoding="utf-8")
    return {
        "status": "proposed",
        "risk": "low",
        "title": script["title"],
        "commit_subject": script["title"],
        "summary": script["summary"],
        "rationale": "This change comes from the demo's script, not from a model.",
        "search": script["search"],
    }


def review(file: str) -> dict[str, object]:
    script = json.loads(Path(file).read_bytes())
    return {"verdict": "approve", "reason": script["reason"], "test": script["test"]}


if __name__ == "__main__":
    answer = {"ruff": remove_imports, "edit": edit, "review": review}[sys.argv[1]](sys.argv[2])
    Path(os.environ["TOUCHSTONE_RESULT"]).write_text(json.dumps(answer))
