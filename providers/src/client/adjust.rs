//! Learning from a refusal: drop the field, weaken the schema or change dialect, once for the whole run.

use super::{Client, State};
use crate::classify::Complaint;
use crate::control::Control;
use crate::plan::Template;
use crate::preset::Json;
use crate::{Dialect, FaultKind};

/// How errors name a schema or JSON mode, in any dialect.
const FORMAT_NAMES: [&str; 11] = [
    "response_format",
    "json_schema",
    "json_object",
    "json mode",
    "schema",
    "responseJsonSchema",
    "responseMimeType",
    "output format",
    "structured outputs",
    "grammar",
    "format",
];

#[derive(Clone, Copy)]
enum Culprit {
    Control(Control),
    Format,
}

impl Client {
    /// What the refusal of a request like `sent` amounts to, if it is about an optional part of it.
    ///
    /// Requests in flight are refused for the same reason; they too are adjusted, without a second notice.
    pub(super) fn adjust(
        &self,
        sent: &Template,
        complaint: &Complaint,
    ) -> Option<(FaultKind, String)> {
        let mut state = self.state();
        let said = state.mask.line(complaint.message());
        let outcome = if sent.dialect == Dialect::Chat && complaint.wants_responses() {
            self.switch_to_responses(&mut state)
        } else {
            match culprit(sent, complaint)? {
                Culprit::Format => Ok(self.weaken_format(&mut state, sent, &said)),
                Culprit::Control(control) => self.drop_control(&mut state, sent, control, &said),
            }
        };
        state.templates.clear();
        Some(match outcome {
            Ok(message) => (FaultKind::Adjusted, message),
            Err(message) => (FaultKind::Fatal, message),
        })
    }

    fn switch_to_responses(&self, state: &mut State) -> Result<String, String> {
        let message = format!(
            "{} needs the Responses API, which is used from here on",
            self.endpoint.model
        );
        if state.plan.dialect != Dialect::Responses {
            let known = state.plan.unsupported(&self.endpoint);
            let mut plan = state.plan.clone();
            plan.dialect = Dialect::Responses;
            let mut lost = plan.unsupported(&self.endpoint);
            lost.retain(|control| !known.contains(control));
            self.endpoint
                .report_unsupported(&lost, Dialect::Responses)?;
            tracing::info!("{message}");
            state.plan = plan;
        }
        Ok(message)
    }

    fn weaken_format(&self, state: &mut State, sent: &Template, said: &str) -> String {
        let refused = if sent.json == Json::Schema {
            "the reply's schema"
        } else {
            "JSON mode"
        };
        let next = sent.dialect.nearest(if sent.json == Json::Schema {
            Json::Object
        } else {
            Json::Prompt
        });
        let instead = if next == Json::Object {
            "JSON mode"
        } else {
            "the prompt alone"
        };
        let message = format!(
            "{} refused {refused}, so {instead} is used from here on: {said}",
            self.endpoint.host()
        );
        if state.plan.json < next {
            state.plan.json = next;
            state.plan.reject("schema");
            tracing::warn!("{message}");
        }
        message
    }

    fn drop_control(
        &self,
        state: &mut State,
        sent: &Template,
        control: Control,
        said: &str,
    ) -> Result<String, String> {
        let settings = &self.endpoint.settings;
        let host = self.endpoint.host();
        if control == Control::MaxOutputTokens
            && sent.dialect == Dialect::Chat
            && settings.controls.max_output_field.is_none()
        {
            let path = sent
                .sent
                .iter()
                .find(|(sent, _)| *sent == control)
                .map_or("", |(_, path)| path);
            let other = if path == "max_tokens" {
                "max_completion_tokens"
            } else {
                "max_tokens"
            };
            if *state.plan.cap_field.get_or_insert(other) != path {
                return Ok(format!(
                    "{host} refused {path}, so {other} is sent from here on: {said}"
                ));
            }
        }
        let name = control.name();
        if !control.is_chosen() {
            state.plan.reject(name);
            return Ok(format!(
                "{host} refused {name}, so it is left out from here on: {said}"
            ));
        }
        if settings.strict_controls {
            return Err(format!(
                "{host} refused --{name}: {}; leave it out, or leave out --strict_control_acceptance",
                said.trim_end_matches('.')
            ));
        }
        let message = format!("{host} refused --{name}, so it is left out from here on: {said}");
        if state.plan.reject(name) {
            tracing::warn!("{message}");
        }
        Ok(message)
    }
}

fn culprit(sent: &Template, complaint: &Complaint) -> Option<Culprit> {
    let mut names = Vec::new();
    // Errors may name only the object around a field; these come last, and so lose a tie.
    let mut parents = Vec::new();
    for (control, path) in &sent.sent {
        let also: &[&str] = match control {
            Control::GeminiCachedContent if complaint.lost_cache() => {
                return Some(Culprit::Control(*control));
            }
            // Anthropic requires a cap, and a request without ours would only carry a default one.
            Control::MaxOutputTokens if sent.dialect == Dialect::Anthropic => continue,
            Control::Logprobs => &["logprobs", "top_logprobs"],
            Control::OpenaiCacheBreakpoint => &["prompt_cache_breakpoint"],
            Control::ServiceTier => &["service_tier"],
            Control::ReasoningEffort => &["reasoning_effort"],
            _ => &[],
        };
        let culprit = Culprit::Control(*control);
        names.extend(
            also.iter()
                .copied()
                .chain([path.as_str()])
                .map(|name| (culprit, name)),
        );
        let parent = path.rsplit_once('.').map(|(parent, _)| parent);
        parents.extend(
            parent
                .filter(|parent| !matches!(*parent, "generationConfig" | "text"))
                .map(|name| (culprit, name)),
        );
    }
    if sent.json != Json::Prompt {
        // A bare "format" is the field's name only in these two dialects.
        let bare = matches!(sent.dialect, Dialect::Responses | Dialect::Anthropic);
        names.extend(
            FORMAT_NAMES
                .iter()
                .filter(|name| bare || **name != "format")
                .map(|name| (Culprit::Format, *name)),
        );
        parents.extend(
            (sent.dialect == Dialect::Anthropic).then_some((Culprit::Format, "output_config")),
        );
    }
    complaint
        .culprit(names)
        .or_else(|| complaint.culprit(parents))
}
