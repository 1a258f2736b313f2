//! Agreement among people and models, and their labels combined. `docs/agreement.md` has the rules.

mod blanks;
mod combine;
mod questions;
mod read;
mod results;
mod values;

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::ensure;
use labelmill_codebook::{Kind, Question};
use labelmill_stats::Ordered;
use labelmill_stats::coders::{self, MIN_UNITS, Scale, Unit};

pub use self::combine::{CombinedLabels, combine_labels, label_sheets};
pub use self::questions::{agree_by_question, agree_options_by_question};
use self::read::Codings;
pub(super) use self::read::open;
pub use self::results::{AltTest, CoderAgreement, CoderPair, CoderSummary, Duel, Level};
use super::{ReadOptions, Source};
use crate::dataset::{PROBABILITY_COLUMN, write_table};
use crate::figures::{counted, some_of};
use crate::record::DEFAULT_SEED;
use crate::{ErrorKind, OrKind, Result, ResultFile};

/// In a sheet of disagreements, the column for the label that settles each.
const ADJUDICATED: &str = "adjudicated";
/// With fewer units, resampling them says little.
const FEW_UNITS: usize = 20;

/// Where the coders' values are, and what to make of them. With no columns named, each table is one coder's.
#[derive(Clone, Debug)]
pub struct AgreeOptions {
    /// In a long table, the column that names each row's coder.
    pub coder_column: Option<String>,
    /// The column of values in a long table, or in each coder's own.
    pub value_column: Option<String>,
    /// In a wide table, a column for each coder. Otherwise, the only coders to count.
    pub coders: Vec<String>,
    /// Coders that are tested against the others, and kept out of alpha.
    pub model_coders: Vec<String>,
    /// By default that of `question`, else nominal.
    pub level: Option<Level>,
    /// The lead that a person is allowed over a model in the alternative annotator test.
    pub epsilon: f64,
    /// The codebook's question, which gives the columns, the level and the labels.
    pub question: Option<Question>,
    /// How to read the tables. For ordered labels, `label_set` gives the order.
    pub read: ReadOptions,
}

impl Default for AgreeOptions {
    fn default() -> Self {
        Self {
            coder_column: None,
            value_column: None,
            coders: Vec::new(),
            model_coders: Vec::new(),
            level: None,
            epsilon: 0.1,
            question: None,
            read: ReadOptions::default(),
        }
    }
}

/// The units on which people differ, as a sheet to adjudicate.
#[derive(Clone, Debug, Default)]
pub struct Disagreements {
    /// The names of its columns. The last is for the label that settles each row.
    pub header: Vec<String>,
    /// Its cells.
    pub rows: Vec<Vec<String>>,
}

impl Disagreements {
    /// Writes a CSV, TSV or workbook. With `guard`, cells that a spreadsheet would run get a `'`.
    pub fn write(&self, file: &ResultFile, guard: bool) -> Result<()> {
        let header: Vec<&str> = self.header.iter().map(String::as_str).collect();
        let write = |path: &Path| write_table(path, &header, self.rows.iter().cloned(), guard);
        Ok(file.write_by(write).map(drop)?)
    }
}

/// How far the coders in `tables` agree.
pub fn agree(tables: &[Source], options: &AgreeOptions) -> Result<CoderAgreement> {
    if !(0.0..1.0).contains(&options.epsilon) {
        return Err(ErrorKind::Usage.error("--epsilon must be from 0 to under 1, such as 0.1"));
    }
    measure(tables, options).or_kind(ErrorKind::Input)
}

fn measure(tables: &[Source], options: &AgreeOptions) -> anyhow::Result<CoderAgreement> {
    let level = options.level.unwrap_or(
        match options.question.as_ref().map(|question| question.kind) {
            Some(Kind::Scale) => Level::Ordinal,
            Some(Kind::Number { .. }) => Level::Interval,
            Some(Kind::Many { .. }) => Level::Set,
            _ => Level::Nominal,
        },
    );
    let codings = Codings::read(tables, options, level)?;
    let names = &codings.coders;
    let models = options
        .model_coders
        .iter()
        .map(|name| codings.coder(name, "--model_coder"));
    let models = models.collect::<anyhow::Result<Vec<usize>>>()?;
    let mut people: Vec<usize> = (0..names.len())
        .filter(|coder| !models.contains(coder))
        .collect();
    if !options.coders.is_empty() {
        let chosen = options
            .coders
            .iter()
            .map(|name| codings.coder(name, "--coders"));
        let chosen = chosen.collect::<anyhow::Result<Vec<usize>>>()?;
        people.retain(|coder| chosen.contains(coder));
    }
    ensure!(
        people.len() >= 2,
        "agreement needs two coders or more, beside any --model_coder. Give a file for each, name their columns \
         with --coders, or the column of their names with --coder_column"
    );
    let (scale, mut units, mut warnings) = values::rate(&codings, options, level, &models)?;
    for unit in &mut units {
        unit.retain(|rating| people.contains(&rating.coder) || models.contains(&rating.coder));
    }
    let is_person = |coder: usize| !models.contains(&coder);
    let by_people = |unit: &Unit| unit.iter().filter(|rating| is_person(rating.coder)).count();
    let pairable = units.iter().filter(|unit| by_people(unit) >= 2).count();
    ensure!(
        pairable > 0,
        "no row was coded by two of the coders; check that the tables use the same IDs (--id_column) and are filled in"
    );

    let alpha = coders::alpha(&units, &scale, is_person);
    if alpha.is_none() {
        warnings.push("The coders used one value only, so alpha is undefined.".into());
    } else if pairable < FEW_UNITS {
        warnings.push(format!(
            "Alpha rests on only {}, so its interval is rough.",
            counted(pairable as u64, "unit")
        ));
    }
    let mut alt_test = BTreeMap::new();
    for (&model, given) in models.iter().zip(&options.model_coders) {
        let test = test_model(&units, &scale, model, &people, options.epsilon, names)?;
        let untested = people.iter().map(|&coder| names[coder].as_str());
        let untested: Vec<&str> = untested
            .filter(|name| test.coders.iter().all(|duel| duel.coder != *name))
            .collect();
        if !untested.is_empty() {
            warnings.push(format!(
                "{given} is not tested against {}, with under {MIN_UNITS} units in common.",
                some_of(&untested)
            ));
        }
        alt_test.insert(given.clone(), test);
    }
    let summary = |&coder: &usize| {
        let others = |other| is_person(other) && other != coder;
        let summary = CoderSummary {
            units: units
                .iter()
                .flatten()
                .filter(|rating| rating.coder == coder)
                .count(),
            is_model: !is_person(coder),
            alpha_without: is_person(coder)
                .then(|| coders::alpha(&units, &scale, others))
                .flatten(),
        };
        (names[coder].clone(), summary)
    };
    let pair = |pair: coders::Pair| CoderPair {
        a: names[pair.coders[0]].clone(),
        b: names[pair.coders[1]].clone(),
        units: pair.units,
        agreement: pair.agreement,
        kappa: pair.kappas.plain,
        linear_kappa: pair.kappas.linear,
        quadratic_kappa: pair.kappas.quadratic,
    };
    let seed = options.read.random_seed.unwrap_or(DEFAULT_SEED);
    Ok(CoderAgreement {
        question: options
            .question
            .as_ref()
            .map(|question| question.name.clone()),
        level,
        alpha,
        alpha_interval: coders::alpha_interval(&units, &scale, is_person, seed),
        units: pairable,
        coders: Ordered(people.iter().chain(&models).map(summary).collect()),
        pairs: coders::pairs(&units, &scale)
            .into_iter()
            .map(pair)
            .collect(),
        alt_test,
        warnings,
        disagreements: disagreements(&codings, &units, &people, options),
    })
}

fn test_model(
    units: &[Unit],
    scale: &Scale,
    model: usize,
    people: &[usize],
    epsilon: f64,
    names: &[String],
) -> anyhow::Result<AltTest> {
    let Some(test) = coders::alt_test(units, scale, model, people, epsilon) else {
        anyhow::bail!(
            "the alternative annotator test needs {MIN_UNITS} rows that {} and two people all coded; have more rows coded twice",
            names[model]
        );
    };
    let duel = |duel: coders::Duel| Duel {
        coder: names[duel.coder].clone(),
        units: duel.units,
        advantage_probability: duel.advantage,
        p_value: duel.p_value,
        model_wins: duel.model_wins,
    };
    Ok(AltTest {
        winning_rate: test.winning_rate,
        advantage_probability: test.advantage_probability,
        passed: test.passed,
        epsilon,
        coders: test.duels.into_iter().map(duel).collect(),
    })
}

/// Models' answers are left out, so that they cannot sway the person who decides.
fn disagreements(
    codings: &Codings,
    units: &[Unit],
    people: &[usize],
    options: &AgreeOptions,
) -> Disagreements {
    let has_text = codings.units.iter().any(|unit| !unit.text.is_empty());
    let mut header = vec!["ID".to_owned()];
    header.extend(has_text.then(|| "text".to_owned()));
    // A coder's column must not be taken for the sheet's own.
    let column = |&coder: &usize| match codings.coders[coder].as_str() {
        name @ ("ID" | "text" | ADJUDICATED | PROBABILITY_COLUMN) => format!("coder {name}"),
        name => name.to_owned(),
    };
    header.extend(people.iter().map(column));
    header.push(match &options.question {
        Some(question) => format!("{}_{ADJUDICATED}", question.gold_column()),
        None => ADJUDICATED.to_owned(),
    });
    let mut rows = Vec::new();
    for (coded, unit) in codings.units.iter().zip(units) {
        let mut values = unit.iter().filter(|rating| people.contains(&rating.coder));
        if values
            .next()
            .is_some_and(|first| values.any(|other| other.value != first.value))
        {
            let cell = |&coder: &usize| {
                let own = coded.cells.iter().find(|cell| cell.coder == coder);
                own.map_or("", |cell| codings.cells.text(cell.text))
                    .to_owned()
            };
            let start = [Some(coded.id.clone()), has_text.then(|| coded.text.clone())];
            let cells = start.into_iter().flatten().chain(people.iter().map(cell));
            rows.push(cells.chain([String::new()]).collect());
        }
    }
    Disagreements { header, rows }
}
