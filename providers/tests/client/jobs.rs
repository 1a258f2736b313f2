//! Batch jobs and Gemini's caches.

use std::collections::BTreeMap;
use std::time::Duration;

use labelmill_endpoint::{Fate, Gate, Response};
use labelmill_providers::FaultKind;

use super::*;

async fn submit(client: &Client, texts: &[&str]) -> String {
    let items: Vec<_> = texts
        .iter()
        .map(|text| (text.to_string(), client.prepare(&request(text))))
        .collect();
    client
        .submit_batch(client.stage_batch(&items).await.unwrap())
        .await
        .unwrap()
}

async fn collect(client: &Client, job: &str) -> BTreeMap<String, Result<String, FaultKind>> {
    let status = client.poll_batch(job).await.unwrap();
    assert!(status.ended);
    let mut results = client.batch_results(&status, Some(&client.prepare(&request(""))));
    let mut outcomes = BTreeMap::new();
    while let Some((id, result)) = results.next().await.unwrap() {
        outcomes.insert(
            id,
            result.map(|reply| reply.text).map_err(|fault| fault.kind),
        );
    }
    outcomes
}

#[tokio::test]
async fn a_job_gives_each_item_its_outcome() {
    for provider in &DIALECTS[..3] {
        let server = Server::start(|call| match call.text() {
            "bad" => Response::error(400, "no"),
            "busy" => Response::error(500, "later"),
            "late" => Response::dropped(),
            text => Response::text(text.repeat(50_000)),
        });
        let gate = Gate::new();
        server.set_fates([Fate::Held(gate.clone())]);
        let job = submit(
            &client(&server, *provider, Controls::default()).await,
            &["a", "bad", "busy", "late", "z"],
        )
        .await;

        // Another client takes the job up, as a resumed run does.
        let client = client(&server, *provider, Controls::default()).await;
        assert!(!client.poll_batch(&job).await.unwrap().ended);
        gate.open();
        let outcomes: Vec<_> = collect(&client, &job).await.into_values().collect();
        let faults = [FaultKind::Rejected, FaultKind::Server, FaultKind::Cancelled].map(Err);
        assert_eq!(outcomes[1..4], faults, "{provider:?}");
        assert!(outcomes[0] == Ok("a".repeat(50_000)) && outcomes[4] == Ok("z".repeat(50_000)));
    }
}

#[tokio::test]
async fn a_field_refused_in_a_job_is_dropped_for_the_next() {
    for provider in &DIALECTS[..3] {
        let server = Server::start(|call| match call.body.get("temperature") {
            Some(_) => Response::error(400, "temperature is not supported"),
            None => Response::text("ok"),
        });
        let client = client(
            &server,
            *provider,
            with(Controls::default(), |it| it.temperature = Some(1.0)),
        )
        .await;
        for expected in [Err(FaultKind::Adjusted), Ok("ok".to_owned())] {
            let outcomes = collect(&client, &submit(&client, &["a", "b"]).await).await;
            assert_eq!([&outcomes["a"], &outcomes["b"]], [&expected; 2]);
        }
    }
}

#[tokio::test]
async fn a_job_that_fails_whole_says_why() {
    let server = Server::labelling("A");
    server.set_fates([Fate::Failed("no such model".into())]);
    let client = client(&server, DIALECTS[0], Controls::default()).await;
    let status = client
        .poll_batch(&submit(&client, &["a"]).await)
        .await
        .unwrap();
    assert!(status.ended && status.failure.unwrap().message.contains("no such model"));
}

#[tokio::test]
async fn a_cache_stands_in_for_the_system_message_while_it_lasts() {
    let hour = Duration::from_secs(3600);
    for (provider, path, model) in [
        (("google", "gemini"), "/v1beta", "models/m"),
        (("google", "chat"), "/v1beta/openai", "models/m"),
        (
            ("vertex", "gemini"),
            "/v1/projects/p/locations/l",
            "projects/p/locations/l/publishers/google/models/m",
        ),
    ] {
        let server = Server::labelling("A");
        let settings = with(settings(&server, provider), |it| {
            it.base_url = Some(server.origin() + path)
        });
        let client = connect(&settings, &Env::default()).await;
        let name = client.create_cache("Label it.", hour).await.unwrap();
        let created = &server.requests()[0];
        assert_eq!(created.json()["model"], model);
        assert_eq!(
            created.header("x-goog-api-key").is_some(),
            provider.0 == "google"
        );
        client.renew_cache(&name, hour).await.unwrap();

        client.use_cache(&name);
        let sent = body(&client, &request("dog")).to_string();
        assert!(
            sent.contains(&name) && !sent.contains("Label it."),
            "{sent}"
        );
        ask(&client, &request("dog")).await.unwrap();

        client.delete_cache(&name).await.unwrap();
        assert!(server.caches().is_empty());
        assert_eq!(
            ask(&client, &request("dog")).await.unwrap_err().kind,
            FaultKind::Adjusted
        );
        assert!(
            body(&client, &request("dog"))
                .to_string()
                .contains("Label it.")
        );
    }
}
