"""The Debian packages that provide the programs which gates commonly start."""

_C = ("gcc", "g++", "build-essential")
# The first is the one to suggest; the others provide the program too.
PACKAGES: dict[str, tuple[str, ...]] = {
    "bundle": ("ruby-bundler", "bundler"),
    "cargo": ("cargo", "rust-all", "rustup"),
    "cc": _C,
    "clang": ("clang",),
    "cmake": ("cmake",),
    "composer": ("composer",),
    "ctest": ("cmake",),
    "g++": _C[1:],
    "gcc": _C,
    "go": ("golang-go", "golang"),
    "gofmt": ("golang-go", "golang"),
    "java": ("default-jdk-headless", "default-jdk", "default-jre", "default-jre-headless", "maven"),
    "javac": ("default-jdk-headless", "default-jdk"),
    "just": ("just",),
    "make": ("make", "build-essential"),
    "mvn": ("maven",),
    "node": ("nodejs", "npm"),
    "npm": ("npm",),
    "npx": ("npm",),
    "php": ("php-cli", "php", "composer"),
    "rake": ("rake", "ruby", "ruby-full"),
    "ruby": ("ruby", "ruby-full", "ruby-bundler", "bundler", "rake"),
    "rustc": ("rustc", "cargo", "rust-all", "rustup"),
    "shellcheck": ("shellcheck",),
}
UNPACKAGED = frozenset({"deno"})


def how_to_add(program: str) -> str:
    """The fix for a program that a member's image lacks."""
    if program in PACKAGES:
        return f'add "{PACKAGES[program][0]}" to the member\'s image.packages in the project file'
    keys = "image.dockerfile" if program in UNPACKAGED else "image.packages or image.dockerfile"
    return f"add it with the member's {keys} in the project file"
