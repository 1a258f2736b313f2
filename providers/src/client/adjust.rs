//! Learning from a refusal: drop the field, weaken the schema or change dialect, once for the whole run.

use super::{Client, State};
use crate::classify::ApiError;
use crate::control::Control;
use crate::preset::Json;
use crate::template::Template;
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
enum RefusedField {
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
        api_error: &ApiError,
    ) -> Option<(FaultKind, String)> {
        let mut state = self.state();
        let said = state.mask.line(api_error.message());
        let outcome = if sent.dialect == Dialect::Chat && api_error.wants_responses() {
            self.switch_to_responses(&mut state)
        } else if sent.has_large_enum && !state.plan.has_answered && api_error.is_unexplained() {
            Ok(self.drop_enums(&mut state))
        } else {
            match refused_field(sent, api_error)? {
                RefusedField::Format => Ok(self.weaken_format(&mut state, sent, &said)),
                RefusedField::Control(control) => {
                    self.drop_control(&mut state, sent, control, &said)
                }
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

    /// Gemini may refuse a large label set without saying that the schema is at fault.
    fn drop_enums(&self, state: &mut State) -> String {
        let message = format!(
            "{} refused the request without a reason, so the labels are left out of the reply's schema from here on; \
             they are still checked",
            self.endpoint.host()
        );
        if !std::mem::replace(&mut state.plan.drops_enums, true) {
            state.plan.reject("schema");
            tracing::warn!("{message}");
        }
        message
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
        // Claude 4.5 has no adaptive thinking.
        if (control, sent.dialect) == (Control::EnableThinking, Dialect::Anthropic)
            && settings.controls.enable_thinking == Some(true)
            && !sent.has_thinking_budget
        {
            state.plan.has_thinking_budget = true;
            return Ok(format!(
                "{host} refused adaptive thinking, so a budget is sent from here on: {said}"
            ));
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

fn refused_field(sent: &Template, api_error: &ApiError) -> Option<RefusedField> {
    let mut names = Vec::new();
    // Errors may name only the object around a field; these come last, and so lose a tie.
    let mut parents = Vec::new();
    for (control, path) in &sent.sent {
        let also: &[&str] = match control {
            Control::GeminiCachedContent if api_error.lost_cache() => {
                return Some(RefusedField::Control(*control));
            }
            // Anthropic requires a cap, and a request without ours would only carry a default one.
            Control::MaxOutputTokens if sent.dialect == Dialect::Anthropic => continue,
            Control::Logprobs => &["logprobs", "top_logprobs"],
            Control::OpenaiCacheBreakpoint | Control::AutoCacheBreakpoint => {
                &["prompt_cache_breakpoint"]
            }
            Control::EnableThinking if sent.dialect == Dialect::Anthropic => &["thinking"],
            Control::ServiceTier => &["service_tier"],
            Control::ReasoningEffort => &["reasoning_effort"],
            _ => &[],
        };
        let refused_field = RefusedField::Control(*control);
        names.extend(
            also.iter()
                .copied()
                .chain([path.as_str()])
                .map(|name| (refused_field, name)),
        );
        let parent = path.rsplit_once('.').map(|(parent, _)| parent);
        parents.extend(
            parent
                .filter(|parent| !matches!(*parent, "generationConfig" | "text"))
                .map(|name| (refused_field, name)),
        );
    }
    if sent.json != Json::Prompt {
        // A bare "format" is the field's name only in these two dialects.
        let bare = matches!(sent.dialect, Dialect::Responses | Dialect::Anthropic);
        names.extend(
            FORMAT_NAMES
                .iter()
                .filter(|name| bare || **name != "format")
                .map(|name| (RefusedField::Format, *name)),
        );
        parents.extend(
            (sent.dialect == Dialect::Anthropic).then_some((RefusedField::Format, "output_config")),
        );
    }
    api_error
        .refused_field(names)
        .or_else(|| api_error.refused_field(parents))
}
