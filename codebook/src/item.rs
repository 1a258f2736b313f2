//! A row as a model may see it.

use std::borrow::Cow;

use unicode_normalization::{UnicodeNormalization, is_nfc};

/// All that a model may be shown of a row. Texts are trimmed, and an absent one is empty.
#[derive(Clone, Debug, Default)]
pub struct Item {
    /// Its place among the input's rows, from 0.
    pub index: usize,
    /// Its ID, or its row number.
    pub id: String,
    /// The text before a span.
    pub left: String,
    /// The span, or a whole text.
    pub node: String,
    /// The text after a span.
    pub right: String,
    /// A note on a span.
    pub info: String,
    /// The names of its pictures and documents. The model gets their contents, and never the names.
    pub files: Vec<String>,
}

impl Item {
    /// The whole text, or the span marked in its context.
    pub fn in_context(&self) -> Cow<'_, str> {
        in_context([&self.left, &self.node, &self.right])
    }

    /// Identifies what the model is shown of this row. Logs store it, so the formula is fixed.
    pub fn text_hash(&self) -> u64 {
        match &self.files[..] {
            [] => text_hash([&self.left, &self.node, &self.right, &self.info]),
            files => text_hash(["", &self.node, "", &files.join("\n")]),
        }
    }

    /// [`text_key`] of this row.
    pub fn text_key(&self) -> u64 {
        text_key([&self.left, &self.node, &self.right])
    }
}

/// [`Item::in_context`] from left context, node and right context.
pub fn in_context(parts: [&str; 3]) -> Cow<'_, str> {
    match parts {
        ["", text, ""] => text.into(),
        [left, node, right] => format!("{left} ⟦{node}⟧ {right}").trim().to_owned().into(),
    }
}

/// [`Item::text_hash`] from left context, node, right context and info.
pub fn text_hash(parts: [&str; 4]) -> u64 {
    parts.iter().fold(0, |seed, part| {
        xxhash_rust::xxh3::xxh3_64_with_seed(part.as_bytes(), seed)
    })
}

/// The same for rows that would give each other's answer away, from left context, node and right context.
/// Tuned codebooks store it, so the formula is fixed.
pub fn text_key([left, node, right]: [&str; 3]) -> u64 {
    text_hash([&nfc(left), &nfc(node), &nfc(right), ""])
}

/// The form in which labels are compared, and named in the metrics.
pub fn nfc(text: &str) -> Cow<'_, str> {
    if text.is_ascii() || is_nfc(text) {
        text.into()
    } else {
        text.nfc().collect::<String>().into()
    }
}
