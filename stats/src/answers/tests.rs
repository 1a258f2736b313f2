use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use super::*;

fn scored(
    kind: AnswerKind,
    labels: usize,
    matches: impl IntoIterator<Item = (Match, f64)>,
) -> AnswerScores {
    let mut tally = AnswerTally::new(
        kind,
        (0..labels).map(|label| label.to_string()).collect(),
        Unit::Row,
    );
    for (found, weight) in matches {
        tally.add(
            &Observation {
                weight,
                ..Observation::default()
            },
            found,
        );
    }
    tally.finish(None, 1)
}

fn assert_close(scores: &Measured, wanted: &[(Measure, f64)]) {
    for &(measure, value) in wanted {
        let found = scores.values.get(measure).unwrap();
        assert!((found - value).abs() < 1e-9, "{measure:?} is {found}");
    }
}

#[test]
fn sets_are_scored_label_by_label() {
    let rows: [(&[usize], Option<&[usize]>); 4] = [
        (&[0, 1], Some(&[0])),
        (&[], Some(&[])),
        (&[1], Some(&[0, 1])),
        (&[], None),
    ];
    let found = scored(
        AnswerKind::Many,
        3,
        rows.map(|(gold, said)| (Match::of_sets(gold, said), 1.0)),
    );
    assert_close(
        &found.overall,
        &[
            (Measure::MicroF1, 2.0 / 3.0),
            (Measure::MacroF1, 2.0 / 3.0),
            (Measure::ExactMatch, 0.25),
        ],
    );
    assert_close(
        &found.per_label.0[0].1,
        &[
            (Measure::Precision, 0.5),
            (Measure::Recall, 1.0),
            (Measure::CohenKappa, 0.5),
        ],
    );
    assert_eq!(
        (
            found.unanswered,
            found.per_label.0[2].1.values.get(Measure::F1)
        ),
        (1, None)
    );
}

#[test]
fn a_character_under_two_spans_counts_once() {
    let found = Match::of_spans(
        &[(0, 0, 6), (0, 4, 10), (1, 20, 22)],
        Some(&[(0, 5, 15), (1, 20, 22)]),
    );
    assert_close(
        &scored(AnswerKind::Spans, 2, [(found, 1.0)]).overall,
        &[(Measure::ExactF1, 0.4), (Measure::OverlapF1, 14.0 / 24.0)],
    );
}

#[test]
fn texts_match_whatever_their_case_and_spacing() {
    let rows = [
        ("Red  Kettle", "red kettle"),
        ("a red red kettle", "red pot"),
    ];
    let found = scored(
        AnswerKind::Text,
        0,
        rows.map(|(gold, said)| (Match::of_texts(gold, Some(said)), 1.0)),
    );
    assert_close(
        &found.overall,
        &[(Measure::ExactMatch, 0.5), (Measure::TokenF1, 2.0 / 3.0)],
    );
}

#[test]
fn a_weight_counts_as_so_many_rows() {
    let rows = [(1.0, 2.0, 3), (2.0, 2.0, 1), (4.0, 3.0, 2), (4.0, 9.0, 1)];
    let pair = |gold, said| Match::of_points(Some(gold), Some(said));
    for kind in [AnswerKind::Number, AnswerKind::Scale] {
        let repeated = rows
            .iter()
            .flat_map(|&(gold, said, times)| vec![(pair(gold, said), 1.0); times]);
        let wanted = scored(kind, 0, repeated).overall.values.0;
        let wanted: Vec<_> = wanted
            .into_iter()
            .map(|(measure, value)| (measure, value.unwrap()))
            .collect();
        let weighted = rows.map(|(gold, said, times)| (pair(gold, said), times as f64));
        assert_close(&scored(kind, 0, weighted).overall, &wanted);
    }
}

#[test]
fn intervals_cover_the_truth_even_where_mistakes_are_rare() {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(5);
    for (rows, missed) in [(40, 0.02), (150, 0.3)] {
        let mut covers = |_: &usize| {
            let row = |_| {
                (
                    Match::of_sets(
                        &[0],
                        Some(if rng.random_bool(missed) { &[1] } else { &[0] }),
                    ),
                    1.0,
                )
            };
            let found = scored(AnswerKind::Many, 2, (0..rows).map(row));
            let [low, high] = found.overall.intervals.get(Measure::MicroF1).unwrap();
            (low..=high).contains(&(1.0 - missed))
        };
        let covered = (0..200).filter(&mut covers).count();
        assert!(covered >= 184, "{covered} of 200");
    }
}
