"""Lakes and sources on S3 and Azure."""

import random
import re
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pyarrow.parquet as pq
import real_servers
from deltalake import write_deltalake
from wiretap import Tap

KEY = ("int", {"key": True})


def test_every_command_works_in_a_bucket(site, bucket):
    site.env["INGESTIA_LAKE"] = lake = f"{bucket.url}/my lake"
    bucket.put("in/1.csv", "k,tag\n1,a b\n2,é/?\nx,c\n")
    site.define({"k": KEY, "tag": ("string", {"partition": True})}, {"path": f"{bucket.url}/in"}, "merge")
    site.define({"n": "bigint"}, {"query": "SELECT count(*) AS n FROM s.t"}, name="u")
    assert [table["status"] for table in site.run("apply", "d", "--dry-run")["tables"]] == ["applied"] * 2
    site.run("plan", "d", "--out", "plan.json")
    assert list(bucket.names()) == ["in/1.csv"]
    assert (
        site.apply("--plan", "plan.json") == {"read": 3, "inserted": 2, "quarantined": 1}
        and site.apply() == {}
    )
    for number in range(2, 13):
        bucket.put(f"in/{number}.csv", f"k,tag\n{number},z\n")
        last = site.run("apply", "d/t.yaml")["tables"][0]["run_id"]
    assert any("checkpoint" in key for key in bucket.names())
    site.run("revert", "d/t.yaml", "--run", last)
    site.run("quarantine", "export", "d/t.yaml", "--out", "held.csv")
    site.write("held.csv", re.sub(r"(?m)(^|,)x,", r"\g<1>0,", (site.root / "held.csv").read_text()))
    site.run("quarantine", "replay", "d/t.yaml", "--from", "held.csv")
    for command in [("check",), ("history",), ("optimize",), ("quarantine", "list"), ("report",)]:
        site.run(*command, "d/t.yaml")
    before = bucket.names()
    site.run("vacuum", "d", "--retain", "0s", "--force")
    assert set(before) - set(bucket.names())
    assert site.run("query", "SELECT count(*) AS n FROM t")["rows"] in ([[12]], [{"n": 12}])
    rows = site.select("k, tag", lake=lake, options=bucket.options())
    assert rows == [(0, "c"), (1, "a b"), *((k, "z") for k in range(2, 12))]
    assert [table["table"] for table in site.run("discover", lake, "--out", "found")["tables"]] == [
        "main.s.t",
        "main.s.u",
    ]


def test_racing_writers_land_each_row_once(site, bucket):
    site.env["INGESTIA_LAKE"] = bucket.url
    once = {"constraints": {"once": {"type": "primary_key", "columns": ["k"], "severity": "QUARANTINE"}}}
    site.define({"k": KEY}, {}, "append", more=once)
    for number in range(1, 5):
        site.write(f"{number}.csv", f"k\n0\n{number}\n")
    racers = [site.start("apply", "d", "--source", f"{number}.csv") for number in (1, 2, 3, 4, 1, 2)]
    tables = [site.finish(racer)["tables"][0] for racer in racers]
    assert sorted(table["version"] for table in tables if table["status"] == "applied") == [0, 1, 2, 3]
    assert site.select("k", lake=bucket.url, options=bucket.options()) == [(k,) for k in range(5)]
    assert len(site.select("_row", "main/s/t_quarantine", bucket.url, bucket.options())) == 3


def test_a_request_whose_connection_is_reset_is_sent_again(site, bucket):
    site.env["INGESTIA_LAKE"] = bucket.url
    site.define({"k": KEY, "n": "int"}, {"path": "../in"}, "merge")
    reset = set()

    def first_of_its_kind(piece):
        kind = (piece.split(b"\r\n")[0], b"if-none-match" in piece)
        is_first = piece.startswith((b"PUT ", b"POST ", b"DELETE ")) and kind not in reset
        reset.update([kind] * is_first)
        return is_first

    with Tap(bucket.port, resets=first_of_its_kind) as tap:
        env = bucket.env(tap.port)
        site.write("in/1.csv", "k,n\n1,1\nx,1\n")
        assert site.apply(**env) == {"read": 2, "inserted": 1, "quarantined": 1}
        site.write("in/2.csv", "k,n\n1,2\n")
        assert site.apply(**env) == {"read": 1, "updated": 1}
        before = set(bucket.names())
        assert any(b"1.json" in line and is_conditional for line, is_conditional in reset)
        reset.clear()
        site.run("vacuum", "d", "--retain", "0s", "--force", **env)
    assert any(name.endswith(".parquet") for name in before - set(bucket.names()))
    assert site.select("k, n", lake=bucket.url, options=bucket.options()) == [(1, 2)]
    assert len(site.select("_row", "main/s/t_quarantine", bucket.url, bucket.options())) == 1


def noise(rows):
    generator = random.Random(1)
    return "k,text\n" + "".join(f"{k},{generator.randbytes(500).hex()}\n" for k in range(rows))


def test_reads_are_ranged_and_pinned_and_uploads_in_parts(site, bucket):
    bucket.put("big.csv", noise(20_000))
    site.define({"k": KEY, "text": "string"}, {"path": f"{bucket.url}/big.csv"}, "append")
    with Tap(bucket.port) as tap:
        assert site.apply("--lake", bucket.url, **bucket.env(tap.port))["inserted"] == 20_000
    reads = re.findall(rb"(?s)get \S*/big\.csv .*?\r\n\r\n", tap.heard())
    assert len(reads) == 5 and all(b"range: bytes=" in read and b"if-match" in read for read in reads)
    assert len(re.findall(rb"put \S*parquet\?\S*(?:partnumber=|comp=block&)", tap.heard())) == 3
    assert re.search(rb"put \S*0\.json (?:.+\r\n)*if-none-match: \*", tap.heard())
    assert site.select("sum(length(text))", lake=bucket.url, options=bucket.options()) == [(20_000_000,)]


def test_a_file_that_changes_while_it_is_read_fails_the_run(site, bucket):
    bucket.put("a.csv", "k\n1\n")
    site.define({"k": KEY}, {"path": f"{bucket.url}/a.csv"}, "append")

    def swap(piece):
        if piece.startswith(b"GET") and b"/a.csv" in piece:
            bucket.put("a.csv", "k\n2\n")
        return piece

    with Tap(bucket.port, rewrite=swap) as tap:
        assert site.fails(**bucket.env(tap.port))[0] == "file_changed" and not site.files()


def test_a_store_that_ignores_conditions_gets_no_table(site, s3):
    site.write("a.csv", "k\n1\n")
    site.define({"k": KEY}, {"path": "../a.csv"})

    def drop(piece):
        return piece.replace(b"if-none-match", b"x-unknown-key")

    with Tap(s3.port, rewrite=drop) as tap:
        s3.open_to_all()
        env = s3.env(tap.port) | {"AWS_SKIP_SIGNATURE": "true"}
        assert site.fails("apply", "d", "--lake", s3.url, **env)[0] == "no_conditional_put"
    assert not s3.names()


def test_a_source_in_a_bucket_reads_like_a_folder(site, s3):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda k: s3.put(f"in/year=2023/{k:04}.csv", f"k\n{k}\n"), range(1001)))
    for litter in ["in/year=2023/_SUCCESS", "in/.hidden/a.csv", "in/year=2023/old.csv", "inner/a.csv"]:
        s3.put(litter, "not a table")
    s3.files.create_dir(f"{s3.name}/in/empty")
    pq.write_table(pa.table({"k": [2000]}), f"{s3.name}/in/year=2024/a.parquet", filesystem=s3.files)
    write_deltalake(
        f"{s3.url}/in/delta", pa.table({"k": [3000], "year": [2025]}), storage_options=s3.options()
    )
    site.define({"k": KEY, "year": "int"}, {"path": f"{s3.url}/in/", "exclude": ["old.*"]}, "merge")
    site.apply()
    assert site.select("count(*), sum(year)") == [(1003, 1001 * 2023 + 2024 + 2025)]
    assert site.apply() == {} and site.apply("--source", f"{s3.url}/in/*/000?.CSV") == {}
    assert site.fails("apply", "d", "--source", f"{s3.url}/in/*.json")[0] == "no_files"
    assert f"{s3.url}/in/year=2024" in site.run("init", f"{s3.url}/in/year=2024/a.parquet")["dictionary"]


def test_credentials_come_from_files_programs_and_profiles(site, s3):
    key, secret, endpoint = (
        site.env.pop(f"AWS_{name}") for name in ("ACCESS_KEY_ID", "SECRET_ACCESS_KEY", "ENDPOINT_URL")
    )
    site.write("a.csv", "k\n1\n")
    site.define({"k": KEY}, {"path": "../a.csv"})
    assert site.fails("apply", "d", "--lake", s3.url, AWS_ENDPOINT_URL=endpoint)[0] == "no_credentials"
    site.write("printed.json", {"Version": 1, "AccessKeyId": key, "SecretAccessKey": secret})
    site.write(
        ".aws/credentials", f"[default]\naws_access_key_id = {key}\naws_secret_access_key = {secret}\n"
    )
    site.write(
        ".aws/config",
        f"[default]\nendpoint_url = {endpoint}\n[profile program]\nendpoint_url = {endpoint}\ncredential_process = cat printed.json\n",
    )
    assert site.apply("--lake", f"{s3.url}/file")["inserted"] == 1
    assert site.apply("--lake", f"{s3.url}/program", AWS_PROFILE="program")["inserted"] == 1
    options = {"aws_endpoint_url": endpoint, "aws_access_key_id": key, "aws_secret_access_key": "${SECRET}"}
    site.write(
        "ingestia.yaml", {"profiles": {"live": {"lake": f"{s3.url}/profile", "storage": {s3.url: options}}}}
    )
    others = {"AWS_ACCESS_KEY_ID": "other", "AWS_SECRET_ACCESS_KEY": "other", "AWS_SESSION_TOKEN": "other"}
    assert site.apply("--profile", "live", SECRET=secret, **others)["inserted"] == 1
    site.write("ingestia.yaml", {"storage_options": {"aws_regoin": "x"}})
    assert site.fails("validate", "d", exits=2)[0] == "unknown_key"


def test_each_failure_names_the_host_and_leaves_the_table(site, bucket):
    site.env["INGESTIA_LAKE"] = bucket.url
    site.write("in/1.csv", "k\n1\n")
    site.define({"k": KEY}, {"path": "../in"}, "append")
    site.apply()
    site.write("in/2.csv", "k\n2\n")
    before, keys = bucket.names(), (real_servers.S3_SECRET, real_servers.AZURE_KEY)
    wrong = {name: re.sub("|".join(keys), "d3Jvbmcta2V5", value) for name, value in bucket.env().items()}
    site.secrets.append("d3Jvbmcta2V5")
    cases = [({"INGESTIA_LAKE": f"{bucket.url}-not"}, "no_bucket"), (wrong, "storage_denied")]
    for env, expected in cases:
        code, text = site.fails(**env)
        assert code == expected and f"127.0.0.1:{bucket.port}" in text, text

    def hang_up(piece):
        tap.left *= not piece.startswith(b"PUT")
        return piece if tap.left > 0 else b""

    with Tap(bucket.port, limit=10**9, rewrite=hang_up) as tap:
        code, text = site.fails(**bucket.env(tap.port))
    assert code == "storage_unreachable" and f"127.0.0.1:{tap.port}" in text and bucket.names() == before
    assert site.apply() == {"read": 1, "inserted": 1}


def test_a_shallow_clone_is_read_from_the_files_of_its_origin(site, s3):
    write_deltalake(f"{s3.url}/origin", pa.table({"k": [1, 2]}), storage_options=s3.options())
    log = bytes(s3.store.get(f"origin/_delta_log/{0:020}.json").bytes()).decode()
    s3.put(f"clone/_delta_log/{0:020}.json", log.replace('"path":"', f'"path":"s3a://{s3.name}/origin/'))
    site.define({"k": "bigint"}, {"path": f"{s3.url}/clone"})
    site.apply()
    assert site.select("k") == [(1,), (2,)]


def test_an_idle_table_takes_five_requests(site, s3):
    s3.put("in/a.csv", "k\n1\n")
    site.define({"k": KEY}, {"path": f"{s3.url}/in/*.csv"}, "append")
    site.apply("--lake", f"{s3.url}/lake")
    with Tap(s3.port) as tap:
        assert site.apply("--lake", f"{s3.url}/lake", **s3.env(tap.port)) == {}
    requests = re.findall(rb"(?:get|head|put|post|delete) \S+ http/1", tap.heard())
    assert len(requests) == len(set(requests)) <= 5, requests
