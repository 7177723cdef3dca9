//! Builds the template context of one rule.

use indexmap::IndexSet;
use serde_json::{Value, json};

use super::view::{prose, text, time};
use crate::outcome::{CommonValue, RuleResult, Sample, Unit};
use crate::report::conclusion::{consequence, own_message, times, wants};
use crate::report::detail::Detail;
use crate::report::model::{Subject, TableReport};
use crate::report::trend::{PAST_RUNS, Trend};
use crate::words::{counted, number, share};

/// The spacing and height of a trend's bars, in SVG units.
const BAR_STEP: usize = 10;
const BAR_HEIGHT: f64 = 40.0;

/// A rule in a list.
pub(super) fn line(table: &TableReport, rule: &RuleResult, with_trend: bool) -> Value {
    let (count, share) = table.failures(rule);
    json!({
        "name": text(&rule.name),
        "severity": rule.severity,
        "wants": text(&wants(rule)),
        "description": rule.description.as_deref().map(text),
        "count": (rule.failed > 0).then_some(count),
        "share": share,
        "trend": Trend::of(table, rule).filter(|_| with_trend).map(|found| trend(&found)),
    })
}

/// A failed rule with all its evidence.
pub(super) fn card(table: &TableReport, rule: &RuleResult, subject: Subject, detail: Detail) -> Value {
    let samples = &rule.samples[..rule.samples.len().min(detail.samples)];
    let most = rule.commonest.first().map_or(1, |common| common.count);
    let common = |common: &CommonValue| {
        json!({
            "cells": Vec::from_iter(common.values.values().map(|value| cell(value.as_deref(), false))),
            "count": times(common),
            "share": common.exact.then(|| share(common.count, rule.failed)),
            "width": format!("{:.1}%", (100.0 * common.count as f64 / most as f64).max(1.0)),
        })
    };
    let mut card = line(table, rule, true);
    card["consequence"] = json!((subject == Subject::Load).then(|| consequence(rule)));
    card["spot"] =
        json!(table.spots.get(&rule.name).map(|spot| text(&format!("{}:{}", spot.file, spot.line))));
    card["commonest"] = json!(Vec::from_iter(rule.commonest.iter().map(common)));
    card["distinct"] = json!(rule.distinct.map(|distinct| counted(distinct, "different value")));
    let (of_rows, of_wholes) = samples.split_at(if rule.unit == Unit::Row { samples.len() } else { 0 });
    card["samples"] = rows(table, rule, of_rows);
    card["findings"] =
        of_wholes.iter().map(|sample| json!([text(&sample.file), prose(&sample.message)])).collect();
    card
}

fn rows(table: &TableReport, rule: &RuleResult, samples: &[Sample]) -> Value {
    let names = samples.iter().flat_map(|sample| sample.row.keys().chain(sample.values.keys()));
    let names: IndexSet<_> = names.collect();
    let row = |sample: &Sample| {
        let cells = names.iter().map(|&name| match (sample.values.get(name), sample.row.get(name)) {
            (Some(value), _) => cell(value.as_deref(), true),
            (None, Some(value)) => cell(value.as_deref(), false),
            (None, None) => Value::Null,
        });
        json!({
            "file": text(&sample.file),
            "line": sample.line,
            "cells": Vec::from_iter(cells),
            "why": own_message(rule, sample).map(prose),
        })
    };
    let head = |name: &&String| {
        let is_marked = samples.iter().any(|sample| sample.values.contains_key(*name));
        json!({"name": text(name), "source": table.source_names.get(*name).map(|name| text(name)), "marked": is_marked})
    };
    let title = match samples.len() as u64 {
        1 if rule.failed == 1 => "The row".to_owned(),
        shown if shown == rule.failed => format!("All {shown} rows"),
        shown => format!("The first {shown} of {} rows", number(rule.failed)),
    };
    let by_file =
        samples.chunk_by(|a, b| a.file == b.file).map(|alike| Vec::from_iter(alike.iter().map(row)));
    json!({
        "title": title,
        "heads": Vec::from_iter(names.iter().map(head)),
        "files": Vec::from_iter(by_file),
    })
}

fn cell(value: Option<&str>, is_marked: bool) -> Value {
    // Leading or trailing whitespace is often why a value failed, so make it visible.
    let is_quoted = value.is_some_and(|value| value.is_empty() || value.trim() != value);
    json!({"text": value.map(text), "quoted": is_quoted, "marked": is_marked})
}

fn trend(trend: &Trend) -> Value {
    let bars = trend.points.iter().enumerate().map(|(at, point)| {
        let height = (BAR_HEIGHT * trend.height(point)).round().max(if point.failed > 0 { 4.0 } else { 2.0 });
        json!({
            "x": at * BAR_STEP,
            "y": (BAR_HEIGHT - height) as u8,
            "height": height as u8,
            "failed": point.failed > 0,
            "label": format!("{}: {}", time(point.started), trend.label(point)),
        })
    });
    json!({"width": (PAST_RUNS + 1) * BAR_STEP, "bars": Vec::from_iter(bars), "words": trend.in_words()})
}
