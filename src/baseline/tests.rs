use super::*;

fn text(index: usize, text: &str) -> Item {
    Item {
        index,
        node: text.to_owned(),
        ..Item::default()
    }
}

fn fit(rows: &[(String, String)], seed: u64) -> Result<Baseline> {
    let mut trainer = Trainer::new(TaskKind::Text, seed);
    rows.iter()
        .enumerate()
        .for_each(|(index, (node, label))| trainer.offer(&text(index, node), label));
    trainer.fit()
}

fn held_out(rows: &[(String, String)], seed: u64) -> Vec<LabelAnswer> {
    let baseline = fit(rows, seed).unwrap();
    rows.iter()
        .enumerate()
        .map(|(index, (node, _))| baseline.predict(&text(index, node)))
        .collect()
}

/// Rows of three labels, of which a share `telling` holds a word that gives the label away.
fn corpus(rows: usize, telling: f64) -> Vec<(String, String)> {
    let mut random = ChaCha8Rng::seed_from_u64(7);
    let row = |_| {
        let label = random.random_range(0..3);
        let clue = if random.random_bool(telling) {
            ["kůň", "žába", "猫"][label]
        } else {
            ""
        };
        (
            format!(
                "{} {clue} {}",
                random.random::<u16>(),
                random.random::<u16>()
            ),
            label.to_string(),
        )
    };
    (0..rows).map(row).collect()
}

/// Accuracy and mean confidence.
fn marks<'a>(pairs: impl Iterator<Item = (&'a LabelAnswer, &'a (String, String))>) -> (f64, f64) {
    let (mut rows, mut right, mut confidence) = (0.0, 0.0, 0.0);
    for (prediction, (_, label)) in pairs {
        rows += 1.0;
        right += f64::from(prediction.label == *label);
        confidence += prediction.confidence.unwrap();
    }
    (right / rows, confidence / rows)
}

#[test]
fn a_row_never_sees_its_own_label() {
    let rows = corpus(600, 0.0);
    let (accuracy, confidence) = marks(held_out(&rows, 1).iter().zip(&rows));
    assert!((0.26..0.41).contains(&accuracy), "{accuracy}");
    assert!((accuracy - confidence).abs() < 0.02, "{confidence}");
}

#[test]
fn confidence_is_the_chance_of_being_right() {
    let rows = corpus(900, 0.5);
    let predictions = held_out(&rows, 1);
    for (sure, expected) in [(true, 0.9..1.01), (false, 0.25..0.5)] {
        let part = predictions
            .iter()
            .zip(&rows)
            .filter(|(p, _)| (p.confidence > Some(0.7)) == sure);
        let (accuracy, confidence) = marks(part);
        assert!(
            expected.contains(&accuracy) && (accuracy - confidence).abs() < 0.06,
            "{accuracy} {confidence}"
        );
    }
}

#[test]
fn the_seed_decides_everything() {
    let rows = corpus(60, 0.5);
    assert_eq!(held_out(&rows, 1), held_out(&rows, 1));
    assert_ne!(held_out(&rows, 1), held_out(&rows, 2));
}

#[test]
fn new_rows_are_labelled_whatever_they_hold() {
    let mut rows = corpus(60, 1.0);
    rows.push((String::new(), "rare".to_owned()));
    let baseline = fit(&rows, 1).unwrap();
    assert_eq!(
        baseline.predict(&text(100, "Z\u{30c}A\u{301}BA")).label,
        "1"
    );
    for odd in ["", "???", &"é".repeat(10_000)] {
        assert!((0.0..0.9).contains(&baseline.predict(&text(100, odd)).confidence.unwrap()));
    }
}

#[test]
fn one_label_is_always_the_answer_but_never_certain() {
    let rows: Vec<_> = (0..12)
        .map(|n| (format!("row {n}"), "only".to_owned()))
        .collect();
    for prediction in held_out(&rows, 1) {
        assert_eq!(prediction.label, "only");
        assert!((0.8..0.99).contains(&prediction.confidence.unwrap()));
    }
}

#[test]
fn thin_gold_is_refused_with_advice() {
    let refusal = |rows: &[(String, String)]| fit(rows, 1).err().unwrap().to_string();
    let few = refusal(&corpus(9, 1.0));
    assert!(
        few.contains("there are 9") && few.contains("--model"),
        "{few}"
    );
    let unique: Vec<_> = (0..20).map(|n| (n.to_string(), n.to_string())).collect();
    assert!(refusal(&unique).contains("no gold label occurs twice"));
}

#[test]
fn a_large_input_is_sampled_evenly() {
    let mut trainer = Trainer::new(TaskKind::Text, 1);
    (0..2 * MOST_ROWS).for_each(|index| trainer.offer(&text(index, ""), "a"));
    let late = trainer
        .kept
        .iter()
        .filter(|lesson| lesson.index >= MOST_ROWS)
        .count();
    assert_eq!(trainer.kept.len(), MOST_ROWS);
    assert!(late.abs_diff(MOST_ROWS / 2) < 500, "{late}");
}
