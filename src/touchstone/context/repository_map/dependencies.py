"""Works out which files of the repository each file's imports and names lead to."""

import posixpath
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from touchstone.context.repository_map.languages import family_of
from touchstone.context.repository_map.references import BY_TYPE_NAME, References
from touchstone.core.patches.test_paths import is_test_path

_INDEX_NAMES = ("__init__", "index", "mod", "lib", "init", "default")
_MANIFESTS = ("package.json", "Cargo.toml", "go.mod")
_MOST_CANDIDATES = 50


class Dependencies:
    """`folder_name` is that of the mapped folder, which may itself be a Python package."""

    def __init__(self, languages: Mapping[str, str], references: Mapping[str, References], folder_name: str) -> None:
        self._references, self._folder_name = references, folder_name
        self._families = {path: family_of(language) for path, language in languages.items()}
        self._modules: dict[tuple[str, str], str] = {}
        self._by_ending: dict[tuple[str, str], list[str]] = defaultdict(list)
        self._definers: dict[tuple[str, str], list[str]] = defaultdict(list)
        self._packages: dict[str, str] = {}
        self._resolved: dict[tuple[str, str, str], str | None] = {}
        self._offered: dict[str, dict[str, str]] = {}
        # Longest first, so that `index.ts` replaces `index.d.ts`, and `a.py` replaces `a.pyi`.
        for path in sorted(self._families, key=lambda path: (-len(path), path)):
            self._add(path, self._families[path])

    def of(self, path: str) -> list[str]:
        family, mentions = self._families[path], self._references[path].mentions
        if family == "Go":
            names = [(posixpath.dirname(path), name) for name in mentions]
            names += ((folder, name[1:]) for folder in self._go_packages(path) for name in mentions if name[0] == ".")
            found = {each for name in names for each in self._definers.get(name, ())}
        else:
            found = set(self._imported(path))
            for index in [each for each in found if _is_index(each)]:
                offered = self._offered_by(index)
                found.update(offered[name] for name in mentions if name in offered)
        if family in BY_TYPE_NAME:
            found.update(filter(None, (self._definer(path, family, name) for name in mentions)))
        is_test = is_test_path(path)
        return sorted(each for each in found - {path} if is_test or not is_test_path(each))

    def _definer(self, path: str, family: str, name: str) -> str | None:
        """Many files may reopen a module or a class. The one that is named after it stands for them."""
        candidates = self._definers.get((family, name), [])
        if len(candidates) > 1:
            candidates = [each for each in candidates[: _MOST_CANDIDATES * 10] if _is_named(each, name)] or candidates
        return _nearest(path, candidates)

    def _add(self, path: str, family: str) -> None:
        folder, _, name = path.rpartition("/")
        defines = self._references[path].defines
        if name in _MANIFESTS and defines:
            self._packages[defines[0].replace("-", "_") if name == "Cargo.toml" else defines[0]] = folder
        for each in defines if family == "Go" or family in BY_TYPE_NAME else ():
            self._definers[folder if family == "Go" else family, each].append(path)
        stands_for_folder = _is_index(path) or name == "main.tf"
        for module in {path, _without_ending(path), *([folder] if stands_for_folder else [])}:
            self._modules[family, module] = path
            parts = module.split("/")
            for start in range(len(parts)):
                self._by_ending[family, "/".join(parts[start:])].append(path)

    def _imported(self, path: str) -> Iterator[str]:
        family, folder = self._families[path], posixpath.dirname(path)
        resolve = {"Python": self._python, "JavaScript": self._javascript, "Rust": self._rust}.get(family, self._path)
        for name in self._references[path].imports:
            key = (family, path if family == "Rust" else folder, name)
            if key not in self._resolved:
                self._resolved[key] = resolve(path, name)
            if found := self._resolved[key]:
                yield found

    def _offered_by(self, index: str) -> dict[str, str]:
        """The file that defines each name which a file such as `__init__.py` or `index.ts` may re-export."""
        if index not in self._offered:
            offered = self._offered[index] = {}
            waiting, seen = [index], {index}
            for each in waiting:
                for name in self._references[each].defines:
                    offered.setdefault(name, each)
                if _is_index(each):
                    waiting += sorted(new := set(self._imported(each)) - seen)
                    seen |= new
        return self._offered[index]

    def _at(self, family: str, *parts: str) -> str | None:
        module = posixpath.normpath(posixpath.join(*parts))
        return self._modules.get((family, "" if module == "." else module))

    def _python(self, path: str, name: str) -> str | None:
        folder = posixpath.dirname(path)
        # The last part may be a name inside the module.
        for module in filter(None, (name, posixpath.dirname(name))):
            first, _, rest = module.partition("/")
            if first == ".":
                found = self._at("Python", folder, module)
            elif first == self._folder_name and "__init__.py" in self._families:
                found = self._at("Python", rest)
            else:
                candidates = self._by_ending.get(("Python", module), ())[-_MOST_CANDIDATES * 10 :]
                found = _nearest(path, [each for each in candidates if self._is_importable(each, module, path)])
            if found:
                return found
        return None

    def _is_importable(self, file: str, module: str, importer: str) -> bool:
        """Whether the folder from which `file` is named `module` is likely to be on the importer's path."""
        root = _without_ending(file).removesuffix("/__init__").removesuffix(module)
        if f"{root}__init__.py" in self._families:
            return False
        is_package = f"{root}{module.partition('/')[0]}/__init__.py" in self._families
        return is_package or importer.startswith(root) or root.endswith(("src/", "lib/"))

    def _javascript(self, path: str, name: str) -> str | None:
        parts = name.split("/")
        size = 2 if name.startswith("@") else 1
        if name.startswith("."):
            places = [posixpath.join(posixpath.dirname(path), name)]
        elif (package := self._packages.get("/".join(parts[:size]))) is not None:
            places = [posixpath.join(package, inner, *parts[size:]) for inner in ("", "src", "lib")]
        else:
            # `@/a` and `~/a` are the usual aliases, and `src/a` is relative to a base folder.
            tail = "/".join(parts[1:]) if parts[0] in ("@", "~", "#") else name if len(parts) > 1 else None
            return _nearest(path, self._by_ending.get(("JavaScript", _without_ending(tail)), ())) if tail else None
        # TypeScript imports `a.ts` as `a.js`, and a package's folder stands for its source.
        tried = (each for place in places for each in (place, _without_ending(place), f"{place or '.'}/src"))
        return next(filter(None, (self._at("JavaScript", each) for each in tried)), None)

    def _rust(self, path: str, name: str) -> str | None:
        first, *parts = name.split("/")
        own = posixpath.dirname(path) if _is_index(path) or path.endswith("main.rs") else _without_ending(path)
        if first == "crate":
            start = "".join(path.rpartition("src/")[:2]) or posixpath.dirname(path)
        elif first in self._packages:
            start = posixpath.join(self._packages[first], "src")
        elif first in ("self", "super"):
            start = own if first == "self" else posixpath.dirname(own)
        else:
            start, parts = own, [first, *parts]
        least = 1 if start == own else 0
        tried = (self._at("Rust", start, *parts[:size]) for size in range(min(len(parts), 8), least - 1, -1))
        return next(filter(None, tried), None)

    def _path(self, path: str, name: str) -> str | None:
        family = self._families[path]
        beside = posixpath.normpath(posixpath.join(posixpath.dirname(path), name))
        if beside in self._families:
            return beside
        return self._at(family, beside) or _nearest(path, self._by_ending.get((family, name.removeprefix("./")), ()))

    def _go_packages(self, path: str) -> Iterable[str]:
        for name in self._references[path].imports:
            parts = name.split("/")
            for size in range(min(len(parts), 8), 0, -1):
                if (folder := self._packages.get("/".join(parts[:size]))) is not None:
                    yield "/".join(filter(None, [folder, *parts[size:]]))
                    break


def _without_ending(path: str) -> str:
    return path.removesuffix(".d.ts") if path.endswith(".d.ts") else posixpath.splitext(path)[0]


def _is_named(path: str, name: str) -> bool:
    return path.rpartition("/")[2].partition(".")[0].replace("_", "").lower() == name.lower()


def _is_index(path: str) -> bool:
    return path.rpartition("/")[2].partition(".")[0] in _INDEX_NAMES and ".test" not in path


def _nearest(path: str, candidates: Sequence[str]) -> str | None:
    """The candidate that shares the most folders with `path`. A name that very many files have tells nothing."""
    if len(candidates) <= 1 or len(candidates) > _MOST_CANDIDATES:
        return candidates[0] if len(candidates) == 1 else None
    if path in candidates:
        return path
    folders = path.split("/")
    return max(candidates, key=lambda each: (len(posixpath.commonprefix([folders, each.split("/")])), -len(each)))
