//! The leaderboard as one page, with no script.

use super::Entry;
use super::board::{Board, Place, Ranking};
use crate::figures::{count, counted, dollars};

pub const STYLE: &str = include_str!("page.css");

const HOW_TO_READ: &str = "The score is the share of answers that are right, and the bar is its 95% interval. \
    Errors count as wrong. With k samples of each row, pass@k is the share of rows with a right one, and pass^k \
    the share with no wrong one. Each run is compared with the next by a paired test on the same rows, with \
    Holm’s correction. The hub computes every score from the uploaded answers; those marked “reported” rest on \
    grades from a judge, a program or a container, which it cannot check. Names and costs are as reported.";

pub fn render(board: &Board, viewer: Option<&str>) -> String {
    let login = match viewer {
        Some(name) => format!("With the private uploads of {}", escape(name)),
        None => {
            r#"<a href="/mine">Show my private uploads</a> (the password is your token)"#.into()
        }
    };
    let mut main: String = board.rankings.iter().map(ranking).collect();
    if board.rankings.is_empty() {
        main += "<p>No data set is released yet. <code>labelmill hub release</code> adds one.</p>";
    }
    if !board.jobs.is_empty() {
        let rows = board.jobs.iter().map(|job| {
            let reason = escape(job.reason.as_deref().unwrap_or_default());
            format!("<tr>{}<td>{}<td class=why>{reason}", who(job), score(job))
        });
        let header = "<th>Run<th>By<th>Score on its own rows<th>Why it is not ranked";
        main += &format!("<h2>Jobs</h2>{}", table("Jobs", header, rows));
    }
    format!(
        "<!doctype html><html lang=en><meta charset=utf-8>\
         <meta name=viewport content=\"width=device-width, initial-scale=1\">\
         <title>labelmill hub</title><link rel=stylesheet href=/style.css>\
         <header><h1>labelmill hub</h1><p>{login}</p></header>\
         <main>{main}</main><footer><p>{HOW_TO_READ}</p></footer></html>"
    )
}

fn ranking(Ranking { release, places }: &Ranking) -> String {
    let heading = format!(
        "<h2>{} <small>{}</small></h2><p class=note>{}, scored by {}. Digest <code>{}</code></p>",
        escape(&release.name),
        escape(&release.version),
        counted(release.tasks as u64, "row"),
        escape(release.scorer_name().unwrap_or("their labels")),
        escape(release.digest.get(..16).unwrap_or_default()),
    );
    if places.is_empty() {
        return heading
            + "<p>No run is ranked yet. <code>labelmill publish</code> uploads one.</p>";
    }
    let header = "<th class=number>Rank<th>Run<th>By<th>Score<th>95% interval<th class=number>k\
        <th class=number>pass@k<th class=number>pass^k<th class=number>Errors<th class=number>Cost\
        <th>Against the next";
    heading + &table(&release.id(), header, places.iter().map(place))
}

fn table(name: &str, header: &str, rows: impl Iterator<Item = String>) -> String {
    format!(
        "<div class=scroll role=region tabindex=0 aria-label=\"{}\"><table><thead><tr>{header}<tbody>{}</table></div>",
        escape(name),
        rows.collect::<String>()
    )
}

fn place(place: &Place) -> String {
    let entry = &place.entry;
    let cost = entry.cost_usd.map(|usd| dollars(&usd.into()));
    let figures = [
        entry.samples.to_string(),
        percent(entry.pass_at_k),
        percent(entry.pass_hat_k),
        count(entry.errors),
        cost.unwrap_or_else(|| "unknown".to_owned()),
    ];
    let verdict = match place.is_ahead_of_next {
        Some(true) => "better",
        Some(false) => "cannot be told apart",
        None => "",
    };
    format!(
        "<tr><td class=number>{}{}<td>{}<td>{}{}<td class=verdict>{verdict}",
        place.rank,
        who(entry),
        score(entry),
        bar(entry),
        figures
            .map(|figure| format!("<td class=number>{figure}"))
            .concat(),
    )
}

fn who(entry: &Entry) -> String {
    let agent = entry.agent.as_ref().filter(|agent| **agent != entry.model);
    let agent = agent.map(|agent| format!(" in {}", escape(agent)));
    format!(
        "<td class=run><bdi>{}</bdi>{}{}<br><a href=\"/bundles/{}.zip\" title=\"Download its bundle\"><bdi>{}</bdi>.zip</a>\
         <td><bdi>{}</bdi><br><span class=note>{}</span>",
        escape(&entry.model),
        agent.unwrap_or_default(),
        if entry.is_public {
            ""
        } else {
            " <mark>private</mark>"
        },
        escape(&entry.id),
        escape(&entry.name),
        escape(&entry.owner),
        escape(&entry.uploaded),
    )
}

fn score(entry: &Entry) -> String {
    let mark = if entry.is_reported {
        " <mark>reported</mark>"
    } else {
        ""
    };
    format!("<b>{}</b>{mark}", percent(entry.score))
}

fn bar(entry: &Entry) -> String {
    let Some((score, [low, high])) = entry.score.zip(entry.interval) else {
        return String::new();
    };
    let [at, from, to] = [score, low, high].map(|share| 4.0 + 112.0 * share);
    format!(
        "<svg width=120 height=10 aria-hidden=true><path class=axis d=\"M4 5H116\"/>\
         <path d=\"M{from:.1} 5H{to:.1}\"/><circle cx=\"{at:.1}\" cy=\"5\" r=\"4\"/></svg> {} to {}",
        percent(Some(low)),
        percent(Some(high)),
    )
}

fn percent(share: Option<f64>) -> String {
    share.map_or("none".to_owned(), |share| format!("{:.1}%", 100.0 * share))
}

fn escape(text: &str) -> String {
    let text = text.replace('&', "&amp;").replace('"', "&quot;");
    text.replace('<', "&lt;").replace('>', "&gt;")
}
