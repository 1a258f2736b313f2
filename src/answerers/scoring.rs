//! The answerer of a grading pass whose scorer is a program.

use std::io;
use std::sync::Arc;

use crate::engine::{Answer, Answerer, Call, Local, Stop};
use crate::scorer::{Case, Grader, no_verdict};

pub struct Scoring {
    pub grader: Arc<Grader>,
    pub concurrency: usize,
    pub stop: Stop,
}

impl Scoring {
    /// `None` if the program cannot be started, which halts the run.
    async fn grade(&self, call: &Call) -> Option<Answer> {
        // A rule has graded every answer before the pass.
        let Grader::Program(program) = &*self.grader else {
            return None;
        };
        let example = &call.example;
        let case = Case::new(example, call.slot.sample, example.truth(), call.known());
        let reading = match program.grade(&case).await {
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
