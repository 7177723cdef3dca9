//! Writes that the system refuses, as on a full disk. A limit on the file size simulates that.

use std::process::Command;

use super::{loaded, noise};
use crate::support::{Output, Sandbox};

fn with_file_size_limit(sandbox: &Sandbox, args: &[&str]) -> Output {
    std::fs::create_dir_all(sandbox.path("tmp")).unwrap();
    let mut command = Command::new("sh");
    command.args(["-c", r#"ulimit -f 32 && exec "$0" "$@""#, env!("CARGO_BIN_EXE_ingestia")]).args(args);
    command.current_dir(sandbox.path("")).env_remove("INGESTIA_LAKE").env("TMPDIR", sandbox.path("tmp"));
    Output::of(command.args(["--format", "json"]))
}

#[test]
fn a_write_that_finds_no_room_names_the_folder_and_leaves_nothing() {
    let sandbox = loaded();
    let before = sandbox.lake();
    sandbox.write("in/t/2.csv", noise(60_000) + "3,bad\n");
    // A compressed Parquet file must be copied before it can be read.
    let parquet = zstd::encode_all(noise(2000).as_bytes(), 1).unwrap();
    sandbox.write("big.parquet.zst", parquet);
    for (flags, code) in [
        (&[][..], "storage"),
        (&["--dry-run"], "scratch_space"),
        (&["--memory-limit", "16MB"], "scratch_space"),
        (&["--source", "big.parquet.zst"], "scratch_space"),
    ] {
        let output = with_file_size_limit(&sandbox, &[&["apply", "d"], flags].concat()).exits(3).json();
        assert_eq!(
            (&output["tables"][0]["status"], &output["diagnostics"][0]["code"]),
            (&"failed".into(), &code.into())
        );
        assert!(
            sandbox.lake() == before && sandbox.path("tmp").read_dir().unwrap().next().is_none(),
            "{output}"
        );
    }
    assert_eq!(sandbox.json(&["apply", "d"], 0)["tables"][0]["rows"]["inserted"], 60_000);
}
