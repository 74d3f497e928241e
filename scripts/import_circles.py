#!/usr/bin/env python3
"""Fails if the files of any crate import each other in a circle.

A file imports another if it names an item defined there, directly or through a re-export.
Declaring a module, re-exporting from it, and test code do not count.
"""

import graphlib
import re
import sys
from collections.abc import Iterator
from pathlib import Path

# A module, or an item in one, as the names that follow `crate::`.
Name = tuple[str, ...]

COMMENT_OR_TEXT = re.compile(r'''//[^\n]*|r(#+)".*?"\1|r"[^"]*"|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])\'''', re.S)
INLINE_TESTS = re.compile(r"^#\[cfg\(test\)\]\nmod \w+ \{.*?^\}", re.S | re.M)
TEST_MODULE = re.compile(r"#\[cfg\(test\)\]\n(?:pub\S* )?mod (\w+);")
USE = re.compile(r"(pub\S* )?\buse ([^;]+);")
PATH = re.compile(r"(?<![\w:.])\w+(?:::\w+)+")


def expand(tree: str) -> list[str]:
    """The paths of a `use` tree: `a::{b, c}` gives `a::b` and `a::c`."""
    innermost = re.compile(r"([\w:]*)\{([^{}]*)\}")
    while group := innermost.search(tree):
        paths = [group[1] + item.strip() for item in group[2].split(",") if item.strip()]
        tree = tree[: group.start()] + ",".join(paths) + tree[group.end() :]
    return [path.strip().removesuffix("::self") for path in tree.split(",")]


class Crate:
    def __init__(self, folder: Path) -> None:
        self.files: dict[Name, Path] = {}
        self.code: dict[Name, str] = {}
        for file in sorted(folder.rglob("*.rs")):
            parts = file.relative_to(folder).with_suffix("").parts
            module = parts[:-1] if parts[-1] in ("lib", "mod") else parts
            self.files[module] = file
            self.code[module] = INLINE_TESTS.sub("", COMMENT_OR_TEXT.sub("", file.read_text()))
        tests = [(*module, name) for module, code in self.code.items() for name in TEST_MODULE.findall(code)]
        for module in tests:
            self.code.pop(module, None)

    def uses(self, module: Name) -> Iterator[tuple[bool, str, str]]:
        """For each `use`: whether it re-exports, its path, and the name that it gives."""
        for public, tree in USE.findall(self.code.get(module, "")):
            for entry in expand(tree):
                path, _, alias = entry.partition(" as ")
                yield bool(public), path, alias or path.split("::")[-1]

    def definer(self, module: Name, path: str) -> Name | None:
        """The module that defines what `path` names, seen from `module`. None for another crate's."""
        for index, name in enumerate(path.split("::")):
            if name == "crate":
                module = ()
            elif name == "super":
                module = module[:-1]
            elif (*module, name) in self.files:
                module = (*module, name)
            elif name != "self":
                if index == 0:
                    return None
                sources = [source for _, source, alias in self.uses(module) if alias == name]
                return self.definer(module, sources[0]) if sources else module
        return module

    def imports(self, module: Name) -> set[Name]:
        body = USE.sub("", self.code[module])
        words = set(re.findall(r"\w+", body))
        paths = PATH.findall(body)
        for is_public, path, alias in self.uses(module):
            if not is_public or alias in words:
                paths.append(path)
        definers = (self.definer(module, path) for path in paths)
        return {definer for definer in definers if definer is not None and definer != module}

    def circles(self) -> Iterator[list[Path]]:
        graph = {module: self.imports(module) for module in self.code}
        while True:
            try:
                graphlib.TopologicalSorter(graph).prepare()
                return
            except graphlib.CycleError as error:
                circle = error.args[1][::-1]
                graph[circle[0]].discard(circle[1])
                yield [self.files[module] for module in circle]


def main() -> int:
    folders = [Path(name) for name in sys.argv[1:]] or [Path("src"), *sorted(Path().glob("crates/*/src"))]
    status = 0
    for folder in folders:
        for circle in Crate(folder).circles():
            print(f"{folder}: " + " -> ".join(str(file.relative_to(folder)) for file in circle))
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
