"""The pre-commit hook, the GitHub Actions example and the plan's Markdown, under the tools that read them."""

import json
import os
import re
import shutil
import subprocess
import warnings
from pathlib import Path

import cmarkgfm
import pytest
import yaml
from cmarkgfm.cmark import Options

ROOT = Path(__file__).resolve().parents[2]
BINARY = Path(os.environ["INGESTIA"]).resolve()
WORKFLOW = ROOT / "examples/github/ingestia.yml"
STEPS = yaml.safe_load(WORKFLOW.read_text())["jobs"]["review"]["steps"]

# Keeps one comment in a file, as GitHub would.
FAKE_GH = """#!/bin/sh
case "$*" in
  *--paginate*) if [ -e "$RUNNER_TEMP/posted" ]; then echo 7; fi ;;
  *) for word; do :; done; cp "${word#body=@}" "$RUNNER_TEMP/posted"; echo "$4 $5" >> "$RUNNER_TEMP/calls" ;;
esac
"""


class Repository:
    """A git repository whose commands find this build's binary."""

    def __init__(self, folder):
        self.folder, self.temp = folder / "repository", folder / "temp"
        self.folder.mkdir()
        self.temp.mkdir()
        outer = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
        self.env = outer | {
            "PATH": os.pathsep.join([str(self.temp), str(BINARY.parent), os.environ["PATH"]]),
            "PRE_COMMIT_HOME": str(folder / "pre-commit"),
            "GIT_CONFIG_GLOBAL": os.devnull,
            "RUNNER_TEMP": str(self.temp),
            "GITHUB_STEP_SUMMARY": str(self.temp / "summary"),
            "GITHUB_REPOSITORY": "owner/name",
            "PULL_REQUEST": "3",
            "DICTIONARIES": "d",
        }
        self.run("git", "init", "-q")

    def run(self, *words, exits=0):
        done = subprocess.run(
            words, cwd=self.folder, env=self.env, capture_output=True, text=True, check=False
        )
        assert done.returncode == exits, done.stdout + done.stderr
        return done.stdout

    def write(self, name, text):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(text)

    def define(self, table=(), **more):
        body = {
            "table": {"schema": "s", "write_mode": "append", **dict(table)},
            "source": {"path": "../in"},
            "columns": {"k": {"data_type": "int"}, "v": {"data_type": "string"}},
        }
        self.write("d/t.yaml", json.dumps({"data_dictionary": {"t": body | more}}))

    def commit(self):
        self.run("git", "add", "-A")
        self.run(
            "git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", "commit", "-qm", "Edit"
        )
        return self.run("git", "rev-parse", "HEAD").strip()

    def step(self, name, exits=0):
        script = next(step["run"] for step in STEPS if step.get("id") == name)
        self.run("bash", "-eo", "pipefail", "-c", script, exits=exits)


@pytest.fixture
def repository(tmp_path):
    return Repository(tmp_path)


@pytest.fixture
def actionlint():
    """A PATH with actionlint. It is no Python package, so it comes from conda-forge unless it is there."""
    tools = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ingestia/actionlint"
    path = os.pathsep.join([str(tools / "bin"), os.environ["PATH"]])
    if not shutil.which("actionlint", path=path):
        if not shutil.which("micromamba"):
            reason = "the workflow example is NOT linted: install actionlint or micromamba"
            assert not os.environ.get("CI"), reason
            warnings.warn(reason, stacklevel=1)
            pytest.skip(reason)
        create = ["micromamba", "create", "-qy", "-p", tools, "-c", "conda-forge", "actionlint", "shellcheck"]
        subprocess.run(create, check=True)
    return os.environ | {"PATH": path}


def test_actionlint_passes_the_workflow_and_would_find_an_injection(actionlint):
    def lint(text):
        words = ["actionlint", "-"]
        return subprocess.run(words, input=text, env=actionlint, text=True, capture_output=True, check=False)

    clean = lint(WORKFLOW.read_text())
    assert clean.returncode == 0, clean.stdout + clean.stderr
    unsafe = WORKFLOW.read_text().replace('test "$DICTIONARIES"', "test ${{ github.head_ref }}")
    assert "untrusted" in lint(unsafe).stdout


def test_no_script_of_the_workflow_holds_an_expression():
    assert not [step["run"] for step in STEPS if "${{" in step.get("run", "")]


def test_the_workflow_keeps_one_comment_up_to_date_and_writes_its_reports(repository):
    (repository.temp / "gh").write_text(FAKE_GH)
    (repository.temp / "gh").chmod(0o755)
    repository.define()
    repository.write("in/1.csv", "k,v\n0,a\n")
    repository.commit()
    repository.define(quality_rules={"positive": {"type": "expression", "expr": "k > 0", "severity": "WARN"}})
    repository.commit()
    for step in ("plan", "post", "test", "load"):
        repository.step(step)
    assert "add the rule `positive`" in (repository.temp / "posted").read_text()
    reports = {report.name for report in (repository.temp / "reports").iterdir()}
    assert reports == {"plan.md", "load.html", "load.xml", "load.sarif"}

    repository.run("git", "worktree", "remove", str(repository.temp / "base"))
    repository.define(colums={})
    repository.commit()
    repository.step("plan", exits=2)
    repository.step("post")
    assert "did you mean `columns`?" in (repository.temp / "posted").read_text()
    calls = (repository.temp / "calls").read_text().splitlines()
    assert calls == ["POST repos/owner/name/issues/3/comments", "PATCH repos/owner/name/issues/comments/7"]


def test_the_hook_finds_a_dictionary_that_another_file_broke(repository, tmp_path):
    (tmp_path / "hooks").mkdir()
    hooks = Repository(tmp_path / "hooks")
    shutil.copy(ROOT / ".pre-commit-hooks.yaml", hooks.folder)
    config = {
        "repos": [{"repo": str(hooks.folder), "rev": hooks.commit(), "hooks": [{"id": "ingestia-validate"}]}]
    }
    repository.write(".pre-commit-config.yaml", json.dumps(config))
    repository.write("compose.yaml", "services: {}\n")
    shared = "integrity_dictionary: {constraints: {once: {type: unique, columns: [%s]}}}\n"
    repository.write("d/shared.yaml", shared % "k")
    repository.define(table={"integrity": "shared.yaml"})
    repository.run("git", "add", "-A")
    assert "Passed" in repository.run("pre-commit", "run")
    repository.commit()

    repository.write("d/shared.yaml", shared % "gone")
    repository.run("git", "add", "-A")
    assert "gone" in repository.run("pre-commit", "run", exits=1)
    repository.run("git", "rm", "-qf", "d/shared.yaml")
    assert "shared.yaml" in repository.run("pre-commit", "run", exits=1)


@pytest.mark.parametrize("text", ["<img src=x onerror=a>", "`<b>`|![a](b)", "```` *a* @all www.a.b ~~c~~"])
def test_text_stays_text_when_github_renders_a_plan(repository, text):
    repository.define()
    repository.write("in/1.csv", f"k,v\n1,{text}\n")
    repository.run("ingestia", "apply", "d")
    rule = {"type": "in_list", "params": {"column": "v", "values": [f"{text}\n# a"]}}
    repository.define(table={"description": text}, quality_rules={text: rule})
    repository.write(f"in/{text}.csv", "k,v\n2,b\n")
    for words in (["plan", "d"], ["plan", "d", "-v"], ["query", "SELECT v FROM t"]):
        markdown = repository.run("ingestia", *words, "--format", "markdown")
        page = cmarkgfm.github_flavored_markdown_to_html(markdown, options=Options.CMARK_OPT_UNSAFE)
        assert set(re.findall(r"<(\w+)", page)) <= {"h2", "h3", "p", "ul", "li", "strong", "code", "pre"}, (
            page
        )
        assert text.replace("<", "&lt;").replace(">", "&gt;") in page.replace("\u2060", ""), page
