"""Examples for --help, and advice for a command that is mistyped or run in the wrong folder."""

from collections.abc import Sequence
from difflib import get_close_matches

from touchstone.core.errors import ConfigError, Problem, TouchstoneError
from touchstone.fleet.names import PROJECT_FILE

_FIRST_STEPS = ("demo", "init", "doctor", "run code --dry-run", "fleet init ~/checkouts")
# A command's examples are the lines that start with its name.
_EXAMPLES = """
demo
demo --path ./demo
init
init --non-interactive --engine claude
doctor
doctor --offline --json
setup --dry-run
completion bash
completion zsh
understand scan .
understand guide ~/checkouts/api
understand query . Context.invoke
understand query . 'a trailing slash is lost when paths are joined'
understand mcp
config path
config check
config show --effective
config explain engine.model
config schema
config migrate touchstone.toml
config migrate-v2 touchstone.toml --timezone Europe/Paris --write
profile detect --json
profile diff
profile refresh --write
harness register acme/rules --path ~/checkouts/rules
harness unregister acme/rules
harness list
harness resolve
validate
validate code --target web
graph code --ascii
leads lint
run code --dry-run
run code
run-due
run-due --loop code --force
pause code --reason 'release week'
unpause code
lock check docs
lock list
lock acquire --agent docs-agent --cadence daily
lock complete --agent docs-agent
lock health
inbox
inspect 3f9a2c
publish 3f9a2c
resume 3f9a2c approve
resume 3f9a2c close
autonomy
accept 3f9a2c
decline 3f9a2c --reason 'Callers rely on this'
reconcile
merge-order
merge-order --json
context export 3f9a2c candidate.json
context import candidate.json
memory list
memory stats
memory show 3f9a2c
memory pin 3f9a2c
memory unpin 3f9a2c
memory forget 3f9a2c
status
status --json
trace 3f9a2c
usage --days 7
usage --by brief
dashboard --port 9000
eval mine
eval mine --project touchstone-project.toml --tasks 20
eval mine --swe-bench instances.jsonl ~/checkouts/api
eval compare evaluation/plan.yaml --budget 50
eval validate plan.yaml
eval freeze plan.yaml --out first
eval run first --out first
eval estimate first --by repository
eval grade first --score-card card.yaml
eval bundle first
eval verify first --json
eval report first
brief propose code
brief propose code --dry-run
brief propose code --eval-budget 20
brief history code
brief show code --digest 7c1e90
brief rollback code
brief rollback code --to 7c1e90 --pull-request
fleet init ~/checkouts
fleet init --organization acme
fleet add ~/checkouts/api
fleet remove acme/api
fleet secret set GH_TOKEN ANTHROPIC_API_KEY
fleet secret set GH_TOKEN --from-env --member acme/api
fleet token --member acme/api
fleet token --webhook
fleet validate
fleet validate --member acme/api --json
fleet status --member 'acme/*'
fleet inbox
fleet usage --days 7
fleet trace 3f9a2c
fleet autonomy
fleet accept 3f9a2c
fleet decline 3f9a2c --reason 'Callers rely on this'
fleet doctor --offline
fleet logs --member acme/api --follow
fleet run code --member acme/api --dry-run
fleet pause --reason 'release week'
fleet unpause
fleet storage --prune
fleet branches plan
fleet brief propose code --member acme/api
fleet brief history code --member acme/api
fleet brief show code --member acme/api
fleet brief rollback code --member acme/api
fleet campaign create timeouts --rule no-timeout.yml --wait
fleet campaign create drop-py38 --brief drop-py38.md --member 'acme/*'
fleet campaign create format --command 'ruff format .'
fleet campaign show timeouts
fleet campaign try timeouts --count 2 --wait
fleet campaign roll-out timeouts
fleet campaign merge timeouts --wait
fleet campaign close timeouts
fleet campaign list
fleet rules
fleet rules rule-5d41402abc4b
fleet rules --retire rule-5d41402abc4b
sync --check
sync --pr --member acme/api
sync --pr --merge
hub
hub --host 0.0.0.0 --state /var/lib/touchstone-hub
image build
image list --json
install-scheduler --dry-run
scheduler-status
uninstall-scheduler
actions init --action-repository acme/touchstone
actions setup --check
backup state.backup --encrypt
restore state.backup
storage
storage --prune
branches plan
branches apply
remove --dry-run
remove
remove --fleet --yes
hosted install --for-stage analysis
worker
"""


def examples(command: str) -> list[str]:
    """Whole command lines for a command such as `touchstone fleet add`."""
    words = command.split()[1:]
    lines = [line for line in _EXAMPLES.splitlines() if line.split()[: len(words)] == words] if words else _FIRST_STEPS
    return [f"touchstone {line}" for line in lines]


def examples_section(command: str) -> str:
    return "\nExamples:\n" + "".join(f"  {line}\n" for line in examples(command))


def redirected_to_fleet(missing: TouchstoneError, command: str, *, has_fleet_form: bool) -> TouchstoneError:
    """In a fleet's folder, replaces the advice to run `init` with the right command. Elsewhere, returns `missing`."""
    if missing.problems[0].path or not PROJECT_FILE.exists():
        return missing
    fix = "run it in a checkout, or in a member through `docker compose exec SERVICE`"
    if has_fleet_form:
        fix = f"use `touchstone fleet {command}`"
    message = f"this is a fleet's folder, and `{command}` is for one repository; {fix}"
    return ConfigError([Problem(missing.code, message)])


def unknown_command(parent: str, word: str, commands: Sequence[str]) -> str:
    nearest = get_close_matches(word.lower(), commands, n=1)
    suggestion = f' (did you mean "{nearest[0]}"?)' if nearest else ""
    return f"unknown command {word!r}{suggestion}; `{parent} --help` lists the commands"
