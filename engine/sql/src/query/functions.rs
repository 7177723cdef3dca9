//! Registers Ingestia's expression functions as UDFs, where DataFusion has none of the same name.

use std::sync::Arc;

use arrow::datatypes::{DataType as Arrow, Field, FieldRef};
use chrono::DateTime;
use datafusion::common::{ScalarValue, exec_err, internal_err, plan_datafusion_err};
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::FunctionRegistry;
use datafusion::logical_expr::{
    ColumnarValue, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDFImpl, Signature, Volatility,
};
use datafusion::prelude::SessionContext;
use ingestia_common::cast::{self, natural_type, to_arrow};
use ingestia_core::expr::{self, Expr, Scope};
use ingestia_eval::{Environment, Program};

pub(super) fn register(session: &SessionContext) {
    for name in expr::query_functions().filter(|name| session.udf(name).is_err()) {
        session.register_udf(
            Function { name, signature: Signature::variadic_any(Volatility::Immutable) }.into(),
        );
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Function {
    name: &'static str,
    signature: Signature,
}

impl Function {
    /// Binds the call as an expression. Constant arguments are inlined as literals, since some functions require them.
    fn bind<'a>(
        &self,
        fields: &[FieldRef],
        constants: impl Iterator<Item = Option<&'a ScalarValue>>,
    ) -> Result<Expr> {
        let mut scope = Scope::new();
        let mut arguments = Vec::new();
        for (slot, (field, constant)) in fields.iter().zip(constants).enumerate() {
            let name = format!("argument_{}", slot + 1);
            scope.add(&name, slot, Some(natural_type(field.data_type())));
            arguments.push(match constant {
                _ if field.data_type().is_null() => "NULL".to_owned(),
                Some(ScalarValue::Int64(Some(number))) => number.to_string(),
                Some(text) if let Some(Some(text)) = text.try_as_str() => expr::quote_text(text),
                _ => name,
            });
        }
        let call = expr::parse(&format!("{}({})", self.name, arguments.join(", ")));
        call.and_then(|call| expr::bind(&call, &scope))
            .map_err(|error| plan_datafusion_err!("in `{}`: {}", self.name, error.message))
    }
}

impl ScalarUDFImpl for Function {
    fn name(&self) -> &str {
        self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[Arrow]) -> Result<Arrow> {
        internal_err!("the type of `{}` may depend on its constants", self.name)
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs) -> Result<FieldRef> {
        let bound = self.bind(call.arg_fields, call.scalar_arguments.iter().copied())?;
        Ok(Arc::new(Field::new(self.name, bound.data_type().map_or(Arrow::Null, to_arrow), true)))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let external = |error: ingestia_common::error::Error| DataFusionError::External(Box::new(error));
        let constants = call.args.iter().map(|value| match value {
            ColumnarValue::Scalar(constant) => Some(constant),
            ColumnarValue::Array(_) => None,
        });
        let bound = self.bind(&call.arg_fields, constants)?;
        let program =
            Program::compile(&bound, &Environment { now: DateTime::UNIX_EPOCH }).map_err(external)?;
        let mut inputs = Vec::new();
        for value in &call.args {
            let values = value.to_array(call.number_rows)?;
            let (values, cast_errors) =
                cast::array(&values, &natural_type(values.data_type())).map_err(external)?;
            if let Some((_, reason)) = cast_errors.first() {
                return exec_err!("a value for `{}` {reason}", self.name);
            }
            inputs.push(values);
        }
        let result = program.run(&inputs, call.number_rows).map_err(external)?;
        match result.errors.first() {
            Some((_, reason)) => exec_err!("in `{}`: {reason}", self.name),
            None => Ok(arrow::compute::cast(&result.values, call.return_field.data_type())?.into()),
        }
    }
}
