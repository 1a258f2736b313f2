//! What each change of spelling costs, in hundredths of an edit. Every change costs the same both ways.

/// One insertion or deletion.
pub(super) const EDIT: u32 = 100;

pub(super) struct Costs {
    /// Whether any letter may replace any other for one [`EDIT`].
    pub substitution: bool,
    /// Groups of spellings that may replace one another anywhere.
    pub variants: &'static [(&'static [&'static str], u32)],
    /// The same at the end of both words.
    pub endings: &'static [(&'static [&'static str], u32)],
    /// Writing any letter twice.
    pub doubling: Option<u32>,
    pub prefixes: &'static [Prefix],
}

/// A prefix that has this cost where it is the only difference between two words.
pub(super) struct Prefix {
    pub text: &'static str,
    pub cost: u32,
    /// Letters that do not count as a difference.
    pub same: &'static [char],
}

pub(super) const NEGATION: &str = "ne_";

pub(super) const LEVENSHTEIN: Costs = Costs {
    substitution: true,
    variants: &[],
    endings: &[],
    doubling: None,
    prefixes: &[],
};

pub(super) const OLD_ENGLISH: Costs = Costs {
    substitution: false,
    variants: &[
        (&["þ", "ð"], 0),
        (&["i", "y", "e", "eo", "io", "ie"], 35),
        (&["a", "o", "u"], 35),
        (&["æ", "ae", "ea"], 35),
        (&["ð", "þ", "th"], 35),
        (&["x", "cs"], 35),
        (&["d", "t", "ð", "þ", "th"], 50),
        (
            &[
                "a", "e", "i", "o", "u", "y", "æ", "ae", "ea", "eo", "io", "ie",
            ],
            EDIT,
        ),
    ],
    endings: &[(&["", "e"], 20)],
    doubling: Some(25),
    prefixes: &[
        Prefix {
            text: NEGATION,
            cost: 0,
            same: &['þ', 'ð'],
        },
        Prefix {
            text: "ge",
            cost: 30,
            same: &[],
        },
    ],
};

pub(super) const MODERN_ENGLISH: Costs = Costs {
    substitution: false,
    variants: &[(&["l", "ll"], 25), (&["ae", "e"], 35), (&["oe", "e"], 35)],
    endings: &[
        (&["", "e"], 20),
        (&["or", "our"], 35),
        (&["er", "re"], 35),
        (&["ize", "ise"], 35),
        (&["ization", "isation"], 35),
        (&["yze", "yse"], 35),
        (&["og", "ogue"], 35),
        (&["ense", "ence"], 35),
    ],
    doubling: None,
    prefixes: &[],
};
