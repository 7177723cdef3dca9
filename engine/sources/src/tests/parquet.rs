//! Parquet files, Delta tables and streams of batches.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::*;
use arrow::datatypes::{DataType as Arrow, Field};
use parquet::arrow::ArrowWriter;
use parquet::data_type::{Int96, Int96Type};
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataWriter};
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;
use serde_json::json;

use super::{AB, Case, show};
use crate::files::list;
use crate::stream::stream_file;

fn batch(numbers: std::ops::Range<i64>) -> RecordBatch {
    let ids: ArrayRef = Arc::new(Int64Array::from_iter_values(numbers.clone()));
    let inner = StructArray::from(vec![(Arc::new(Field::new("id", Arrow::Int64, false)), ids.clone())]);
    let texts = StringArray::from_iter_values(numbers.map(|n| format!("text {n}")));
    RecordBatch::try_from_iter([("c", Arc::new(inner) as ArrayRef), ("B", Arc::new(texts)), ("a", ids)])
        .unwrap()
}

pub(super) fn file(batch: &RecordBatch) -> Vec<u8> {
    let properties = WriterProperties::builder().set_max_row_group_row_count(Some(7)).build();
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties)).unwrap();
    writer.write(batch).unwrap();
    writer.into_inner().unwrap()
}

#[test]
fn rows_and_unused_columns_line_up_across_row_groups() {
    let read = Case::new(AB, "").with("1.parquet", file(&batch(0..30))).read();
    assert!(read.rows.into_iter().eq((0..30).map(|n| format!("{}: {n}|text {n}", n + 1))));
    assert!(
        read.originals
            .into_iter()
            .eq((0..30).map(|n| format!(r#"{{"c":{{"id":{n}}},"B":"text {n}","a":{n}}}"#)))
    );
    assert_eq!(read.extra, ["c"]);
}

#[test]
fn dotted_keys_folders_and_cast_errors() {
    let case = Case::new("c.id: {data_type: tinyint, target_column: id}, day: {data_type: date}", "");
    let read = case.with("day=2024-01-31/part-0", file(&batch(127..129))).read();
    assert_eq!(read.rows, ["1: 127|2024-01-31", "2: !128|2024-01-31"]);
}

#[test]
fn int96_keeps_far_years_and_refuses_nanoseconds() {
    let schema = Arc::new(parse_message_type("message m { required int96 at; }").unwrap());
    let mut writer = SerializedFileWriter::new(Vec::new(), schema, Arc::default()).unwrap();
    let mut group = writer.next_row_group().unwrap();
    let mut column = group.next_column().unwrap().unwrap();
    let times = [vec![1000, 0, 5_373_484], vec![1001, 0, 2_440_588]].map(Int96::from);
    column.typed::<Int96Type>().write_batch(&times, None, None).unwrap();
    column.close().unwrap();
    group.close().unwrap();
    let case = Case::new("at: {data_type: timestamp}", "").with("1.parquet", writer.into_inner().unwrap());
    for part_size in [1, 1000] {
        let rows = case.read_files(list(&case.table, None).unwrap(), part_size).unwrap().rows;
        assert!(rows[0] == "1: 9999-12-31 00:00:00.000001" && rows[1].starts_with("2: !"), "{rows:?}");
    }
}

#[test]
fn a_damaged_file_is_rejected() {
    let valid = file(&batch(0..30));
    Case::new(AB, "")
        .with("1.parquet", &valid[..valid.len() - 9])
        .assert_rejected(&["in/1.parquet", "cut off"]);
    Case::new(AB, "").with("1.parquet", "").assert_rejected(&["in/1.parquet"]);
    Case::new("z: {data_type: int}", "").with("1.parquet", &valid).assert_rejected(&["`z`", "`B`"]);
}

#[test]
fn a_stream_is_one_file() {
    let batches =
        RecordBatchIterator::new([Ok(batch(0..2)), Ok(batch(2..2)), Ok(batch(2..3))], batch(0..0).schema());
    let stream = stream_file("memory".to_owned(), Box::new(batches));
    assert!(!stream.repeatable());
    assert_eq!(
        Case::new(AB, "").read_files(vec![stream], 1).unwrap().rows,
        ["1: 0|text 0", "2: 1|text 1", "3: 2|text 2"]
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_delta_table_is_one_file_that_changes_with_its_version() {
    let case = Case::with_table(AB, "", "write_mode: overwrite");
    std::fs::create_dir(case.path("")).unwrap();
    let url = url::Url::from_directory_path(case.path("")).unwrap();
    let table = deltalake::DeltaTable::try_from_url(url).await.unwrap().write([batch(0..2)]).await.unwrap();
    let first = list(&case.table, None).unwrap();
    table.write([batch(5..6)]).with_save_mode(deltalake::protocol::SaveMode::Overwrite).await.unwrap();
    let second = list(&case.table, None).unwrap();

    assert!(first.len() == 1 && first[0].identity == "in" && first[0].stamp != second[0].stamp);
    assert_eq!(case.read_files(first, 1).unwrap().rows, ["1: 0|text 0", "2: 1|text 1"]);
    let hash = second[0].content_hash().unwrap().clone();
    let read = case.read_files(second, 1000).unwrap();
    assert_eq!((read.rows, read.hashes), (vec!["1: 5|text 5".to_owned()], vec![hash]));
}

#[test]
fn threads_share_the_decoding_of_one_file() {
    let case = Case::new(AB, "").with("1.parquet", file(&batch(0..500)));
    let scan = case.scan(list(&case.table, None).unwrap(), 100).unwrap();
    let work = || {
        let chunks = std::iter::from_fn(|| scan.next().unwrap())
            .flat_map(|part| part.decode().unwrap())
            .map(Result::unwrap);
        chunks.flat_map(|chunk| (0..chunk.len()).map(move |row| show(&chunk, row))).collect::<Vec<_>>()
    };
    let rows =
        std::thread::scope(|scope| [(); 4].map(|()| scope.spawn(work)).map(|thread| thread.join().unwrap()));
    let expected = (0..500).map(|n| format!("{}: {n}|text {n}", n + 1));
    assert_eq!((rows.concat().len(), BTreeSet::from_iter(rows.concat())), (500, expected.collect()));
}

#[test]
fn a_delta_table_is_read_by_its_mapped_names() {
    let field = |name, kind, id, stored| {
        let mapping = json!({"delta.columnMapping.id": id, "delta.columnMapping.physicalName": stored});
        json!({"name": name, "type": kind, "nullable": true, "metadata": mapping})
    };
    let schema =
        json!({"type": "struct", "fields": [field("n", "long", 1, "a"), field("a", "string", 2, "B")]});
    let data = file(&batch(0..1).project(&[1, 2]).unwrap());
    let log = [
        json!({"protocol": {"minReaderVersion": 2, "minWriterVersion": 5}}),
        json!({"metaData": {
            "id": "t", "format": {"provider": "parquet", "options": {}}, "schemaString": schema.to_string(),
            "partitionColumns": [],
            "configuration": {"delta.columnMapping.mode": "name", "delta.columnMapping.maxColumnId": "2"},
        }}),
        json!({"add": {
            "path": "1.parquet", "partitionValues": {}, "size": data.len(), "modificationTime": 0, "dataChange": true,
        }}),
    ];
    let case = Case::with_table("n: {data_type: int}, a: {data_type: string}", "", "write_mode: overwrite")
        .with("1.parquet", data)
        .with(&format!("_delta_log/{:020}.json", 0), log.map(|action| action.to_string()).join("\n"));
    assert_eq!(case.read_files(list(&case.table, None).unwrap(), 1000).unwrap().rows, ["1: 0|text 0"]);
}

#[test]
fn a_footer_may_give_zero_for_the_total_and_for_a_dictionary_that_is_not_there() {
    let rows = batch(0..2);
    let mut bytes = Vec::new();
    let plain = WriterProperties::builder().set_dictionary_enabled(false).build();
    let mut writer = ArrowWriter::try_new(&mut bytes, rows.schema(), Some(plain)).unwrap();
    writer.write(&rows).unwrap();
    let footer = writer.close().unwrap();
    let mut groups = footer.row_groups().to_vec();
    for column in groups[0].columns_mut() {
        *column = column.clone().into_builder().set_dictionary_page_offset(Some(0)).build().unwrap();
    }
    let start = bytes.len();
    let slipped = ParquetMetaData::new(footer.file_metadata().clone(), groups);
    ParquetMetaDataWriter::new(&mut bytes, &slipped).finish().unwrap();
    // The writer sums the rows itself. In Thrift they are field 3, just before the list of one row group.
    let total = start + bytes[start..].windows(4).position(|four| four == [0x16, 4, 0x19, 0x1C]).unwrap();
    bytes[total + 1] = 0;
    assert_eq!(Case::new(AB, "").with("1.parquet", bytes).read().rows, ["1: 0|text 0", "2: 1|text 1"]);
}
