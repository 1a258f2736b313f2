//! A run's codebook, and the run as seen through one of its questions.

use std::sync::Arc;

use anyhow::ensure;
use labelmill_codebook::{Codebook, Question};

use super::{Run, ScoreOptions};
use crate::figures::some_of;
use crate::{ErrorKind, Result};

fn names(codebook: &Codebook) -> String {
    let names: Vec<&str> = codebook
        .questions
        .iter()
        .map(|question| &*question.name)
        .collect();
    some_of(&names)
}

impl ScoreOptions {
    /// The codebook, and the place of the question to read. Of several, one must have been picked.
    pub(super) fn viewed(&self) -> anyhow::Result<Option<(&Arc<Codebook>, usize)>> {
        let Some(codebook) = &self.codebook else {
            return Ok(None);
        };
        ensure!(
            self.question.is_some() || codebook.questions.len() == 1,
            ErrorKind::Usage.error(format!(
                "this takes one question of the codebook; pick it with --question: {}",
                names(codebook)
            ))
        );
        Ok(Some((codebook, self.question.unwrap_or(0))))
    }

    /// `None` without a codebook, or if none of its several questions is picked.
    pub(super) fn viewed_question(&self) -> Option<&Question> {
        let (codebook, place) = self.viewed().ok()??;
        codebook.questions.get(place)
    }

    /// These options for each question in turn; as they are, without a codebook or with a question picked.
    pub(super) fn by_question(&self) -> Vec<Self> {
        let Some(codebook) = self.codebook.as_ref().filter(|_| self.question.is_none()) else {
            return vec![self.clone()];
        };
        let view = |place| Self {
            question: Some(place),
            ..self.clone()
        };
        (0..codebook.questions.len()).map(view).collect()
    }
}

impl Run {
    /// The codebook that it was made with, or is read with.
    pub fn codebook(&self) -> Option<&Codebook> {
        self.options.codebook.as_deref()
    }

    /// The one question that it stands for: that of [`Run::question`], or its codebook's only one.
    pub fn viewed_question(&self) -> Option<&Question> {
        self.options.viewed_question()
    }

    /// Whether it stands for several questions, which are studied one by one.
    pub fn has_several_questions(&self) -> bool {
        self.codebook().is_some() && self.viewed_question().is_none()
    }

    /// This run as seen through one question: its gold, answers and confidences are that question's.
    /// A run without a codebook has the one question `label`.
    pub fn question(&self, name: &str) -> Result<Self> {
        let mut view = self.clone();
        let problem = match self.codebook() {
            None if name == "label" => return Ok(view),
            None => "it was made without a codebook, and --codebook gives it one".to_owned(),
            Some(codebook) => {
                let is_named =
                    |question: &Question| question.name.to_lowercase() == name.to_lowercase();
                view.options.question = codebook.questions.iter().position(is_named);
                if view.options.question.is_some() {
                    return Ok(view);
                }
                format!("its questions are {}", names(codebook))
            }
        };
        Err(ErrorKind::Usage.error(format!(
            "{} has no question {name}; {problem}",
            self.place()
        )))
    }

    /// A view for each of its questions, in order. A run of one question gives itself.
    pub fn by_question(&self) -> Vec<Self> {
        let view = |options| Self {
            options,
            ..self.clone()
        };
        self.options.by_question().into_iter().map(view).collect()
    }

    /// This run, seen through the question that `other` stands for.
    pub(super) fn alike(&self, other: &Self) -> Result<Self> {
        let view = self.question(
            other
                .viewed_question()
                .map_or("label", |question| &question.name),
        )?;
        let [own, wanted] = [&view, other].map(|run| {
            run.viewed_question()
                .map_or("choice", |question| question.kind.name())
        });
        if own != wanted {
            return Err(ErrorKind::Input.error(format!(
                "a question is a {own} in {} but a {wanted} in {}; read both with one --codebook",
                self.place(),
                other.place()
            )));
        }
        Ok(view)
    }

    /// What the names of its question's charts start with.
    pub(crate) fn chart_prefix(&self) -> String {
        let question = self.viewed_question().filter(|question| {
            question.name != "label"
                || self
                    .codebook()
                    .is_some_and(|codebook| codebook.questions.len() > 1)
        });
        question
            .map(|question| format!("{}__", crate::paths::names::portable(&question.name)))
            .unwrap_or_default()
    }

    /// A view for each question, whose metrics are the run's with those of the question over them.
    pub(crate) fn with_question_metrics(&self) -> Vec<Self> {
        let mut views = self.by_question();
        for view in &mut views {
            let Some(name) = view.viewed_question().map(|question| question.name.clone()) else {
                continue;
            };
            let own = self
                .metrics
                .get("questions")
                .map(|all| all[&name].clone())
                .unwrap_or_default();
            view.metrics.extend(crate::json::object(own.clone()));
            view.metrics
                .insert("questions".into(), serde_json::json!({name: own}));
        }
        views
    }

    /// For what holds whichever question is read, such as IDs and texts.
    pub(crate) fn first_question(&self) -> Self {
        self.by_question().swap_remove(0)
    }
}
