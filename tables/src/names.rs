//! The usual names of columns, and how a name is matched.

/// The names that a column with some role goes by, as [`key`]s.
pub struct Usual {
    /// Considered first.
    pub likely: &'static [&'static str],
    /// Considered only where no column has a likely name.
    pub possible: &'static [&'static str],
}

/// A row's identifier.
pub const ID: Usual = Usual {
    likely: &["id"],
    possible: &["identifier", "rowid", "itemid", "exampleid", "uid", "uuid"],
};

/// A row's text.
pub const TEXT: Usual = Usual {
    likely: &[
        "text",
        "sentence",
        "review",
        "tweet",
        "utterance",
        "content",
        "body",
        "message",
        "passage",
    ],
    possible: &[
        "texts",
        "fulltext",
        "reviewtext",
        "tweettext",
        "commenttext",
        "comment",
        "document",
        "paragraph",
        "question",
        "query",
        "prompt",
        "input",
        "abstract",
        "post",
        "description",
        "headline",
    ],
};

/// A row's category.
pub const TRUTH: Usual = Usual {
    likely: &[
        "truth",
        "label",
        "gold",
        "category",
        "class",
        "goldlabel",
        "groundtruth",
        "truelabel",
    ],
    possible: &[
        "labels",
        "goldstandard",
        "sentiment",
        "intent",
        "target",
        "answer",
    ],
};

/// A span task's columns as its output spells and orders them, between `ID` and `truth`.
pub const SPAN: [&str; 4] = ["leftContext", "node", "rightContext", "info"];

/// The [`key`]s of the left context, node and right context: ours, then those of Sketch Engine, AntConc, CQPweb and
/// quanteda.
pub const CONCORDANCE: [&[&str]; 3] = [
    &["leftcontext", "left", "contextbefore", "pre"],
    &["node", "kwic", "hit", "queryitem", "keyword"],
    &["rightcontext", "right", "contextafter", "post"],
];

/// Whether these names hold a concordance's three columns.
pub fn is_concordance<'a>(names: impl Iterator<Item = &'a str>) -> bool {
    let keys: Vec<_> = names.filter(|name| name.len() <= 24).map(key).collect();
    CONCORDANCE
        .iter()
        .all(|usual| keys.iter().any(|key| usual.contains(&key.as_str())))
}

/// A name without its spelling style: `Left Context`, `left_context` and `leftContext` share a key.
pub fn key(name: &str) -> String {
    use unicode_normalization::UnicodeNormalization;
    let key: String = name
        .nfc()
        .filter(|c| c.is_alphanumeric())
        .flat_map(char::to_lowercase)
        .collect();
    if key.is_empty() { name.to_owned() } else { key }
}

/// The columns called `name`: those spelled just so, or else those in another style.
pub fn matches(header: &[String], name: &str) -> Vec<usize> {
    let all = |same: &dyn Fn(&str) -> bool| {
        (0..header.len())
            .filter(|&i| same(&header[i]))
            .collect::<Vec<_>>()
    };
    let exact = all(&|column| column == name);
    let wanted = key(name);
    if exact.is_empty() {
        all(&|column| key(column) == wanted)
    } else {
        exact
    }
}

/// Whether a cell reads like the name of a column that we look for.
pub fn is_usual(cell: &str) -> bool {
    if cell.len() > 24 || cell.contains([',', ';', '\t', '|']) {
        return false;
    }
    let key = key(cell);
    let key = key.as_str();
    [ID, TEXT, TRUTH]
        .iter()
        .any(|usual| usual.likely.contains(&key) || usual.possible.contains(&key))
        || SPAN
            .iter()
            .chain(&["prediction", "confidence"])
            .any(|name| name.eq_ignore_ascii_case(key))
}

/// Whether a column of this name holds running text.
pub fn is_prose(name: &str) -> bool {
    let key = key(name);
    [
        TEXT.likely,
        TEXT.possible,
        &["leftcontext", "rightcontext", "explanation"],
    ]
    .concat()
    .contains(&key.as_str())
}
