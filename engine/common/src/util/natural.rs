//! The natural order of paths, in which `9` comes before `10`.

/// Returns a sort key that orders each run of digits by its value, and everything else by its bytes. Paths that differ
/// only in leading zeros are ordered by their own bytes.
pub fn natural_key(path: &str) -> Vec<u8> {
    let mut key = Vec::with_capacity(2 * path.len() + 8);
    for run in path.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()) {
        if run[0].is_ascii_digit() {
            let digits = &run[run.iter().take_while(|&&digit| digit == b'0').count()..];
            key.push(b'0');
            key.extend((digits.len() as u32).to_be_bytes());
            key.extend(digits);
        } else {
            key.extend(run);
        }
    }
    key.push(0);
    key.extend(path.as_bytes());
    key
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_sort_by_value_and_all_else_by_bytes() {
        let sorted = [
            "in/0.csv",
            "in/09.csv",
            "in/9.csv",
            "in/9a.csv",
            "in/010.csv",
            "in/2024-1-9/all.csv",
            "in/2024-1-10/all.csv",
            "in/123456789012345678901234567890.csv",
            "in/LOAD1.csv",
            "in/a.csv",
            "in/a.csv.gz",
            "in/a1.csv",
        ];
        let mut paths = sorted;
        fastrand::Rng::with_seed(1).shuffle(&mut paths);
        paths.sort_by_cached_key(|path| natural_key(path));
        assert_eq!(paths, sorted);
    }
}
