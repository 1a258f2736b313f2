//! Serves every shape of reply, for `scripts/checks/sdk-types`, until standard input ends.
//!
//! It prints its origin, and at the end each request that it got, as a line of JSON.
//! The model that a request names picks the reply.

use labelmill_endpoint::{Endpoint, Finish, Response};
use serde_json::json;

fn main() -> std::io::Result<()> {
    let endpoint = Endpoint::start(|call| match call.model.as_str() {
        "rich" => Response::label("A")
            .thinking("Hm.", 5)
            .cached(40, 10)
            .logprobs(-0.1),
        "truncated" => Response::empty().thinking("Hm.", 20).finish(Finish::Length),
        "filtered" => Response::empty().finish(Finish::Filtered),
        "refusal" => Response::refusal("No."),
        "error" => Response::error(400, "No."),
        "second-try" if call.follow_ups.is_empty() => Response::text("Not JSON."),
        "json-mode" if call.body.to_string().contains("\"enum\"") => {
            Response::error(400, "The schema is invalid.")
        }
        _ => Response::label("A"),
    });
    endpoint.set_models(["a", "b", "c"]);
    println!("{}", endpoint.origin());
    std::io::copy(&mut std::io::stdin(), &mut std::io::sink())?;
    for request in endpoint.requests() {
        let (agent, version) = (
            request.header("user-agent"),
            request.header("anthropic-version"),
        );
        println!(
            "{}",
            json!({ "path": request.path, "agent": agent, "version": version, "body": request.json() })
        );
    }
    Ok(())
}
