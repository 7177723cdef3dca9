//! The operations that every expression is lowered to. Their arguments already have the types they want.

use super::format::Format;
use super::value::Value;

#[derive(Debug, Clone, PartialEq)]
pub enum Op {
    Input {
        slot: usize,
        name: String,
    },
    Literal(Value),
    Secret(String),
    Now,
    /// Depends on a column of unknown type, and cannot run.
    Unresolved,
    Cast,
    /// The same bits as another type: a date as days, a timestamp as microseconds, and back.
    Retype,
    /// Gives no value: the row raises.
    Raise,
    And,
    Or,
    Not,
    IsNull,
    /// Pairs of condition and value, then the value for all other rows.
    Case,
    Coalesce,
    Compare(Comparison),
    /// Whether the first argument is among the others, which are constant.
    In,
    Greatest,
    Least,
    Math(Math),
    Text(Text),
    Bytes(Bytes),
    Regex(Regex),
    Time(Time),
    Nested(Nested),
    Library(Library),
    JsonPath,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    /// `<=>`: NULL equals NULL, and nothing else.
    Same,
}

impl Comparison {
    pub fn symbol(self) -> &'static str {
        match self {
            Self::Equal => "=",
            Self::NotEqual => "<>",
            Self::Less => "<",
            Self::LessOrEqual => "<=",
            Self::Greater => ">",
            Self::GreaterOrEqual => ">=",
            Self::Same => "<=>",
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Math {
    Arithmetic(Arithmetic),
    Negate,
    Abs,
    /// To this many places after the point.
    Round(Rounding, i32),
    Bits(Bits),
    Real(Real),
    Power,
    Logarithm,
    Atan2,
    Hypot,
    Factorial,
    IsNan,
    WidthBucket,
}

/// Decimals keep their own types; other numbers share one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
    IntegerDivide,
    Remainder,
    PositiveRemainder,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Rounding {
    HalfUp,
    HalfEven,
    Ceiling,
    Floor,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Bits {
    And,
    Or,
    Xor,
    ShiftLeft,
    ShiftRight,
    ShiftRightUnsigned,
}

/// From double to double.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Real {
    Sqrt,
    Cbrt,
    Exp,
    Expm1,
    Ln,
    Log10,
    Log1p,
    Sin,
    Cos,
    Tan,
    Asin,
    Acos,
    Atan,
    Sinh,
    Cosh,
    Tanh,
    Asinh,
    Acosh,
    Atanh,
    Degrees,
    Radians,
    Sign,
    Rint,
    Ceil,
    Floor,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Text {
    Upper,
    Lower,
    InitCap,
    Length,
    Trim,
    TrimStart,
    TrimEnd,
    Substring,
    PadStart,
    PadEnd,
    Concat,
    ConcatWith,
    Replace,
    Reverse,
    Repeat,
    Locate,
    StartsWith,
    EndsWith,
    Contains,
    SplitPart,
    SubstringIndex,
    Translate,
    Ascii,
    Char,
    Mask,
    Levenshtein,
    FormatNumber,
    FormatString,
    ToNumber,
    UrlDecode,
    UrlPart,
    FromNumber,
    IsFormat(Format),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Bytes {
    Length,
    Substring,
    Concat,
    Md5,
    Sha1,
    Sha2,
    Crc32,
    Murmur3,
    XxHash64,
    Hex,
    Unhex,
    Base64,
    Unbase64,
    Encode,
    Decode,
    Radix,
}

/// The text is the first argument, and the pattern the second.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Regex {
    Like { escape: char },
    Matches,
    Replace,
    Extract,
    ExtractAll,
    Position,
    Split,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Time {
    Part(DatePart),
    /// An amount of the unit, then a timestamp.
    Add(TimeUnit),
    Difference(TimeUnit),
    /// The name of a unit, then a timestamp.
    Truncate,
    TruncateDate,
    NextDay,
    MonthsBetween,
    MakeDate,
    MakeTimestamp,
    Format,
    Parse,
    FromUtc,
    ToUtc,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum DatePart {
    Year,
    Quarter,
    Month,
    Day,
    DayOfYear,
    /// Monday is 0.
    Weekday,
    Week,
    YearOfWeek,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Nested {
    Array,
    Map,
    Struct,
    Field(usize),
    /// From 0.
    Index,
    /// From 1, or from the end when negative.
    Element,
    Lookup,
    Size,
    Keys,
    Values,
    Contains,
    Position,
    Join,
    Concat,
    Flatten,
    Slice,
    Reverse,
    Sort,
    Distinct,
    Remove,
    Intersect,
    Except,
    Compact,
}

/// Functions that datafusion-spark gives as Spark does.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Library {
    Soundex,
    Luhn,
    UrlEncode,
}

/// From coarsest to finest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum TimeUnit {
    Year,
    Quarter,
    Month,
    Week,
    Day,
    Hour,
    Minute,
    Second,
    Millisecond,
    Microsecond,
}

impl TimeUnit {
    /// Each with its name and its size, in the order of the variants.
    const ALL: [(Self, &'static str, i64); 10] = [
        (Self::Year, "YEAR", 12),
        (Self::Quarter, "QUARTER", 3),
        (Self::Month, "MONTH", 1),
        (Self::Week, "WEEK", 604_800_000_000),
        (Self::Day, "DAY", 86_400_000_000),
        (Self::Hour, "HOUR", 3_600_000_000),
        (Self::Minute, "MINUTE", 60_000_000),
        (Self::Second, "SECOND", 1_000_000),
        (Self::Millisecond, "MILLISECOND", 1_000),
        (Self::Microsecond, "MICROSECOND", 1),
    ];

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().find(|(_, known, _)| name.eq_ignore_ascii_case(known)).map(|(unit, ..)| *unit)
    }

    pub fn name(self) -> &'static str {
        Self::ALL[self as usize].1
    }

    pub fn counts_months(self) -> bool {
        self <= Self::Month
    }

    /// In months if it [counts months](Self::counts_months), else in microseconds.
    pub const fn size(self) -> i64 {
        Self::ALL[self as usize].2
    }
}
