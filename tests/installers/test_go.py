"""The real Go, with a module proxy on loopback. It is one repository, as compiling Go's library takes long."""

import io
import zipfile

from tests.support.git import write_files

MODULE = "modules.example/three"
THREE = {"go.mod": f"module {MODULE}\n", "three.go": "package three\n\nconst Value = 3\n"}
ADD = "package calc\n\nfunc Add(a, b int) int { return a + b }\n"
TEST = f"""package calc

import (
	"testing"

	"{MODULE}"
)

func TestAdd(t *testing.T) {{
	if Add(1, 2) != three.Value {{
		t.Fatal("wrong sum")
	}}
}}
"""


def module(folder, more=""):
    manifest = f"module shop.example/{folder}\n\ngo 1.21\n\n{more}require {MODULE} v1.0.0\n"
    return {f"{folder}/go.mod": manifest, f"{folder}/add.go": ADD, f"{folder}/add_test.go": TEST}


def test_modules_in_a_workspace_beside_one_and_vendored_run_their_tests(init_project, file_server):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, text in THREE.items():
            archive.writestr(f"{MODULE}@v1.0.0/{name}", text)
    versions = {"v1.0.0.zip": content.getvalue(), "v1.0.0.mod": THREE["go.mod"], "v1.0.0.info": '{"Version":"v1.0.0"}'}
    write_files(file_server.folder / MODULE / "@v", versions)
    files = {
        "go.work": 'go 1.21\n\nuse (\n\t"./used" // the only one\n)\n',
        **module("used"),
        **module("beside"),
        **module("bundled"),
        "bundled/vendor/modules.txt": f"# {MODULE} v1.0.0\n## explicit\n{MODULE}\n",
        f"bundled/vendor/{MODULE}/three.go": THREE["three.go"],
    }
    project = init_project(files, GOPROXY=file_server.url)
    write_files(project.touchstone.home, {".config/go/env": "GOSUMDB=off\n"})

    output = project.validate(expect=0)

    assert all(f"{name}: passed: go test ./..." in output for name in ("used", "beside", "bundled"))
    assert [path for path, _ in file_server.requests if path.endswith(".zip")] == [f"/{MODULE}/@v/v1.0.0.zip"]

    project.write({"used/add.go": ADD.replace("+", "-")})

    assert "wrong sum" in project("validate", "--target", "used", expect=3).output
