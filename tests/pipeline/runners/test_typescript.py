"""tsc is spared the declaration files that have passed, and still finds all that a whole check would."""

import json
import shutil

import pytest

from tests.support.git import git, make_checkout, write_files
from touchstone.config.gates import PlacedGate
from touchstone.config.schema import Gate
from touchstone.core.prepared import Prepared
from touchstone.pipeline.verify.gates import run_gates
from touchstone.pipeline.workspace import Workspace
from touchstone.sandbox.confinements import Unconfined
from touchstone.sandbox.sessions import ConfinedSandbox
from touchstone.system.mirror import Mirror

pytestmark = pytest.mark.skipif(not shutil.which("tsc"), reason="TypeScript is not installed")
TSC = ["tsc", "--noEmit"]
OPTIONS = {"lib": ["es5"], "types": [], "skipDefaultLibCheck": True}
PROJECT = {
    "tsconfig.json": json.dumps({"compilerOptions": OPTIONS, "include": ["src"]}),
    "src/main.ts": "export const width: number = SIZE;\n",
    "src/size.ts": "declare var SIZE: number;\n",
    "src/shape.ts": "export type Shape = { sides: number };\n",
    "src/api.d.ts": "import { Shape } from './shape';\nexport type Sides = Shape['sides'];\n",
    "vendor/broken.d.ts": "export declare const broken: Missing;\n",
    "src/main.test-d.ts": "export {};\n",
}
# Notes each compiler that is really loaded.
SPY = """process.on('exit', () => {
  if (Object.keys(require.cache).some((file) => file.endsWith('/lib/tsc.js')))
    require('fs').appendFileSync(__dirname + '/checks', process.argv.includes('--skipLibCheck') ? 'short ' : 'whole ');
});"""
ORDINARY = {"src/main.ts": "export { more } from './more';\n", "src/more.ts": "export const more = 1;\n"}


@pytest.fixture(scope="module")
def check(tmp_path_factory):
    """Runs a gate on a change, after tsc has passed on the base. Gives its result, and the checks that were made."""
    folder = tmp_path_factory.mktemp("typescript")
    make_checkout(checkout := folder / "app", PROJECT)
    write_files(folder, {"spy.cjs": SPY, "work/.keep": "", "store/.keep": ""})
    mirror, base = Mirror(checkout / ".git"), git(checkout, "rev-parse", "HEAD").strip()
    sandbox = ConfinedSandbox(Unconfined(), folder / "work")
    with Workspace(mirror, sandbox).copy(base, installed=False) as copy:
        copy.take_installed(folder / "store")
    workspace = Workspace(mirror, sandbox, Prepared(commit=base, store=str(folder / "store")))

    def run(change, argv=TSC):
        git(checkout, "reset", "--hard", "--quiet")
        write_files(checkout, {path: text or "" for path, text in change.items()})
        for path in (path for path, text in change.items() if text is None):
            (checkout / path).unlink()
        git(checkout, "add", ".")
        (checks := folder / "checks").write_text("")
        gate = Gate(argv=argv, enabled=True, env={"NODE_OPTIONS": f"--require {folder}/spy.cjs"})
        tree = git(checkout, "write-tree").strip() if change else base
        ((result, _),) = run_gates([PlacedGate("app", ".", gate)], workspace, base, tree)
        return result, checks.read_text().split()

    result, checks = run({})
    assert (result.outcome, checks) == ("passed", ["whole"]), result.output
    return run


@pytest.mark.parametrize(
    ("change", "error"),
    [
        ({"src/main.ts": "export const width: string = SIZE;\n"}, "src/main.ts(1,14): error TS2322"),
        # tsc --incremental misses this one.
        ({"src/size.ts": "export declare var SIZE: number;\n"}, "src/main.ts(1,30): error TS2304"),
        ({"src/shape.ts": "export type Shape = { corners: number };\n"}, "src/api.d.ts(2,27): error TS2339"),
        ({"src/shape.ts": None}, "src/api.d.ts(1,23): error TS2307"),
        ({"src/main.ts": "export { broken } from '../vendor/broken';\n"}, "vendor/broken.d.ts(1,30): error TS2304"),
    ],
    ids=["in a module", "a lost global", "a module of a declaration", "a deleted module", "a new declaration"],
)
def test_an_error_comes_from_the_whole_check(check, change, error):
    result, checks = check(change)

    assert (result.outcome, checks[-1]) == ("command-failed", "whole")
    assert result.output.startswith(error)


def test_a_module_that_starts_to_declare_globals_gets_the_whole_check(check):
    result, checks = check({"src/main.ts": "export {};\ndeclare global { interface Array<T> { last: T } }\n"})

    assert (result.outcome, checks) == ("passed", ["whole"])


def test_a_change_to_a_module_that_a_declaration_augments_gets_the_whole_check(check):
    module, augmentation = "export type A = 1;\n", "export {};\ndeclare module './lone' { const a: A }\n"
    script = "tsc --noEmit && echo 'export {};' > src/lone.ts && tsc --noEmit"

    result, _ = check({"src/lone.ts": module, "src/more.d.ts": augmentation}, ["sh", "-c", script])

    assert result.output.startswith("src/more.d.ts(2,36): error TS2304")


@pytest.mark.parametrize("argv", [TSC, ["vitest", "run", "--typecheck", "--passWithNoTests"]], ids=["tsc", "vitest"])
def test_a_change_to_ordinary_modules_is_spared_the_declarations(check, argv):
    result, checks = check(ORDINARY, argv)

    assert (result.outcome, checks) == ("passed", ["short"]), result.output
