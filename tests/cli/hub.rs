//! A hub on loopback, and runs that are published to it.

use std::io::{Read, Write};
use std::net::TcpStream;

use labelmill_endpoint::{Endpoint, Response, wait_until};
use serde_json::{Value, json};

use crate::support::{Running, Scratch, words};

struct Hub {
    scratch: Scratch,
    server: Option<Running>,
    address: String,
    token: String,
}

impl Hub {
    /// With 40 sums, released as `sums@1`, and the runs `good` (36 right) and `poor` (10 right).
    fn start() -> Self {
        let mut scratch = Scratch::new();
        let rows: String = (0..40).map(|n| format!("p{n},{n},{n}\n")).collect();
        scratch.write("sums.csv", format!("ID,problem,answer\n{rows}"));
        let token = scratch.run(words("hub token hub ada")).success().stdout;
        scratch.env("LABELMILL_HUB_TOKEN", token.trim());
        let server = scratch.spawn(words("hub serve hub --port 0"));
        server.wait_for_stderr("Ctrl-C");
        let said = server.stderr();
        let address = said.split("http://").nth(1).unwrap().split(". ").next();
        let hub = Self {
            address: address.unwrap().to_owned(),
            token: token.trim().to_owned(),
            server: Some(server),
            scratch,
        };
        hub.make("good", 36, "");
        hub.make("poor", 10, "");
        let release = words("hub release hub sums 1 poor.csv");
        hub.scratch.run(release).success().stdout_has("40 rows");
        hub
    }

    fn make(&self, name: &str, right: usize, more: &str) {
        let endpoint = Endpoint::start(move |call| match call.user.trim().parse().unwrap() {
            39 => Response::error(400, "too long"),
            n if n < right => Response::text(format!("\\boxed{{{n}}}")),
            n => Response::text(format!("\\boxed{{{}}}", n + 1)),
        });
        let url = endpoint.url();
        let line = format!(
            "--input sums.csv --output {name}.csv --scorer numeric --provider compatible --no_auth \
             --base_url {url} --model <i>{name} {more}"
        );
        self.scratch.run(words(&line)).success();
    }

    fn publish(&self, what: &str) -> crate::support::Output {
        let line = format!("publish {what} --hub http://{}", self.address);
        self.scratch.run(words(&line))
    }

    fn connect(&self, head: &str) -> TcpStream {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        let host = format!("Host: {}\r\n", self.address);
        let host = if head.contains("Host:") { "" } else { &host };
        let (line, headers) = head.split_once('\n').unwrap_or((head, ""));
        write!(stream, "{line} HTTP/1.0\r\n{host}{headers}\r\n").unwrap();
        stream
    }

    fn ask(&self, head: &str) -> String {
        let mut bytes = Vec::new();
        self.connect(head).read_to_end(&mut bytes).unwrap();
        String::from_utf8_lossy(&bytes).into()
    }

    fn with_token(&self, line: &str) -> String {
        format!("{line}\nAuthorization: Bearer {}\r\n", self.token)
    }

    fn board(&self, head: &str) -> Value {
        serde_json::from_str(self.ask(head).split_once("\r\n\r\n").unwrap().1).unwrap()
    }
}

impl Drop for Hub {
    fn drop(&mut self) {
        self.server.take().map(Running::kill);
    }
}

#[test]
fn only_complete_runs_on_a_release_are_ranked_by_the_hubs_own_scores() {
    let hub = Hub::start();
    hub.make("near", 35, "--num_samples 2");
    hub.make("part", 36, "--max_new 12");
    // Its own grades are all right, under a tolerance that is not the release's.
    hub.make("lax", 0, "--tolerance 5");
    for run in ["poor", "good", "good", "near", "part", "lax"] {
        hub.publish(&format!("{run}.csv --public --yes")).success();
    }
    let board = hub.board("GET /api/board");
    let places = board["rankings"][0]["places"].as_array().unwrap();
    let shown = places.iter().map(|place| {
        let keys = ["rank", "model", "score", "errors", "is_ahead_of_next"];
        json!(keys.map(|key| &place[key]))
    });
    assert_eq!(
        json!(shown.collect::<Vec<_>>()),
        json!([
            [1, "<i>good", 0.9, 1, false],
            [2, "<i>near", 0.875, 2, true],
            [3, "<i>poor", 0.25, 1, true],
            [4, "<i>lax", 0.0, 1, null]
        ])
    );
    assert_eq!(places[1]["pass_hat_k"], 0.875);
    assert_eq!(board["jobs"].as_array().unwrap().len(), 1);
    assert!(
        board["jobs"][0]["reason"]
            .to_string()
            .contains("incomplete")
    );
    let page = hub.ask("GET /");
    assert!(page.contains("&lt;i&gt;good") && !page.contains("<i>"));
    assert!(page.contains("default-src 'none'") && page.contains("cannot be told apart"));

    // Grades that the metrics do not fit, and gold answers made to fit the model.
    let scratch = &hub.scratch;
    scratch.write(
        "poor.csv",
        scratch.read("poor.csv").replace("false", "true"),
    );
    hub.publish("poor.csv --yes")
        .exits(1)
        .stderr_has("the bundle is refused");
    scratch.write(
        "sums.csv",
        scratch.read("sums.csv").replace("37,37\n", "37,38\n"),
    );
    hub.make("forged", 36, "");
    hub.publish("forged.csv --yes")
        .success()
        .stdout_has("listed as a job");
    let again = scratch.run(words("hub release hub sums 1 forged.csv"));
    again.exits(1).stderr_has("give a new version");
}

#[test]
fn an_upload_is_agreed_to_private_and_needs_a_live_token() {
    let hub = Hub::start();
    let asked = hub
        .publish("good.csv")
        .exits(1)
        .stderr_has("nothing was sent");
    asked.stderr_has("sums.csv: the whole input");
    hub.publish("good.csv --yes")
        .success()
        .stdout_has("private, ranked on sums@1");
    assert_eq!(
        hub.board("GET /api/board")["rankings"][0]["places"],
        json!([])
    );
    let own = hub.board(&hub.with_token("GET /api/board"));
    let id = own["rankings"][0]["places"][0]["id"].as_str().unwrap();
    let fetch = format!("GET /bundles/{id}.zip");
    assert!(hub.ask(&fetch).contains(" 404 "));
    assert!(hub.ask(&hub.with_token(&fetch)).contains("\r\n\r\nPK"));
    assert!(hub.ask("GET /mine").contains(" 401 "));

    for file in hub.scratch.files() {
        let text = String::from_utf8_lossy(&hub.scratch.bytes(&file)).into_owned();
        assert!(!(file + &text).contains(&hub.token));
    }
    hub.scratch.run(words("hub revoke hub ada")).success();
    hub.publish("poor.csv --yes").exits(1).stderr_has("revoked");
    hub.scratch.run(["hub", "remove", "hub", id]).success();
    hub.scratch
        .run(words("hub list hub"))
        .success()
        .lacks("upload");
}

#[test]
fn the_server_refuses_strangers_and_excess_and_keeps_no_broken_upload() {
    let hub = Hub::start();
    for (head, status) in [
        ("GET /\nHost: rebound.example\r\n", " 403 "),
        ("GET /\nOrigin: https://other.example\r\n", " 403 "),
        ("POST /api/uploads\nContent-Length: 300000000\r\n", " 413 "),
        ("POST /api/uploads\nContent-Length: 0\r\n", " 401 "),
    ] {
        assert!(hub.ask(head).contains(status), "{head}");
    }
    let upload = hub.with_token("POST /api/uploads");
    let incoming = || hub.scratch.path("hub/incoming").read_dir().unwrap().count();
    let mut stream = hub.connect(&format!("{upload}Content-Length: 100\r\n"));
    stream.write_all(b"PK").unwrap();
    wait_until("the upload starts", || incoming() == 1);
    drop(stream);
    wait_until("the upload is gone", || incoming() == 0);
    assert!(!hub.scratch.exists("hub/entries"));

    let empty = format!("{upload}Content-Length: 0\r\n");
    assert!(hub.ask(&empty).contains("not a zip file"));
    assert!((0..30).any(|_| hub.ask(&empty).contains("too many uploads")));
    assert!((0..2000).any(|_| hub.ask("GET /style.css").contains("too many requests")));
    let open = hub.scratch.run(words("hub serve hub --host 0.0.0.0"));
    open.exits(2).stderr_has("--allow_insecure_http");
}
