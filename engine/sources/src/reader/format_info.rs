//! Builds and interprets the [`SourceFormatInfo`] of a source file.

use std::collections::HashMap;
use std::sync::Arc;

use ingestia_common::error::Result;
use ingestia_core::text::fold;
use ingestia_table::run_log::{FormatFamily, SourceFormatInfo};

use super::ReadOptions;
use super::header::Header;
use super::projection::Projection;
use super::stored_type::StoredType;

pub fn typed_format_info(fields: &arrow::datatypes::Fields) -> SourceFormatInfo {
    let types = fields.iter().map(|field| (field.name().clone(), StoredType::of(field).to_string()));
    SourceFormatInfo { family: FormatFamily::Typed, types: types.collect(), ..SourceFormatInfo::default() }
}

pub fn text_format_info(
    family: FormatFamily,
    header: &Header,
    read_options: &ReadOptions,
) -> SourceFormatInfo {
    let width = header.names.len();
    if read_options.projection.options.header != Some(false) {
        let projection = &read_options.projection;
        let aliases = header.names.iter().flat_map(|name| {
            let inputs = projection
                .name_matches(&fold(name))
                .iter()
                .map(|name_match| &projection.inputs[name_match.input].name);
            inputs
                .filter(move |input| fold(input) != fold(name))
                .map(move |input| (input.clone(), name.clone()))
        });
        return SourceFormatInfo { width, aliases: aliases.collect(), ..SourceFormatInfo::of(family) };
    }
    let folders = read_options.folders.iter().map(|(name, _)| name.clone()).collect();
    SourceFormatInfo { width, positions: header.names.clone(), folders, ..SourceFormatInfo::of(family) }
}

/// Returns the column types, if the file was typed and its types were stored.
pub fn column_types(format_info: &SourceFormatInfo) -> Option<HashMap<String, StoredType>> {
    let types = format_info.types.iter().map(|(name, spelled)| (name.clone(), StoredType::parse(spelled)));
    (format_info.family == FormatFamily::Typed && !format_info.types.is_empty()).then(|| types.collect())
}

/// For columns that bind by position, maps each old field name to its different name in the current dictionary.
pub fn renames(
    format_info: &SourceFormatInfo,
    projection: &Arc<Projection>,
) -> Result<HashMap<String, String>> {
    if format_info.positions.is_empty() || projection.options.header != Some(false) {
        return Ok(HashMap::new());
    }
    let folders = format_info.folders.iter().map(|name| (name.clone(), None)).collect();
    let read_options = ReadOptions { folders, ..ReadOptions::of(projection.clone()) };
    let today = Header::by_position(&read_options, format_info.positions.len())?.names;
    Ok(format_info.positions.iter().cloned().zip(today).filter(|(old, new)| old != new).collect())
}
