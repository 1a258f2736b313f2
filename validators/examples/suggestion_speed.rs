//! Times a rejected label, from its `validate` line to its `result` line, against 200,000 made-up words.
//!
//! `cargo run --release -p labelmill-validators --example suggestion_speed [WORD_LIST]`

use std::collections::BTreeSet;
use std::error::Error;
use std::time::Instant;

use clap::Parser;
use labelmill_validators::{Builtin, Question};

const WORDS: usize = 200_000;
const LABELS: usize = 1000;

#[derive(Parser)]
struct Cli {
    #[command(flatten)]
    builtin: Builtin,
}

/// Words of 4 to 12 letters, drawn with roughly English frequencies.
fn made_up_words() -> Vec<String> {
    const LETTERS: &[u8] = b"eeeeeeeeeeetttttttaaaaaaaaoooooooiiiiiiiinnnnnnnsssssshhhrrrrrrdddlllllccccuuummmwffggyypppbbvkjxqz";
    let mut state: u64 = 1;
    let mut below = |bound: usize| {
        state = state
            .wrapping_mul(6_364_136_223_846_793_005)
            .wrapping_add(1_442_695_040_888_963_407);
        (state >> 33) as usize % bound
    };
    let mut words = BTreeSet::new();
    while words.len() < WORDS {
        words.insert(
            (0..4 + below(9))
                .map(|_| char::from(LETTERS[below(LETTERS.len())]))
                .collect(),
        );
    }
    words.into_iter().collect()
}

fn main() -> Result<(), Box<dyn Error>> {
    let words = match std::env::args_os().nth(1) {
        Some(path) => std::fs::read_to_string(path)?
            .lines()
            .map(str::to_owned)
            .collect(),
        None => made_up_words(),
    };
    let mut lines = Vec::new();
    for word in words.iter().step_by((words.len() / LABELS).max(1)) {
        let mut letters: Vec<char> = word.chars().collect();
        letters.insert(letters.len() / 2, 'q');
        let label = String::from_iter(letters);
        let mut question = Question::default();
        (question.id, question.attempt, question.label) = ("1", 1, &label);
        lines.push(serde_json::to_string(&question)?);
    }
    for (name, header) in [
        ("lemma", ""),
        ("old-english", "lemma;pos\n"),
        ("modern-english", ""),
    ] {
        let lexicon = [header, &words.join("\n")].concat();
        let start = Instant::now();
        let checker = Cli::parse_from(["validator", name, "--lexicon", "-"])
            .builtin
            .load(&lexicon)?;
        let loading = start.elapsed();
        let mut times = Vec::new();
        for line in &lines {
            let start = Instant::now();
            checker.serve(line.as_bytes(), std::io::sink())?;
            times.push(start.elapsed());
        }
        times.sort();
        let at = |percent: usize| times[times.len() * percent / 100];
        let count = words.len();
        println!(
            "{name}: {count} words loaded in {loading:.0?}; median {:.2?}, 90th percentile {:.2?}",
            at(50),
            at(90)
        );
    }
    Ok(())
}
