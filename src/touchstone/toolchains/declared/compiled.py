"""The versions of Go, Rust, the JDK with Maven and Gradle, and .NET."""

import re
from collections.abc import Collection

from touchstone.stacks.reader import dig, string
from touchstone.toolchains.declared.place import Place, first_range, search
from touchstone.toolchains.need import Need
from touchstone.toolchains.ranges import ANY, Range, dotted, line_of, parse, release

_MOST_PROJECTS = 200
_GRADLE_FILES = ("build.gradle", "build.gradle.kts")
_JDK_OF_GRADLE = {"<5": "8", "<7.3": "<=11", "<8.5": "<=17", "<8.14": "<=21", "<9": "<=24", ">=9": ">=17"}
_JAVA_RELEASE = re.compile(
    r"(?:<(?:maven\.compiler\.)?(?:release|source|target)>|<(?:java|jdk)\.version>|JavaVersion\.VERSION_"
    r"|(?:source|target)Compatibility *= *['\"]?|options\.release(?:\.set\(| *= *))(?:1[._])?(\d{1,2})\b"
)


def go(place: Place) -> Need:
    """Go reads both `go` and `toolchain` as the oldest version that will do."""
    paths = place.upward("go.work", "go.mod")
    lines = r"^(?:go +|toolchain +go)(\d[\d.]*)"
    named = [(release(text), path) for path in paths for text in re.findall(lines, place.read.text(path), re.MULTILINE)]
    oldest, origin = max(named, default=((1, 0, 0), ""))
    required = parse(f">={dotted(oldest)}")
    wanted, pinned_in = first_range(place.pins((".go-version",), "golang", "go"), required)
    # Before 1.21 the line named only the language's version, and was seldom raised.
    return Need("go", wanted, required, pinned_in or origin, lines=(dotted(oldest[:2]),) * (oldest >= (1, 21, 0)))


def rust(place: Place) -> Need:
    floors = []
    for path in place.upward("Cargo.toml"):
        for package in (dig(place.read.toml(path), "package"), dig(place.read.toml(path), "workspace", "package")):
            edition = {"2021": "1.56", "2024": "1.85"}.get(string(dig(package, "edition")), "")
            floors += [(release(text), path) for text in (string(dig(package, "rust-version")), edition) if text]
    if search(r"^version = (4)$", place.read.lockfile(lockfile := place.nearest("Cargo.lock"))):
        floors.append(((1, 78, 0), lockfile))
    oldest, origin = max(floors, default=((0, 0, 0), ""))
    required = parse(f">={dotted(oldest)}")
    file = place.nearest("rust-toolchain", "rust-toolchain.toml")
    text = place.read.text(file)
    channel = search(r"^[ \t]*channel *= *['\"]([^'\"]+)", text) or text.strip()
    if channel.startswith("nightly"):
        return Need("rust", required, origin=file, variant="nightly")
    wanted, pinned_in = first_range([(search(r"^(1\.[\d.]+)", channel), file), *place.pins((), "rust")], required)
    return Need("rust", wanted, parse(f">={dotted(wanted.spans[0][0])}"), pinned_in or origin)


def java(place: Place, tools: Collection[str]) -> Need:
    names = ("pom.xml", *_GRADLE_FILES)
    builds = {path: place.read.text(path) for path in [*place.upward(*names), *place.inside(*names)][:_MOST_PROJECTS]}
    targets = [(int(number), path) for path, text in builds.items() for number in _JAVA_RELEASE.findall(text)]
    newest, origin = max(targets, default=(8, ""))
    oldest = min(targets, default=(8, ""))[0]
    # JDK 12 stopped compiling for Java 6, and JDK 20 for Java 7.
    required = parse(f">={newest}").narrowed(parse("<=11" if oldest < 7 else "<=17" if oldest == 7 else ""))
    toolchain = r"(?:JavaLanguageVersion\.of|jvmToolchain)\( *['\"]?(\d+)"
    pins = [
        *((search(toolchain, text), path) for path, text in builds.items()),
        *((search(r"(?:^|-|=)(?:1\.)?(\d+)", text), path) for text, path in place.pins((".java-version",), "java")),
        *((search(r"^java=(\d+)", place.read.text(path)), path) for path in place.upward(".sdkmanrc")),
    ]
    wanted, pinned_in = first_range(pins, required)
    if "gradle" in tools and (version := gradle(place).wanted) != ANY:
        wanted = wanted.narrowed(next(parse(jdk) for each, jdk in _JDK_OF_GRADLE.items() if version & parse(each)))
    return Need("java", wanted, required, pinned_in or origin)


def maven(place: Place) -> Need:
    path = place.nearest(".mvn/wrapper/maven-wrapper.properties")
    version = search(r"^distributionUrl.*apache-maven-(\d+\.\d+)", place.read.text(path))
    return Need("maven", parse(f">={version}"), parse(">=3.6"), path)


def gradle(place: Place) -> Need:
    path = place.nearest("gradle/wrapper/gradle-wrapper.properties")
    version = search(r"^distributionUrl.*gradle-(\d+(?:\.\d+)+)", place.read.text(path))
    return Need("gradle", parse(version), origin=path)


def dotnet(place: Place) -> Need:
    path = place.nearest("global.json")
    # The file may hold comments, which JSON's parser refuses.
    text = re.sub(r"^[ \t]*//.*", "", place.read.text(path), flags=re.MULTILINE)
    projects = [*place.inside(".csproj", ".fsproj", ".vbproj"), *place.upward("Directory.Build.props")]
    frameworks = [
        (release(version), project)
        for project in projects[:_MOST_PROJECTS]
        for listed in re.findall(r"(?i)<TargetFrameworks?\b[^>]{0,300}>([^<]*)", place.read.text(project))
        for version in re.findall(r"\bnet(?:coreapp)?(\d+\.\d+)", listed)
    ]
    newest, origin = max(frameworks, default=((0, 0, 0), ""))
    # Tests run on their framework's own runtime, which only the SDK of that line brings.
    own_line = parse(dotted(newest[:2])) if frameworks else ANY
    if version := search(r'"version"\s*:\s*"(\d+\.\d+\.\d+)', text):
        allowed = _rolled_forward(version, search(r'"rollForward"\s*:\s*"(\w+)"', text).lower())
        return Need("dotnet", allowed.narrowed(own_line), allowed, path)
    return Need("dotnet", own_line, parse(f">={dotted(newest)}"), origin)


def _rolled_forward(version: str, policy: str) -> Range:
    major, minor, patch = low = release(version)
    ends = {
        "disable": line_of(low, 3)[1],
        "feature": line_of(low, 2)[1],
        "minor": line_of(low, 1)[1],
        "major": ANY.spans[0][1],
    }
    return Range(((low, ends.get(policy.removeprefix("latest"), (major, minor, patch // 100 * 100 + 100))),))
