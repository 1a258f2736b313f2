//! The answerer of a grading pass whose scorer is a program or a function.

use std::io;
use std::sync::Arc;

use crate::engine::{Answer, Answerer, Call, Local, Stop};
use crate::scorer::{Case, Grader, grade_by_function, no_verdict};

pub struct Scoring {
    pub grader: Arc<Grader>,
    pub concurrency: usize,
    pub stop: Stop,
}

impl Scoring {
    /// `None` if the program cannot be started, which halts the run.
    async fn grade(&self, call: &Call) -> Option<Answer> {
        let example = &call.example;
        let case = Case::new(example, call.slot.sample, example.truth(), call.known());
        let graded = match &*self.grader {
            Grader::Program(program) => program.grade(&case).await,
            Grader::Function(function) => grade_by_function(function, &case).await,
            // A rule has graded every answer before the pass.
            Grader::Rule(_) | Grader::Judge(_) => return None,
        };
        let reading = match graded {
            Ok(verdict) => verdict.into(),
            Err(error) if error.is::<io::Error>() => return self.stop.check(Err(error)),
            Err(error) => no_verdict(format!("{error:#}")),
        };
        Some(Answer::read(reading))
    }
}

impl Answerer for Scoring {
    fn concurrency(&self) -> usize {
        self.concurrency
    }

    fn answer<'a>(&'a self, call: &'a Call) -> Local<'a, Option<Answer>> {
        Box::pin(self.grade(call))
    }
}
