use super::*;

/// With `is_embedded`, the text's vector counts its characters by their code modulo 32.
fn text(words: &str, is_embedded: bool) -> Text {
    let mut counts = [0.0; 32];
    words.chars().for_each(|c| counts[c as usize % 32] += 1.0);
    Text::whole(words, "").with_embedding(is_embedded.then(|| crate::Embedding::new(&counts)))
}

fn fit_as(
    rows: &[(String, String)],
    seed: u64,
    is_embedded: bool,
) -> Result<Classifier, TooLittle> {
    let mut trainer = Trainer::new(seed);
    for (index, (words, label)) in rows.iter().enumerate() {
        trainer.offer(index, label, || text(words, is_embedded));
    }
    trainer.fit()
}

fn fit(rows: &[(String, String)], seed: u64) -> Result<Classifier, TooLittle> {
    fit_as(rows, seed, false)
}

fn held_out_as(rows: &[(String, String)], seed: u64, is_embedded: bool) -> Vec<(String, f64)> {
    let classifier = fit_as(rows, seed, is_embedded).unwrap();
    let texts = rows.iter().map(|(words, _)| text(words, is_embedded));
    let predictions = classifier.predict(&texts.enumerate().collect::<Vec<_>>());
    let named = |p: Prediction| (classifier.labels()[p.label as usize].clone(), p.confidence);
    predictions.into_iter().map(named).collect()
}

fn held_out(rows: &[(String, String)], seed: u64) -> Vec<(String, f64)> {
    held_out_as(rows, seed, false)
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
fn marks<'a>(pairs: impl Iterator<Item = (&'a (String, f64), &'a (String, String))>) -> (f64, f64) {
    let (mut rows, mut right, mut confidence) = (0.0, 0.0, 0.0);
    for (prediction, (_, label)) in pairs {
        rows += 1.0;
        right += f64::from(prediction.0 == *label);
        confidence += prediction.1;
    }
    (right / rows, confidence / rows)
}

#[test]
fn a_row_never_sees_its_own_label() {
    let rows = corpus(600, 0.0);
    for is_embedded in [false, true] {
        let (accuracy, confidence) = marks(held_out_as(&rows, 1, is_embedded).iter().zip(&rows));
        assert!((0.26..0.41).contains(&accuracy), "{accuracy}");
        assert!((accuracy - confidence).abs() < 0.02, "{confidence}");
    }
}

#[test]
fn a_row_never_sees_the_label_of_an_equal_text() {
    let rows = [corpus(300, 0.0), corpus(300, 0.0)].concat();
    let alike = vec![("same".to_owned(), "a".to_owned()); 20];
    for is_embedded in [false, true] {
        let (accuracy, _) = marks(held_out_as(&rows, 1, is_embedded).iter().zip(&rows));
        assert!((0.24..0.43).contains(&accuracy), "{accuracy}");
        assert_eq!(held_out_as(&alike, 1, is_embedded).len(), 20);
    }
}

#[test]
fn several_kernel_blocks_learn_what_there_is_and_no_more() {
    let rows = corpus(ridge::BLOCK_ROWS + 2, 0.5);
    let (accuracy, confidence) = marks(held_out_as(&rows, 1, true).iter().zip(&rows));
    assert!((0.63..0.70).contains(&accuracy), "{accuracy}");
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
            .filter(|(p, _)| (p.1 > 0.7) == sure);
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
    for is_embedded in [false, true] {
        let classifier = fit_as(&rows, 1, is_embedded).unwrap();
        let predict = |words: &str| classifier.predict(&[(100, text(words, is_embedded))])[0];
        assert_eq!(predict("Z\u{30c}A\u{301}BA").label, 1);
        for odd in ["", "???", &"é".repeat(10_000)] {
            let limit = if is_embedded { 1.0 } else { 0.9 };
            assert!((0.0..limit).contains(&predict(odd).confidence), "{odd:.5}");
        }
    }
}

#[test]
fn one_label_is_always_the_answer_but_never_certain() {
    let rows: Vec<_> = (0..12)
        .map(|n| (format!("row {n}"), "only".to_owned()))
        .collect();
    for prediction in held_out(&rows, 1) {
        assert_eq!(prediction.0, "only");
        assert!((0.8..0.99).contains(&prediction.1));
    }
}

#[test]
fn thin_gold_is_refused() {
    let refusal = |rows: &[(String, String)]| fit(rows, 1).err().unwrap().to_string();
    let few = refusal(&corpus(9, 1.0));
    assert!(few.contains("there are 9"), "{few}");
    let unique: Vec<_> = (0..20).map(|n| (n.to_string(), n.to_string())).collect();
    assert!(refusal(&unique).contains("no gold label occurs twice"));
}

#[test]
fn a_large_input_is_sampled_evenly() {
    let mut trainer = Trainer::new(1);
    (0..2 * MAX_TRAINING_ROWS).for_each(|index| trainer.offer(index, "a", Text::default));
    let late = trainer
        .kept
        .iter()
        .filter(|row| row.index >= MAX_TRAINING_ROWS)
        .count();
    assert_eq!(trainer.kept.len(), MAX_TRAINING_ROWS);
    assert!(late.abs_diff(MAX_TRAINING_ROWS / 2) < 500, "{late}");
}
