//! The way into a run: the engine, a plan, and the handle of a run under way.

use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};

use labelmill::commands::{self, Export};
use labelmill::job::Settings;
use labelmill::{Canceller, Env, Environment, ErrorKind, Event, Reason, Storage};
use pyo3::prelude::*;
use serde_json::{Map, Value, json};

use crate::call::{POLL, call, from_json, raise, show, to_json, with_keywords};
use crate::study::Run;

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn spent() -> PyErr {
    raise(ErrorKind::Usage.error("this run has been started or waited for already"))
}

/// A Python function from JSON text to JSON text, and its name.
type Callback = (String, Py<PyAny>);

fn as_function(function: Py<PyAny>) -> impl Fn(&Value) -> Result<Value, String> + Send + Sync {
    move |message| {
        let answer = Python::try_attach(|py| {
            let answer = function.call1(py, (message.to_string(),));
            answer
                .and_then(|text| text.extract::<String>(py))
                .map_err(|error| error.to_string())
        });
        let answer = answer.ok_or("Python is shutting down")??;
        serde_json::from_str(&answer).map_err(|error| error.to_string())
    }
}

/// With the variables of the process and of `.env`, as they are now.
#[pyclass(frozen, module = "labelmill._native")]
pub struct Engine(labelmill::Engine);

#[pymethods]
impl Engine {
    #[new]
    fn new(py: Python<'_>) -> PyResult<Self> {
        call(py, || {
            let variables =
                Env::load(Path::new(".env")).map_err(|error| ErrorKind::Input.error(error))?;
            Ok(Self(labelmill::Engine::new(Environment::new(variables))))
        })
    }

    fn plan(
        &self,
        py: Python<'_>,
        options: &str,
        validator: Option<Callback>,
        scorer: Option<Callback>,
    ) -> PyResult<Plan> {
        let mut given = Settings::default();
        for (name, value) in from_json::<Map<String, Value>>(options)? {
            given.set_json(&name, &value);
        }
        let engine = self.0.clone();
        call(py, move || {
            let mut job = commands::recall(&given)?;
            if let Some((name, function)) = validator {
                job.validate_with(&name, as_function(function));
            }
            if let Some((name, function)) = scorer {
                job.score_with(&name, as_function(function));
            }
            given.warn_of_idle(&job);
            let input = job.files.input.first().cloned().unwrap_or_default();
            let export = Export::of(&job)?;
            let plan = engine.plan(commands::stored_job(&job)?, input)?;
            Ok(Plan(Mutex::new(Some(plan)), export))
        })
    }
}

#[pyclass(frozen, module = "labelmill._native")]
pub struct Plan(Mutex<Option<labelmill::Plan>>, Option<Export>);

#[pymethods]
impl Plan {
    fn read_columns(&self) -> PyResult<Vec<String>> {
        Ok(lock(&self.0).as_ref().ok_or_else(spent)?.read_columns())
    }

    fn result_columns(&self) -> PyResult<String> {
        Ok(to_json(
            &lock(&self.0).as_ref().ok_or_else(spent)?.result_columns(),
        ))
    }

    /// As JSON and as text. It ends the plan.
    fn preview(&self, py: Python<'_>) -> PyResult<(String, String)> {
        let plan = lock(&self.0).take().ok_or_else(spent)?;
        call(py, move || {
            let mut preview = plan.preview()?;
            preview.estimate.description = with_keywords(&preview.estimate.description);
            Ok((to_json(&preview), preview.to_string()))
        })
    }

    fn start(&self) -> PyResult<Running> {
        let plan = lock(&self.0).take().ok_or_else(spent)?;
        let running = plan.start(Storage::Files).map_err(raise)?;
        Ok(Running {
            canceller: running.canceller(),
            running: Mutex::new(Some(running)),
            export: self.1.clone(),
        })
    }
}

#[pyclass(frozen, module = "labelmill._native")]
pub struct Running {
    running: Mutex<Option<labelmill::Running>>,
    canceller: Canceller,
    export: Option<Export>,
}

#[pymethods]
impl Running {
    /// Waits a moment for an event, and gives it if it is progress. A question about the cost is declined.
    fn step(&self, py: Python<'_>) -> PyResult<Option<String>> {
        match py.detach(|| lock(&self.running).as_mut()?.next_event(POLL)) {
            Some(Event::Notice(notice)) => show(py, &notice).map(|()| None),
            Some(Event::Progress(progress)) => {
                let line = progress.to_string();
                let shown = json!({"done": progress.done, "total": progress.total, "line": line});
                Ok(Some(shown.to_string()))
            }
            _ => Ok(None),
        }
    }

    fn has_ended(&self, py: Python<'_>) -> bool {
        py.detach(|| {
            lock(&self.running)
                .as_ref()
                .is_none_or(labelmill::Running::has_ended)
        })
    }

    fn cancel(&self) {
        self.canceller.cancel();
    }

    /// The result, and why the run stopped early if it did.
    fn wait(&self, py: Python<'_>) -> PyResult<(Run, Option<String>)> {
        let running = py.detach(|| lock(&self.running).take()).ok_or_else(spent)?;
        let export = self.export.clone();
        let finished = call(py, move || {
            let finished = running.wait()?;
            export.map_or(Ok(()), |export| export.write(&finished))?;
            Ok(finished)
        })?;
        let stopped = match finished.stopped {
            None => None,
            Some(Reason::Limit { message, .. }) => Some(with_keywords(&message)),
            Some(_) => Some("the run was cancelled".to_owned()),
        };
        Ok((Run(finished.run), stopped))
    }
}
