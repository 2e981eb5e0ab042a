"""Decides which files the map leaves out, and gives the reason."""

import re
from collections.abc import Mapping
from functools import lru_cache

from touchstone.context.repository_map.languages import language_of
from touchstone.core import limits

MAX_FILE_BYTES = 1 * limits.MIB
LINK, TOO_LARGE, OTHER_KIND, UNREADABLE = "link", "too large", "other kind of file", "unreadable"
OTHER_REPOSITORY = "another repository"
_FOLDERS = {
    "secrets": re.compile(r"(?:^|/)\.(?:ssh|aws|gnupg|kube|docker|secrets)/"),
    "vendored": re.compile(
        r"(?:^|/)(?:node_modules|bower_components|_?vendor(?:ed)?|third[_-]?party|3rdparty|site-packages|Pods"
        r"|\.venv|\.yarn|\.tox|\.nox|\.terraform)/|^venv/"
    ),
    "generated": re.compile(
        r"(?:^|/)(?:dist|build/lib|_build|target/(?:debug|release)|htmlcov|lcov-report|__pycache__|(?:__)?generated(?:__)?"
        r"|\.(?:git|next|nuxt|svelte-kit|touchstone|\w+_cache))/"
    ),
}
_NAMES = {
    "secrets": re.compile(
        r"^\.env(?:rc)?(?:\.|$)|^\.(?:netrc|npmrc|pypirc|pgpass|htpasswd)$|^id_(?:rsa|dsa|ecdsa|ed25519)|^auth\.json$"
        r"|\.(?:env|pem|key|p12|pfx|jks|keystore|tfvars|tfvars\.json|tfstate)$",
        re.IGNORECASE,
    ),
    "minified": re.compile(r"[.-]min\.(?:[cm]?js|css)$|\.bundle\.js$"),
    "generated": re.compile(
        r"(?:[.-]lock\.(?:json|ya?ml|hcl)|\.lockb?|^go\.sum|^gradlew|^mvnw|^npm-shrinkwrap\.json|\.pb\.(?:go|cc|h)|_pb2(?:_grpc)?\.pyi?"
        r"|\.(?:g|freezed)\.dart|\.(?:g|[Dd]esigner)\.cs|\.(?:generated|gen)\.\w+|\.(?:js|css)\.map|\.snap)$"
    ),
    "binary": re.compile(
        r"\.(?:png|jpe?g|gif|webp|ico|pdf|woff2?|[ot]tf|eot|mp[34]|wav|mo|zip|t?gz|whl|jar|dll|so|exe|bin|pyc|wasm)$"
    ),
}
# Code about secrets, such as `secrets.py`, is code. A data file with such a name holds them.
_ABOUT_SECRETS = re.compile(
    r"(?:secret|credential|password|service.?account|kubeconfig|\btoken\.json)[^/]*$|(?:^|/)(?:secrets?|credentials)/",
    re.IGNORECASE,
)
_DATA = (None, "JSON", "YAML", "TOML", "script")
_GENERATED = re.compile(
    rb"^[ \t]{0,8}(?:#|//|/?\*|<!--|--|\"\"\").{0,120}?(?:@generated\b|<auto-?generated|\bgenerated\b.{0,120}\bdo not "
    rb"(?:edit|modify)(?! them)|\bdo not (?:edit|modify)\b.{0,80}generated"
    rb"|\b(?:file|code) (?:is|was|has been) (?:auto-?|automatically )generated)"
    rb"|^(?:#|//|/\*+) ?(?:auto-?|automatically )generated (?:by|file|from|code)",
    re.IGNORECASE | re.MULTILINE,
)
# Further down, such a line is more likely the template of a generator.
_FIRST_CODE = re.compile(rb"\n(?:import |from \S+ import |def |class |func |const |\w+ = )")
_HEADER_BYTES = 1000
_MINIFIED_BYTES, _MINIFIED_LINE = 2000, 500


def reason_by_path(path: str) -> str | None:
    folder, _, name = path.rpartition("/")
    language = language_of(name)
    if reason := _reason_for_folder(folder) or _first_match(_NAMES, name):
        return reason
    if language in _DATA and _ABOUT_SECRETS.search(path):
        return "secrets"
    return None if language else OTHER_KIND


def reason_by_content(content: bytes, language: str | None) -> str | None:
    if b"\0" in content:
        return "binary"
    if language is None:
        return OTHER_KIND
    if language in ("Markdown", "Text"):
        return None
    header = content[:_HEADER_BYTES]
    if b"generated" in header.lower() and _GENERATED.search(_FIRST_CODE.split(header)[0]):
        return "generated"
    is_dense = len(content) > max(_MINIFIED_BYTES, _MINIFIED_LINE * (content.count(b"\n") + 1))
    return "minified" if is_dense else None


@lru_cache
def _reason_for_folder(folder: str) -> str | None:
    return _first_match(_FOLDERS, f"{folder}/")


def _first_match(patterns: Mapping[str, re.Pattern[str]], text: str) -> str | None:
    return next((reason for reason, pattern in patterns.items() if pattern.search(text)), None)
