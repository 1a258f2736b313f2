//! Finished runs and people's labels: open, score, compare, draw a review sheet, apply it, estimate.
//!
//! Start from [`Run::open`] or [`Run::from_table`], and give gold labels through [`Run::read_as`].

mod agreement;
mod browse;
mod bundled;
mod coders;
mod coding;
mod columns;
mod compare;
mod estimate;
mod evidence;
mod export;
mod files;
mod find;
mod folder;
mod gold_sample;
mod logged;
mod matcher;
mod methods;
mod mistakes;
mod options;
mod overview;
mod pass;
mod publish;
mod question;
mod reading;
mod record;
mod regression;
mod review;
mod rows;
mod run;
mod score;
mod skipped;
mod suspects;
mod typed;
mod view;
mod vote;

pub use browse::{LabelCounts, RowPage, TablePreview, count_labels, output_rows, preview_table};
pub use coders::{
    AgreeOptions, AltTest, CoderAgreement, CoderPair, CoderSummary, CombinedLabels, Disagreements,
    Duel, Level, agree, agree_by_question, agree_options_by_question, combine_labels, label_sheets,
};
pub use coding::{Answer, CoderProgress, Round, RowToCode};
pub use compare::{
    AnswerFigures, AnswerPair, AnswerRun, ComparedPair, ComparedRun, Comparison, ComparisonFigures,
    compare, write_disagreements,
};
pub use estimate::{
    AcrossRuns, Difference, Dispute, EstimateOptions, Estimates, GroupShares, LabelShare, estimate,
};
pub use export::export;
pub use folder::StudyFolder;
pub use labelmill_stats as stats;
pub use labelmill_tables::Source;
pub use methods::{Methods, MethodsOptions, SampleDesign, methods};
pub use mistakes::{Mistakes, mistakes};
pub use options::{ReadOptions, open};
pub use reading::Reading;
pub use regression::{Change, Family, RegressOptions, Regression, Term, TermFigures, regress};
pub use review::{Applied, DrawnSheet, SheetOptions, Strategy, apply, draw_sheet};
pub use run::Run;
pub use run::RunCounts;
pub use score::{Outcomes, Scores, TruthSource};
pub use typed::{Column, ColumnType};
pub(crate) use vote::path as vote_path;

pub use suspects::{Suspect, suspect_gold, write_suspects};

pub use crate::record::{ConfidenceFrom, UnknownGold};

pub(crate) use agreement::{agreement_of, refresh_agreement};
pub(crate) use evidence::{gather, verify};
pub(crate) use find::find_runs;
pub use find::is_output;
pub(crate) use logged::{METRICS_NOTE, OUTDATED_NOTE, add_history};
pub(crate) use overview::Overview;
pub(crate) use publish::publish;
pub(crate) use record::Record;
pub(crate) use rows::Rows;
pub(crate) use score::ScoreOptions;
