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


def pom(name, body=""):
    return f'<project xmlns="urn:pom"><groupId>shop</groupId><artifactId>{name}</artifactId>{body}</project>'


def test_a_maven_build_has_one_gate_at_its_top_for_all_its_modules(scan):
    core = "<dependency><groupId>${project.groupId}</groupId><artifactId>core</artifactId></dependency>"
    found = scan(
        {
            "pom.xml": pom("shop", "<modules><module>core</module><module>examples/web/pom.xml</module></modules>"),
            "build.gradle": "",
            "core/pom.xml": pom("core"),
            "core/src/test/java/com/example/CoreTest.java": "",
            "core/src/it/case/pom.xml": pom("case"),
            "examples/web/pom.xml": pom("web", f"<dependencies>{core}</dependencies>"),
            "tool/pom.xml": pom("tool"),
            "tool/src/main/java/test/LoadTest.java": "",
        }
    )
    assert [target.id for target in found.detection.targets] == ["shop", "core", "web", "tool"]
    assert found.edges == {(".", "core"), (".", "examples/web"), ("examples/web", "core")}
    assert (found.gates(), found.gates("core")) == (["mvn --batch-mode --fail-at-end test"], [])
    assert found.gates("tool") == ["mvn --batch-mode --fail-at-end compile"]
    assert (found["."].package_managers, found["."].profiles) == (("maven",), ("generic", "java"))


def test_a_gradle_build_has_a_target_for_each_project_that_its_settings_include(scan):
    found = scan(
        {
            "settings.gradle.kts": 'rootProject.name = "shop"\ninclude(\n":app",\n"libs:core")\n// include("old")\n',
            "app/build.gradle.kts": 'dependencies { implementation(project(":libs:core")) }',
            "libs/core/src/test/kotlin/CoreSpec.kt": "",
            "old/build.gradle": "",
            "buildSrc/settings.gradle": "",
        }
    )
    assert [target.id for target in found.detection.targets] == ["shop", "app", "core"]
    assert found.edges == {(".", "app"), (".", "libs/core"), ("app", "libs/core")}
    assert (found.gates(), found.gates("app")) == (["gradle --console=plain --continue test"], [])


def test_clippy_is_a_gate_only_where_a_crate_sets_it_up(scan):
    found = scan(
        {
            "Cargo.toml": '[workspace]\nmembers = ["*"]\n[workspace.lints.clippy]\nall = "deny"\n',
            "a/Cargo.toml": '[package]\nname = "a"\n[lints]\nworkspace = true\n',
            "b/Cargo.toml": '[package]\nname = "b"\n',
        }
    )
    assert (found.gates("a"), found.gates("b")) == (["cargo test", "cargo clippy"], ["cargo test"])
