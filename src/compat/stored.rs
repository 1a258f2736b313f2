//! A metrics file as typed values, be it ours, format 1's or dhAIBench's.
//!
//! The file's JSON is what gets copied and written again, so no key is lost. Reading it never fails: a key
//! that is absent, or has another shape than expected, gives its field's default.

use labelmill_stats::answers::{Measure, Measured};
use labelmill_stats::{
    Bin, Calibration, CategoryScores, Confusion, Interval, IntervalMethod, Intervals, Ordered,
    Overall, RiskCoverage, SampleCounts, Weighting,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::json::Object;
use crate::record::{ConfidenceFrom, UnknownGold};

fn field<T: DeserializeOwned + Default>(object: &Object, key: &str) -> T {
    let read = object.get(key).and_then(|value| T::deserialize(value).ok());
    read.unwrap_or_default()
}

/// Declares structs whose fields are read one by one, each from the key of its name.
macro_rules! tolerant {
    ($($(#[$about:meta])* $name:ident { $($(#[$doc:meta])* $field:ident $(= $key:literal)?: $kind:ty,)* })*) => {$(
        $(#[$about])*
        #[derive(Clone, Debug, Default)]
        pub struct $name {
            $($(#[$doc])* pub $field: $kind,)*
        }

        impl From<&Object> for $name {
            fn from(object: &Object) -> Self {
                Self { $($field: field(object, [$($key,)? stringify!($field)][0]),)* }
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                Ok(Self::from(&Object::deserialize(from)?))
            }
        }
    )*};
}

tolerant! {
    /// What a metrics file says of its run, apart from the scores. It is quick to read.
    Metrics {
        run_config: Config,
        model_details: ModelDetails,
        /// These four are in `run_config` in all but dhAIBench's older files.
        task_name: Text,
        tags: Tags,
        provider: Text,
        model: Text,
        source_input_csv: Text,
        source_output_csv: Text,
        source_labels_csv: Text,
        columns: ColumnNames,
        state: Text,
        outdated_questions: Vec<String>,
        rows_total: Option<u64>,
        rows_without_text: u64,
        prediction_count: Option<u64>,
        evaluated_example_count: Option<u64>,
        outcomes: Outcomes,
        scored_by: Text,
        truth_source: Text,
        group_by: Text,
        confidence: Confidence,
        interval_method: Option<IntervalMethod>,
        weighting: Option<Weighting>,
        segments: Vec<Segment>,
        cascade: Cascade,
        isolation_mode: Text,
        served_models: Ordered<u64>,
        request_control_summary: ControlSummary,
        first_prompt_timestamp: Text,
        last_prompt_timestamp: Text,
        elapsed_seconds: Option<f64>,
        elapsed_human: Text,
        rows_per_second: Option<f64>,
        token_usage_totals: Usage,
        cost: Cost,
        judge: Judge,
    }

    /// The scores of one label, at the top of the file, or those of a member of `questions`.
    Scored {
        kind = "type": Text,
        scored_by: Text,
        total_examples: u64,
        accuracy: Option<f64>,
        macro_f1: Option<f64>,
        cohen_kappa: Option<f64>,
        mcc: Option<f64>,
        balanced_accuracy: Option<f64>,
        weighted_f1: Option<f64>,
        macro_f1_gold_labels: Option<f64>,
        macro_precision: Option<f64>,
        macro_recall: Option<f64>,
        avg_at_k: Option<f64>,
        mean_score: Option<f64>,
        pass_at_k: Ordered<Option<f64>>,
        pass_hat_k: Ordered<Option<f64>>,
        samples: SampleCounts,
        intervals: Intervals,
        answered_only: Option<Overall>,
        prediction_counts: Ordered<u64>,
        per_label: Ordered<Measured>,
        top_confusions: Vec<Confusion>,
        group_by: Text,
        by_group: Ordered<Measured>,
        by_category: Ordered<CategoryScores>,
        calibration_metrics: Calibration,
        calibration_bins: Vec<Bin>,
        risk_coverage: RiskCoverage,
        warnings: Vec<String>,
    }

    /// The confusion matrix in either form.
    Matrix {
        labels: Vec<String>,
        confusion_matrix: std::collections::HashMap<String, Ordered<u64>>,
        confusion_matrix_sparse: Vec<(usize, usize, u64)>,
    }

    /// The options that reading a run depends on.
    Config {
        task_name: Text,
        tags: Tags,
        provider: Text,
        model: Text,
        input: Vec<String>,
        labels: Text,
        label_set: Text,
        label_set_digest: Text,
        few_shot_file: Text,
        system_prompt: Text,
        run_id: Text,
        codebook_text: Text,
        unknown_gold: Option<UnknownGold>,
        prediction_column: Text,
        group_by: Text,
        cluster_by: Text,
        confidence_from: ConfidenceFrom,
        raw_cells: bool,
        random_seed: Option<u64>,
        limit: Option<u64>,
        sample: Option<u64>,
        num_samples: Option<u64>,
        max_cost: Option<f64>,
        few_shot_examples: u64,
        validator_cmd: Text,
        agent: Text,
        agent_command: Vec<String>,
        scorer: Text,
        judge_model: Text,
        escalate_model: Text,
        escalate_option: Vec<String>,
        regraded_from: Text,
    }

    ModelDetails { provider: Text, model_requested: Text, }
    ColumnNames { id: Text, text: Text, truth: Text, template: Text, files: Vec<String>, }
    Outcomes { total: Option<u64>, errors: Ordered<u64>, unusable: Ordered<u64>, }
    Confidence { blank_count: u64, source: ConfidenceFrom, column: Text, }
    Segment { rows: Option<u64>, model: Text, }
    Cascade {
        threshold: Option<f64>,
        target_agreement: Option<f64>,
        learned_from: Option<u64>,
        bound: Bound,
        tiers: Vec<Tier>,
        saving: Saving,
        curve: Vec<CurveStep>,
    }
    CurveStep { threshold: f64, saving: f64, agreement: f64, }
    Bound { agreement: Option<f64>, probability: Option<f64>, sample_rows: u64, }
    Tier { name: String, provider: String, rows: u64, requests: u64, }
    Saving { share: Option<f64>, usd: Option<f64>, }
    ControlSummary { attempts_with_control_telemetry: u64, per_control: Ordered<ControlCounts>, }
    #[derive(Copy)]
    ControlCounts { accepted_attempts: u64, rejected_attempts: u64, }
    #[derive(PartialEq)]
    Usage {
        attempts_total: u64,
        input_tokens_total: u64,
        cached_input_tokens_total: u64,
        output_tokens_total: u64,
        thinking_tokens_total: u64,
    }
    Cost { usd: Option<f64>, }
    Judge { token_usage_totals: Usage, cost: Cost, }
}

/// A text that may be absent. An empty one is.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct Text(String);

impl Text {
    pub fn get(&self) -> Option<&str> {
        Some(self.as_str()).filter(|text| !text.trim().is_empty())
    }

    pub fn owned(&self) -> Option<String> {
        self.get().map(str::to_owned)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// Tags as they were typed, from a list or from a text with `;` between them.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "Value")]
pub struct Tags(Vec<String>);

impl From<Value> for Tags {
    fn from(stored: Value) -> Self {
        let texts = stored
            .as_array()
            .map_or(std::slice::from_ref(&stored), Vec::as_slice);
        let tags = texts
            .iter()
            .filter_map(Value::as_str)
            .flat_map(|text| text.split(';'));
        Self(
            tags.map(str::trim)
                .filter(|tag| !tag.is_empty())
                .map(str::to_owned)
                .collect(),
        )
    }
}

impl Metrics {
    /// The model that was asked, and after it a cascade's stronger one.
    pub fn models(&self) -> Vec<&str> {
        let names = [
            &self.model_details.model_requested,
            &self.run_config.escalate_model,
        ];
        names.into_iter().filter_map(Text::get).collect()
    }

    /// The rows of its output, each sample counted.
    pub fn answers(&self) -> Option<u64> {
        self.outcomes.total.or(self.prediction_count)
    }

    /// Whether a scorer judged the answers, which are then no classes.
    pub fn is_graded(&self) -> bool {
        self.scored_by.as_str() == "scorer"
    }

    /// Whether its scores are those of an earlier file, since the rows have lost their gold labels.
    pub fn has_earlier_scores(&self) -> bool {
        self.truth_source.as_str() == super::metrics::EARLIER_SCORES
    }

    /// Whether the run has rows left to do.
    pub fn is_stopped(&self) -> bool {
        self.state.as_str() == "stopped"
    }

    pub fn task_name(&self) -> Option<&str> {
        self.run_config
            .task_name
            .get()
            .or(self.task_name.get())
            .map(str::trim)
    }

    pub fn tags(&self) -> &[String] {
        if self.run_config.tags.0.is_empty() {
            &self.tags.0
        } else {
            &self.run_config.tags.0
        }
    }

    /// The stretches under one setting that answered some row.
    pub fn answered_segments(&self) -> impl Iterator<Item = &Segment> {
        self.segments
            .iter()
            .filter(|segment| segment.rows != Some(0))
    }
}

impl Scored {
    pub fn is_graded(&self) -> bool {
        self.scored_by.as_str() == "scorer"
    }

    pub fn is_choice(&self) -> bool {
        self.kind.get().is_none_or(|kind| kind == "choice")
    }
}

impl Matrix {
    /// Truth and prediction as places among the labels, and their rows.
    pub fn cells(&self) -> Vec<(usize, usize, u64)> {
        let sparse = self.confusion_matrix_sparse.iter().copied();
        let mut cells: Vec<_> = sparse
            .filter(|cell| cell.0.max(cell.1) < self.labels.len())
            .collect();
        let places: std::collections::HashMap<&String, usize> =
            self.labels.iter().zip(0..).collect();
        for (truth, label) in self.labels.iter().enumerate() {
            let row = self
                .confusion_matrix
                .get(label)
                .into_iter()
                .flat_map(|row| &row.0);
            cells.extend(row.filter_map(|(said, rows)| Some((truth, *places.get(said)?, *rows))));
        }
        cells.sort_unstable();
        cells
    }
}

/// A member of `questions`.
pub struct QuestionScores<'a> {
    pub name: &'a str,
    pub scores: Scored,
    /// The scores that suit its type.
    pub measured: Measured,
    pub json: &'a Object,
}

impl QuestionScores<'_> {
    /// The scores that a summary shows.
    pub fn figures(&self) -> impl Iterator<Item = (Measure, Option<f64>, Interval)> {
        let of_a_choice = [Measure::Accuracy, Measure::MacroF1, Measure::CohenKappa];
        let values = self.measured.values.0.iter();
        let shown = values
            .filter(move |(measure, _)| !self.scores.is_choice() || of_a_choice.contains(measure));
        shown.map(|(&measure, &value)| (measure, value, self.measured.intervals.get(measure)))
    }
}

/// The questions of a codebook, each with its scores; none for a run of one label.
pub fn questions(metrics: &Object) -> Vec<QuestionScores<'_>> {
    let members = metrics
        .get("questions")
        .and_then(Value::as_object)
        .into_iter()
        .flatten();
    let read = members.filter_map(|(name, json)| {
        let json = json.as_object()?;
        let measured = Measured::deserialize(json).unwrap_or_default();
        Some(QuestionScores {
            name,
            scores: json.into(),
            measured,
            json,
        })
    });
    let mut all: Vec<QuestionScores<'_>> = read.collect();
    if matches!(&all[..], [only] if only.name == "label" && only.scores.is_choice()) {
        all.clear();
    }
    all
}
