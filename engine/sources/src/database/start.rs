//! Incremental reads: the lower bound for this run, and the watermark for the next.

use arrow::array::{Array, ArrayRef, AsArray, StringArray, TimestampMicrosecondArray, make_comparator};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{SortOptions, cast, is_not_null};
use arrow::datatypes::{DataType as Arrow, TimeUnit};
use chrono::{Months, NaiveDate, NaiveDateTime, TimeDelta};
use ingestia_common::cast;
use ingestia_common::error::Result;
use ingestia_core::plan::{Column, Lookback, Plan, Value};
use ingestia_core::types::DataType;
use ingestia_table::run_log::{PendingWatermark, Watermark};
use xxhash_rust::xxh3::xxh3_128;

use super::{Clock, LowerBound, Order};

/// How long a transaction is assumed to last when the server does not expose its open transactions.
const UNSEEN_TRANSACTION: TimeDelta = TimeDelta::hours(1);

/// The state from which an incremental read starts: the stored watermark and the version column.
pub struct IncrementStart {
    /// The stored watermark. Its value and pending value are cleared if its `input_hash` has changed.
    stored: Watermark,
    column: Column,
    /// The watermark's value, in the column's type. If None, all rows are read.
    watermark: Option<ArrayRef>,
    /// The declared lookback, without the default.
    lookback: Option<Lookback>,
    /// Whether the database's times are read in a declared zone.
    is_zoned: bool,
    /// The table's columns, if its stored rows can be updated.
    columns: Option<Vec<String>>,
    adds_column: bool,
}

/// The database's state just before its rows were read.
pub struct DatabaseState {
    pub clock: Clock,
    /// How the database sorts the version field.
    pub order: Order,
    /// None if the server does not expose its open transactions.
    pub open_transactions: Option<Vec<String>>,
    /// The names of the fields that are read.
    pub fields: Vec<String>,
}

impl IncrementStart {
    /// Returns None unless the table keeps a watermark. `adds_column` means that the stored rows lack a declared
    /// column.
    pub fn new(
        plan: &Plan,
        identity: &str,
        stored: Option<&Watermark>,
        adds_column: bool,
    ) -> Result<Option<Self>> {
        let Some((database, version)) = plan.source.database.as_ref().zip(plan.watermark_column()) else {
            return Ok(None);
        };
        let column = plan.columns[version].clone();
        let read = serde_json::json!([
            identity,
            database.extract,
            column.source.name,
            column.data_type,
            plan.source.timezone
        ]);
        let input_hash = format!("{:032x}", xxh3_128(read.to_string().as_bytes()));
        let mut stored = stored.cloned().unwrap_or_default();
        if stored.input_hash != input_hash {
            stored = Watermark { input_hash, value: None, waiting: None, ..stored };
        }
        let watermark =
            stored.value.as_deref().map(|text| typed(text, &column.data_type)).transpose()?.flatten();
        let names = || plan.columns.iter().map(|column| column.name.clone()).collect();
        Ok(Some(Self {
            stored,
            column,
            watermark,
            lookback: database.lookback,
            is_zoned: plan.source.timezone.is_some(),
            columns: plan.write_mode.upserts().then(names),
            adds_column,
        }))
    }

    /// Whether the stored rows lack a column that a full read would backfill.
    fn fills_columns(&self, database_state: &DatabaseState) -> bool {
        let Some(columns) = &self.columns else { return false };
        let has_more = |now: &[String], before: &[String]| now.iter().any(|name| !before.contains(name));
        match &self.stored.read_for {
            Some([own, fields]) => has_more(columns, own) || has_more(&database_state.fields, fields),
            None => self.adds_column,
        }
    }

    /// Returns the source name of the version column. None if the version is computed.
    pub fn source_name(&self) -> Option<&str> {
        (self.column.value == Value::Read).then_some(&self.column.source.name)
    }

    /// Whether the database's sort order survives the cast to the column's type, so that the filter can be pushed down.
    pub fn can_use(&self, order: Order) -> bool {
        let data_type = &self.column.data_type;
        match order {
            Order::Number => data_type.is_number() && !data_type.is_float(),
            Order::Time | Order::Instant => data_type.is_time(),
            Order::Text => *data_type == DataType::String,
            Order::ByValue => {
                (data_type.is_number() || data_type.is_time() || *data_type == DataType::String)
                    && self.column.format.is_none()
            }
            Order::Unknown => false,
        }
    }

    /// Returns the lowest version to read. It may be too low, but never too high. None means all rows.
    pub fn lower_bound(&self, database_state: &DatabaseState) -> Option<LowerBound> {
        let order = database_state.order;
        let data_type = &self.column.data_type;
        let watermark =
            self.watermark.as_ref().filter(|_| self.can_use(order) && !self.fills_columns(database_state))?;
        let lookback = self.lookback.or(Lookback::usual(data_type));
        if data_type.is_time() {
            let (months, seconds) =
                if let Some(Lookback::Time(span)) = lookback { (span.months, span.seconds) } else { (0, 0) };
            // The database does not know the declared zone. Any two zones differ by less than a day.
            let is_shifted = self.is_zoned && (order, data_type) != (Order::Instant, &DataType::Timestamp);
            let back = TimeDelta::seconds(seconds) + TimeDelta::days(is_shifted.into());
            let lower_bound = time(watermark)?
                .checked_sub_months(Months::new(months.try_into().ok()?))?
                .checked_sub_signed(back)?;
            return (lower_bound.date() >= NaiveDate::from_ymd_opt(1000, 1, 2)?)
                .then_some(LowerBound::Time(lower_bound));
        }
        let text = cast::text(watermark, 0)?;
        if !data_type.is_number() {
            return Some(LowerBound::Text(text));
        }
        let (whole, decimals) = text.split_once('.').unwrap_or((&text, ""));
        let back = if let Some(Lookback::Number(back)) = lookback { back } else { 0 };
        let floor = Some(whole).filter(|_| !decimals.contains('e'))?.parse::<i128>().ok()?
            - i128::from(!decimals.is_empty());
        Some(LowerBound::Number(floor - i128::from(back)))
    }

    /// Returns a mask of the versions that may become the watermark. A version in the future would hide rows that are
    /// still to come.
    pub fn not_in_future(
        &self,
        versions: &ArrayRef,
        DatabaseState { clock, order, .. }: &DatabaseState,
    ) -> Result<BooleanBuffer> {
        let mut not_in_future = is_not_null(versions)?.into_parts().0;
        if self.column.data_type.is_time() {
            // A time with no zone may be in UTC or in the server's own.
            let is_instant =
                self.column.data_type == DataType::Timestamp && (self.is_zoned || *order == Order::Instant);
            let now = if is_instant { clock.utc } else { clock.utc.min(clock.local) };
            let now = now.and_utc().timestamp_micros();
            let micros = micros(versions)?;
            not_in_future &= &BooleanBuffer::collect_bool(micros.len(), |row| micros.value(row) <= now);
        }
        Ok(not_in_future)
    }

    /// Returns a mask of the versions that are below the maximum that earlier runs have read.
    pub fn below_previous_max(&self, versions: &ArrayRef) -> Result<BooleanBuffer> {
        let waiting =
            self.stored.waiting.as_ref().map(|waiting| typed(&waiting.value, &self.column.data_type));
        let Some(peak) = waiting.transpose()?.flatten().or(self.watermark.clone()) else {
            return Ok(BooleanBuffer::new_unset(versions.len()));
        };
        let compare = make_comparator(versions, &peak, SortOptions::default())?;
        Ok(BooleanBuffer::collect_bool(versions.len(), |row| compare(row, 0).is_lt()))
    }

    /// Returns the watermark after reading rows with these maximum versions. It never decreases.
    ///
    /// A transaction that begins after a version was committed never assigns a lower one. So the maximum version of a
    /// read becomes safe once a later read starts after the end of every transaction that was open during the first.
    pub fn next(&self, peaks: &[ArrayRef], database_state: &DatabaseState) -> Result<Watermark> {
        let data_type = &self.column.data_type;
        let text = |versions: &[ArrayRef]| {
            Result::<_>::Ok(greatest(versions)?.and_then(|peak| cast::text(&peak, 0)))
        };
        let mut safe = Vec::from_iter(self.watermark.clone());
        let mut waiting = self.stored.waiting.clone();
        let must_wait = match (&database_state.open_transactions, self.lookback) {
            (_, Some(lookback)) if lookback.is_zero() => false,
            (Some(open), _) => !open.is_empty(),
            // A time lookback outlasts a transaction. A numeric one may not, since any number of versions can be
            // assigned during a transaction.
            (None, _) => !data_type.is_time(),
        };
        if let Some(over) = waiting.take_if(|waiting| !must_wait || is_over(waiting, database_state)) {
            safe.extend(typed(&over.value, data_type)?);
        }
        let (safe, peak) = (text(&safe)?, text(&[&safe, peaks].concat())?);
        let value = if must_wait { safe } else { peak.clone() };
        let waiting =
            waiting.or(peak.filter(|peak| Some(peak) != value.as_ref()).map(|value| PendingWatermark {
                value,
                transactions: database_state.open_transactions.clone().unwrap_or_default(),
                until: database_state.clock.utc + UNSEEN_TRANSACTION,
            }));
        let read_for = self.columns.clone().map(|columns| [columns, database_state.fields.clone()]);
        Ok(Watermark { value, waiting, read_for, ..self.stored.clone() })
    }
}

fn is_over(waiting: &PendingWatermark, database_state: &DatabaseState) -> bool {
    match &database_state.open_transactions {
        Some(open) => !open.iter().any(|id| waiting.transactions.contains(id)),
        None => waiting.until <= database_state.clock.utc,
    }
}

fn greatest(values: &[ArrayRef]) -> Result<Option<ArrayRef>> {
    values.iter().try_fold(None, |best: Option<ArrayRef>, value| match best {
        Some(best) if make_comparator(&best, value, SortOptions::default())?(0, 0).is_ge() => Ok(Some(best)),
        _ => Ok(Some(value.clone())),
    })
}

fn typed(text: &str, data_type: &DataType) -> Result<Option<ArrayRef>> {
    let (value, _) =
        cast::array(&(std::sync::Arc::new(StringArray::from(vec![text])) as ArrayRef), data_type)?;
    Ok(Some(value).filter(|value| value.is_valid(0)))
}

fn micros(times: &ArrayRef) -> Result<TimestampMicrosecondArray> {
    Ok(cast(times, &Arrow::Timestamp(TimeUnit::Microsecond, None))?.as_primitive().clone())
}

fn time(value: &ArrayRef) -> Option<NaiveDateTime> {
    micros(value).ok()?.value_as_datetime(0)
}
