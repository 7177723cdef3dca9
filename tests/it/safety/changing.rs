//! A file that changes while a run reads it fails that run, whatever its format.

use std::fs::{self, File};
use std::io::{Cursor, Write};
use std::num::NonZeroUsize;
use std::path::Path;
use std::sync::{Arc, Once};

use arrow::array::{ArrayRef, Int32Array, RecordBatch};
use ingestia::{ErrorKind, LoadOptions, Options, Project, Status};
use serde_json::json;

use crate::support::Sandbox;

type Change = fn(&Path);

const CHANGES: [(&str, Change); 5] = [
    ("rewritten in place, with its size and time kept", |file| {
        let (mut bytes, time) = (fs::read(file).unwrap(), file.metadata().unwrap().modified().unwrap());
        bytes.reverse();
        let mut file = File::options().write(true).open(file).unwrap();
        file.write_all(&bytes).and_then(|()| file.set_modified(time)).unwrap();
    }),
    ("grown", |file| File::options().append(true).open(file).unwrap().write_all(b"3\n").unwrap()),
    ("truncated", |file| File::options().write(true).open(file).unwrap().set_len(3).unwrap()),
    ("replaced by its like", |file| {
        let (copy, time) = (file.with_extension("tmp"), file.metadata().unwrap().modified().unwrap());
        fs::copy(file, &copy).unwrap();
        File::options().write(true).open(&copy).unwrap().set_modified(time).unwrap();
        fs::rename(copy, file).unwrap();
    }),
    ("deleted", |file| fs::remove_file(file).unwrap()),
];

/// One file of each format, each with the single row `k = 2`.
fn files() -> [(&'static str, Vec<u8>); 8] {
    let csv = "k\n2\n";
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(csv.as_bytes()).unwrap();
    let batch = RecordBatch::try_from_iter([("k", Arc::new(Int32Array::from(vec![2])) as ArrayRef)]).unwrap();
    let mut parquet = parquet::arrow::ArrowWriter::try_new(Vec::new(), batch.schema(), None).unwrap();
    parquet.write(&batch).unwrap();
    [
        ("csv", csv.into()),
        ("json", r#"[{"k": 2}]"#.into()),
        ("jsonl", "{\"k\": 2}\n".into()),
        ("csv.gz", gzip.finish().unwrap()),
        ("csv.zst", zstd::encode_all(csv.as_bytes(), 1).unwrap()),
        ("zip", zipped(&[("2.csv", csv)])),
        ("parquet", parquet.into_inner().unwrap()),
        ("xlsx", workbook()),
    ]
}

fn workbook() -> Vec<u8> {
    const TYPES: &str = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
    let link = |kind: &str, target: &str| {
        format!(
            r#"<Relationships><Relationship Id="a" Type="{TYPES}/{kind}" Target="{target}"/></Relationships>"#
        )
    };
    let book =
        format!(r#"<workbook xmlns:r="{TYPES}"><sheets><sheet name="S" r:id="a"/></sheets></workbook>"#);
    let sheet = r#"<worksheet><sheetData><row r="1"><c r="A1" t="inlineStr"><is><t>k</t></is></c></row>
        <row r="2"><c r="A2"><v>2</v></c></row></sheetData></worksheet>"#;
    zipped(&[
        ("[Content_Types].xml", "<Types/>"),
        ("_rels/.rels", &link("officeDocument", "xl/workbook.xml")),
        ("xl/workbook.xml", &book),
        ("xl/_rels/workbook.xml.rels", &link("worksheet", "worksheets/1.xml")),
        ("xl/worksheets/1.xml", sheet),
    ])
}

fn zipped(entries: &[(&str, &str)]) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in entries {
        zip.start_file(*name, zip::write::SimpleFileOptions::default()).unwrap();
        zip.write_all(content.as_bytes()).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_file_that_changes_under_a_run_fails_it_and_loads_the_next_time() {
    for (ending, content) in files() {
        let sandbox = Sandbox::new();
        sandbox.define("t", &json!({"columns": {"k": {"data_type": "int"}}}));
        sandbox.write("in/t/1.csv", "k\n1\n");
        let mut lake = LoadOptions::default();
        lake.lake = Some(sandbox.path("lake").display().to_string());
        let table = Project::load(&[sandbox.path("d")], &lake).unwrap().tables()[0].clone();
        let name = format!("in/t/2.{ending}");
        // After one row the file is listed but not open yet; after two it is being read.
        for ((what, change), rows) in CHANGES.into_iter().flat_map(|change| [(change, 1), (change, 2)]) {
            sandbox.write(&name, &content);
            let (mut options, file, once) = (Options::default(), sandbox.path(&name), Once::new());
            options.threads = Some(NonZeroUsize::MIN);
            options.on_progress = Some(Arc::new(move |progress| {
                if progress.rows == rows {
                    // A change within one tick of the file system's clock cannot be seen.
                    std::thread::sleep(std::time::Duration::from_millis(11));
                    once.call_once(|| change(&file));
                }
            }));
            let outcome = ingestia::ingest(&table, &options).await;
            let case = format!("{name} {what} after {rows} rows: {:?}", outcome.diagnostics);
            assert_eq!(
                (outcome.status, outcome.error),
                (Status::Failed, Some(ErrorKind::Environment)),
                "{case}"
            );
            let fault = outcome.diagnostics.last().unwrap();
            assert_eq!((fault.code.as_str(), fault.file.as_ref()), ("file_changed", Some(&name)), "{case}");
            assert!(sandbox.lake().is_empty(), "{case}");
        }
        sandbox.write(&name, &content);
        assert_eq!(ingestia::ingest(&table, &Options::default()).await.rows.inserted, 2, "{name}");
    }
}
