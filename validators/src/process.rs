//! One running validator: its pipes, its handshake and its end.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::process::Stdio;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use labelmill_process::Child;
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{ChildStderr, ChildStdin, ChildStdout, Command};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep_until, timeout};

use crate::protocol;

const MAX_LINE_BYTES: usize = 16 << 20;
const TAIL_LINES: usize = 50;
const TAIL_BYTES: usize = 16 << 10;
/// How long a child has to end after its input is closed, and again after it is asked to.
const GRACE: Duration = Duration::from_secs(1);

/// What to run, and how. Start from the default, and set fields.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Settings {
    /// The program. One whose name ends in `.py` is run by Python.
    pub program: OsString,
    /// Its arguments.
    pub args: Vec<OsString>,
    /// How many copies run at once; at least one does.
    pub processes: usize,
    /// The time allowed for the handshake, and for each answer once those before it are in.
    pub timeout: Option<Duration>,
    /// Whether every line sent and received is logged.
    pub debug: bool,
    /// The `run` object of the `init` message.
    pub run: Value,
    /// Environment variables that the program must not inherit.
    pub hide_env: Vec<OsString>,
}

/// What went wrong with a process, which is gone by now.
pub(crate) struct Failure {
    pub cause: String,
    pub stderr: String,
}

pub(crate) struct Process {
    child: Child,

    stdin: Option<ChildStdin>,
    stdout: BufReader<ChildStdout>,
    /// Bytes not yet written. Writing never holds up reading, so full pipes cannot deadlock.
    outbox: VecDeque<u8>,
    /// The start of a line not yet read to its end.
    inbox: Vec<u8>,
    tail: Arc<Mutex<VecDeque<u8>>>,
    /// Fills `tail`. It is waited for only once, or a validator that aborts every request would take long to stop.
    drain: Option<JoinHandle<()>>,
    timeout: Option<Duration>,
    debug: bool,
}

impl Process {
    /// Starts the program and waits for its `init_ok`.
    pub async fn start(settings: &Settings) -> Result<Self, Failure> {
        let spawned = Self::spawn(settings);
        let mut process = spawned.map_err(|error| Failure {
            cause: explain(&error),
            stderr: String::new(),
        })?;
        process.send(&protocol::init(&settings.run).to_string());
        match process
            .receive(Some(Instant::now()))
            .await
            .and_then(|line| protocol::parse(&line, "init_ok"))
        {
            Ok(_) => Ok(process),
            Err(cause) => Err(process.fail(cause).await),
        }
    }

    fn spawn(settings: &Settings) -> io::Result<Self> {
        let mut child = launch(settings)?;
        let (Some(stdout), Some(stderr)) = (child.stdout.take(), child.stderr.take()) else {
            return Err(ErrorKind::BrokenPipe.into());
        };
        let tail = Arc::default();
        Ok(Self {
            stdin: child.stdin.take(),
            stdout: BufReader::new(stdout),
            outbox: VecDeque::new(),
            inbox: Vec::new(),
            drain: Some(tokio::spawn(keep_tail(
                stderr,
                Arc::clone(&tail),
                settings.debug,
            ))),
            timeout: settings.timeout,
            debug: settings.debug,
            child,
            tail,
        })
    }

    /// Queues a line, which is written during [`Self::receive`].
    pub fn send(&mut self, line: &str) {
        if self.debug {
            tracing::info!("validator <- {line}");
        }
        self.outbox.extend(line.as_bytes());
        self.outbox.push_back(b'\n');
    }

    /// The next line that is not blank, or why none will come. The timeout runs from `since`. Cancel-safe.
    pub async fn receive(&mut self, since: Option<Instant>) -> Result<String, String> {
        let allowed = self.timeout.unwrap_or(Duration::MAX);
        let deadline = since.and_then(|since| since.checked_add(allowed));
        loop {
            let room = (MAX_LINE_BYTES + 1).saturating_sub(self.inbox.len());
            let mut stdout = (&mut self.stdout).take(room as u64);
            let unsent = self.outbox.as_slices().0;
            let stdin = self.stdin.as_mut().filter(|_| !unsent.is_empty());
            // An answer that is already there counts, even if this process was too busy to see it in time.
            tokio::select! {
                biased;
                read = stdout.read_until(b'\n', &mut self.inbox) => {
                    read.map_err(|error| format!("its output cannot be read: {error}"))?;
                    if let Some(line) = self.take_line()? {
                        return Ok(line);
                    }
                    if deadline.is_some_and(|deadline| deadline.elapsed() > GRACE) {
                        return Err(too_slow(allowed));
                    }
                }
                Some(written) = async { Some(stdin?.write(unsent).await) } => match written {
                    Ok(count @ 1..) => drop(self.outbox.drain(..count)),
                    // Its last answers, and then the end of its output, are still to be read.
                    _ => self.stdin = None,
                },
                () = sleep_until(deadline.unwrap_or_else(Instant::now)), if deadline.is_some() => {
                    return Err(too_slow(allowed));
                }
            }
        }
    }

    fn take_line(&mut self) -> Result<Option<String>, String> {
        let line = std::mem::take(&mut self.inbox);
        if line.is_empty() {
            return Err("it stopped without answering".to_owned());
        }
        if line.len() > MAX_LINE_BYTES && !line.ends_with(b"\n") {
            return Err("it printed a line longer than the limit of 16 MiB".to_owned());
        }
        let line = str::from_utf8(&line).map_err(|_| "it printed a line that is not UTF-8")?;
        let line = line.trim_start_matches('\u{feff}').trim();
        if self.debug {
            tracing::info!("validator -> {line}");
        }
        Ok((!line.is_empty()).then(|| line.to_owned()))
    }

    /// The end of its standard error, after a moment for what is still in the pipe.
    pub async fn stderr(&mut self) -> String {
        if let Some(drain) = self.drain.take() {
            let _ = timeout(GRACE / 10, drain).await;
        }
        let mut tail = self.tail.lock().unwrap_or_else(PoisonError::into_inner);
        let text = String::from_utf8_lossy(tail.make_contiguous());
        let lines: Vec<&str> = text.trim_end().lines().collect();
        lines[lines.len().saturating_sub(TAIL_LINES)..].join("\n")
    }

    /// Kills it, and keeps the evidence.
    pub async fn fail(mut self, mut cause: String) -> Failure {
        match timeout(GRACE / 10, self.child.wait()).await {
            Ok(Ok(status)) => cause += &format!(" ({status})"),
            _ => self.child.kill().await,
        }
        Failure {
            cause,
            stderr: self.stderr().await,
        }
    }

    /// Closes its input, then asks it to end, then kills it.
    pub async fn close(mut self) {
        self.stdin = None;
        if timeout(GRACE, self.child.wait()).await.is_err() {
            self.child.terminate().await;
            if timeout(GRACE, self.child.wait()).await.is_err() {
                self.child.kill().await;
            }
        }
    }
}

pub(crate) fn too_slow(allowed: Duration) -> String {
    format!(
        "it timed out after {} s; if it is only slow, raise --validator_timeout",
        allowed.as_secs_f64()
    )
}

fn explain(error: &io::Error) -> String {
    match error.kind() {
        _ if error.get_ref().is_some() => error.to_string(),
        ErrorKind::NotFound => {
            "there is no such program; --validator_cmd takes a path, and --validator_args its arguments"
                .to_owned()
        }
        ErrorKind::PermissionDenied => format!("{error}; is the file executable?"),
        _ => error.to_string(),
    }
}

fn launch(settings: &Settings) -> io::Result<Child> {
    let spawn = |mut command: Command| {
        for name in &settings.hide_env {
            command.env_remove(name);
        }
        // Python would otherwise hold its answers back, and on Windows use a legacy code page.
        command
            .env("PYTHONUNBUFFERED", "1")
            .env("PYTHONIOENCODING", "utf-8")
            .args(&settings.args);
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        Child::spawn(command)
    };
    let path = Path::new(&settings.program);
    if !path
        .extension()
        .is_some_and(|extension| extension.eq_ignore_ascii_case("py"))
    {
        // A bare name is looked up on PATH, unless it is a file here.
        return spawn(Command::new(if path.is_file() {
            std::path::absolute(path)?
        } else {
            path.to_owned()
        }));
    }
    if !path.is_file() {
        return Err(io::Error::other(
            "there is no such file; check --validator_cmd",
        ));
    }
    for python in pythons() {
        let mut command = Command::new(python);
        command.arg(path);
        match spawn(command) {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            outcome => return outcome,
        }
    }
    Err(io::Error::other(
        "it needs Python, which is not on PATH; install Python 3",
    ))
}

/// On Windows `python` may be a stub that opens the Store, so `py` goes first unless an environment is active.
fn pythons() -> [&'static str; 2] {
    let in_environment = ["VIRTUAL_ENV", "CONDA_PREFIX"]
        .iter()
        .any(|name| std::env::var_os(name).is_some());
    match (cfg!(windows), in_environment) {
        (false, _) => ["python3", "python"],
        (true, true) => ["python", "py"],
        (true, false) => ["py", "python"],
    }
}

async fn keep_tail(mut stderr: ChildStderr, tail: Arc<Mutex<VecDeque<u8>>>, debug: bool) {
    let mut chunk = vec![0; TAIL_BYTES];
    while let Ok(count @ 1..) = stderr.read(&mut chunk).await {
        if debug {
            tracing::info!(
                "validator stderr: {}",
                String::from_utf8_lossy(&chunk[..count]).trim_end()
            );
        }
        let mut tail = tail.lock().unwrap_or_else(PoisonError::into_inner);
        tail.extend(&chunk[..count]);
        let excess = tail.len().saturating_sub(TAIL_BYTES);
        tail.drain(..excess);
    }
}
