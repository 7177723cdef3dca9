//! The kernels of the functions that the signature table marks `Native`, by name.

use std::sync::Arc;

use arrow::compute::cast;
use arrow::datatypes::{DataType as Arrow, Field};
use datafusion::config::ConfigOptions;
use datafusion::logical_expr::{ColumnarValue, ScalarFunctionArgs, ScalarUDF};
use datafusion_spark::function::{string, url};
use ingestia_common::cast::to_arrow;
use ingestia_common::error::{Error, Result};

use crate::prepared::Kernel;

pub(super) fn kernel(name: &str) -> Result<Kernel> {
    Ok(match name {
        "luhn_check" => from_spark(string::luhn_check(), Arrow::Boolean),
        "soundex" => from_spark(string::soundex(), Arrow::Utf8),
        "url_encode" => from_spark(url::url_encode(), Arrow::Utf8View),
        _ => return Err(Error::internal(format!("the function `{name}` has no kernel"))),
    })
}

/// Calls a function of datafusion-spark on one text. It must agree with Spark on every row, and never raise.
fn from_spark(udf: Arc<ScalarUDF>, result: Arrow) -> Kernel {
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

#[cfg(test)]
mod tests {
    #[test]
    fn every_native_function_has_a_kernel() {
        let names: Vec<_> = ingestia_core::expr::native_functions().collect();
        assert!(names.contains(&"soundex"));
        for name in names {
            assert!(super::kernel(name).is_ok(), "{name}");
        }
    }
}
