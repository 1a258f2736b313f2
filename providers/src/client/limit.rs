//! [`Request::output_limit`](crate::Request::output_limit): the limit that a caller puts on one
//! request, in order to know the most that it can cost.

use serde_json::Value;

use super::{Client, Prepared};
use crate::control::{self, Control};
use crate::template::Template;
use crate::{Dialect, Fault, FaultKind, classify};

/// Where a body may have a limit already: from the user's settings, or as the dialect's default.
const FIELDS: [&str; 4] = [
    "max_completion_tokens",
    "max_tokens",
    "max_output_tokens",
    "generationConfig.maxOutputTokens",
];
/// OpenAI's Responses refuses less.
const MIN_LIMIT: u64 = 16;
/// How servers say that a limit is more than the model can give.
const TOO_HIGH: [&str; 9] = [
    "too large",
    "too high",
    "at most",
    "exceed",
    "less than",
    "maximum",
    "supported range",
    "<=",
    " > ",
];

/// What bounds the tokens of a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RequestSize {
    /// The bytes of the body that other rows share.
    pub shared_bytes: u64,
    /// The bytes of the row's text as it is sent, plus the tokens of its attachments.
    pub row_bytes: u64,
    /// The lowest output limit that the provider takes with this body.
    pub min_output: u64,
    /// The limit that the body has without the caller's.
    pub max_output: Option<u64>,
    /// How many replies the body asks for. The limit is for each.
    pub choices: u64,
}

/// The place of the limit in a template.
pub(crate) struct LimitField {
    path: String,
    /// The template's head, before and after the number.
    before: Vec<u8>,
    after: Vec<u8>,
    min: u64,
    max: Option<u64>,
    choices: u64,
}

impl LimitField {
    fn new(template: &Template, usual_path: &str) -> Self {
        // With an empty row between them, the two ends are a whole body.
        let whole = [&template.head[..], &template.tail[..]].concat();
        let body: Value = serde_json::from_slice(&whole).unwrap_or_default();
        let number = |path: &str| path.split('.').fold(&body, |at, key| &at[key]).as_u64();
        let path = FIELDS.into_iter().find(|path| number(path).is_some());
        let path = path.unwrap_or(usual_path);
        let head_with = |limit: u64| {
            let mut body = body.clone();
            control::set(&mut body, path, limit.into());
            // The field goes first, so that it is in the head and the tail stays as it is.
            let key = path.split('.').next().unwrap_or(path);
            if let Some(fields) = body.as_object_mut()
                && let Some(value) = fields.shift_remove(key)
            {
                fields.shift_insert(0, key.to_owned(), value);
            }
            let mut head = body.to_string().into_bytes();
            head.truncate(head.len().saturating_sub(template.tail.len()));
            head
        };
        let (mut before, other) = (head_with(1), head_with(2));
        let at = before
            .iter()
            .zip(&other)
            .take_while(|(a, b)| a == b)
            .count();
        let after = before.split_off(at).into_iter().skip(1).collect();
        // Anthropic wants the limit above the allowance for thinking.
        let thinking = number("thinking.budget_tokens").unwrap_or(0);
        let choices = number("n").or(number("generationConfig.candidateCount"));
        Self {
            path: path.to_owned(),
            before,
            after,
            min: thinking.saturating_add(MIN_LIMIT),
            max: number(path),
            choices: choices.unwrap_or(1).max(1),
        }
    }
}

impl Prepared {
    /// The caller's limit, if the body carries it. It does not if it has a lower one of its own.
    pub fn output_limit(&self) -> Option<u64> {
        self.output_limit
    }
}

impl Client {
    /// The size of a request. No token is shorter than a byte, so the bytes bound its input.
    pub fn size_of(&self, prepared: &Prepared) -> RequestSize {
        let template = &prepared.template;
        let field = self.limit_field(template);
        RequestSize {
            shared_bytes: (template.head.len() + template.tail.len()) as u64,
            row_bytes: prepared
                .attachment_tokens
                .saturating_add(prepared.row.len() as u64),
            min_output: field.min,
            max_output: field.max,
            choices: field.choices,
        }
    }

    /// The template's head with a limit, unless its own is as low.
    pub(super) fn limited_head(&self, template: &Template, limit: u64) -> Option<Vec<u8>> {
        let field = self.limit_field(template);
        let is_lower = field.max.is_none_or(|max| limit < max);
        is_lower.then(|| [&field.before, limit.to_string().as_bytes(), &field.after].concat())
    }

    fn limit_field<'a>(&self, template: &'a Template) -> &'a LimitField {
        template.limit.get_or_init(|| {
            let dialect = template.dialect;
            let learnt = self.state().plan.cap_field;
            let path = learnt
                .filter(|_| dialect == Dialect::Chat)
                .or(self
                    .endpoint
                    .preset
                    .field(dialect, Control::MaxOutputTokens))
                .unwrap_or(dialect.field(Control::MaxOutputTokens));
            LimitField::new(template, path)
        })
    }

    /// Gives a fault its true kind if it is a refusal of the caller's limit in `sent`.
    pub fn blame_limit(&self, sent: &Prepared, fault: &mut Fault) {
        let (Some(limit), FaultKind::Rejected) = (sent.output_limit, fault.kind) else {
            return;
        };
        if let Some((allowed, requested)) = classify::over_minute_limit(&fault.message) {
            // The rate limit counts the output limit too.
            if requested.saturating_sub(limit) < allowed {
                fault.kind = FaultKind::OutputLimit;
            }
            return;
        }
        let path = &*self.limit_field(&sent.template).path;
        let said = fault.message.to_lowercase();
        let names_field = FIELDS
            .iter()
            .chain(&["maxoutputtokens"])
            .any(|name| said.contains(name));
        let mut numbers = said.split(|letter: char| !letter.is_ascii_digit());
        let names_number = numbers.any(|number| number.parse() == Ok(limit));
        if (names_field || names_number) && TOO_HIGH.iter().any(|sign| said.contains(sign)) {
            fault.kind = FaultKind::LimitTooHigh;
            return;
        }
        if !names_field {
            return;
        }
        let other = match path {
            "max_tokens" => "max_completion_tokens",
            _ => "max_tokens",
        };
        let mut state = self.state();
        if sent.template.dialect == Dialect::Chat
            && *state.plan.cap_field.get_or_insert(other) != path
        {
            state.templates.clear();
            fault.kind = FaultKind::Adjusted;
            return;
        }
        fault.kind = FaultKind::Fatal;
        fault.message = format!(
            "{} takes no limit on a reply's length ({}), so no budget can be kept there; \
             leave out --max_cost",
            self.endpoint.host(),
            fault.message.trim_end_matches('.')
        );
    }
}
