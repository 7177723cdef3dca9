"""Commands are killed with SIGKILL, and delta-rs reads what they leave.

KILL_ROUNDS sets the number of rounds. With `pytest -s`, the test tells where the kills fell.
"""

import os
import random
import subprocess
import time
from collections import Counter

import pyarrow as pa
from conftest import BINARY
from deltalake import DeltaTable, QueryBuilder

ROUNDS = int(os.environ.get("KILL_ROUNDS", "8"))
KEYS, HELD = 500, 3
# A kill at a random time seldom falls into the short steps of a commit, so most wait for one of these.
STEPS = ("t*/part-*", "t/_ingestia/runs/*.json", "t/_delta_log/*.json")


def kill(project, words, dice, usual):
    """Starts a command and kills it: at a random time, or when it has written a new file."""
    step = dice.choice((*STEPS, STEPS[-1], None))

    def files():
        return len(list(project.table.parent.glob(step))) if step else 0

    before, deadline = files(), time.monotonic() + (60 if step else dice.uniform(0, usual))
    process = subprocess.Popen([BINARY, *words, "-q", "--lake", "lake"], cwd=project.root)
    while process.poll() is None and time.monotonic() < deadline and files() == before:
        time.sleep(0.002)
    process.kill()
    assert process.wait() in (0, -9)
    return process.returncode == -9


def state(project):
    """The one value that all rows have, and how many rows are open in quarantine."""
    rows = project.delta_rs("k, v")
    assert [k for k, _ in rows] == list(range(KEYS))
    (value,) = {v for _, v in rows}
    held = QueryBuilder().register("q", DeltaTable(project.quarantine))
    found = pa.table(held.execute("SELECT _row FROM q WHERE _status = 'open'").read_all())["_row"].to_pylist()
    assert len(found) == len(set(found))
    return value, len(found)


def rows(value):
    return "k,v\n" + "".join(f"{k},{value}\n" for k in [*range(KEYS), *"xyz"[:HELD]])


def test_a_killed_command_lands_whole_or_not_at_all(project):
    project.define(
        {"k": ("int", {"key": True}), "v": "int"},
        "merge",
        on_invalid_row="QUARANTINE",
        table_properties={"delta.checkpointInterval": "5"},
    )
    started = time.monotonic()
    project.load(rows(0))
    usual, dice, fell = time.monotonic() - started, random.Random(ROUNDS), Counter()
    states = [(0, HELD)]
    for number in range(1, ROUNDS + 1):
        before = states[-1]
        if number % 4 == 0:
            run = project.run("history")["tables"][0]["runs"][-1]["run_id"]
            words, after = ["revert", "t.json", "--run", run], states[-2]
        else:
            (project.root / f"in/{number + 1:04}.csv").write_text(rows(number))
            words, after = ["apply", "t.json"], (number, before[1] + HELD)
        was_killed = kill(project, words, dice, usual)
        places = {
            before: "before the commit",
            (after[0], before[1]): "between the commits",
            after: "after both",
        }
        fell[places[state(project)] if was_killed else "too late"] += 1
        project.run(words[0], *words[2:])
        assert state(project) == after
        states.append(after)
    project.run("vacuum", "--retain", "0h", "--force")
    assert state(project) == states[-1]
    assert len(project.run("history")["tables"][0]["runs"]) == ROUNDS + 1
    assert len(list(project.table.glob("_ingestia/runs/*"))) == ROUNDS + 1
    assert fell["too late"] < ROUNDS
    print(dict(fell))
