//! Running the real binary in a scratch folder, and reading what it leaves there.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use labelmill_endpoint::{Endpoint, wait_until};
use serde_json::Value;

/// The binary under test.
pub const BINARY: &str = env!("CARGO_BIN_EXE_labelmill");

/// Far above what any test needs, even on a busy machine: it only turns a hang into a failure.
const TIME_LIMIT: Duration = Duration::from_secs(120);

/// All that the binary inherits, so that it never sees a real key or proxy.
const INHERITED: [&str; 6] = [
    "PATH",
    "PATHEXT",
    "SYSTEMROOT",
    "COMSPEC",
    "LD_LIBRARY_PATH",
    "LLVM_PROFILE_FILE",
];

/// A row of a table, by column name.
pub type Row = BTreeMap<String, String>;

/// A file or folder of the reference data beside the project. A test that calls this is marked
/// `#[ignore = "reads ../shared"]`, so that it is reported as skipped unless it is asked for.
pub fn shared(path: &str) -> PathBuf {
    let found = Path::new(env!("CARGO_MANIFEST_DIR"))
        .with_file_name("shared")
        .join(path);
    assert!(found.exists(), "{} is missing", found.display());
    found
}

/// A file or folder in `tests/fixtures`.
pub fn fixture(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/fixtures")
        .join(path)
}

/// A span task of `rows` rows: IDs from 1, nodes `word1`…, truth `NOUN` for odd IDs and `VERB` for even.
pub fn span_table(rows: usize) -> String {
    let row = |id: usize| format!("{id};the;word{id};is here;{}\n", ["VERB", "NOUN"][id % 2]);
    "ID;leftContext;node;rightContext;truth\n".to_owned() + &(1..=rows).map(row).collect::<String>()
}

/// A working folder and a home folder for one test, removed when dropped.
/// Paths given to its methods are relative to the working folder, or absolute.
pub struct Scratch {
    folder: PathBuf,
    home: tempfile::TempDir,
    variables: Vec<(OsString, OsString)>,
}

impl Scratch {
    pub fn new() -> Self {
        let home = tempfile::Builder::new()
            .prefix("labelmill-test-")
            .tempdir()
            .unwrap();
        let folder = home.path().join("work");
        fs::create_dir(&folder).unwrap();
        Self {
            folder,
            home,
            variables: Vec::new(),
        }
    }

    /// A scratch folder that starts as a copy of `tests/fixtures/dhaibench/<name>`.
    pub fn from_dhaibench(name: &str) -> Self {
        let scratch = Self::new();
        scratch.copy(&fixture("dhaibench").join(name), "");
        scratch
    }

    /// Sets a variable for every later run.
    pub fn env(&mut self, name: &str, value: impl AsRef<OsStr>) -> &mut Self {
        self.variables.push((name.into(), value.as_ref().into()));
        self
    }

    pub fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        self.folder.join(path)
    }

    pub fn exists(&self, path: impl AsRef<Path>) -> bool {
        self.path(path).exists()
    }

    /// Writes a file, making its folder.
    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    /// Copies a file or a whole folder; the copy is writable.
    pub fn copy(&self, from: &Path, to: impl AsRef<Path>) {
        if from.is_file() {
            self.write(to, fs::read(from).unwrap());
            return;
        }
        for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
            self.copy(&entry.path(), to.as_ref().join(entry.file_name()));
        }
    }

    #[track_caller]
    pub fn bytes(&self, path: impl AsRef<Path>) -> Vec<u8> {
        match fs::read(self.path(&path)) {
            Ok(bytes) => bytes,
            Err(error) => panic!(
                "{}: {error}; there are {:?}",
                path.as_ref().display(),
                self.files()
            ),
        }
    }

    #[track_caller]
    pub fn read(&self, path: impl AsRef<Path>) -> String {
        String::from_utf8(self.bytes(path)).unwrap()
    }

    #[track_caller]
    pub fn json(&self, path: impl AsRef<Path>) -> Value {
        serde_json::from_slice(&self.bytes(path)).unwrap()
    }

    /// The records of a file with one JSON value on each line, such as a log.
    #[track_caller]
    pub fn records(&self, path: impl AsRef<Path>) -> Vec<Value> {
        let parse =
            |line| serde_json::from_str(line).unwrap_or_else(|error| panic!("{error} in {line:?}"));
        self.read(path).lines().map(parse).collect()
    }

    /// The rows of a CSV, whose separator is the first `;`, `,` or tab in it.
    #[track_caller]
    pub fn rows(&self, path: impl AsRef<Path>) -> Vec<Row> {
        let bytes = self.bytes(path);
        let delimiter = bytes
            .iter()
            .copied()
            .find(|byte| b";,\t".contains(byte))
            .unwrap_or(b';');
        let mut reader = csv::ReaderBuilder::new()
            .delimiter(delimiter)
            .from_reader(bytes.as_slice());
        reader.deserialize().map(Result::unwrap).collect()
    }

    /// One column of a CSV.
    #[track_caller]
    pub fn column(&self, path: impl AsRef<Path>, name: &str) -> Vec<String> {
        let cell = |row: Row| {
            row.get(name)
                .unwrap_or_else(|| panic!("no {name} in {row:?}"))
                .clone()
        };
        self.rows(path).into_iter().map(cell).collect()
    }

    /// Every file in the working folder, sorted, as relative paths with `/`.
    pub fn files(&self) -> Vec<String> {
        let (mut files, mut folders) = (Vec::new(), vec![self.folder.clone()]);
        while let Some(folder) = folders.pop() {
            for path in fs::read_dir(folder)
                .unwrap()
                .map(|entry| entry.unwrap().path())
            {
                if path.is_dir() {
                    folders.push(path);
                } else {
                    files.push(
                        path.strip_prefix(&self.folder)
                            .unwrap()
                            .to_string_lossy()
                            .replace('\\', "/"),
                    );
                }
            }
        }
        files.sort();
        files
    }

    /// The one file whose relative path starts and ends so.
    #[track_caller]
    pub fn find(&self, start: &str, end: &str) -> String {
        self.only(&format!("{start}*{end}"), |file| {
            file.starts_with(start) && file.ends_with(end)
        })
    }

    /// The path of the one output in `data/output`.
    #[track_caller]
    pub fn output(&self) -> String {
        self.find("data/output/", ".csv")
    }

    /// The path of the one prompt log, wherever it is.
    #[track_caller]
    pub fn log_path(&self) -> String {
        self.only("prompt log", |file| {
            file.ends_with(".log") && !file.contains("sessions/")
        })
    }

    /// The records of the one prompt log.
    #[track_caller]
    pub fn log(&self) -> Vec<Value> {
        self.records(self.log_path())
    }

    /// The content of the one metrics file, wherever it is.
    #[track_caller]
    pub fn metrics(&self) -> Value {
        self.json(self.find("", "__metrics.json"))
    }

    #[track_caller]
    fn only(&self, what: &str, wanted: impl Fn(&str) -> bool) -> String {
        let files = self.files();
        let found: Vec<_> = files.iter().filter(|file| wanted(file)).collect();
        assert!(found.len() == 1, "expected one {what} among {files:?}");
        found[0].clone()
    }

    /// Any program, set to run in the working folder with the bare environment.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.folder).env_clear();
        command.envs(
            INHERITED
                .iter()
                .filter_map(|name| Some((name, std::env::var_os(name)?))),
        );
        let homes = [
            "HOME",
            "USERPROFILE",
            "APPDATA",
            "LOCALAPPDATA",
            "TMPDIR",
            "TEMP",
            "TMP",
        ];
        command
            .envs(homes.map(|name| (name, self.home.path())))
            // `doctor` must not reach this machine's own Docker daemon.
            .env(
                "DOCKER_HOST",
                format!("unix://{}/docker.sock", self.home.path().display()),
            )
            .envs(self.variables.iter().cloned());
        command
    }

    /// Starts the binary, with nothing on standard input.
    pub fn spawn(&self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Running {
        Running::start(self.command(BINARY).args(args), Vec::new())
    }

    /// Runs the binary to its end.
    #[track_caller]
    pub fn run(&self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Output {
        self.spawn(args).wait()
    }

    /// Runs the binary to its end with `input` on standard input.
    #[track_caller]
    pub fn pipe(
        &self,
        input: impl Into<Vec<u8>>,
        args: impl IntoIterator<Item = impl AsRef<OsStr>>,
    ) -> Output {
        Running::start(self.command(BINARY).args(args), input.into()).wait()
    }

    /// Runs the binary to its end on a terminal, where `typed` is typed. All its output counts as standard output.
    #[cfg(unix)]
    #[track_caller]
    pub fn on_terminal(&self, typed: &str, args: Vec<String>) -> Output {
        const PTY: &str =
            "import os, pty, sys; sys.exit(os.waitstatus_to_exitcode(pty.spawn(sys.argv[1:])))";
        let mut python = self.command("python3");
        Running::start(python.args(["-c", PTY, BINARY]).args(args), typed.into()).wait()
    }

    /// Starts a run against `endpoint`: `args`, then `--base_url`, and unless `args` say otherwise
    /// `--provider mock`, `--model m` and `--no_auth`. Naming a provider leaves the key to the test.
    pub fn spawn_against(
        &self,
        endpoint: &Endpoint,
        args: impl IntoIterator<Item = impl AsRef<OsStr>>,
    ) -> Running {
        let mut args: Vec<OsString> = args.into_iter().map(|arg| arg.as_ref().into()).collect();
        for default in [&["--provider", "mock", "--no_auth"][..], &["--model", "m"]] {
            if !args.iter().any(|arg| arg == default[0]) {
                args.extend(default.iter().map(Into::into));
            }
        }
        args.extend(["--base_url".into(), endpoint.url().into()]);
        self.spawn(args)
    }

    /// Like [`Self::spawn_against`], to its end.
    #[track_caller]
    pub fn run_against(
        &self,
        endpoint: &Endpoint,
        args: impl IntoIterator<Item = impl AsRef<OsStr>>,
    ) -> Output {
        self.spawn_against(endpoint, args).wait()
    }
}

/// A process that is under way. Dropping it kills it.
pub struct Running {
    child: Child,
    line: String,
    stdout: Drain,
    stderr: Drain,
}

impl Running {
    pub fn start(command: &mut Command, input: Vec<u8>) -> Self {
        let line = format!("{:?}", command.get_args().collect::<Vec<_>>());
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let mut stdin = child.stdin.take().unwrap();
        thread::spawn(move || stdin.write_all(&input));
        let (stdout, stderr) = (
            Drain::new(child.stdout.take().unwrap()),
            Drain::new(child.stderr.take().unwrap()),
        );
        Self {
            child,
            line,
            stdout,
            stderr,
        }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    /// What it has said so far.
    pub fn stderr(&self) -> String {
        self.stderr.text()
    }

    /// Blocks until standard error holds `text`.
    #[track_caller]
    pub fn wait_for_stderr(&self, text: &str) {
        wait_until(&format!("{text:?} on standard error"), || {
            let ended = self.stderr.reader.is_finished();
            let said = self.stderr.text();
            assert!(
                said.contains(text) || !ended,
                "{text:?} never came:\n{said}"
            );
            said.contains(text)
        });
    }

    /// Sends a signal: `Signal::INT` is Ctrl-C.
    #[cfg(unix)]
    pub fn signal(&self, signal: rustix::process::Signal) {
        rustix::process::kill_process(rustix::process::Pid::from_child(&self.child), signal)
            .unwrap();
    }

    /// Ends it as `kill -9` does.
    #[track_caller]
    pub fn kill(mut self) -> Output {
        self.child.kill().unwrap();
        self.wait()
    }

    #[track_caller]
    pub fn wait(mut self) -> Output {
        let start = Instant::now();
        while !(self.has_ended()
            && self.stdout.reader.is_finished()
            && self.stderr.reader.is_finished())
        {
            assert!(
                start.elapsed() < TIME_LIMIT,
                "{} did not end:\n{}",
                self.line,
                self.stderr.text()
            );
            thread::sleep(Duration::from_millis(2));
        }
        let code = self.child.wait().unwrap().code();
        Output {
            code,
            stdout: self.stdout.text(),
            stderr: self.stderr.text(),
            line: self.line.clone(),
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

/// What a pipe has brought so far.
struct Drain {
    bytes: Arc<Mutex<Vec<u8>>>,
    reader: JoinHandle<()>,
}

impl Drain {
    fn new(mut pipe: impl Read + Send + 'static) -> Self {
        let bytes = Arc::new(Mutex::new(Vec::new()));
        let filled = Arc::clone(&bytes);
        let reader = thread::spawn(move || {
            let mut chunk = [0; 8192];
            while let Ok(length @ 1..) = pipe.read(&mut chunk) {
                filled.lock().unwrap().extend_from_slice(&chunk[..length]);
            }
        });
        Self { bytes, reader }
    }

    fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes.lock().unwrap()).into_owned()
    }
}

/// How a process ended. Its assertions chain, and print all of it when they fail.
pub struct Output {
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    line: String,
}

impl Output {
    #[track_caller]
    pub fn success(self) -> Self {
        self.exits(0)
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert!(self.code == Some(code), "expected exit code {code}\n{self}");
        self
    }

    #[track_caller]
    pub fn stdout_has(self, text: &str) -> Self {
        assert!(
            self.stdout.contains(text),
            "expected {text:?} on standard output\n{self}"
        );
        self
    }

    #[track_caller]
    pub fn stderr_has(self, text: &str) -> Self {
        assert!(
            self.stderr.contains(text),
            "expected {text:?} on standard error\n{self}"
        );
        self
    }

    /// Asserts that neither stream holds `text`.
    #[track_caller]
    pub fn lacks(self, text: &str) -> Self {
        assert!(
            !self.stdout.contains(text) && !self.stderr.contains(text),
            "did not expect {text:?}\n{self}"
        );
        self
    }

    /// Standard output as JSON.
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}\n{self}"))
    }
}

impl std::fmt::Display for Output {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self {
            code,
            stdout,
            stderr,
            line,
        } = self;
        write!(
            f,
            "arguments: {line}\nexit code: {code:?}\n--- stdout\n{stdout}--- stderr\n{stderr}"
        )
    }
}

/// Arguments from one line, split at spaces.
pub fn words(line: &str) -> Vec<String> {
    line.split_whitespace().map(str::to_owned).collect()
}

/// A scratch folder with a [`span_table`] of this many rows in `in.csv`.
pub fn with_rows(rows: usize) -> Scratch {
    let scratch = Scratch::new();
    scratch.write("in.csv", span_table(rows));
    scratch
}

/// The arguments that label `in.csv` into `out.csv`, with no pauses and no chart, and then `more`.
pub fn quickly(more: &str) -> Vec<String> {
    words(&format!(
        "--input in.csv --output out.csv --retry_delay 0 --no-confusion_heatmap {more}"
    ))
}

/// The arguments that resume `out.csv`, and then `more`.
pub fn resume(more: &str) -> Vec<String> {
    words(&format!("--resume --output out.csv {more}"))
}

/// The number of the [`span_table`] row that a call asks about.
pub fn row_number(call: &labelmill_endpoint::Call) -> usize {
    call.text().trim_start_matches("word").parse().unwrap_or(0)
}
