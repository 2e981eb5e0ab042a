"""The program that fetches Maven artifacts as data."""

import json

import pytest

from tests.support.git import write_files
from touchstone.installers.java import download
from touchstone.installers.java.artifacts import Artifact, newest
from touchstone.installers.java.settings import Sources


def dependency(name, version="", more=""):
    parts = f"<groupId>g</groupId><artifactId>{name}</artifactId><version>{version}</version>"
    return f"<dependency>{parts}{more}</dependency>"


def published(name, version, *dependencies, body="", stamp=None):
    stem = f"g/{name}/{version}/{name}-{stamp or version}"
    head = f"<groupId>g</groupId><artifactId>{name}</artifactId><version>{version}</version>"
    pom = f"<project>{head}{body}<dependencies>{''.join(dependencies)}</dependencies></project>"
    return {f"{stem}.pom": pom, f"{stem}.jar": name}


@pytest.fixture
def fetch(tmp_path, file_server, capsys):
    def run(served, *wanted, for_gradle=False):
        write_files(file_server.folder, served)
        store, sources = (
            tmp_path / "store",
            Sources(str(tmp_path / "local"), [["*", file_server.url]], {}, "https://central.example"),
        )
        store.mkdir()
        (tmp_path / "request").write_text(json.dumps(download.Request(str(store), sources, {}, wanted, [], for_gradle)))
        download.main(str(tmp_path / "request"))
        assert download.Result(*json.loads(capsys.readouterr().out)).tried[1:] == [file_server.url]
        return {file.name for file in store.rglob("*.jar")}

    return run


def test_dependencies_are_followed_through_parents_bills_properties_and_snapshots(fetch):
    def managing(*dependencies):
        return f"<dependencyManagement><dependencies>{''.join(dependencies)}</dependencies></dependencyManagement>"

    bill = dependency("bill", "${bill}", "<type>pom</type><scope>import</scope>")
    exclusion = "<exclusions><exclusion><groupId>*</groupId><artifactId>left</artifactId></exclusion></exclusions>"
    needs = [dependency("managed", more=exclusion), dependency("left", "1", "<scope>test</scope>")]
    parent = "<parent><groupId>g</groupId><artifactId>parent</artifactId><version>1</version></parent>"
    snapshot = "<snapshot><timestamp>20240101.1</timestamp><buildNumber>7</buildNumber></snapshot>"
    served = {
        **published("app", "1", *needs, body=f"<name>S&oslash;ren</name>{parent}"),
        **published("parent", "1", body=f"<properties><bill>5</bill></properties>{managing(bill)}"),
        **published("bill", "5", body=managing(dependency("managed", "${project.version}"))),
        **published("managed", "5", dependency("left", "1"), dependency("app", "1"), dependency("new", "2-SNAPSHOT")),
        **published("left", "1"),
        **published("new", "2-SNAPSHOT", stamp="2-20240101.1-7"),
        "g/new/2-SNAPSHOT/maven-metadata.xml": f"<metadata><versioning>{snapshot}</versioning></metadata>",
    }

    assert fetch(served, Artifact("g", "app", "1")) == {"app-1.jar", "managed-5.jar", "new-2-SNAPSHOT.jar"}


def test_gradles_metadata_adds_files_and_modules_but_no_name_becomes_a_path_outside_the_store(fetch, file_server):
    variants = [
        {"files": [{"url": "app-1-all.jar"}, {"url": "../../../../out.jar"}]},
        {"available-at": {"group": "g", "module": "jvm", "version": "1"}},
        {"attributes": {"org.gradle.category": "documentation"}, "files": [{"url": "app-1-sources.jar"}]},
    ]
    served = {
        **published("app", "1", dependency("..", ".."), body="<!-- do_not_remove: published-with-gradle-metadata -->"),
        **published("jvm", "1"),
        **{f"g/app/1/app-1-{name}.jar": "" for name in ("all", "sources")},
        "g/app/1/app-1.module": json.dumps({"variants": variants}),
    }

    jars = fetch(served, Artifact("g", "app", "1"), Artifact("g", "../x", "1"), for_gradle=True)

    assert jars == {"app-1.jar", "app-1-all.jar", "jvm-1.jar"}
    assert all(path.startswith(("/g/app/1/", "/g/jvm/1/")) for path, _ in file_server.requests)


@pytest.mark.parametrize(
    ("wanted", "chosen"),
    [
        ("", "2.0"),
        ("1.+", "1.10"),
        ("[1,1.10)", "1.10-rc1"),
        ("[1.9]", "1.9"),
        ("(,1.0],[1.9,1.9]", "1.9"),
        ("[3,)", None),
    ],
)
def test_an_open_version_gives_the_newest_release_that_it_allows(wanted, chosen):
    assert newest(wanted, ["1.9", "2.0", "1.10", "1.10-rc1", "3.0-SNAPSHOT", "../9"]) == chosen


def test_a_build_can_name_neither_a_folder_of_the_machine_nor_a_server_without_tls():
    sources = Sources("/local", [["external:*,!own,!plain", "https://mirror.example"]], {}, "https://central.example")
    declared = {"own": "https://me:secret@own.example/", "plain": "http://plain.example", "disk": "file:///etc"}

    assert sources.addresses(declared) == ["file:///local", "https://own.example", "https://mirror.example"]
