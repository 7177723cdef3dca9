"""Parquet files as another writer makes them."""

import pyarrow as pa
import pyarrow.parquet as pq


def test_a_page_that_fails_its_checksum_rejects_the_file(project):
    project.define({"word": "string"})
    file = project.root / "in/words.parquet"
    pq.write_table(pa.table({"word": ["apple"]}), file, compression="none", write_page_checksum=True)
    whole = file.read_bytes()
    file.write_bytes(whole.replace(b"apple", b"ample", 1))
    assert project.run("apply", exits=1)["diagnostics"][0]["file"] == "in/words.parquet"
    file.write_bytes(whole)
    project.run("apply")
    assert project.delta_rs("word") == [("apple",)]
