//! `regress`, against published values, on synthetic corpora, and by simulation.

use labelmill::study::stats::draw::{self, Drawn};
use labelmill::study::stats::regression::{Coded, Coefficient, Data, Fit, Sampled, Variable};
use labelmill::study::{Family, RegressOptions, Run, Source, regress};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use serde_json::Value;

use crate::support::{Output, Scratch, shared, words};

fn fit(scratch: &Scratch, formula: &str, flags: &str) -> Output {
    scratch.run(
        [
            words(&format!("regress {flags} --formula")),
            vec![formula.into()],
        ]
        .concat(),
    )
}

fn figure(term: &Value, key: &str) -> f64 {
    term[key]
        .as_f64()
        .unwrap_or_else(|| panic!("no {key} in {term}"))
}

/// Complaints are 20 points likelier in the south. The model also takes the west for complaining, wrongly.
/// `spend` is 5 higher in a complaint, and has an effect for each of 100 shops. One row in five has gold.
fn corpus() -> (Vec<&'static str>, Vec<Vec<String>>) {
    let mut random = SmallRng::seed_from_u64(3);
    let row = |id: usize| {
        let region = ["north", "south", "west"][id % 3];
        let is_complaint = random.random_bool(if region == "south" { 0.5 } else { 0.3 });
        let says = is_complaint || random.random_bool(if region == "west" { 0.3 } else { 0.05 });
        let label = |yes| if yes { "complaint" } else { "other" };
        let (shop, age) = (id / 30, random.random_range(20..70));
        let spend = 5.0 * f64::from(is_complaint) + shop as f64 + random.random::<f64>();
        let gold = if id.is_multiple_of(5) {
            label(is_complaint)
        } else {
            ""
        };
        let age = if id % 100 == 1 {
            "NA".into()
        } else {
            age.to_string()
        };
        let rare = u8::from(id % 5 == 1 && id < 200 || id == 0 || id == 5);
        let line = format!(
            "{id},{gold},{},{region},{age},{shop},{spend},{rare},{}",
            label(says),
            id % 3 % 2
        );
        line.split(',').map(str::to_owned).collect()
    };
    let header = "ID,topic,prediction,region,age,shop,spend,rare,is_south";
    (header.split(',').collect(), (0..3000).map(row).collect())
}

fn with_corpus() -> Scratch {
    let (scratch, (header, rows)) = (Scratch::new(), corpus());
    let lines: Vec<String> = rows.iter().map(|row| row.join(",")).collect();
    scratch.write(
        "out.csv",
        format!("{}\n{}\n", header.join(","), lines.join("\n")),
    );
    scratch
}

const TABLE: &str = "out.csv --truth_column topic";

#[test]
fn a_false_effect_goes_and_a_true_one_stays() {
    let (scratch, formula) = (with_corpus(), "topic[complaint] ~ region + age");
    let found = fit(&scratch, formula, &format!("{TABLE} --format json"))
        .success()
        .json();
    let [south, west] = ["region[south]", "region[west]"].map(|name| &found["terms"][name]);
    assert!(
        (figure(south, "estimate") - 0.2).abs() < 2.0 * figure(south, "std_error"),
        "{south}"
    );
    assert!(figure(south, "std_error") < figure(&south["gold_only"], "std_error"));
    assert!(
        figure(&west["naive"], "p_value") < 0.001 && figure(west, "p_value") > 0.05,
        "{west}"
    );
    assert_eq!(
        (&west["changed"], &found["dropped"]),
        (&"lost".into(), &30.into())
    );
    assert_eq!(found["reference_levels"]["region"], "north");
    fit(
        &scratch,
        formula,
        &format!("{TABLE} --family logit --chart terms.png"),
    )
    .success()
    .stdout_has("region[west]: the model's labels show an effect")
    .stdout_has("missing value: 30 rows (age: 30)");
    assert!(scratch.read("terms.svg").contains("region[south]"));

    let (header, rows) = corpus();
    let options = RegressOptions {
        formula: formula.into(),
        ..RegressOptions::default()
    };
    let in_memory = regress(&Run::from_table(Source::from_rows(header, rows)), &options).unwrap();
    assert_eq!(serde_json::json!(in_memory.terms), found["terms"]);
}

#[test]
fn a_coded_covariate_is_corrected_under_fixed_effects() {
    let flags = format!("{TABLE} --fixed_effects shop --cluster_by shop --format json");
    let found = fit(&with_corpus(), "spend ~ topic[complaint]*region", &flags)
        .success()
        .json();
    let term = &found["terms"]["topic[complaint]"];
    assert!(
        (figure(term, "estimate") - 5.0).abs() < 2.5 * figure(term, "std_error"),
        "{term}"
    );
    let west = &found["terms"]["topic[complaint]:region[west]"];
    assert!(
        figure(&west["naive"], "estimate") < -1.0 && figure(west, "p_value") > 0.01,
        "{west}"
    );
    assert!(found["terms"]["intercept"].is_null() && found["clusters"] == 100);
}

#[test]
fn what_cannot_be_estimated_is_named() {
    let scratch = with_corpus();
    for (formula, flags, message) in [
        (
            "topic[complaint] ~ region + is_south",
            "",
            "collinearity: is_south",
        ),
        (
            "is_south ~ topic + region[south]",
            "--family logit",
            "separation",
        ),
        (
            "spend ~ topic + shop",
            "--fixed_effects shop",
            "collinearity: shop",
        ),
        ("topic ~ age", "", "as in topic[other]"),
        ("topic[moan] ~ age", "", "never \"moan\""),
        ("spend ~ age", "", "nothing to correct"),
        ("spend ~ topic", "--family logit", "outcome of 0 or 1"),
        (
            "spend ~ topic",
            "--cluster_by region",
            "fewer than 5 clusters",
        ),
    ] {
        fit(&scratch, formula, &format!("{TABLE} {flags}"))
            .exits(1)
            .stderr_has(message);
    }
    fit(&scratch, "topic[complaint] ~ log(age)", TABLE).exits(2);
    let found = fit(
        &scratch,
        "topic[complaint] ~ rare",
        &format!("{TABLE} --format json"),
    )
    .success()
    .json();
    let rare = &found["terms"]["rare"];
    assert!(
        rare["estimate"].is_null() && rare["problem"].to_string().contains("too few gold rows"),
        "{rare}"
    );
    assert!(found["terms"]["intercept"]["estimate"].is_number());
}

#[test]
fn a_sheets_chances_count_and_its_skipped_rows_widen_the_interval() {
    let scratch = Scratch::new();
    let truth = |id: usize| if id.is_multiple_of(10) { "yes" } else { "no" };
    let row = |id| {
        format!(
            "{id},text {id},{}\n",
            if id % 20 == 1 { "yes" } else { truth(id) }
        )
    };
    scratch.write(
        "out.csv",
        "ID,text,prediction\n".to_owned() + &(0..2000).map(row).collect::<String>(),
    );
    scratch
        .run(words(
            "review out.csv --rows 300 --stratify_by prediction -o sheet.csv",
        ))
        .success();
    let share = |skipped: usize| {
        let mut sheet = "ID,truth,samplingProbability\n".to_owned();
        for (place, row) in scratch.rows("sheet.csv").iter().enumerate() {
            let label = if place < skipped {
                ""
            } else {
                truth(row["ID"].parse().unwrap())
            };
            sheet += &format!("{},{label},{}\n", row["ID"], row["samplingProbability"]);
        }
        scratch.write("filled.csv", sheet);
        let found = fit(
            &scratch,
            "label[yes] ~ 1",
            "out.csv --labels filled.csv --format json",
        );
        found.success().json()["terms"]["intercept"].clone()
    };
    let upper = |term: &Value| term["interval"][1].as_f64().unwrap();
    let (with_gaps, whole) = (share(10), share(0));
    assert!((figure(&whole, "estimate") - 0.1).abs() < 0.015, "{whole}");
    assert!(upper(&with_gaps) > upper(&whole) + 0.01, "{with_gaps}");

    scratch
        .run(words("review out.csv --apply filled.csv -o final.csv"))
        .success();
    let chances: Vec<f64> = scratch
        .column("final.csv", "samplingProbability")
        .iter()
        .map(|cell| cell.parse().unwrap())
        .collect();
    assert!((chances.iter().sum::<f64>() - 300.0).abs() < 1e-6);
    for flags in [
        "final.csv --truth_column finalLabel",
        "out.csv --labels final.csv",
    ] {
        let found = fit(
            &scratch,
            "label[yes] ~ 1",
            &format!("{flags} --format json"),
        )
        .success()
        .json();
        assert_eq!(found["terms"]["intercept"], whole);
    }
}

#[test]
#[ignore = "reads ../shared"]
fn pan_and_chen_match_the_published_fit_of_rs_dsl() {
    let scratch = Scratch::new();
    scratch.copy(&shared("data/panchen_gpt4.csv"), "in.csv");
    let formula =
        "SendOrNot ~ countyWrong + prefecWrong + connect2b + prevalence + regionj + groupIssue";
    let flags = "in.csv --prediction_column pred_countyWrong --family logit --format json";
    let found = fit(&scratch, formula, flags).success().json();
    let estimates = [2.0978, -0.2617, -1.1162, -0.0788, -0.3271, 0.1253, -2.3222];
    let errors = [0.3621, 0.2230, 0.2970, 0.1197, 0.1520, 0.4566, 0.3597];
    let terms = found["terms"].as_object().unwrap();
    assert_eq!(terms.len(), 7);
    for (term, (estimate, error)) in terms.values().zip(estimates.into_iter().zip(errors)) {
        let gaps = [
            figure(term, "estimate") - estimate,
            figure(term, "std_error") / error - 1.0,
        ];
        println!("{gaps:.4?}");
        assert!(gaps[0].abs() < 0.02 && gaps[1].abs() < 0.05, "{term}");
    }
    assert!((figure(&terms["countyWrong"]["naive"], "estimate") + 1.3361).abs() < 1e-4);
}

/// The person's label, the model's, its confidence and a covariate.
type Request = [f64; 4];

fn logit(
    rows: &[Request],
    gold: &[Drawn],
    cluster_size: Option<usize>,
) -> [Option<Coefficient>; 2] {
    let mut sample: Vec<_> = gold
        .iter()
        .map(|drawn| Sampled {
            row: drawn.row,
            weight: 1.0 / drawn.chance,
        })
        .collect();
    sample.sort_by_key(|sampled| sampled.row);
    let units = || (0..rows.len()).map(|row| (row / cluster_size.unwrap_or(1)) as u32);
    let polite = Coded {
        model: rows.iter().map(|row| row[1]).collect(),
        labels: rows.iter().map(|row| row[1] as u32).collect(),
        confidences: rows.iter().map(|row| row[2] as f32).collect(),
        gold: sample.iter().map(|sampled| rows[sampled.row][0]).collect(),
    };
    let data = Data {
        family: Family::Logit,
        variables: vec![
            Variable::Coded(polite),
            Variable::Number(rows.iter().map(|row| row[3]).collect()),
        ],
        outcome: 0,
        terms: vec![vec![], vec![1]],
        sample,
        keys: units().map(u64::from).collect(),
        clusters: cluster_size.map(|_| units().collect()),
        absorbed: None,
    };
    let fits = data.fit(1);
    [fits.corrected, fits.gold_only].map(|fit: Fit| fit.ok()?[1].ok())
}

/// Each draw is a new corpus, resampled from the real one, with 500 gold rows. A cluster is five alike requests.
#[test]
#[ignore = "reads ../shared"]
fn intervals_cover_in_draws_from_the_politeness_data() {
    let feature = std::env::var("LABELMILL_FEATURE").unwrap_or("feature_3".into());
    let request = |row: &crate::support::Row| {
        let [person, model] = ["human", "gpt_4o"].map(|column| f64::from(row[column] == "polite"));
        [
            person,
            model,
            row["gpt_4o_confidence"].parse().unwrap(),
            row[&feature].parse().unwrap(),
        ]
    };
    let mut all: Vec<Request> = Scratch::new()
        .rows(shared("data/politeness_gpt4o.csv"))
        .iter()
        .map(request)
        .collect();
    all.sort_by_key(|row| (row[0] as u8, row[1] as u8));
    let truth = logit(&all, &draw::evenly(all.len(), all.len(), 0), None)[0]
        .unwrap()
        .estimate;
    for (design, size) in [("even", 1), ("uneven", 1), ("clustered", 5)] {
        let (mut covered, mut errors) = (0.0, [Vec::new(), Vec::new()]);
        for seed in 0..1000 {
            let (mut random, units) = (SmallRng::seed_from_u64(seed), all.len() / size);
            let starts = (0..units).map(|_| size * random.random_range(0..units));
            let rows: Vec<Request> = starts
                .flat_map(|start| all[start..start + size].to_vec())
                .collect();
            let gold = if design == "uneven" {
                draw::by_doubt(
                    &rows.iter().map(|row| 1.0 - row[2]).collect::<Vec<_>>(),
                    500,
                    seed,
                )
            } else {
                let whole = |unit: Drawn| {
                    (0..size).map(move |row| Drawn {
                        row: unit.row * size + row,
                        ..unit
                    })
                };
                draw::evenly(units, 500 / size, seed)
                    .into_iter()
                    .flat_map(whole)
                    .collect()
            };
            let fits = logit(&rows, &gold, (size > 1).then_some(size));
            covered += f64::from(
                fits[0].is_some_and(|fit| (fit.interval[0]..fit.interval[1]).contains(&truth)),
            );
            for (errors, fit) in errors.iter_mut().zip(fits) {
                errors.extend(fit.map(|fit| fit.std_error));
            }
        }
        let fitted = errors[0].len();
        let [corrected, gold_only] = errors.map(|mut errors| {
            errors.sort_by(f64::total_cmp);
            errors[errors.len() / 2]
        });
        let coverage = covered / fitted as f64;
        println!(
            "{design}: {fitted} fits cover {coverage:.3}; median error {corrected:.3}, gold alone {gold_only:.3}"
        );
        assert!((0.93..=0.98).contains(&coverage) && corrected < gold_only);
    }
}
