//! What a new installation offers: `init`, completions, the manual page and the reference.

use std::fs;

use crate::support::{Scratch, words};

#[test]
fn init_writes_what_runs_and_overwrites_nothing() {
    let scratch = Scratch::new();
    scratch.write("new/data/input/word_class.csv", "mine");
    scratch
        .run(["init", "new"])
        .success()
        .stdout_has("kept  new/data/input/word_class.csv")
        .stdout_has("cd new");
    assert_eq!(scratch.read("new/data/input/word_class.csv"), "mine");

    scratch
        .run(["init"])
        .success()
        .stdout_has("wrote .env.example");
    scratch.run(["init"]).success().lacks("wrote");
    scratch.write(".env", scratch.read(".env.example"));
    scratch
        .run(words("--input data/input/support_tickets.csv --no_metrics"))
        .success()
        .lacks(".env");
    assert_eq!(scratch.rows(scratch.output()).len(), 210);
    scratch
        .run(words("validate data/experiments/tickets_matrix.yaml"))
        .success();
    scratch
        .run(["init", ".env"])
        .exits(1)
        .stderr_has("cannot make the folder");
}

#[test]
fn completions_and_the_manual_know_every_command_and_flag() {
    let scratch = Scratch::new();
    for kind in ["bash", "elvish", "fish", "powershell", "zsh", "man"] {
        let text = scratch
            .run(["completions", kind])
            .success()
            .stdout
            .replace("\\-", "-")
            .to_lowercase();
        for word in [
            "merge",
            "few_shot_examples",
            "no-confusion_heatmap",
            "show_predictions",
        ] {
            assert!(text.contains(word), "{kind} lacks {word}");
        }
    }
    scratch
        .run(["completions", "man"])
        .stdout_has("Ask the model to think step by step");
    #[cfg(unix)]
    {
        scratch.write(
            "labelmill.bash",
            scratch.run(["completions", "bash"]).stdout,
        );
        let press_tab = ". ./labelmill.bash; COMP_WORDS=(labelmill --few_shot_e); COMP_CWORD=1; \
                         _labelmill labelmill --few_shot_e labelmill; echo ${COMPREPLY[@]}";
        let offered = scratch
            .command("bash")
            .args(["-c", press_tab])
            .output()
            .unwrap()
            .stdout;
        assert_eq!(String::from_utf8_lossy(&offered), "--few_shot_examples\n");
    }
}

#[test]
fn the_reference_is_up_to_date() {
    let page = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/cli.md");
    let fresh = Scratch::new()
        .run(["completions", "markdown"])
        .success()
        .stdout;
    if std::env::var_os("LABELMILL_UPDATE_DOCS").is_some() {
        fs::write(page, &fresh).unwrap();
    }
    let is_fresh = fs::read_to_string(page).is_ok_and(|stored| stored == fresh);
    assert!(
        is_fresh,
        "docs/cli.md is stale; run this test with LABELMILL_UPDATE_DOCS=1 to rewrite it"
    );
}
