//! Paths as they are written: `${NAME}`, URLs, and a table's location below the lake.

use crate::diagnostic::Diagnostic;
use crate::suggest::code;

type Checked<T> = Result<T, Box<Diagnostic>>;

/// Replaces each `${NAME}` by what `read` gives. `$${` stands for `${` itself.
pub fn expand(written: &str, read: impl Fn(&str) -> Option<String>) -> Checked<String> {
    let (mut done, mut rest) = (String::new(), written);
    while let Some((before, after)) = rest.split_once("${") {
        done += before;
        if before.ends_with('$') {
            done.push('{');
            rest = after;
            continue;
        }
        let is_name = |name: &str| {
            name.starts_with(|c: char| !c.is_ascii_digit())
                && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        };
        let Some((name, after)) = after.split_once('}').filter(|(name, _)| is_name(name)) else {
            let fault =
                Diagnostic::error("invalid_path", "`${` is not followed by a variable's name and `}`");
            return Err(fault
                .with_help("write `${NAME}`, with letters, digits and `_`; or `$${` for the text `${`")
                .into());
        };
        // An empty value would turn `${ROOT}/sales` into a folder at the top of the disk.
        let Some(value) = read(name).filter(|value| !value.is_empty()) else {
            let message = format!("the environment variable {name} is not set, or is empty");
            return Err(Diagnostic::error("unset_variable", message).with_help(format!("set {name}")).into());
        };
        done += &value;
        rest = after;
    }
    Ok(done + rest)
}

/// What can be told about a path without the environment.
pub fn check(written: &str) -> Checked<()> {
    if written.trim().is_empty() {
        return Err(Diagnostic::error("invalid_path", "the path is empty")
            .with_help("give one, or remove the key")
            .into());
    }
    if written.contains(char::is_control) {
        let fault = Diagnostic::error("invalid_path", "the path holds a control character");
        return Err(fault
            .with_help("inside double quotes a backslash starts an escape; write folders with `/`")
            .into());
    }
    expand(written, |_| Some("name".to_owned())).map(drop)
}

/// The scheme of a URL, such as `s3`. None for a plain path.
pub fn scheme(path: &str) -> Option<&str> {
    let (scheme, _) = path.split_once("://")?;
    let fits = |c: char| c.is_ascii_alphanumeric() || "+-.".contains(c);
    (scheme.len() > 1 && scheme.starts_with(|c: char| c.is_ascii_alphabetic()) && scheme.chars().all(fits))
        .then_some(scheme)
}

/// Refuses a URL other than `file://`. Only its scheme is told, as the rest may hold credentials.
pub fn local(path: &str) -> Checked<()> {
    match scheme(path).filter(|scheme| !scheme.eq_ignore_ascii_case("file")) {
        Some(scheme) => Err(Diagnostic::unavailable(format!("storage at `{scheme}://`"))
            .with_help("use a local or mounted folder")
            .into()),
        None => Ok(()),
    }
}

/// The folders of a `table.location`, which lead from the lake to the table and never out of it.
pub fn below_lake(location: &str) -> Checked<Vec<&str>> {
    let folders: Vec<_> = location.split(['/', '\\']).filter(|folder| !matches!(*folder, "" | ".")).collect();
    let problem = if location.starts_with(['/', '\\', '~']) || location.contains(':') {
        "is not a relative path".to_owned()
    } else if folders.contains(&"..") {
        "may not hold `..`".to_owned()
    } else if folders.is_empty() {
        "is the lake itself".to_owned()
    } else if let Some(own) = folders.iter().find(|folder| is_reserved_folder(folder)) {
        format!("passes through {}, which is a folder that tables keep for themselves", code(own))
    } else {
        return Ok(folders);
    };
    let fault = Diagnostic::error("invalid_location", format!("`location` {problem}"));
    Err(fault
        .with_help("name a folder below the lake, such as `sales/orders`; `--lake` moves the lake itself")
        .into())
}

/// Whether this is the name of a folder inside a Delta table.
pub fn is_reserved_folder(name: &str) -> bool {
    ["_delta_log", "_change_data", "_ingestia"].iter().any(|own| name.eq_ignore_ascii_case(own))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn variables_are_read_once_and_must_be_set() {
        let read = |name: &str| {
            [("A", "${B}"), ("E", "")].iter().find(|set| set.0 == name).map(|set| set.1.to_owned())
        };
        assert_eq!(expand("x/${A}/$${A}/$y", read).unwrap(), "x/${B}/${A}/$y");
        for (written, code) in [
            ("${B}", "unset_variable"),
            ("${E}", "unset_variable"),
            ("${A", "invalid_path"),
            ("${A:-x}", "invalid_path"),
            ("${}", "invalid_path"),
        ] {
            assert_eq!(expand(written, read).unwrap_err().code, code, "{written}");
        }
    }

    #[test]
    fn a_location_stays_below_the_lake() {
        assert_eq!(below_lake("./a//b\\c/").unwrap(), ["a", "b", "c"]);
        for location in ["/a", "a/../..", "a\\..\\b", ".", "C:/a", "s3://b/a", "t/_delta_log", "~/a"] {
            assert!(below_lake(location).is_err(), "{location}");
        }
    }
}
