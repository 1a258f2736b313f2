//! Who may ask what. Every address starts with a token, so there is no cookie for another local site to receive.

use std::fs::File;
use std::io::{Read, Write};
use std::num::NonZeroU32;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use anyhow::{Result, bail};
use axum::Router;
use axum::body::{Body, Bytes, HttpBody};
use axum::extract::{Path, State};
use axum::http::{Method, StatusCode, header};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::any;
use governor::Quota;
use http_body_util::BodyExt;
use hyper::body::Frame;
use labelmill::Limits;
use serde::Deserialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{App, PRIVATE, assets, lock, wording};

pub const MAX_UPLOAD_BYTES: usize = 1 << 30;
const MAX_CALL_BYTES: usize = 4 << 20;
pub const LIMITS: Limits = Limits {
    body_bytes: MAX_UPLOAD_BYTES,
    requests: Quota::per_second(NonZeroU32::new(2000).unwrap()),
};
const NO_ENTRY: &str = "This link does not work, or works no longer. If you started labelmill, open the link that it printed last. \
    If you are a coder, ask for a new link.";

/// Who has sent a request.
#[derive(Clone, PartialEq)]
pub enum Visitor {
    Owner,
    Coder(String),
}

#[derive(Deserialize)]
struct Address {
    token: String,
    #[serde(default)]
    path: String,
}

pub fn router(app: Arc<App>) -> Router {
    Router::new()
        .route("/{token}", any(answer))
        .route("/{token}/", any(answer))
        .route("/{token}/{*path}", any(answer))
        .fallback(async || refusal(StatusCode::UNAUTHORIZED, NO_ENTRY))
        .with_state(app)
}

async fn answer(
    State(app): State<Arc<App>>,
    Path(address): Path<Address>,
    request: axum::extract::Request,
) -> Response {
    let Address { token, path } = address;
    // Hashes are compared, so that the time taken says nothing of the token.
    let is_token = |own: &str| Sha256::digest(own) == Sha256::digest(&token);
    if lock(&app.launch_token)
        .take_if(|own| is_token(own))
        .is_some()
    {
        return Redirect::to(&format!("/{}/", app.owner_token)).into_response();
    }
    let visitor = match app.coders.owner(&token) {
        _ if is_token(&app.owner_token) => Visitor::Owner,
        Some(name) => Visitor::Coder(name),
        None => return refusal(StatusCode::UNAUTHORIZED, NO_ENTRY),
    };
    if path.is_empty() && !request.uri().path().ends_with('/') {
        return Redirect::to(&format!("{}/", request.uri().path())).into_response();
    }
    let (area, name) = path.split_once('/').unwrap_or((&path, ""));
    let is_for_coders = matches!(area, "" | "app" | "report" | "coder" | "attachment");
    if visitor != Visitor::Owner && !is_for_coders {
        return refusal(StatusCode::FORBIDDEN, "This link is for coding only.");
    }
    let (method, name) = (request.method().clone(), name.to_owned());
    let answered = match (method, area) {
        (Method::GET, "") => Ok(asset(assets::INDEX)),
        (Method::GET, "app" | "report") => Ok(asset(&path)),
        (Method::GET, "files") if name == "dashboard" => blocking(move || dashboard(&app)).await,
        (Method::GET, "files") => {
            blocking(move || file(File::open(app.study.file(&name)?)?, &name)).await
        }
        (Method::GET, "attachment") => {
            blocking(move || {
                let path = app.attachment(&visitor, &name)?;
                file(File::open(&path)?, &path.to_string_lossy())
            })
            .await
        }
        (Method::PUT, "upload") => upload(app, name, request.into_body()).await,
        (Method::POST, "api" | "coder" | "download") => {
            let Ok(body) = axum::body::to_bytes(request.into_body(), MAX_CALL_BYTES).await else {
                return refusal(
                    StatusCode::PAYLOAD_TOO_LARGE,
                    "That is more than the 4 MiB that a form may hold. Shorten it.",
                );
            };
            let area = area.to_owned();
            blocking(move || {
                let given = serde_json::from_slice(&body)?;
                match &*area {
                    "api" => call(&app, &name, given).map(reply),
                    "coder" => call_as_coder(&app, &visitor, &name, given).map(reply),
                    _ => file(app.download(&serde_json::from_value(given)?, &name)?, &name),
                }
            })
            .await
        }
        _ => Ok(not_found()),
    };
    answered.unwrap_or_else(|error| {
        let error = json!({ "error": wording::for_page(&format!("{error:#}")) });
        (StatusCode::BAD_REQUEST, reply(error)).into_response()
    })
}

fn call(app: &Arc<App>, name: &str, given: Value) -> Result<Value> {
    use serde_json::from_value as read;
    match name {
        "study" => app.overview(),
        "form" => app.form(),
        "options" => app.change_options(read(given)?),
        "sample" => app.add_sample(),
        "table" => app.table(),
        "codebook" => app.codebooks(),
        "save_codebook" => app.save_codebook(&given),
        "import_codebook" => app.import_codebook(read(given)?),
        "try" => app.start_trial(),
        "trials" => app.trials(),
        "tune" => app.start_tuning(read(given)?),
        "key" => app.set_key(read(given)?),
        "test" => app.test_connection(),
        "cost" => app.cost(),
        "start" => app.start_run(),
        "resume" => app.resume(read(given)?),
        "experiment" => app.start_experiment(read(given)?),
        "stop" => app.stop(read(given)?),
        "approve" => app.approve(read(given)?),
        "runs" => app.runs(),
        "task" => Ok(app.task_state(&read::<String>(given)?)),
        "counts" => app.counts(read(given)?),
        "rows" => app.rows(read(given)?),
        "draw" => app.draw(read(given)?),
        "round" => app.round_overview(),
        "invite" => app.invite(read(given)?),
        "revoke" => app.revoke(read(given)?),
        "codebook_of" => app.codebook_of(read(given)?),
        "analysis" => app.analysis(&read(given)?),
        _ => bail!("the page is out of date; reload it"),
    }
}

/// All that a coder's link allows.
fn call_as_coder(app: &Arc<App>, visitor: &Visitor, name: &str, given: Value) -> Result<Value> {
    match (name, visitor) {
        ("who", Visitor::Owner) => Ok(json!({ "coder": null })),
        ("who", Visitor::Coder(name)) => Ok(json!({ "coder": name })),
        ("precision", _) => app.precision(),
        _ => app.code(visitor, serde_json::from_value(given)?),
    }
}

async fn blocking(work: impl FnOnce() -> Result<Response> + Send + 'static) -> Result<Response> {
    let done = tokio::task::spawn_blocking(work).await;
    done.unwrap_or_else(|_| bail!("labelmill has met a fault of its own; please report it"))
}

async fn upload(app: Arc<App>, name: String, mut body: Body) -> Result<Response> {
    super::data::check_upload(&name)?;
    let mut draft = tempfile::Builder::new().make_in(PRIVATE, |path| File::create_new(path))?;
    while let Some(frame) = body.frame().await {
        let Ok(frame) = frame else {
            bail!(
                "the upload broke off, or is larger than 1 GiB; copy the file into the study's folder instead"
            );
        };
        draft.write_all(frame.data_ref().map_or(&[], |bytes| bytes))?;
    }
    blocking(move || app.keep_upload(&name, draft).map(reply)).await
}

fn reply(value: Value) -> Response {
    (
        [(header::CONTENT_TYPE, "application/json")],
        value.to_string(),
    )
        .into_response()
}

fn refusal(status: StatusCode, why: &'static str) -> Response {
    (status, why).into_response()
}

fn not_found() -> Response {
    refusal(
        StatusCode::NOT_FOUND,
        "There is no such page. Go back, or open the link that labelmill printed.",
    )
}

fn asset(path: &str) -> Response {
    let kind = match path.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        _ => "text/javascript; charset=utf-8",
    };
    assets::get(path).map_or_else(not_found, |text| {
        ([(header::CONTENT_TYPE, kind)], text).into_response()
    })
}

/// The offline page has a policy of its own, which names its script by hash and lets it contact nothing.
fn dashboard(app: &App) -> Result<Response> {
    let headers = [
        (header::CONTENT_TYPE, "text/html; charset=utf-8"),
        (header::CONTENT_SECURITY_POLICY, "frame-ancestors 'none'"),
    ];
    Ok((headers, app.dashboard()?).into_response())
}

fn file(file: File, name: &str) -> Result<Response> {
    anyhow::ensure!(
        file.metadata()?.is_file(),
        "{name} is a folder; name a file in it"
    );
    let (kind, disposition) = assets::picture_type(name)
        .map_or(("application/octet-stream", "attachment"), |kind| {
            (kind, "inline")
        });
    let headers = [
        (header::CONTENT_TYPE, kind),
        (header::CONTENT_DISPOSITION, disposition),
    ];
    Ok((headers, Body::new(FileBody(file))).into_response())
}

/// Sends a file a piece at a time.
struct FileBody(File);

impl HttpBody for FileBody {
    type Data = Bytes;
    type Error = std::io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<std::io::Result<Frame<Bytes>>>> {
        let mut piece = Vec::new();
        Poll::Ready(match (&mut self.0).take(1 << 16).read_to_end(&mut piece) {
            Ok(0) => None,
            read => Some(read.map(|_| Frame::data(piece.into()))),
        })
    }
}
