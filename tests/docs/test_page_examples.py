"""Runs the manual's worked examples as a reader would, and compares the output with what each page shows.

Every fenced block of such a page must be one of these:

- A file. The paragraph above the block says "Save this as `PATH`", or "Save this script as `PATH`".
- A `console` block. Each line that starts with `$ ` is a command, and the lines below it are its standard
  output and standard error. A command that fails must be followed by `$ echo $?`.
- A block that cannot run here, with the comment `<!-- not run: REASON -->` above it.

All commands of a page run in one shell, in order, in a folder of their own.
"""

import difflib
import os
import re
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BINARY = Path(os.environ["INGESTIA"]).resolve()
RECIPES = sorted(page.relative_to(ROOT).as_posix() for page in (ROOT / "docs/recipes").glob("*.md"))
EXAMPLE_PROJECT = "docs/getting-started/example-project.md"
PAGES = ["docs/getting-started/tutorial.md", EXAMPLE_PROJECT, "docs/guides/load-files.md", *RECIPES]

FENCE = re.compile(r"^```(?P<language>\w*)\n(?P<body>.*?)^```$", re.MULTILINE | re.DOTALL)
SAVE_AS = re.compile(r"\b[Ss]ave\s+this\s+(?:\w+\s+)?as\s+`([^`]+)`")
NOT_RUN = re.compile(r"<!-- not run: .+ -->")
SHOW_STATUS = "echo $?"
# The parts of the output that differ from one run to the next.
VOLATILE = [
    (re.compile(r"(?<= in )\d+(\.\d+)? s\b"), "<duration>"),
    (re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\dZ"), "<time>"),
    (re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"), "<run id>"),
]


class PageError(Exception):
    """The page cannot be run, or shows something other than what happens."""


@dataclass
class File:
    path: str
    text: str


@dataclass
class Command:
    line: int
    text: str
    shown: str = ""


def parse_console(body, first_line):
    commands = []
    for number, line in enumerate(body.splitlines(), first_line):
        if commands and commands[-1].text.endswith(("\\", "|")):
            commands[-1].text += f"\n{line}"
        elif line.startswith("$ "):
            commands.append(Command(number, line.removeprefix("$ ")))
        elif commands:
            commands[-1].shown += f"{line}\n"
        else:
            raise PageError(f"line {number}: a console block must start with a command")
    return commands


def parse_page(markdown):
    """The files to write and the commands to run, in the page's order."""
    steps, prose_start = [], 0
    blocks = list(FENCE.finditer(markdown))
    if len(re.findall(r"^[ >]*(?:```|~~~)", markdown, re.MULTILINE)) != 2 * len(blocks):
        raise PageError("a code fence is indented, unclosed or of an unknown form")
    for block in blocks:
        paragraph = markdown[prose_start : block.start()].strip().split("\n\n")[-1]
        prose_start = block.end()
        line = markdown.count("\n", 0, block.start()) + 1
        if NOT_RUN.fullmatch(paragraph):
            continue
        if block["language"] == "console":
            steps += parse_console(block["body"], line + 1)
        elif save_as := SAVE_AS.search(paragraph):
            steps.append(File(save_as[1], block["body"]))
        else:
            raise PageError(f"line {line}: the block is no file or console block, and not marked `not run`")
    if not any(isinstance(step, Command) for step in steps):
        raise PageError("the page has no commands")
    return steps


def shell_script(steps, results):
    """A script that leaves the output and exit status of step N in `results`, as N.out and N.status."""
    lines = []
    for index, step in enumerate(steps):
        if isinstance(step, File):
            folder, path, text = map(shlex.quote, [str(Path(step.path).parent), step.path, step.text])
            lines.append(f"mkdir -p {folder} && printf %s {text} > {path} || exit")
        else:
            result = shlex.quote(str(results / str(index)))
            lines.append(f"{{ {step.text}\n}} > {result}.out 2>&1")
            # The subshell restores `$?` for the page's next command.
            lines.append(f"_status=$?; echo $_status > {result}.status; (exit $_status)")
    return "\n".join([*lines, "exit 0"])


def comparable(output):
    for pattern, placeholder in VOLATILE:
        output = pattern.sub(placeholder, output)
    return [line.rstrip() for line in output.rstrip().splitlines()]


def run_page(markdown, folder):
    """Runs a page in `folder`/work, and raises PageError with every difference from what it shows."""
    steps = parse_page(markdown)
    work, results, tools = folder / "work", folder / "results", folder / "bin"
    for path in work, results, tools:
        path.mkdir(exist_ok=True)
    (tools / "ingestia").symlink_to(BINARY)
    # None of the caller's variables, since one such as INGESTIA_LAKE would redirect the page's writes.
    environment = {
        "PATH": os.pathsep.join([str(tools), str(Path(sys.executable).parent), os.environ["PATH"]]),
        "HOME": str(folder),
        "LC_ALL": "C.UTF-8",
    }
    script = ["bash", "-c", shell_script(steps, results)]
    subprocess.run(script, cwd=work, env=environment, stdin=subprocess.DEVNULL, timeout=600, check=True)

    problems = []
    for index, (step, following) in enumerate(zip(steps, [*steps[1:], None], strict=True)):
        if isinstance(step, File):
            continue
        where = f"line {step.line}: $ {step.text}"
        printed = comparable((results / f"{index}.out").read_text(encoding="utf-8"))
        if diff := list(
            difflib.unified_diff(comparable(step.shown), printed, "shown", "printed", lineterm="")
        ):
            problems.append("\n".join([where, *diff]))
        status = int((results / f"{index}.status").read_text())
        if status != 0 and not (isinstance(following, Command) and following.text == SHOW_STATUS):
            problems.append(f"{where}\nexits {status}, but `{SHOW_STATUS}` does not follow")
    if problems:
        raise PageError("\n\n".join(problems))


@pytest.mark.parametrize("page", PAGES)
def test_a_page_shows_what_its_commands_print(page, tmp_path):
    if page == EXAMPLE_PROJECT:
        for folder in "dictionaries", "fixtures/nycflights13":
            shutil.copytree(ROOT / folder, tmp_path / "work" / folder)
        shutil.copy(ROOT / "ingestia.yaml", tmp_path / "work")
    run_page((ROOT / page).read_text(encoding="utf-8"), tmp_path)


def test_the_recipes_are_found():
    assert RECIPES


GOOD_PAGE = """\
Save this as `in/a.txt`:

```text
it's here
```

```console
$ export FOLDER=in
$ cat $FOLDER/a.txt |
    tr a-z A-Z
IT'S HERE
$ grep absent in/a.txt
$ echo $?
1
```

<!-- not run: it would fail -->

```console
$ false
```
"""


def test_a_correct_page_passes(tmp_path):
    run_page(GOOD_PAGE, tmp_path)


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("IT'S HERE\n", "IT'S GONE\n", "-IT'S GONE"),
        ("IT'S HERE\n", "", r"\+IT'S HERE"),
        ("it's here", "it's gone", r"\+IT'S GONE"),
        ("$?\n1\n", "$?\n2\n", "-2"),
        ("$ echo $?\n1\n", "", "exits 1"),
        ("Save this as", "Here is", "line 3: the block is no file"),
        ("<!-- not run: it would fail -->", "", "exits 1"),
        ("$ export", "export", "must start with a command"),
        ("```console\n$ export", "  ```console\n$ export", "fence is indented"),
        ("```console\n$ export", "<!-- not run: why -->\n\n```console\n$ export", "no commands"),
        (GOOD_PAGE, "# Only prose\n", "no commands"),
    ],
)
def test_a_wrong_page_fails(right, wrong, message, tmp_path):
    assert right in GOOD_PAGE
    with pytest.raises(PageError, match=message):
        run_page(GOOD_PAGE.replace(right, wrong), tmp_path)
