//! Selects the sheets of a workbook to read.

use globset::GlobBuilder;
use ingestia_common::error::{Error, Result};
use ingestia_core::diagnostic::Code;
use ingestia_core::plan::Sheets;
use ingestia_core::text::fold;

use super::book::Book;
use super::top_rows;
use crate::errors::{names, rejection};
use crate::reader::{ReadOptions, ambiguous_file, fit};

/// Returns the sheets that match the names and globs, in the workbook's order. A glob never matches a hidden sheet.
pub fn select(book: &Book, patterns: &[String]) -> Result<Vec<String>> {
    let all = book.sheet_names(true);
    let visible = book.sheet_names(false);
    let mut is_selected = vec![false; all.len()];
    for pattern in patterns {
        let glob = Sheets::is_glob(pattern).then(|| GlobBuilder::new(pattern).case_insensitive(true).build());
        let glob = glob.transpose().map_err(Error::internal)?.map(|glob| glob.compile_matcher());
        let takes = |name: &String| match &glob {
            Some(glob) => visible.contains(name) && glob.is_match(name),
            None => fold(name) == fold(pattern),
        };
        if !all.iter().any(takes) {
            let help = format!("set `source.sheet` to one of {}", names(all.iter().map(String::as_str)));
            return Err(rejection(
                Code::MissingSheet,
                format!("the workbook has no sheet {}", names([pattern.as_str()])),
                help,
            ));
        }
        is_selected.iter_mut().zip(&all).for_each(|(is_selected, name)| *is_selected |= takes(name));
    }
    Ok(all
        .into_iter()
        .zip(is_selected)
        .filter_map(|(name, is_selected)| is_selected.then_some(name))
        .collect())
}

/// Chooses the declared sheet, or else the one visible sheet that has the declared columns. Also returns the other
/// non-empty sheets. None if all are empty.
pub(super) fn choose(book: &mut Book, read_options: &ReadOptions) -> Result<Option<(String, Vec<String>)>> {
    let options = &read_options.projection.options;
    let candidates = match (&read_options.sheet, &options.sheet) {
        (Some(name), _) | (_, Some(Sheets::One(name))) => select(book, std::slice::from_ref(name))?,
        (_, Some(Sheets::Several(patterns))) => select(book, patterns)?,
        (None, None) => book.sheet_names(false),
    };
    if let [only] = &candidates[..] {
        return Ok(Some((only.clone(), Vec::new())));
    }
    if options.sheet.is_some() {
        return Err(rejection(
            Code::AmbiguousFile,
            "a pipe cannot be read once for each sheet",
            "save the workbook as a file",
        ));
    }
    let mut fits = Vec::new();
    for name in candidates {
        let top = top_rows(&book.top(&name, options)?, read_options);
        fits.extend(fit(read_options, &top).map(|fit| (name, fit)));
    }
    let complete: Vec<_> =
        fits.iter().filter(|(_, fit)| fit.complete).map(|(name, _)| name.as_str()).collect();
    if complete.len() > 1 && !read_options.projection.inputs.is_empty() {
        return Err(ambiguous_file("sheet", &names(complete), "sheet"));
    }
    let Some(best) = (0..fits.len()).rev().max_by_key(|&at| fits[at].1) else { return Ok(None) };
    Ok(Some((fits.remove(best).0, fits.into_iter().map(|(name, _)| name).collect())))
}
