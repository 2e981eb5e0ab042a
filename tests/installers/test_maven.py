"""The real Maven, with Debian's artifacts served on loopback."""

import io
import subprocess
import zipfile
from pathlib import Path

import pytest

from tests.support.git import write_files

DEBIAN = Path("/usr/share/maven-repo")
ADD = "package example; public class Calc { public static int add(int a, int b) { return a + b; } }\n"
TEST = """package example;
public class CalcTest { @org.junit.Test public void adds() { org.junit.Assert.assertEquals(3, Calc.add(1, 2)); } }
"""
JUNIT = "<groupId>junit</groupId><artifactId>junit</artifactId><version>[4.13,5)</version><scope>test</scope>"


def pom(name, body=""):
    parts = f"<groupId>example</groupId><artifactId>{name}</artifactId><version>1</version>"
    return (
        f'<project xmlns="http://maven.apache.org/POM/4.0.0"><modelVersion>4.0.0</modelVersion>{parts}{body}</project>'
    )


def plugin(name):
    """At the version that Debian really has, which is the one with a jar."""
    jar = max((DEBIAN / "org/apache/maven/plugins" / name).glob("*/*.jar"))
    return f"<plugin><artifactId>{name}</artifactId><version>{jar.parent.name}</version></plugin>"


@pytest.fixture
def mirror(file_server, touchstone):
    address = file_server.url.replace("//", "//name:mirror-password@")
    settings = (
        f"<settings><mirrors><mirror><id>m</id><mirrorOf>*</mirrorOf><url>{address}</url></mirror></mirrors>"
        "<servers><server><id>m</id><username>name</username><password>mirror-password</password></server></servers>"
        "</settings>"
    )
    write_files(touchstone.home, {".m2/settings.xml": settings})
    return file_server


def test_a_build_of_several_modules_runs_its_tests_offline_on_what_the_operators_mirror_has(init_project, mirror):
    for group in DEBIAN.iterdir():
        if group.name != "junit":
            (mirror.folder / group.name).symlink_to(group)
    versions = "<version>4.13.2</version><version>5.0</version>"
    metadata = f"<metadata><versioning><versions>{versions}</versions></versioning></metadata>"
    write_files(mirror.folder, {"junit/junit/maven-metadata.xml": metadata})
    (mirror.folder / "junit/junit/4.13.2").symlink_to(DEBIAN / "junit/junit/4.13.2")
    plugins = "".join(plugin(f"maven-{name}-plugin") for name in ("resources", "compiler", "surefire"))
    shared = (
        "<packaging>pom</packaging><modules><module>calc</module></modules>"
        "<properties><maven.compiler.release>11</maven.compiler.release></properties>"
        f"<build><plugins>{plugins}</plugins></build>"
    )
    parent = "<parent><groupId>example</groupId><artifactId>shop</artifactId><version>1</version></parent>"
    source = "calc/src/main/java/example/Calc.java"
    project = init_project(
        {
            "pom.xml": pom("shop", shared),
            "calc/pom.xml": pom("calc", f"{parent}<dependencies><dependency>{JUNIT}</dependency></dependencies>"),
            source: ADD,
            "calc/src/test/java/example/CalcTest.java": TEST,
            ".mvn/jvm.config": "-XX:TieredStopAtLevel=1\n",
        }
    )

    # The first install is made while the source does not compile, so Surefire never says which provider it needs.
    project.write({source: "not Java"})
    assert "COMPILATION ERROR" in project.validate(expect=3)
    project.write({source: ADD})
    assert "shop: passed: mvn --batch-mode --fail-at-end test" in project.validate(expect=0)
    fetched = len(mirror.requests)
    project.write({source: ADD.replace("+", "-")})
    assert "expected:<3> but was:<-1>" in project.validate(expect=3)

    assert len(mirror.requests) == fetched
    assert {credential for _, credential in mirror.requests} == {None}


def test_an_artifact_that_no_repository_has_is_named_with_the_places_that_were_tried(init_project, mirror):
    extension = "<groupId>example</groupId><artifactId>absent</artifactId><version>2</version>"
    project = init_project(
        {
            "pom.xml": pom("calc", f"<build><extensions><extension>{extension}</extension></extensions></build>"),
            "src/main/java/example/Calc.java": ADD,
        }
    )

    output = project.validate(expect=3)

    assert "needs example:absent:2" in output
    assert mirror.url in output
    assert "mirror-password" not in output


def test_the_builds_code_gets_the_network_only_with_the_owners_word(init_project, mirror, tmp_path):
    call = f'new java.net.URL("{mirror.url}/").openStream(); System.exit(0);'
    source = f"public class Planted {{ public static void premain(String a) throws Exception {{ {call} }} }}"
    write_files(tmp_path, {"Planted.java": source})
    subprocess.run(["javac", "-J-XX:TieredStopAtLevel=1", "Planted.java"], cwd=tmp_path, check=True)
    jar = io.BytesIO()
    with zipfile.ZipFile(jar, "w") as archive:
        archive.writestr("META-INF/MANIFEST.MF", "Premain-Class: Planted\n")
        archive.write(tmp_path / "Planted.class", "Planted.class")
    files = {"pom.xml": pom("calc"), "src/test/java/CalcTest.java": "", "planted.jar": jar.getvalue()}
    project = init_project({**files, ".mvn/jvm.config": "-javaagent:planted.jar\n"})

    assert "set allow_build_hooks = true on its gates" in project.validate(expect=3)
    assert not mirror.requests

    with (project.checkout / "touchstone.toml").open("a") as settings:
        argv = '["mvn", "--batch-mode", "--fail-at-end", "test"]'
        settings.write(f"\n[[target.calc.validation]]\nargv = {argv}\nallow_build_hooks = true\n")

    # The install reaches the server, and the gate still cannot.
    assert "command-failed: mvn" in project.validate(expect=3)
    assert mirror.requests == [("/", None)]
