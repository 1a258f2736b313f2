//! HTTP/2 over TLS, against a server that limits, refuses and resets streams.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use bytes::Bytes;
use h2::Reason;
use h2::server::SendResponse;
use labelmill_endpoint::Authority;
use labelmill_providers::{Client, Env, FaultKind, Settings};
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::{ask, connect, request, with};

#[derive(Clone, Copy, Default)]
struct Script {
    max_streams: u32,
    /// Nothing is answered until this many requests are waiting.
    gather: usize,
    /// GOAWAY is sent after this many streams of a connection.
    goaway_after: Option<usize>,
    /// Every third stream is reset.
    reset: Option<Reason>,
}

#[derive(Default)]
struct Seen {
    connections: AtomicUsize,
    streams: AtomicUsize,
    /// Requests that arrived whole, and would be billed.
    processed: watch::Sender<usize>,
}

async fn answer(
    script: Script,
    seen: Arc<Seen>,
    mut body: h2::RecvStream,
    mut respond: SendResponse<Bytes>,
) -> Result<(), h2::Error> {
    if let Some(reason) = script.reset
        && seen.streams.fetch_add(1, SeqCst) % 3 == 2
    {
        respond.send_reset(reason);
        return Ok(());
    }
    while let Some(chunk) = body.data().await {
        body.flow_control().release_capacity(chunk?.len())?;
    }
    seen.processed.send_modify(|count| *count += 1);
    let _ = seen
        .processed
        .subscribe()
        .wait_for(|count| *count >= script.gather)
        .await;
    let reply = r#"{"choices":[{"message":{"content":"fine"}}]}"#;
    respond
        .send_response(http::Response::new(()), false)?
        .send_data(reply.into(), true)
}

async fn start(script: Script) -> (Arc<Client>, Arc<Seen>) {
    let (authority, seen) = (Authority::offering(&["h2"]), Arc::<Seen>::default());
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let settings = with(Settings::default(), |it| {
        it.provider = "local".into();
        it.base_url = Some(format!("https://{}", listener.local_addr().unwrap()));
        it.timeout = Some(Duration::from_secs(60));
    });
    let client = connect(&settings, &Env::from_iter([authority.variable()])).await;
    let shared = Arc::clone(&seen);
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            let (accepted, seen) = (authority.acceptor.accept(socket), Arc::clone(&shared));
            seen.connections.fetch_add(1, SeqCst);
            tokio::spawn(async move {
                let mut builder = h2::server::Builder::new();
                builder.max_concurrent_streams(script.max_streams);
                let mut connection = builder.handshake(accepted.await.ok()?).await.ok()?;
                for count in 1.. {
                    let (request, respond) = connection.accept().await?.ok()?;
                    tokio::spawn(answer(
                        script,
                        Arc::clone(&seen),
                        request.into_body(),
                        respond,
                    ));
                    if script.goaway_after == Some(count) {
                        connection.graceful_shutdown();
                    }
                }
                Some(())
            });
        }
    });
    (client.into(), seen)
}

/// Each of `workers` asks `each` questions in turn, and all must be answered.
async fn ask_all(client: &Arc<Client>, workers: usize, each: usize) {
    let mut tasks = JoinSet::new();
    for _ in 0..workers {
        let client = Arc::clone(client);
        tasks.spawn(async move {
            for _ in 0..each {
                assert_eq!(ask(&client, &request("dog")).await.unwrap().text, "fine");
            }
        });
    }
    tasks.join_all().await;
}

#[tokio::test]
async fn there_are_as_many_connections_as_the_stream_limit_demands() {
    for (max_streams, gather, max_connections) in [(128, 2000, 100), (40, 400, 100)] {
        let (client, seen) = start(Script {
            max_streams,
            gather,
            ..Script::default()
        })
        .await;
        ask_all(&client, gather, 1).await;
        assert!(client.is_multiplexed());
        let connections = seen.connections.load(SeqCst);
        assert!(
            connections <= max_connections,
            "{connections} at {max_streams}"
        );
        assert_eq!(*seen.processed.borrow(), gather);
    }
}

#[tokio::test]
async fn goaway_and_refused_streams_lose_nothing_and_buy_nothing_twice() {
    for (goaway_after, reset, workers) in [
        (Some(25), None, 60),
        (None, Some(Reason::REFUSED_STREAM), 1),
    ] {
        let (client, seen) = start(Script {
            max_streams: 100,
            goaway_after,
            reset,
            gather: 0,
        })
        .await;
        ask_all(&client, workers, 10).await;
        assert_eq!(*seen.processed.borrow(), workers * 10);
    }
}

#[tokio::test]
async fn a_stream_that_may_have_been_billed_is_a_fault_of_the_connection() {
    let (client, _) = start(Script {
        max_streams: 100,
        reset: Some(Reason::INTERNAL_ERROR),
        ..Script::default()
    })
    .await;
    ask_all(&client, 1, 2).await;
    assert_eq!(
        ask(&client, &request("dog")).await.unwrap_err().kind,
        FaultKind::Connection
    );
    ask_all(&client, 1, 2).await;
}
