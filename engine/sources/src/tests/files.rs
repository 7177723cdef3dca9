//! Listing, decompressing, hashing and sampling files.

use std::io::Write;

use ingestia_common::error::ErrorKind;
use ingestia_core::plan::Source;

use super::{AB, Case, zipped};
use crate::files::list;
use crate::limits;
use crate::sample::sample;

const CSV: &str = "a,b\n1,x\n";

fn gzip(content: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(content).unwrap();
    encoder.finish().unwrap()
}

fn identities(case: &Case, pattern: Option<&str>) -> Vec<String> {
    let path = pattern.map(|pattern| case.path(pattern));
    let files = list(&case.table, path.as_deref().and_then(|path| path.to_str())).unwrap();
    files.into_iter().map(|file| file.identity).collect()
}

#[test]
fn temporary_and_excluded_files_are_skipped() {
    let names = "b.csv A.CSV _2024.csv [x]/c.csv old/d.csv e.bak .hidden _SUCCESS ~$b.xlsx f.csv.part _temporary/g.csv";
    let case = names
        .split(' ')
        .fold(Case::new(AB, "exclude: [./in/old/, '*.bak']"), |case, name| case.with(name, CSV));
    assert_eq!(identities(&case, None), ["in/A.CSV", "in/[x]/c.csv", "in/_2024.csv", "in/b.csv"]);
    assert_eq!(identities(&case, Some("?.csv")), ["in/A.CSV", "in/b.csv"]);
    assert_eq!(identities(&case, Some("**/{c,d}.csv")), ["in/[x]/c.csv"]);
    assert_eq!(identities(&case, Some("[x]/*")), ["in/[x]/c.csv"]);
    assert_eq!(identities(&case, Some("old/../.hidden")), ["in/.hidden"]);
    assert_eq!(list(&case.table, case.path("*.json").to_str()).unwrap_err().kind(), ErrorKind::Environment);
}

#[test]
fn a_file_outside_the_project_is_known_by_its_url() {
    let other = Case::new(AB, "").with("a b.csv", CSV);
    let files = list(&Case::new(AB, "").table, other.path("").to_str()).unwrap();
    assert!(files[0].identity.starts_with("file:///") && files[0].identity.ends_with("/in/a%20b.csv"));
}

#[test]
fn packed_files_are_read_and_hashed_as_stored_and_unpacked() {
    let case = Case::new(AB, "")
        .with("1.csv.gz", [gzip(b"a,b\n"), gzip(b"1,x\n")].concat())
        .with("2.jsonl.zst", zstd::encode_all(&b"\n{\"a\":1,\"b\":\"x\"}"[..], 1).unwrap())
        .with("3.zip", zipped(&[("__MACOSX/._t.tsv", "?"), ("d/t.tsv", "a\tb\n1\tx\n")]))
        .with("4.csv.gz", CSV);
    let read = case.read();
    assert_eq!(read.rows, ["2: 1|x"; 4]);
    let hashes: Vec<_> =
        list(&case.table, None).unwrap().iter().map(|file| file.content_hash().unwrap().clone()).collect();
    assert_eq!(read.hashes, hashes);
    assert!(hashes[0].matches(&hashes[3]) && !hashes[0].matches(&hashes[2]) && hashes[3].unpacked.is_none());
    assert_eq!(hashes[3].stored, format!("{:032x}", xxhash_rust::xxh3::xxh3_128(CSV.as_bytes())));
}

#[test]
fn damaged_packing_is_rejected() {
    let gzipped = gzip(CSV.as_bytes());
    let zstd = zstd::encode_all(CSV.as_bytes(), 1).unwrap();
    let mut flipped = zipped(&[("1.csv", CSV)]);
    flipped[38] ^= 1;
    for content in [&gzipped[..gzipped.len() - 4], &zstd[..zstd.len() - 2], &flipped, b""] {
        Case::new(AB, "").with("1.csv.gz", content).assert_rejected(&["in/1.csv.gz", "damaged"]);
    }
    let two = zipped(&[("1.csv", CSV), ("2.csv", CSV)]);
    Case::new(AB, "").with("1.zip", two).assert_rejected(&["2 files", "`2.csv`"]);
}

#[test]
fn limits_refuse_a_file() {
    let endless = zstd::encode_all(&vec![b' '; 1 << 20][..], 1).unwrap().repeat(1000);
    let case = Case::new(AB, "")
        .with("1.jsonl.zst", [zstd::encode_all(&b"{\"a\":"[..], 1).unwrap(), endless].concat());
    let error = case.read_files(list(&case.table, None).unwrap(), limits::PART).unwrap_err();
    assert!(error.to_string().contains("limit of 64 MiB"), "{error}");
    let wide = Case::new(AB, "").with("1.csv", format!("a,b{}\n", ",".repeat(limits::COLUMNS)));
    wide.assert_rejected(&["columns", "limit"]);
}

#[test]
fn a_file_that_changes_while_it_is_read_fails_the_run() {
    for later in ["a,b\n1,x\n2,y\n", "a,b\n1,\"x\n2"] {
        let case = Case::new(AB, "").with("1.csv", CSV);
        let files = list(&case.table, None).unwrap();
        let error = case.with("1.csv", later).read_files(files, 100).unwrap_err();
        assert_eq!(
            (error.kind(), error.diagnostics()[0].code.as_str()),
            (ErrorKind::Environment, "file_changed")
        );
    }
}

#[test]
fn a_sample_finds_what_a_draft_must_declare() {
    let case = Case::new(AB, "")
        .with("1.csv", b"Report\nZip Code;Name;Price\n01234;Zo\xEB;1,50\n;x;2,50\n")
        .with("2.json", r#"{"page":{"items":[{"id":1,"tags":[1.5]},{"note":"x"}]}}"#);
    let shown = |name| {
        let files = list(&case.table, case.path(name).to_str()).unwrap();
        let sample = sample(&files[0], &Source::default(), 10).unwrap();
        let columns = sample.columns.iter().map(|column| {
            let values: Vec<_> = column.values.iter().map(|value| value.as_deref().unwrap_or("-")).collect();
            let data_type = column.data_type.as_ref().map_or(String::new(), |known| format!(" {known}"));
            format!("{}{data_type}: {}", column.name, values.join("|"))
        });
        assert!(sample.complete);
        (columns.collect::<Vec<_>>().join("; "), sample.options.encoding.or(sample.options.records).unwrap())
    };
    assert_eq!(
        shown("1.csv"),
        ("Zip Code: 01234|-; Name: Zoë|x; Price: 1,50|2,50".into(), "windows-1252".into())
    );
    assert_eq!(
        shown("2.json"),
        ("id: 1|-; tags array<double>: [1.5]|-; note: -|x".into(), "page.items".into())
    );
}

#[test]
fn zeros_may_pad_a_gzip_file_and_nothing_else() {
    let padded = [gzip(b"a,b\n1,x\n"), gzip(b"2,y\n"), vec![0; 70_000]].concat();
    assert_eq!(Case::new(AB, "").with("1.csv.gz", &padded).read().rows, ["2: 1|x", "3: 2|y"]);
    Case::new(AB, "")
        .with("1.csv.gz", [&padded[..], b"more than a header"].concat())
        .assert_rejected(&["in/1.csv.gz"]);
}
