//! Evaluates one `transform_expr`, `where`, `delete_when` or `snapshot_time`, and casts its results.
//!
//! Each JSON or sheet value has its own type. The rows of a part are grouped by those types, and each group is
//! evaluated separately, so that no result depends on another record.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, NullArray, StringViewArray, UInt32Array, new_empty_array};
use arrow::compute::{interleave, take};
use indexmap::IndexMap;
use ingestia_common::cast::{self, ParseOptions, Reasons, to_arrow};
use ingestia_common::error::Result;
use ingestia_core::plan::{Formula, Plan};
use ingestia_core::text::{CastError, DecimalMarks, Kind};
use ingestia_core::types::DataType;
use ingestia_eval::Environment;

use super::operand::Value;
use super::typing::{OperandType, SOURCE_FILE, Signature, Typer, Typing, UNSEEN};
use crate::errors::at_line;
use crate::limits;
use crate::reader::{Fractions, Shape, Values};

/// The scale of a decimal quotient follows from its operands. With this scale it is as precise as a double.
const DIVIDEND_SCALE: u8 = 16;

/// An expression, with its inputs and the type of its result.
pub(super) struct Computation {
    pub columns: Vec<usize>,
    /// The reads that supply the expression's source columns.
    pub reads: Vec<usize>,
    typer: Typer,
    /// For each operand, whether the expression uses only its text.
    is_textual: Vec<bool>,
    fractions: Fractions,
    reads_identity: bool,
    to: DataType,
    parse_options: ParseOptions,
    has_decimal_commas: bool,
}

/// The inputs of a computation for one part.
pub(super) struct Part<'a> {
    pub columns: &'a [ArrayRef],
    pub values: &'a [Values],
    pub identity: &'a str,
    pub lines: &'a [i64],
}

pub(super) struct ComputedValues {
    pub array: ArrayRef,
    /// The rows that raised an error. A row may be listed twice.
    pub errors: Reasons,
    /// The rows whose result failed the cast, each with the reason and that result.
    pub cast_errors: Vec<(u32, Arc<str>, Option<String>)>,
    pub marks: DecimalMarks,
}

/// For each operand, its value in every row. The list is empty if the file gives the whole column one type.
type Operands<'a> = [Vec<Value<'a>>];

impl Computation {
    /// `to` is the result type, with the options for parsing text results. Without it, the expression is a condition.
    pub fn new(
        plan: &Plan,
        formula: &Formula,
        reads: Vec<usize>,
        environment: Environment,
        to: Option<(DataType, ParseOptions)>,
    ) -> Self {
        let typer = Typer::new(plan, formula, environment, to.is_none());
        let (to, parse_options) = to.unwrap_or((DataType::Boolean, ParseOptions::default()));
        let fractions = match Vec::from_iter(formula.ast.divisors()) {
            // Dividing by a wide decimal leaves only six decimals in the quotient, so a double is more precise there.
            divisors if to.is_float() || divisors.iter().any(|divisor| !divisor.names().is_empty()) => {
                Fractions::Double
            }
            divisors => {
                Fractions::Decimal { least_scale: if divisors.is_empty() { 0 } else { DIVIDEND_SCALE } }
            }
        };
        Self {
            columns: formula.columns.clone(),
            reads,
            is_textual: (0..typer.operands.len()).map(|at| typer.takes_text(at, !to.is_number())).collect(),
            typer,
            fractions,
            reads_identity: formula
                .ast
                .names()
                .iter()
                .any(|(name, _)| name.eq_ignore_ascii_case(SOURCE_FILE)),
            has_decimal_commas: to.is_number()
                && (plan.source.decimal == Some(',') || plan.source.thousands == Some('.')),
            to,
            parse_options,
        }
    }

    pub fn run(&self, part: &Part) -> Result<ComputedValues> {
        let source_values = |column: usize| &part.values[self.reads[column]];
        let of_operand = |operand: &super::operand::Operand| match source_values(operand.column) {
            values if values.kinds.is_empty() => Vec::new(),
            values => operand.values(values),
        };
        let operands = Vec::from_iter(self.typer.operands.iter().map(of_operand));
        let array = new_empty_array(&to_arrow(&self.to));
        let mut computed = ComputedValues {
            array,
            errors: Vec::new(),
            cast_errors: Vec::new(),
            marks: DecimalMarks::default(),
        };
        let mut arrays = Vec::new();
        let mut positions = vec![(0, 0); part.lines.len()];
        for (typing, rows) in self.groups(part, &operands, (0..part.lines.len() as u32).collect(), false)? {
            rows.iter().enumerate().for_each(|(at, &row)| positions[row as usize] = (arrays.len(), at));
            arrays.push(self.run_group(part, &operands, &typing, &rows, &mut computed)?);
        }
        computed.array = match &arrays[..] {
            [] => computed.array,
            [only] => only.clone(),
            several => interleave(&Vec::from_iter(several.iter().map(AsRef::as_ref)), &positions)?,
        };
        Ok(computed)
    }

    /// Groups rows by their operand types, and compiles the expression for each group. Arrays and objects are first
    /// treated as JSON text. If the expression does not bind that way, they get nested types (`as_nested`).
    fn groups(
        &self,
        part: &Part,
        operands: &Operands,
        rows: Vec<u32>,
        as_nested: bool,
    ) -> Result<Vec<(Arc<Typing>, Vec<u32>)>> {
        let source_values = self.reads.iter().map(|&read| &part.values[read]);
        let columns = Vec::from_iter(
            source_values.map(|values| values.kinds.is_empty().then(|| values.data_type.clone())),
        );
        let mut groups = Vec::new();
        for (types, rows) in self.by_types(operands, rows, as_nested) {
            let is_nested = |values: &Vec<Value>| {
                !values.is_empty() && rows.iter().any(|&row| values[row as usize].kind == Kind::Json)
            };
            match self.typer.typing(&Signature { columns: columns.clone(), operands: types }) {
                Ok(typing) => groups.push((typing, rows)),
                Err(_) if !as_nested && operands.iter().any(is_nested) => {
                    groups.extend(self.groups(part, operands, rows, true)?)
                }
                Err(error) => return Err(at_line(error, part.lines[rows[0] as usize] as u64)),
            }
        }
        Ok(groups)
    }

    fn by_types(
        &self,
        operands: &Operands,
        rows: Vec<u32>,
        as_nested: bool,
    ) -> Vec<(Vec<OperandType>, Vec<u32>)> {
        if operands.iter().all(Vec::is_empty) {
            return Vec::from_iter(
                (!rows.is_empty()).then(|| (vec![OperandType::Null; operands.len()], rows)),
            );
        }
        let type_of =
            |value: Option<&Value>, is_textual: bool| match value.map(|value| (value.kind, value.cell())) {
                Some((Kind::NonObjectParent, _)) => OperandType::Unreachable,
                Some((kind, _)) if !as_nested && (is_textual || kind == Kind::Json) => {
                    OperandType::Of(DataType::String)
                }
                None | Some((Kind::Null, _)) => OperandType::Null,
                Some((_, cell)) => OperandType::Of(Shape::of(cell).data_type(self.fractions, &UNSEEN)),
            };
        let mut groups = IndexMap::<_, Vec<_>, foldhash::fast::RandomState>::default();
        let mut types = Vec::new();
        for row in rows {
            types.clear();
            types.extend(
                operands
                    .iter()
                    .zip(&self.is_textual)
                    .map(|(values, &is_textual)| type_of(values.get(row as usize), is_textual)),
            );
            match groups.get_mut(&types) {
                Some(rows) => rows.push(row),
                None => _ = groups.insert(types.clone(), vec![row]),
            }
        }
        groups.into_iter().collect()
    }

    /// Evaluates one group of rows, and adds their errors to `computed`.
    fn run_group(
        &self,
        part: &Part,
        operands: &Operands,
        typing: &Typing,
        rows: &[u32],
        computed: &mut ComputedValues,
    ) -> Result<ArrayRef> {
        let picked = (rows.len() < part.lines.len()).then(|| UInt32Array::from(rows.to_vec()));
        let pick = |array: &ArrayRef| {
            picked.as_ref().map_or_else(|| Ok(array.clone()), |rows| take(array, rows, None))
        };
        let whole = self.columns.iter().map(|&column| &part.columns[column]);
        let whole = whole.chain(self.reads.iter().map(|&read| &part.values[read].converted.array));
        let mut slots = whole.map(pick).collect::<Result<Vec<_>, _>>()?;
        let mut errors = Reasons::new();
        for (values, kind) in operands.iter().zip(&typing.operands) {
            let Some(kind) = kind.as_ref().filter(|_| !values.is_empty()) else {
                slots.push(Arc::new(NullArray::new(rows.len())));
                continue;
            };
            let cells = Vec::from_iter(rows.iter().map(|&row| values[row as usize].cell()));
            let typed = cast::from_cells(&cells, kind, &ParseOptions::default())?;
            errors.extend(typed.reasons(kind));
            slots.push(typed.array);
        }
        let identities = std::iter::repeat_n(part.identity, if self.reads_identity { rows.len() } else { 0 });
        slots.push(Arc::new(StringViewArray::from_iter_values(identities)));
        let evaluated = typing.program.run_within(&slots, rows.len(), limits::COMPUTED)?;
        let in_row =
            |at: u32| operands.iter().filter_map(move |values| values.get(rows[at as usize] as usize));
        // Like a cast's reason, this one follows the value in a message.
        let raised = evaluated
            .errors
            .into_iter()
            .map(|(at, reason)| (at, format!("raised an error: {reason}").into()));
        computed.errors.extend(errors.into_iter().chain(raised).map(|(at, reason)| {
            let is_unreachable = in_row(at).any(|value| value.kind == Kind::NonObjectParent);
            (
                rows[at as usize],
                if is_unreachable { CastError::NoObject.reason(&self.to).into() } else { reason },
            )
        }));
        // A text result is parsed with the source's decimal separator. A number that was merely passed through must
        // use that separator too, or 1.234 would become 1234.
        let respell = |(text, at): (Option<&str>, u32)| {
            let is_passed_on =
                in_row(at).any(|value| value.kind == Kind::Number && Some(value.cell().text) == text);
            text.map(|text| if is_passed_on { text.replace('.', ",") } else { text.to_owned() })
        };
        let results = match evaluated.values.as_string_view_opt().filter(|_| self.has_decimal_commas) {
            Some(texts) => Arc::new(StringViewArray::from_iter(texts.iter().zip(0..).map(respell))),
            None => evaluated.values,
        };
        let converted = cast::from_array(&results, &self.to, &self.parse_options)?;
        let cast_error =
            |(at, reason): (u32, _)| (rows[at as usize], reason, cast::text(&results, at as usize));
        computed.cast_errors.extend(converted.reasons(&self.to).into_iter().map(cast_error));
        computed.marks.add(converted.marks);
        Ok(converted.array)
    }
}
