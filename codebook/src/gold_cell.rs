//! Reads a gold cell as people and their programs write it.

use std::collections::HashMap;

use unicode_normalization::UnicodeNormalization;

/// What R, pandas, NumPy, Julia, SQL, SPSS, Excel (in several languages) and REDCap write for a
/// missing value, in lower case. Numbers such as -99 are not here: only the user knows their meaning.
const MISSING_MARKS: &str = "na|n/a|n.a.|<na>|nan|-nan|nat|na_character_|na_integer_|na_real_|\
    character(0)|none|null|nil|missing|undefined|\\n|.|sysmis|$sysmis|#null!|#n/a|#na|#n/a n/a|#nv|\
    #n/d|#n/b|#n/v|#н/д|#není_k_dispozici|#value!|#ref!|#name?|#div/0!|#num!|1.#ind|-1.#ind|1.#qnan|\
    -1.#qnan|ni|unk|nask|asku|navu|[]|{}|[not completed]";

/// What a gold cell says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GoldCell<'a> {
    /// A label of the set, in the set's spelling.
    Label(&'a str),
    /// Nothing, or a program's mark for a missing value.
    Missing,
    /// No label of the set, or more than one.
    Unknown,
}

/// Matches gold cells to a set of labels.
#[derive(Clone, Debug, Default)]
pub struct GoldReader {
    labels: Vec<String>,
    /// Places in `labels` by each of [`KEYS`]; `None` where labels share a key.
    places: [HashMap<String, Option<usize>>; 3],
}

/// The forms in which a cell is compared with the labels, strictest first.
const KEYS: [fn(&str) -> String; 3] = [|text| text.nfc().collect(), folded, by_value];

impl GoldReader {
    /// Blanks and repeats are skipped.
    pub fn new(labels: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let mut reader = Self::default();
        for label in labels.into_iter().map(Into::into) {
            if label.is_empty() || reader.places[0].contains_key(&KEYS[0](&label)) {
                continue;
            }
            for (key, places) in KEYS.iter().zip(&mut reader.places) {
                places
                    .entry(key(&label))
                    .and_modify(|shared| *shared = None)
                    .or_insert(Some(reader.labels.len()));
            }
            reader.labels.push(label);
        }
        reader
    }

    /// The one label that `cell` equals but for case, space or a program's spelling (`1.0`, `["yes"]`).
    pub fn read(&self, cell: &str) -> GoldCell<'_> {
        let cell = cell.trim();
        // A label wins over a mark: a person's `None` means the label `none`.
        let found = KEYS
            .iter()
            .zip(&self.places)
            .find_map(|(key, places)| places.get(&key(cell)));
        match found {
            Some(Some(place)) => GoldCell::Label(&self.labels[*place]),
            Some(None) => GoldCell::Unknown,
            None if is_missing_mark(cell) => GoldCell::Missing,
            None => unwrapped(cell).map_or(GoldCell::Unknown, |inner| self.read(inner)),
        }
    }
}

/// Whether a cell is blank, or holds what some program writes for a missing value.
pub fn is_missing_mark(cell: &str) -> bool {
    let cell = folded(cell);
    // Stata and SAS have `.a` to `.z`.
    cell.is_empty()
        || matches!(cell.as_bytes(), [b'.', b'a'..=b'z' | b'_'])
        || MISSING_MARKS.split('|').any(|mark| mark == cell)
}

/// Whether a cell is a mark that is hardly ever a label, unlike `None` or `na`. Where no label set says
/// what the labels are, only these can be taken for missing values.
pub fn is_program_mark(cell: &str) -> bool {
    let is_symbol = cell.starts_with(['#', '.', '<', '[', '\\']);
    ["NA", "N/A", "NaN", "nan", "NULL"].contains(&cell) || is_symbol && is_missing_mark(cell)
}

/// Whether a cell is a program's true or false, which R, Python and JSON each spell in their own case.
pub fn is_boolean(cell: &str) -> bool {
    cell.eq_ignore_ascii_case("true") || cell.eq_ignore_ascii_case("false")
}

/// Without case, letter width, invisible characters or runs of space.
fn folded(text: &str) -> String {
    let is_visible = |c: &char| !matches!(c, '\u{ad}' | '\u{200b}' | '\u{200e}' | '\u{feff}');
    let text: String = text.nfkc().filter(is_visible).collect();
    let words: Vec<&str> = text.split_whitespace().collect();
    words.join(" ").to_lowercase()
}

/// Equal for the spellings of one number (`1`, `01`, `1.0`, `1,00`) or one truth value.
fn by_value(text: &str) -> String {
    let text = folded(text);
    match text.as_str() {
        "true" | "wahr" | "vrai" | "verdadero" | "vero" | "pravda" => return "1".into(),
        "false" | "falsch" | "faux" | "falso" | "nepravda" => return "0".into(),
        _ => {}
    }
    // `1,000` may be a thousand, and a float cannot hold more than 15 digits.
    let is_grouped = text.rsplit_once(',').is_some_and(|(_, end)| end.len() == 3);
    match text.replace(',', ".").parse::<f64>() {
        Ok(number) if number.abs() < 1e15 && !is_grouped => (number + 0.0).to_string(),
        _ => text,
    }
}

/// The only item of a JSON, Python or R list, or what stands between quotes.
fn unwrapped(cell: &str) -> Option<&str> {
    const MAX_WRAPPED_BYTES: usize = 1000;
    let pairs = [
        ("[", "]"),
        ("(", ",)"),
        ("{", "}"),
        ("c(", ")"),
        ("=\"", "\""),
        ("b'", "'"),
        ("\"", "\""),
        ("'", "'"),
    ];
    pairs
        .iter()
        .filter(|_| cell.len() <= MAX_WRAPPED_BYTES)
        .find_map(|(open, close)| cell.strip_prefix(open)?.strip_suffix(close))
}

#[cfg(test)]
mod tests {
    use super::GoldCell::{Label, Missing, Unknown};
    use super::*;

    #[test]
    fn a_cell_is_the_one_label_that_it_can_mean() {
        let reader = GoldReader::new(["yes", "not sure", "0", "01", "1.10", "None", "US", "us"]);
        for (cells, meaning) in [
            (
                r#"yes|Yes| YES |["yes"]|['Yes']|c("yes")|ｙｅｓ"#,
                Label("yes"),
            ),
            ("Not  sure|not\u{a0}sure", Label("not sure")),
            ("0.0|-0|FALSE|[0]", Label("0")),
            ("1|1.0|1,00|True|=\"01\"", Label("01")),
            ("1.1|1,1", Label("1.10")),
            ("None|none", Label("None")),
            ("US", Label("US")),
            (
                "|NA|<NA>|nan|.|.b|#N/A|#NULL!|NULL|\\N|NASK|[]|[null]|\"\"",
                Missing,
            ),
            (r#"Us|-99|yes?|["yes","0"]|1,000|inf"#, Unknown),
        ] {
            for cell in cells.split('|') {
                assert_eq!(reader.read(cell), meaning, "{cell}");
            }
        }
    }
}
