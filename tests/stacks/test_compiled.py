import pytest

SOLUTIONS = {
    "Shop.sln": "\ufeff\r\n"
    'Project("{2150E333}") = "src", "src", "{1}"\r\nEndProject\r\n'
    'Project("{FAE04EC0}") = "Demo", "Samples\\Demo\\Demo.csproj", "{2}"\r\nEndProject\r\n',
    "Shop.slnx": '<Solution><Folder Name="/a/"><Project Path="samples\\Demo\\Demo.csproj" /></Folder></Solution>',
}


def csproj(*items):
    return f'<Project Sdk="Microsoft.NET.Sdk"><ItemGroup>{"".join(items)}</ItemGroup></Project>'


def test_a_cargo_workspace_has_a_target_for_each_crate_with_edges(scan):
    found = scan(
        {
            "Cargo.toml": '[workspace]\nmembers = ["crates/*"]\nexclude = ["old"]\n'
            '[workspace.dependencies]\ncore = { path = "crates/core" }\n'
            '[patch.crates-io]\ncli = { path = "crates/cli" }\n',
            "crates/core/Cargo.toml": '[package]\nname = "core"\n',
            "crates/cli/Cargo.toml": '[package]\nname = "cli"\n[dependencies]\ncore.workspace = true\n',
            "crates/os/Cargo.toml": '[package]\nname = "os"\n[dev-dependencies]\ncli = "1"\n'
            '[target.\'cfg(unix)\'.dependencies]\nbase = { package = "core", path = "../core" }\n',
            "crates/apart/Cargo.toml": '[package]\nname = "apart"\n[dependencies]\ncore = "1"\n',
            "old/deep/Cargo.toml": '[package]\nname = "old"\n',
        }
    )
    assert [target.id for target in found.detection.targets] == ["root", "apart", "cli", "core", "os"]
    assert found.edges == {("crates/cli", "crates/core"), ("crates/os", "crates/core"), ("crates/os", "crates/cli")}
    assert (found.gates(), found.gates("crates/cli")) == ([], ["cargo test"])
    assert "Cargo.lock" in found["."].protected_paths


def test_go_modules_have_edges_through_go_work_or_replace(scan):
    found = scan(
        {
            "go.work": 'go 1.23\n\nuse (\n\t./api // the server\n\t"./core"\n)\nuse ./examples/tour\n',
            "core/go.mod": "module shop.example/core/v2\n",
            "core/core.go": "",
            "api/go.mod": "module shop.example/api\n\nrequire (\n\tshop.example/core/v2 v2.0.0\n)\n",
            "api/web/web_test.go": "",
            "examples/tour/go.mod": "module tour\n",
            "tool/go.mod": "module tool\nrequire shop.example/api v0.0.0\nreplace shop.example/api => ../api\n",
            "released/go.mod": "module released\nrequire shop.example/api v1.0.0\n",
            "api/testdata/go.mod": "module fixture\n",
        }
    )
    assert list(found.targets) == [".", "api", "core", "examples/tour", "released", "tool"]
    assert found.edges == {("api", "core"), ("tool", "api")}
    assert found.gates("api") == ["go test ./...", "go vet ./..."]
    assert found.gates("core") == ["go vet ./..."]
    assert found["."].profiles == ("generic", "go")


@pytest.mark.parametrize("solution", SOLUTIONS)
def test_a_solution_has_a_target_for_each_project_with_edges_through_backslashes(scan, solution):
    core = r'<ProjectReference Include="..\..\src\core\Core.csproj" />'
    found = scan(
        {
            solution: SOLUTIONS[solution],
            "src/Core/Core.csproj": csproj().encode("utf-16"),
            "samples/Demo/Demo.csproj": csproj(core).replace("<Project ", '<Project xmlns="urn:msbuild" '),
            "samples/Unlisted/Unlisted.csproj": csproj(core),
            "tests/Core.Tests/Core.Tests.csproj": csproj(core, '<PackageReference Include="xunit" />'),
        }
    )
    assert [target.id for target in found.detection.targets] == ["root", "demo", "core", "core-tests"]
    assert found.edges == {("samples/Demo", "src/Core"), ("tests/Core.Tests", "src/Core")}
    assert found.gates("tests/Core.Tests") == ["dotnet test --no-restore"]
    assert found.gates("src/Core") == ["dotnet build --no-restore"]
    assert found.excluded == {"samples/Unlisted": "an example"}


def test_a_test_project_may_get_its_packages_from_a_shared_file_and_share_its_folder(scan):
    shared = csproj('<PackageReference Include="Microsoft.NET.Test.Sdk" />')
    found = scan({"Directory.Build.props": shared, "App.csproj": csproj(), "App.Tests.csproj": csproj()})
    assert found.gates() == ["dotnet test ./App.Tests.csproj --no-restore", "dotnet build ./App.csproj --no-restore"]
