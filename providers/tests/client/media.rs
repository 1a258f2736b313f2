//! Attachments, nested schemas and embeddings.

use labelmill_endpoint::{Response, embedding};
use labelmill_providers::{Attachment, Dialect, FaultKind, MediaType};
use serde_json::json;

use super::*;

fn with_files(picture: &'static [u8]) -> Request {
    with(request("a \"dog\""), |it| {
        it.attachments = vec![
            Attachment::new(MediaType::Png, picture, 100),
            Attachment::new(MediaType::Pdf, &b"%PDF"[..], 500),
        ];
    })
}

#[tokio::test]
async fn attachments_follow_the_row_in_every_dialect_and_in_batch_jobs() {
    for provider in DIALECTS {
        let server = Server::labelling("A");
        let client = client(&server, provider, Controls::default()).await;
        let (plain, full) = (request("a \"dog\""), with_files(b"\x89PNG"));
        let before = body(&client, &plain);
        ask(
            &client,
            &with(full.clone(), |it| it.output_limit = Some(99)),
        )
        .await
        .unwrap();
        if client.endpoint().batch_limits().is_some() {
            let staged = client
                .stage_batch(&[("a".into(), client.prepare(&full))])
                .await
                .unwrap();
            let job = client.submit_batch(staged).await.unwrap();
            while !client.poll_batch(&job).await.unwrap().ended {}
            assert_eq!(server.count(), 2);
        }
        for call in server.calls() {
            let files: Vec<_> = call
                .attachments()
                .into_iter()
                .map(|file| (file.media_type, file.bytes))
                .collect();
            assert_eq!(
                files,
                [
                    ("image/png".into(), b"\x89PNG".into()),
                    ("application/pdf".into(), b"%PDF".into())
                ]
            );
            assert_eq!(call.user, plain.user_text());
        }
        assert_eq!(body(&client, &plain), before);
        let hash = |request: &Request| client.prepare(request).hash();
        assert_eq!(hash(&full), hash(&with_files(b"\x89PNG")));
        assert_ne!(hash(&full), hash(&with_files(b"other")));
        let size = |request: &Request| client.size_of(&client.prepare(request)).row_bytes;
        assert_eq!(size(&full), size(&plain) + 600);
    }
}

#[test]
fn each_provider_estimates_a_picture_by_its_own_rule() {
    let server = Server::labelling("A");
    for (provider, pdf, tokens) in [
        ("openai", true, 1659),
        ("anthropic", true, 1296),
        ("google", true, 1120),
        ("ollama", false, 1296),
    ] {
        let media = Endpoint::resolve(&settings(&server, (provider, "chat")), &Env::default())
            .unwrap()
            .media();
        assert_eq!(
            (media.pdf, media.picture_tokens(1000, 1000)),
            (pdf, tokens),
            "{provider}"
        );
    }
}

#[test]
fn one_schema_takes_each_dialects_form() {
    let adapted = |dialect: Dialect| {
        let mut schema = json!({ "type": "object", "properties": {
            "minimum": { "type": ["string", "null"], "enum": ["a", null] },
            "scale": { "type": "integer", "minimum": 1, "maximum": 3 },
            "spans": { "type": "array", "maxItems": 4, "uniqueItems": true, "items": { "type": "object", "properties": {
                "tag": { "type": "string", "enum": (0..1000).map(|n| n.to_string()).collect::<Value>() } } } },
        } });
        dialect.adapt_schema(&mut schema);
        schema["properties"].take()
    };
    for dialect in [
        Dialect::Chat,
        Dialect::Responses,
        Dialect::Anthropic,
        Dialect::Gemini,
    ] {
        let properties = adapted(dialect);
        let (spans, is_anthropic) = (&properties["spans"], dialect == Dialect::Anthropic);
        assert_eq!(
            properties["minimum"],
            json!({ "anyOf": [{ "type": "string", "enum": ["a"] }, { "type": "null" }] })
        );
        assert_eq!(spans["items"]["required"], json!(["tag"]));
        assert_eq!(spans["items"]["additionalProperties"], false);
        assert_eq!(
            (spans["maxItems"].is_null(), spans["uniqueItems"].is_null()),
            (is_anthropic, true)
        );
        let is_openai = matches!(dialect, Dialect::Chat | Dialect::Responses);
        assert_eq!(
            spans["items"]["properties"]["tag"]["enum"].is_null(),
            is_openai
        );
    }
    assert_eq!(
        adapted(Dialect::Anthropic)["scale"],
        json!({ "type": "integer", "enum": [1, 2, 3] })
    );
    assert_eq!(adapted(Dialect::Gemini)["scale"]["maximum"], 3);
}

#[tokio::test]
async fn embeddings_come_in_order_with_usage_and_the_usual_faults() {
    for (provider, tokens) in [
        (DIALECTS[0], Some(3)),
        (DIALECTS[3], None),
        (("vertex", "gemini"), Some(3)),
    ] {
        let server = Server::labelling("A");
        let client = client(&server, provider, Controls::default()).await;
        let texts = ["a dog", "cat"];
        let found = client.embed(&texts, Some(8)).await.unwrap();
        assert_eq!(found.vectors, texts.map(|text| embedding(text, 8)));
        assert_eq!(found.usage.input, tokens);
        for (response, kind) in [
            (Response::rate_limited(1.0), FaultKind::RateLimited),
            (
                Response::json(200, &json!({ "data": [{ "embedding": [1] }] })),
                FaultKind::BadResponse,
            ),
        ] {
            server.intercept(move |_| Some(response.clone()));
            assert_eq!(client.embed(&texts, None).await.unwrap_err().kind, kind);
        }
    }
}
