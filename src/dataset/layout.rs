//! Which column of a table is which.

use anyhow::{Result, bail, ensure};

use super::Row;
use super::names::{self, Usual, key};
use super::notice::{list, quote};
use super::template::Template;
use crate::record::TaskKind;

/// Goes before the name of an input column that an output column also has.
pub const RENAMED: &str = "input_";
/// As the value of `--id_column` or `--truth_column`: use no column, whatever the names suggest.
pub const NO_COLUMN: &str = "none";

/// The columns that the user named.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ColumnChoice {
    pub id_column: Option<String>,
    pub text_column: Option<String>,
    pub truth_column: Option<String>,
    pub template: Option<String>,
    pub file_columns: Vec<String>,
}

impl ColumnChoice {
    /// The ID column. Unlike [`Layout::detect`], this needs no text in the table.
    pub fn id_in(&self, header: &[String]) -> Result<Option<usize>> {
        self.optional(header, self.id_column.as_deref(), &names::ID, "--id_column")
    }

    /// The gold column. Unlike [`Layout::detect`], this needs no text in the table.
    pub fn truth_in(&self, header: &[String]) -> Result<Option<usize>> {
        // Beside a span task's `truth`, a `label` or a `category` is just another column.
        if self.truth_column.is_none()
            && self.is_span(header)
            && let Some(truth) = only(header, &["truth"], &[], "rename one of them")?
        {
            return Ok(Some(truth));
        }
        self.optional(
            header,
            self.truth_column.as_deref(),
            &names::TRUTH,
            "--truth_column",
        )
    }

    fn is_span(&self, header: &[String]) -> bool {
        let has = |keys: &[&str]| header.iter().any(|name| keys.contains(&key(name).as_str()));
        let is_concordance =
            names::is_concordance(header.iter().map(String::as_str)) && !has(names::TEXT.likely);
        self.text_column.is_none()
            && self.template.is_none()
            && self.file_columns.is_empty()
            && (has(&["node"]) || is_concordance)
    }

    fn optional(
        &self,
        header: &[String],
        name: Option<&str>,
        usual: &Usual,
        flag: &str,
    ) -> Result<Option<usize>> {
        match name {
            Some(name) if name == NO_COLUMN && names::matches(header, name).is_empty() => Ok(None),
            Some(name) => named(header, name, flag).map(Some),
            None => {
                let text = self
                    .text_column
                    .iter()
                    .flat_map(|name| names::matches(header, name));
                by_usual_name(header, usual, &text.collect::<Vec<_>>(), flag)
            }
        }
    }
}

/// A table's task and columns.
#[derive(Clone, Debug)]
pub struct Layout {
    pub id: Option<usize>,
    pub truth: Option<usize>,
    pub(super) shown: Shown,
    /// The columns that name files.
    pub files: Vec<usize>,
    /// The text column, if it was taken only because no other was left.
    pub guessed_text: Option<usize>,
}

/// What the model sees of a row.
#[derive(Clone, Debug)]
pub(super) enum Shown {
    /// In the order of [`names::SPAN`].
    Span([Option<usize>; 4]),
    Column(usize),
    Template(Template),
    /// Only its files.
    NoText,
}

impl Layout {
    /// Finds the columns of an input, or among the leading columns of an output.
    pub fn detect(header: &[String], choice: &ColumnChoice) -> Result<Self> {
        let (id, truth) = (choice.id_in(header)?, choice.truth_in(header)?);
        let files = choice
            .file_columns
            .iter()
            .map(|name| named(header, name, "--file_column"));
        let files = files.collect::<Result<Vec<_>>>()?;
        let shown = match (&choice.template, &choice.text_column) {
            (Some(_), Some(_)) => {
                bail!("--template and --text_column both say what the text is; give one of them")
            }
            (Some(template), None) => Shown::Template(Template::parse(template, |name| {
                named(header, name, "--template")
            })?),
            (None, Some(name)) => Shown::Column(named(header, name, "--text_column")?),
            (None, None) if choice.is_span(header) => {
                let is_concordance = names::is_concordance(header.iter().map(String::as_str));
                let find = |keys| only(header, keys, &[], "rename one of them");
                let [left, node, right] = names::CONCORDANCE.map(|keys| match find(&keys[..1]) {
                    Ok(None) if is_concordance => find(keys),
                    found => found,
                });
                Shown::Span([left?, node?, right?, find(&["info"])?])
            }
            (None, None) if !files.is_empty() => {
                let taken: Vec<usize> = files.iter().copied().chain(id).chain(truth).collect();
                let text = by_usual_name(header, &names::TEXT, &taken, "--text_column")?;
                text.map_or(Shown::NoText, Shown::Column)
            }
            (None, None) => Shown::Column(text_column(
                header,
                &[id, truth].into_iter().flatten().collect::<Vec<_>>(),
            )?),
        };
        let guessed_text = match shown {
            Shown::Column(column)
                if choice.text_column.is_none() && !names::is_usual(&header[column]) =>
            {
                Some(column)
            }
            _ => None,
        };
        let layout = Self {
            id,
            truth,
            shown,
            files,
            guessed_text,
        };
        if let Some(truth) = truth {
            ensure!(
                !layout.shown_columns().contains(&truth),
                "the column {} holds the gold labels, so the model must not be shown it; \
                 if it does not, pass --truth_column with the right column, or with {NO_COLUMN}",
                quote(&header[truth])
            );
        }
        Ok(layout)
    }

    /// Finds the columns of an input whose `gold` columns are those of a codebook's questions.
    pub fn beside_gold(header: &[String], choice: &ColumnChoice, gold: &[usize]) -> Result<Self> {
        let mut choice = ColumnChoice {
            truth_column: Some(NO_COLUMN.to_owned()),
            ..choice.clone()
        };
        let taken: Vec<usize> = gold.iter().copied().chain(choice.id_in(header)?).collect();
        if choice.text_column.is_none()
            && choice.template.is_none()
            && choice.file_columns.is_empty()
            && !choice.is_span(header)
        {
            choice.text_column = Some(header[text_column(header, &taken)?].clone());
        }
        let layout = Self::detect(header, &choice)?;
        if let Some(shown) = layout
            .shown_columns()
            .into_iter()
            .find(|at| gold.contains(at))
        {
            bail!(
                "the column {} holds the gold of a question, so the model must not be shown it; if it does not, \
                 give that question another name",
                quote(&header[shown])
            );
        }
        Ok(layout)
    }

    pub fn kind(&self) -> TaskKind {
        if matches!(self.shown, Shown::Span(_)) {
            TaskKind::Span
        } else {
            TaskKind::Text
        }
    }

    /// A row's left context, node (or whole text), right context and info. The names of its files stand for the info.
    pub fn parts<'a>(&self, row: &'a Row, scratch: &'a mut String) -> [&'a str; 4] {
        scratch.clear();
        let text = match &self.shown {
            Shown::Span(columns) => {
                return columns.map(|column| column.map_or("", |column| row.get(column)));
            }
            Shown::Column(column) => Some(row.get(*column)),
            Shown::NoText => Some(""),
            Shown::Template(template) => {
                template.fill(row, scratch);
                None
            }
        };
        let length = scratch.len();
        for name in self.file_names(row) {
            scratch.extend(["\n", name]);
        }
        let (filled, names) = scratch.split_at(length);
        ["", text.unwrap_or(filled.trim()), "", names.trim_start()]
    }

    pub(super) fn file_names<'a>(&self, row: &'a Row) -> impl Iterator<Item = &'a str> {
        let cells = self.files.iter().map(|column| row.get(*column));
        cells.filter(|name| !name.is_empty())
    }

    pub fn shown_columns(&self) -> Vec<usize> {
        let mut columns = match &self.shown {
            Shown::Span(columns) => columns.iter().flatten().copied().collect(),
            Shown::Column(column) => vec![*column],
            Shown::Template(template) => template.columns().collect(),
            Shown::NoText => Vec::new(),
        };
        columns.extend(&self.files);
        columns
    }

    /// Whether the row has nothing to label.
    pub fn lacks_text(&self, row: &Row) -> bool {
        self.file_names(row).next().is_none()
            && match &self.shown {
                Shown::Span([_, node, ..]) => node.is_none_or(|node| row.is_missing(node)),
                Shown::Column(column) => row.is_missing(*column),
                Shown::Template(template) => {
                    template.columns().all(|column| row.is_missing(column))
                }
                Shown::NoText => true,
            }
    }
}

fn text_column(header: &[String], taken: &[usize]) -> Result<usize> {
    if let Some(column) = by_usual_name(header, &names::TEXT, taken, "--text_column")? {
        return Ok(column);
    }
    // The only column left is the text, provided that a usual name proves the first line to be a header.
    let free: Vec<_> = (0..header.len())
        .filter(|column| !taken.contains(column))
        .collect();
    match free[..] {
        [column] if !taken.is_empty() => Ok(column),
        _ => bail!(
            "no column is called text or node; name the one to label with --text_column. \
             The columns are {}. If those are data, add a first line that names the columns; if the names are further down, pass --header_line",
            list(header)
        ),
    }
}

fn named(header: &[String], name: &str, flag: &str) -> Result<usize> {
    let mut found = names::matches(header, name);
    if found.is_empty() {
        found = names::matches(header, &format!("{RENAMED}{name}"));
    }
    match found[..] {
        [column] => Ok(column),
        [] => bail!(
            "{flag}: no column is called {}; the columns are {}",
            quote(name),
            list(header)
        ),
        [one, other, ..] => {
            bail!(
                "{flag}: columns {} and {} are both called {}; rename one of them",
                one + 1,
                other + 1,
                quote(name)
            )
        }
    }
}

fn by_usual_name(
    header: &[String],
    usual: &Usual,
    taken: &[usize],
    flag: &str,
) -> Result<Option<usize>> {
    let advice = format!("choose one with {flag}");
    match only(header, usual.likely, taken, &advice)? {
        None => only(header, usual.possible, taken, &advice),
        found => Ok(found),
    }
}

/// The one column that has one of `keys`.
fn only(header: &[String], keys: &[&str], taken: &[usize], advice: &str) -> Result<Option<usize>> {
    let mut found = (0..header.len())
        .filter(|i| !taken.contains(i) && keys.contains(&key(&header[*i]).as_str()));
    let (first, second) = (found.next(), found.next());
    if let (Some(one), Some(other)) = (first, second) {
        let advice = if header[one] == header[other] {
            "rename one of them"
        } else {
            advice
        };
        let [one, other] =
            [one, other].map(|i| format!("{} (column {})", quote(&header[i]), i + 1));
        bail!("both {one} and {other} could be meant; {advice}");
    }
    Ok(first)
}
