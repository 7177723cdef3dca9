//! Errors for unsupported and unknown functions, with their alternatives.

use super::BY_NAME;
use crate::expr::aggregate;
use crate::expr::error::{ExprError, Span, quote_user_text};

/// Names, why they are refused, and the alternative.
#[rustfmt::skip]
pub(super) const REFUSED: [(&str, &str, &str); 10] = [
    ("rand randn random randstr uniform uuid shuffle monotonically_increasing_id",
     "gives another value on every run", "derive a value from the row, as in sha2(concat_ws('/', a, b), 256)"),
    ("first last first_value last_value any_value min_by max_by mode collect_list collect_set array_agg",
     "reads many rows, and its result can depend on their order", "use `source.query`, or min or max in a rule of type `aggregate`"),
    ("row_number rank dense_rank lag lead ntile",
     "reads other rows", "use `source.query`"),
    ("explode explode_outer posexplode inline stack json_tuple",
     "makes several rows or columns", "use get_json_object, an index such as items[0], or `source.query`"),
    ("transform filter exists forall aggregate reduce zip_with map_filter transform_keys transform_values",
     "takes a lambda function", "use array_contains, array_remove, array_join or `source.query`"),
    ("from_json parse_json try_parse_json variant_get from_csv to_json to_csv",
     "is not available", "use get_json_object or split, or declare the column as an array, map or struct"),
    ("input_file_name",
     "is not available", "use the name _source_file"),
    ("make_interval try_make_interval",
     "mixes months with days", "use make_ym_interval, make_dt_interval or timestampadd"),
    
    ("aes_encrypt aes_decrypt",
     "is not available", "hide a value with sha2(concat(secret('SALT'), value), 256) or mask"),
    ("current_user current_database current_catalog current_schema version reflect java_method",
     "depends on a Spark session", "write the value out"),
];

/// Function names from other SQL dialects, and their equivalents here.
#[rustfmt::skip]
const OTHER_DIALECTS: [(&str, &str); 11] = [
    ("approx_count_distinct countdistinct", "count(DISTINCT …)"), ("approx_percentile percentile_approx", "percentile"),
    ("iif iff", "if"), ("getdate sysdate", "current_timestamp"), ("strftime", "date_format"),
    ("strptime str_to_date parse_date", "to_date"), ("charindex strpos", "instr"), ("sha256", "sha2"),
    ("json_extract json_value", "get_json_object"), ("convert safe_cast", "try_cast"), ("truncate", "floor"),
];

pub(in crate::expr) fn unknown(name: &str, span: &Span) -> ExprError {
    let lists = |names: &str| names.split(' ').any(|known| known == name);
    if let Some((_, why, instead)) = REFUSED.iter().find(|(names, ..)| lists(names)) {
        return ExprError::new(format!("`{name}` {why}"), span).with_help(*instead);
    }
    if aggregate::is_function(name) {
        return ExprError::new(format!("`{name}` reads many rows, and an expression sees one"), span).with_help(
            "use greatest, least or + within a row, and a rule of type `aggregate` or `source.query` across rows",
        );
    }
    if BY_NAME.contains_key(name) {
        return ExprError::new(format!("`{name}` does not take `*`"), span).with_help("name each column");
    }
    let error = ExprError::new(format!("unknown function {}", quote_user_text(name)), span);
    if let Some((_, ours)) = OTHER_DIALECTS.iter().find(|(names, _)| lists(names)) {
        return error.with_help(format!("did you mean `{ours}`?"));
    }
    let mut known: Vec<_> = BY_NAME.keys().copied().chain(aggregate::names()).collect();
    known.sort_unstable();
    error
        .with_help("docs/reference/functions.md lists the functions; `source.query` takes others")
        .or_suggest(name, known)
}
