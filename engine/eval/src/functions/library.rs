//! Calls the functions of datafusion-spark that agree with Spark on every row, and never raise.

use std::sync::Arc;

use arrow::compute::cast;
use arrow::datatypes::{DataType as Arrow, Field};
use datafusion::config::ConfigOptions;
use datafusion::logical_expr::{ColumnarValue, ScalarFunctionArgs};
use datafusion_spark::function::{string, url};
use ingestia_common::cast::to_arrow;
use ingestia_core::expr::op::Library;

use crate::prepared::Kernel;

pub(super) fn kernel(function: Library) -> Kernel {
    let (udf, result) = match function {
        Library::Soundex => (string::soundex(), Arrow::Utf8),
        Library::Luhn => (string::luhn_check(), Arrow::Boolean),
        Library::UrlEncode => (url::url_encode(), Arrow::Utf8View),
    };
    let options = Arc::new(ConfigOptions::default());
    Box::new(move |call| {
        let text = call.arg(0)?.expanded(call.rows())?;
        let value = udf.invoke_with_args(ScalarFunctionArgs {
            arg_fields: vec![Arc::new(Field::new("text", text.data_type().clone(), true))],
            args: vec![ColumnarValue::Array(text)],
            number_rows: call.rows(),
            return_field: Arc::new(Field::new("result", result.clone(), true)),
            config_options: Arc::clone(&options),
        })?;
        Ok(cast(&value.into_array(call.rows())?, &to_arrow(call.data_type))?)
    })
}
