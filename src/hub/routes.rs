//! The hub's HTTP interface.

use std::fs::File;
use std::io::{self, Read, Write};
use std::num::NonZeroU32;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{self, Poll};
use std::time::Duration;

use anyhow::Context;
use axum::Router;
use axum::body::{Body, Bytes, HttpBody};
use axum::extract::{Path, RawQuery, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::{get, post};
use governor::Quota;
use http_body_util::{BodyExt, LengthLimitError};
use hyper::body::Frame;
use serde::Serialize;
use tempfile::NamedTempFile;
use tokio::sync::Semaphore;

use super::board::{Board, Tested};
use super::{Hub, MAX_UPLOAD_BYTES, entry, page};
use crate::server::{Limits, RateLimit, Refusal};
use crate::sync::unblock;

pub const LIMITS: Limits = Limits {
    body_bytes: MAX_UPLOAD_BYTES,
    requests: Quota::per_minute(NonZeroU32::new(300).unwrap()),
};
/// For each owner of a token.
const UPLOADS: Quota = Quota::per_hour(NonZeroU32::new(30).unwrap());
/// The longest silence in the middle of an upload.
const IDLE_TIMEOUT: Duration = Duration::from_secs(60);

struct App {
    hub: Hub,
    uploads: RateLimit<String>,
    /// One bundle is unpacked and scored at a time, which bounds the disk and the memory.
    scoring: Semaphore,
    tested: Tested,
}

type Shared = State<Arc<App>>;

pub fn router(hub: Hub) -> Router {
    let style = async || ([(header::CONTENT_TYPE, "text/css")], page::STYLE);
    Router::new()
        .route("/", get(public_page))
        .route("/mine", get(own_page))
        .route("/style.css", get(style))
        .route("/api/board", get(board_json))
        .route("/api/token", get(token))
        .route("/api/uploads", post(upload))
        .route("/bundles/{file}", get(bundle))
        .with_state(Arc::new(App {
            hub,
            uploads: RateLimit::new(UPLOADS, "uploads"),
            scoring: Semaphore::new(1),
            tested: Tested::default(),
        }))
}

impl App {
    fn owner(&self, headers: &HeaderMap) -> Result<String, Refusal> {
        let why = "the token is missing, wrong or revoked; whoever runs the hub gives one with `labelmill hub token`";
        let owner = self.hub.tokens().sender(headers);
        owner.ok_or_else(|| Refusal(StatusCode::UNAUTHORIZED, why.to_owned()))
    }

    async fn board(self: Arc<Self>, viewer: Option<String>) -> anyhow::Result<Board> {
        unblock(move || Board::new(&self.hub, viewer.as_deref(), &self.tested)).await
    }
}

fn json(value: &impl Serialize) -> Response {
    let text = serde_json::json!(value).to_string();
    ([(header::CONTENT_TYPE, "application/json")], text).into_response()
}

async fn public_page(State(app): Shared) -> Result<Html<String>, Refusal> {
    Ok(Html(page::render(&app.board(None).await?, None)))
}

/// The browser asks for a login, whose password is the token.
async fn own_page(State(app): Shared, headers: HeaderMap) -> Result<Response, Refusal> {
    let owner = match app.owner(&headers) {
        Ok(owner) => owner,
        Err(refusal) => {
            let challenge = r#"Basic realm="The password is your token""#;
            return Ok(([(header::WWW_AUTHENTICATE, challenge)], refusal).into_response());
        }
    };
    let board = app.board(Some(owner.clone())).await?;
    Ok(Html(page::render(&board, Some(&owner))).into_response())
}

async fn board_json(State(app): Shared, headers: HeaderMap) -> Result<Response, Refusal> {
    let has_token = headers.contains_key(header::AUTHORIZATION);
    let viewer = has_token.then(|| app.owner(&headers)).transpose()?;
    Ok(json(&app.board(viewer).await?))
}

/// Lets a client learn of a bad token before it sends any text.
async fn token(State(app): Shared, headers: HeaderMap) -> Result<Response, Refusal> {
    Ok(json(&serde_json::json!({"owner": app.owner(&headers)?})))
}

async fn upload(
    State(app): Shared,
    RawQuery(query): RawQuery,
    headers: HeaderMap,
    body: Body,
) -> Result<Response, Refusal> {
    let owner = app.owner(&headers)?;
    app.uploads.check(&owner)?;
    let zip = receive(&app.hub, body).await?;
    let _turn = app.scoring.acquire().await;
    let (hub, is_public) = (app.hub.clone(), query.as_deref() == Some("public=true"));
    let releases = hub.releases().map_err(anyhow::Error::from)?;
    let entry = unblock(move || {
        let scored = entry::score(zip.path(), &owner, &releases).map_err(|why| {
            let why = format!("{why:#}").replace(&zip.path().display().to_string(), "upload.zip");
            Refusal(
                StatusCode::UNPROCESSABLE_ENTITY,
                format!("the bundle is refused: {why}"),
            )
        })?;
        Ok::<_, Refusal>(hub.store(scored, zip, is_public)?)
    });
    let entry = entry.await?;
    tracing::info!("{} uploaded {}", entry.owner, entry.id);
    Ok(json(&entry))
}

/// The file is deleted when it is dropped, so an upload that breaks off leaves nothing.
async fn receive(hub: &Hub, mut body: Body) -> Result<NamedTempFile, Refusal> {
    let broken = || Refusal(StatusCode::BAD_REQUEST, "the upload broke off".to_owned());
    let file = NamedTempFile::with_suffix_in(".zip", hub.incoming());
    let mut file = file.context("cannot store an upload")?;
    loop {
        let frame = tokio::time::timeout(IDLE_TIMEOUT, body.frame()).await;
        match frame.map_err(|_| broken())? {
            None => return Ok(file),
            Some(Ok(frame)) => {
                let bytes = frame.into_data().unwrap_or_default();
                file.write_all(&bytes).context("cannot store an upload")?;
            }
            Some(Err(error)) => {
                let is_large = error.into_inner().is::<LengthLimitError>();
                return Err(if is_large {
                    Refusal::too_large(MAX_UPLOAD_BYTES)
                } else {
                    broken()
                });
            }
        }
    }
}

async fn bundle(
    State(app): Shared,
    Path(file): Path<String>,
    headers: HeaderMap,
) -> Result<Response, Refusal> {
    let viewer = app.hub.tokens().sender(&headers);
    let entry = file.strip_suffix(".zip").and_then(|id| app.hub.entry(id));
    let entry = entry.filter(|entry| entry.is_public || Some(&entry.owner) == viewer.as_ref());
    let missing = || Refusal(StatusCode::NOT_FOUND, "there is no such bundle".to_owned());
    let path = app.hub.file_of(&entry.ok_or_else(missing)?.id, "zip");
    let body = Body::new(FileBody(File::open(path).context("cannot read a bundle")?));
    Ok(([(header::CONTENT_TYPE, "application/zip")], body).into_response())
}

/// Sends a file a piece at a time.
struct FileBody(File);

impl HttpBody for FileBody {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        _: &mut task::Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        let mut piece = Vec::new();
        let length = (&self.0).take(1 << 16).read_to_end(&mut piece)?;
        Poll::Ready((length > 0).then(|| Ok(Frame::data(piece.into()))))
    }
}
