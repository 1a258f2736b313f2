//! Calls the library without the GIL, and gives its errors and notices their Python form.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use labelmill::job::ValueKind;
use labelmill::{Error, ErrorKind, Job, Level, Mention, Notice};
use pyo3::prelude::*;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// How long Ctrl-C can go unnoticed.
pub const POLL: Duration = Duration::from_millis(50);
/// As much as a main thread has on Linux.
const STACK_BYTES: usize = 8 << 20;

fn keyword(option: Mention) -> String {
    let is_switch = Job::option(option.name).is_some_and(|option| option.kind == ValueKind::Switch);
    match option.name {
        "labels" => "gold".to_owned(),
        "label_set" => "labels".to_owned(),
        "input" => "data".to_owned(),
        name if option.is_off => format!("{name}=False"),
        name if is_switch || name == "allow_partial" => format!("{name}=True"),
        name => name.to_owned(),
    }
}

/// A message with keywords in place of flags.
pub fn with_keywords(text: &str) -> String {
    labelmill::respell(text, keyword)
}

/// The exception for an error.
pub fn raise(error: Error) -> PyErr {
    let arguments = (to_json(&error.kind()), with_keywords(&error.to_string()));
    Python::attach(|py| {
        let made = py
            .import("labelmill._errors")
            .and_then(|errors| errors.call_method1("of_kind", arguments));
        made.map_or_else(|failure| failure, PyErr::from_value)
    })
}

/// Hands a notice to `logging` or `warnings`.
pub fn show(py: Python<'_>, notice: &Notice) -> PyResult<()> {
    let arguments = (notice.level_name(), with_keywords(&notice.message));
    py.import("labelmill._errors")?
        .call_method1("show_notice", arguments)
        .map(drop)
}

/// Does `work` on another thread, so that Ctrl-C gets through. The work is then left to end by itself.
pub fn call<T: Send + 'static>(
    py: Python<'_>,
    work: impl FnOnce() -> labelmill::Result<T> + Send + 'static,
) -> PyResult<T> {
    enum Message<T> {
        Notice(Notice),
        End(labelmill::Result<T>),
    }
    let (sender, mut receiver) = mpsc::channel();
    std::thread::Builder::new()
        .stack_size(STACK_BYTES)
        .spawn(move || {
            let notices = sender.clone();
            let pass_on = move |notice| drop(notices.send(Message::Notice(notice)));
            drop(sender.send(Message::End(labelmill::with_notices(
                Level::INFO,
                pass_on,
                work,
            ))));
        })?;
    loop {
        let waiting = &mut receiver;
        match py.detach(move || waiting.recv_timeout(POLL)) {
            Ok(Message::Notice(notice)) => show(py, &notice)?,
            Ok(Message::End(result)) => return result.map_err(raise),
            Err(RecvTimeoutError::Timeout) => py.check_signals()?,
            Err(RecvTimeoutError::Disconnected) => {
                return Err(raise(
                    ErrorKind::Other
                        .error("labelmill has met a fault of its own; please report it"),
                ));
            }
        }
    }
}

/// The library's types have only string keys, so this cannot fail.
pub fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).unwrap_or_default()
}

/// Reads keywords. A wrong value is the caller's mistake.
pub fn from_json<T: DeserializeOwned>(text: &str) -> PyResult<T> {
    let read = serde_json::from_str::<serde_json::Value>(text).and_then(T::deserialize);
    read.map_err(|error| {
        raise(ErrorKind::Usage.error(format!("a keyword has a wrong value: {error}")))
    })
}
