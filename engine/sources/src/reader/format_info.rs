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

pub fn typed_form(fields: &arrow::datatypes::Fields) -> SourceFormatInfo {
    let types = fields.iter().map(|field| (field.name().clone(), StoredType::of(field).to_string()));
    SourceFormatInfo { family: FormatFamily::Typed, types: types.collect(), ..SourceFormatInfo::default() }
}

pub fn text_form(family: FormatFamily, header: &Header, request: &ReadOptions) -> SourceFormatInfo {
    let width = header.names.len();
    if request.wanted.options.header != Some(false) {
        let wanted = &request.wanted;
        let aliases = header.names.iter().flat_map(|name| {
            let inputs = wanted.claims(&fold(name)).iter().map(|claim| &wanted.inputs[claim.input].name);
            inputs
                .filter(move |input| fold(input) != fold(name))
                .map(move |input| (input.clone(), name.clone()))
        });
        return SourceFormatInfo { width, aliases: aliases.collect(), ..SourceFormatInfo::of(family) };
    }
    let folders = request.folders.iter().map(|(name, _)| name.clone()).collect();
    SourceFormatInfo { width, positions: header.names.clone(), folders, ..SourceFormatInfo::of(family) }
}

/// Returns the column types, if the file was typed and its types were stored.
pub fn column_types(form: &SourceFormatInfo) -> Option<HashMap<String, StoredType>> {
    let types = form.types.iter().map(|(name, spelled)| (name.clone(), StoredType::parse(spelled)));
    (form.family == FormatFamily::Typed && !form.types.is_empty()).then(|| types.collect())
}

/// For columns that bind by position, maps each old field name to its different name in the current dictionary.
pub fn renames(form: &SourceFormatInfo, wanted: &Arc<Projection>) -> Result<HashMap<String, String>> {
    if form.positions.is_empty() || wanted.options.header != Some(false) {
        return Ok(HashMap::new());
    }
    let folders = form.folders.iter().map(|name| (name.clone(), None)).collect();
    let request = ReadOptions { folders, ..ReadOptions::of(wanted.clone()) };
    let today = Header::by_position(&request, form.positions.len())?.names;
    Ok(form.positions.iter().cloned().zip(today).filter(|(old, new)| old != new).collect())
}
