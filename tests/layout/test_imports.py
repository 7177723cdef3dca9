"""The top modules of each crate import each other in one direction only."""

import re
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

ENGINE = Path(__file__).parents[2] / "engine"
ROOTS = sorted(root.parent for name in ("lib.rs", "main.rs") for root in ENGINE.rglob(name))


def imported_modules(code, depth):
    """The first segment of each path that starts at the crate's root, from a module `depth` levels below it."""
    code = re.sub(r"//.*|#\[cfg\(test\)\]\nmod \w+ \{(?s:.*)", "", code)
    from_root = rf"(?:crate::|(?<!super::)(?:super::){{{depth}}})"
    for group, single in re.findall(rf"\b{from_root}(?:\{{([^;]*)\}};|(\w+))", code):
        yield from [single] if single else re.findall(r"(?:^|,)\s*(\w+)", re.sub(r"\{[^{}]*\}", "", group))


@pytest.mark.parametrize("root", ROOTS, ids=lambda root: root.relative_to(ENGINE).parts[0])
def test_top_modules_form_no_cycle(root):
    imports = {}
    for file in root.rglob("*.rs"):
        path = [part for part in file.relative_to(root).with_suffix("").parts if part != "mod"]
        if path[0] not in ("lib", "main") and "tests" not in path:
            found = set(imported_modules(file.read_text(), len(path))) - {path[0]}
            imports.setdefault(path[0], set()).update(found)
    assert any(used & imports.keys() for used in imports.values())
    TopologicalSorter(imports).prepare()
