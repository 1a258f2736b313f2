//! A validator or a scorer that is a function of the calling program.

use std::sync::Arc;

use serde_json::Value;

use super::{Job, Scorer, usage};

/// How `validator_cmd` and `scorer_command` start where they stand for a function.
const PREFIX: &str = "function:";

type Call = dyn Fn(&Value) -> Result<Value, String> + Send + Sync;

/// Takes the JSON message that a program would read, and gives its answer or why it failed.
/// It is called on threads of the run's own.
#[derive(Clone)]
pub struct Function(pub(crate) Arc<Call>);

impl std::fmt::Debug for Function {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str("Function")
    }
}

impl Job {
    /// Has each answer checked by `call`. It gets the protocol's `validate` message, and gives the fields of a
    /// `result`. Its failure halts the run. `name` is stored, and must change when the checks do.
    pub fn validate_with(
        &mut self,
        name: &str,
        call: impl Fn(&Value) -> Result<Value, String> + Send + Sync + 'static,
    ) {
        self.validation.validator_cmd = Some(format!("{PREFIX}{name}").into());
        self.validation.function = Some(Function(Arc::new(call)));
    }

    /// Has each answer graded by `call`, which gets and gives what a `command` scorer reads and prints. Its
    /// failure leaves the answer unscored. `name` is stored, and must change when the grades would.
    pub fn score_with(
        &mut self,
        name: &str,
        call: impl Fn(&Value) -> Result<Value, String> + Send + Sync + 'static,
    ) {
        self.grading.scorer = Some(Scorer::Command);
        self.grading.scorer_command = vec![format!("{PREFIX}{name}")];
        self.grading.function = Some(Function(Arc::new(call)));
    }

    /// A stored run names its functions, but cannot bring them back.
    pub(crate) fn check_functions(&self) -> crate::Result<()> {
        let validator = self.validation.validator_cmd.as_ref();
        let validator = validator.and_then(|command| command.to_str());
        let scorer = self.grading.scorer_command.first().map(String::as_str);
        for (role, command, function) in [
            ("validator", validator, &self.validation.function),
            ("scorer", scorer, &self.grading.function),
        ] {
            if let (Some(name), None) =
                (command.and_then(|text| text.strip_prefix(PREFIX)), function)
            {
                return Err(usage(format!(
                    "the {role} {name} is a function of the program that started this run; go on with it there"
                )));
            }
        }
        Ok(())
    }
}
