//! Makes and reads the [`Form`] of a source file.

use std::collections::HashMap;
use std::sync::Arc;

use ingestia_common::error::Result;
use ingestia_core::text::fold;
use ingestia_table::run_log::{Family, Form};

use super::Request;
use super::header::Header;
use super::projection::Wanted;
use super::stored_type::Stored;

pub fn typed_form(fields: &arrow::datatypes::Fields) -> Form {
    let types = fields.iter().map(|field| (field.name().clone(), Stored::of(field).to_string()));
    Form { family: Family::Typed, types: types.collect(), ..Form::default() }
}

pub fn text_form(family: Family, header: &Header, request: &Request) -> Form {
    let width = header.names.len();
    if request.wanted.options.header != Some(false) {
        let wanted = &request.wanted;
        let aliases = header.names.iter().flat_map(|name| {
            let inputs = wanted.claims(&fold(name)).iter().map(|claim| &wanted.inputs[claim.input].name);
            inputs
                .filter(move |input| fold(input) != fold(name))
                .map(move |input| (input.clone(), name.clone()))
        });
        return Form { width, aliases: aliases.collect(), ..Form::of(family) };
    }
    let folders = request.folders.iter().map(|(name, _)| name.clone()).collect();
    Form { width, positions: header.names.clone(), folders, ..Form::of(family) }
}

/// The columns' types, if the file had some and they were kept.
pub fn column_types(form: &Form) -> Option<HashMap<String, Stored>> {
    let types = form.types.iter().map(|(name, spelled)| (name.clone(), Stored::parse(spelled)));
    (form.family == Family::Typed && !form.types.is_empty()).then(|| types.collect())
}

/// The fields that today's dictionary names otherwise, where they bind by position.
pub fn renames(form: &Form, wanted: &Arc<Wanted>) -> Result<HashMap<String, String>> {
    if form.positions.is_empty() || wanted.options.header != Some(false) {
        return Ok(HashMap::new());
    }
    let folders = form.folders.iter().map(|name| (name.clone(), None)).collect();
    let request = Request { folders, ..Request::of(wanted.clone()) };
    let today = Header::by_position(&request, form.positions.len())?.names;
    Ok(form.positions.iter().cloned().zip(today).filter(|(old, new)| old != new).collect())
}
