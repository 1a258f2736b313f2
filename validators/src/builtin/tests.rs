use clap::Parser;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::costs::{EDIT, LEVENSHTEIN, MODERN_ENGLISH, OLD_ENGLISH};
use super::trie::Trie;
use super::*;

#[derive(Parser)]
struct Cli {
    #[command(flatten)]
    builtin: Builtin,
}

fn load(flags: &str, lexicon: &str) -> Result<Checker, Error> {
    Cli::parse_from(format!("validator {flags} --lexicon -").split(' '))
        .builtin
        .load(lexicon)
}

/// The reason, then the accepted label or the suggestions.
fn ask(checker: &Checker, label: &str, info: &str, attempt: u64) -> String {
    match checker.check(label, info, attempt) {
        Decision::Abort(reason) => format!("abort {reason}"),
        Decision::Verdict(Verdict {
            reason,
            label: Some(label),
            ..
        }) => format!("{reason} {label}"),
        Decision::Verdict(verdict) => {
            format!("{} [{}]", verdict.reason, verdict.allowed_labels.join(" "))
        }
    }
}

#[test]
fn lemmas_are_folded_and_suggested() {
    let lexicon = "\u{feff}Kůň\r\nkůň\rkost\nkos\n\n10 000\ne-mail\n";
    let plain = load(
        "lemma --max_distance 1.9 --max_distance_per_retry 0.5",
        lexicon,
    )
    .unwrap();
    assert_eq!(ask(&plain, "ku\u{30a}ň", "", 1), "in_lexicon kůň");
    assert_eq!(ask(&plain, "10 000", "", 1), "in_lexicon 10 000");
    assert_eq!(ask(&plain, "kosti", "", 2), "not_in_lexicon [kost]");
    assert_eq!(ask(&plain, "kosti", "", 3), "not_in_lexicon [kost kos]");
    assert_eq!(
        ask(&plain, "Unclassified", "", 1),
        "unclassified unclassified"
    );
    assert_eq!(ask(&plain, " ", "", 1), "empty_label []");
    let folded = load(
        "lemma --lowercase --strip_punct --max_distance 0 --max_suggestions 1",
        lexicon,
    )
    .unwrap();
    assert_eq!(ask(&folded, "KŮŇ!", "", 1), "in_lexicon Kůň");
    assert_eq!(
        ask(&folded, "emailemailemail", "", 1),
        "not_in_lexicon [e-mail]"
    );
    assert!(load("lemma", "\n").is_err());
}

#[test]
fn a_part_of_speech_narrows_the_lexicon() {
    let lexicon = "run\tVERB\nrung;NOUN\nelephant NOUN\n";
    let strict = load(
        "lemma --use_pos --info_pos_whitelist X,VERB --pos_unknown_policy abort",
        lexicon,
    )
    .unwrap();
    assert_eq!(ask(&strict, "run", "VERB", 1), "in_lexicon_pos run");
    assert_eq!(
        ask(&strict, "run", "a; Part-of-speech: NOUN", 1),
        "not_in_lexicon_pos [rung]"
    );
    assert_eq!(ask(&strict, "run", "NOUN", 1), "in_lexicon run");
    assert_eq!(
        ask(&strict, "run", "pos=ADJ", 1),
        "abort pos_not_in_lexicon:ADJ"
    );
    assert_eq!(
        ask(&strict, "elephants", "VERB", 1),
        "not_in_lexicon_pos []"
    );
    let lax = load(
        "lemma --use_pos --pos_fallback --info_pos_regex /(.+)",
        lexicon,
    )
    .unwrap();
    assert_eq!(
        ask(&lax, "elephants", "x/VERB", 1),
        "not_in_lexicon_pos [elephant]"
    );
    assert_eq!(ask(&lax, "run", "x/ADJ", 1), "in_lexicon run");
}

#[test]
fn old_and_modern_english_have_their_own_rules() {
    let old = load(
        "old-english",
        "\u{feff}Lemma;POS\r\nCyning;N\ncweðan;VB\nne_willan;MD\nwitan;VB\n",
    )
    .unwrap();
    assert_eq!(ask(&old, "CYNING", "N^D", 1), "in_lexicon_pos cyning");
    assert_eq!(ask(&old, "cining", "ADJ", 1), "not_in_lexicon [cyning]");
    assert_eq!(ask(&old, "cining", "VB$", 1), "not_in_lexicon_pos []");
    assert_eq!(
        ask(&old, "cweþan", "", 1),
        "normalized_spelling_variant cweðan"
    );
    assert_eq!(
        ask(&old, "willan", "", 1),
        "normalized_spelling_variant ne_willan"
    );
    assert_eq!(
        ask(&old, "ne_cweþan", "VB", 1),
        "accepted_negated_form ne_cweþan"
    );
    assert_eq!(ask(&old, "rex", "FW", 1), "foreign_word_pos foreign_word");
    assert!(load("old-english", "cyning\n").is_err());
    for lexicon in [
        "dilemma\nColour\ncolon",
        "id,Headword\n1,dilemma\n2,\"Colour\"\n3,colon",
    ] {
        let modern = load("modern-english", lexicon).unwrap();
        assert_eq!(ask(&modern, "Dilemma", "", 1), "in_lexicon dilemma");
        assert_eq!(ask(&modern, "color", "", 1), "not_in_lexicon [colour]");
    }
    assert!(load("modern-english", "headword\n\"a\nb\nc").is_err());
}

#[test]
fn each_change_has_its_documented_cost() {
    let old = "þa ða 0, ne_þa ða 0, gewitan witan 30, man mann 25, sun sune 20, heo hi 35, mon man 35, \
               æl eal 35, tha þa 35, ax acs 35, god goð 50, bad bed 100, cat cart 100, cat bat 200";
    let modern = "travel travell 25, aeon eon 35, foetal fetal 35, color colour 35, center centre 35, \
                  dialog dialogue 35, realization realisation 35, colors colours 100, ax axe 20, cat cut 200";
    for (costs, cases) in [
        (&OLD_ENGLISH, old),
        (&MODERN_ENGLISH, modern),
        (&LEVENSHTEIN, "kitten sitting 300"),
    ] {
        for case in cases.split(", ") {
            let [a, b, cost] = case.split(' ').collect::<Vec<_>>()[..] else {
                panic!("{case}")
            };
            for (a, b) in [(a, b), (b, a)] {
                let trie = Trie::new(vec![b.to_owned()]);
                assert_eq!(
                    trie.nearest(a, costs, u32::MAX, 1),
                    [(cost.parse().unwrap(), b)],
                    "{a} {b}"
                );
            }
        }
    }
}

/// The distance straight from its definition, by the whole table.
fn brute_distance(a: &str, b: &str, costs: &Costs) -> u32 {
    let suffixes = |word: &str| -> Vec<String> {
        (0..=word.chars().count())
            .map(|n| word.chars().skip(n).collect())
            .collect()
    };
    let (xs, ys) = (suffixes(a), suffixes(b));
    let mut table = vec![vec![0; ys.len()]; xs.len()];
    for (i, x) in xs.iter().enumerate().rev() {
        for (j, y) in ys
            .iter()
            .enumerate()
            .rev()
            .filter(|(_, y)| !(x.is_empty() && y.is_empty()))
        {
            let mut ways = Vec::new();
            let (p, q) = (x.chars().next(), y.chars().next());
            ways.extend(
                p.map(|_| (1, 0, EDIT))
                    .into_iter()
                    .chain(q.map(|_| (0, 1, EDIT))),
            );
            if p.is_some() && q.is_some() && (p == q || costs.substitution) {
                ways.push((1, 1, if p == q { 0 } else { EDIT }));
            }
            if let Some(cost) = costs.doubling.filter(|_| p == q) {
                ways.extend((x.chars().nth(1) == p).then_some((2, 1, cost)));
                ways.extend((y.chars().nth(1) == q).then_some((1, 2, cost)));
            }
            for (group, cost) in costs.variants {
                for from in group.iter().filter(|from| x.starts_with(**from)) {
                    let tos = group.iter().filter(|to| y.starts_with(**to));
                    ways.extend(tos.map(|to| (from.chars().count(), to.chars().count(), *cost)));
                }
            }
            for (_, cost) in costs
                .endings
                .iter()
                .filter(|(group, _)| group.contains(&&**x) && group.contains(&&**y))
            {
                ways.push((x.chars().count(), y.chars().count(), *cost));
            }
            table[i][j] = ways
                .iter()
                .map(|(m, n, cost)| cost + table[i + m][j + n])
                .min()
                .unwrap();
        }
    }
    let by_prefix = costs.prefixes.iter().filter(|prefix| {
        let fold = |word: &str| word.replace(prefix.same, "#");
        fold(a) == fold(&[prefix.text, b].concat()) || fold(b) == fold(&[prefix.text, a].concat())
    });
    by_prefix
        .map(|prefix| prefix.cost)
        .fold(table[0][0], u32::min)
}

fn word() -> impl Strategy<Value = String> {
    let pieces: Vec<&str> = "a e e o i æ þ ð th t l ll x cs r re our or ize ise ge ne_ 字"
        .split(' ')
        .collect();
    prop::collection::vec(select(pieces), 1..4).prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 150, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default()
    })]

    #[test]
    fn suggestions_equal_a_brute_force_search(
        words in prop::collection::btree_set(word(), 1..40),
        label in word(),
        limit in select(vec![0, 35, 100, 125, 200, 330, u32::MAX]),
        count in select(vec![0, 1, 3, 30, usize::MAX]),
    ) {
        let trie = Trie::new(words.iter().cloned().collect());
        for costs in [&LEVENSHTEIN, &OLD_ENGLISH, &MODERN_ENGLISH] {
            let mut expected: Vec<_> = words.iter().map(|word| (brute_distance(&label, word, costs), &**word)).collect();
            expected.retain(|(distance, _)| *distance <= limit);
            expected.sort();
            expected.truncate(count);
            prop_assert_eq!(trie.nearest(&label, costs, limit, count), expected);
        }
    }
}

#[test]
fn a_flag_that_could_not_be_obeyed_is_refused() {
    for flag in [
        "--pos_fallback",
        "--pos_unknown_policy=abort",
        "--info_pos_whitelist=N",
        "--info_pos_regex=(N)",
    ] {
        let args = ["--lexicon=words.txt", flag].map(String::from);
        let error = Builtin::parse("lemma", &args).unwrap_err().to_string();
        assert!(error.contains("--use_pos"), "{error}");
    }
    let untagged = load("lemma --use_pos", "dog\ncat\n").err().unwrap();
    assert!(untagged.to_string().starts_with("--use_pos needs"));
    assert!(load("lemma --max_distance 0 --max_distance_per_retry 1", "dog\n").is_err());
}
