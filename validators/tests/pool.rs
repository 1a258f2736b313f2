//! The pool against a real child process.
#![cfg(test)]

use std::sync::Arc;
use std::time::Duration;

use labelmill_validators::{Error, Pool, Question, Settings, Verdict};
use tempfile::TempDir;

struct Rig {
    pool: Arc<Pool>,
    folder: TempDir,
}

impl Rig {
    async fn start(processes: usize, seconds: u64) -> Self {
        let folder = TempDir::new().unwrap();
        let mut settings = Settings::default();
        settings.program = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/scripted.py").into();
        settings.args = vec![folder.path().into()];
        settings.timeout = Some(Duration::from_secs(seconds));
        settings.processes = processes;
        Self {
            pool: Arc::new(Pool::start(settings).await.unwrap()),
            folder,
        }
    }

    /// Asks about all the labels at once. An ID is the label's place, modulo `ids`.
    async fn ask(&self, labels: &[&str], ids: usize) -> Vec<Result<Verdict, Error>> {
        let ask = |(place, label): (usize, &&str)| {
            let (pool, id, label) = (
                Arc::clone(&self.pool),
                (place % ids).to_string(),
                label.to_string(),
            );
            tokio::spawn(async move {
                let mut question = Question::default();
                (question.id, question.label) = (&id, &label);
                pool.validate(&question).await
            })
        };
        let mut answers = Vec::new();
        for task in labels.iter().enumerate().map(ask).collect::<Vec<_>>() {
            answers.push(task.await.unwrap());
        }
        answers
    }

    /// The child repeats each label as its reason.
    async fn all_accepted(&self, labels: &[&str], ids: usize) {
        let answers = self.ask(labels, ids).await;
        assert!(
            answers
                .into_iter()
                .map(|answer| answer.unwrap().reason)
                .eq(labels.iter().copied())
        );
    }

    fn starts(&self) -> usize {
        let files = self
            .folder
            .path()
            .read_dir()
            .unwrap()
            .map(|file| file.unwrap().file_name());
        files
            .filter(|name| name.to_string_lossy().starts_with("seen-"))
            .count()
    }
}

#[tokio::test]
async fn answers_find_their_questions_in_any_order() {
    let rig = Rig::start(1, 60).await;
    rig.all_accepted(&["hold", "hold", "žluťoučký"], 3).await;
    rig.all_accepted(&["first sample", "second sample"], 1)
        .await;
    // Each is larger than a pipe, in both directions.
    rig.all_accepted(&[&*"x".repeat(200_000); 5], 5).await;
    assert_eq!(rig.starts(), 1);
    rig.pool.close().await;
    assert!(matches!(rig.ask(&["late"], 1).await[0], Err(Error::Closed)));
}

#[tokio::test]
async fn time_behind_other_requests_does_not_count() {
    let rig = Rig::start(1, 3).await;
    rig.all_accepted(&["slow"; 18], 18).await;
    assert_eq!(rig.starts(), 1);
}

#[tokio::test]
async fn a_failed_process_is_restarted_and_asked_again() {
    let rig = Rig::start(1, 60).await;
    let labels = [
        "a",
        "crash-once",
        "b",
        "junk-once",
        "flood-once",
        "stranger-once",
        "shrug-once",
        "c",
    ];
    rig.all_accepted(&labels, 8).await;
    assert_eq!(rig.starts(), 6);
}

#[tokio::test]
async fn a_lasting_failure_names_its_request_and_shows_the_end_of_stderr() {
    let rig = Rig::start(2, 60).await;
    let abort = rig
        .ask(&["abort"], 1)
        .await
        .remove(0)
        .unwrap_err()
        .to_string();
    assert!(
        abort.contains("told_to") && abort.ends_with("trace 19999"),
        "{abort}"
    );
    let mut answers = rig.ask(&["fine", "fine", "crash", "fine"], 4).await;
    let error = answers.remove(2).unwrap_err().to_string();
    assert!(
        error.contains("request 2:0") && error.contains(": 3)"),
        "{error}"
    );
    assert!(
        error.ends_with("trace 19999") && error.matches("trace").count() == 50,
        "{error}"
    );
}

#[tokio::test]
async fn a_program_that_cannot_start_says_why() {
    for (program, cause) in [
        ("no-such-validator", "no such program"),
        ("missing.py", "no such file"),
    ] {
        let mut settings = Settings::default();
        settings.program = program.into();
        let error = Pool::start(settings).await.unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
}
