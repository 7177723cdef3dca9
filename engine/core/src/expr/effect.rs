//! How an input column affects a result, and how effects compose along a chain of operations.

use std::fmt;

use serde::Serialize;

/// OpenLineage's transformation subtypes. The first three are DIRECT, in order of increasing change.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Effect {
    Identity,
    Transformation,
    Aggregation,
    Conditional,
    Window,
    Join,
    Filter,
    GroupBy,
    Sort,
}

impl Effect {
    /// Whether the input's value becomes part of the result, and does not just choose or order it.
    pub fn is_direct(self) -> bool {
        self <= Self::Aggregation
    }

    /// OpenLineage's type of a transformation.
    pub fn kind(self) -> &'static str {
        if self.is_direct() { "DIRECT" } else { "INDIRECT" }
    }

    /// Composes this effect with `next`, the effect of the following operation.
    pub fn then(self, next: Self) -> Self {
        if next.is_direct() { self.max(next) } else { next }
    }

    /// Returns the effects of argument `at` of a scalar function with `count` arguments. `function` must be in lower
    /// case.
    pub fn of_argument(function: &str, at: usize, count: usize) -> &'static [Self] {
        match (function, at) {
            ("if" | "iif" | "nvl2", 0) | ("nullif", 1) => &[Self::Conditional],
            ("coalesce" | "ifnull" | "nvl" | "nullif", _) if at + 1 < count => {
                &[Self::Transformation, Self::Conditional]
            }
            _ => &[Self::Transformation],
        }
    }
}

/// Whether a function hides its argument's value. The name is in lower case.
pub fn masks(function: &str) -> bool {
    const HIDING: &str = "approx_count_distinct approx_distinct count crc32 digest hash hmac mask md5 sha sha1 \
                          sha2 sha224 sha256 sha384 sha512 xxhash64";
    HIDING.split(' ').any(|name| name == function)
}

impl fmt::Display for Effect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Identity => "copy",
            Self::Transformation => "computed",
            Self::Aggregation => "aggregated",
            Self::Conditional => "condition",
            Self::Window => "window",
            Self::Join => "join",
            Self::Filter => "filter",
            Self::GroupBy => "group by",
            Self::Sort => "sort",
        })
    }
}
