//! What a single cell means: as a number, and to a spreadsheet.

use unicode_normalization::UnicodeNormalization;

/// A finite number as people and spreadsheets write it: `0.85`, `0,85`, `8.5E-01`, `85%`.
///
/// A comma is always the decimal mark, so this is not for figures with thousands separators.
pub fn number(cell: &str) -> Option<f64> {
    let cell = cell.trim();
    let (digits, scale) = cell
        .strip_suffix('%')
        .map_or((cell, 1.0), |digits| (digits.trim_end(), 100.0));
    let value: f64 = digits
        .parse()
        .or_else(|_| {
            digits
                .nfkc()
                .collect::<String>()
                .replace(',', ".")
                .replace('−', "-")
                .parse()
        })
        .ok()?;
    value.is_finite().then_some(value / scale)
}

/// Whether a spreadsheet would run the cell, or would once its leading `'` were gone.
pub fn needs_guard(cell: &str) -> bool {
    let first = cell.bytes().find(|&byte| byte != b'\'');
    matches!(first, Some(b'=' | b'+' | b'-' | b'@' | b'\t' | b'\r'))
        && !cell.parse().is_ok_and(f64::is_finite)
}

/// The cell as it was before it was guarded.
pub fn unguard(cell: &str) -> &str {
    cell.strip_prefix('\'')
        .filter(|rest| needs_guard(rest))
        .unwrap_or(cell)
}
