//! Pictures and PDFs that go with a row, and what a provider makes of them.

use std::fmt;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use serde::Deserialize;
use sha2::{Digest, Sha256};

use crate::{Dialect, Endpoint};

/// The kinds of file that every dialect has a form for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the names are the formats")]
pub enum MediaType {
    Png,
    Jpeg,
    Webp,
    Pdf,
}

impl MediaType {
    /// Its MIME type.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Png => "image/png",
            Self::Jpeg => "image/jpeg",
            Self::Webp => "image/webp",
            Self::Pdf => "application/pdf",
        }
    }
}

/// A file that is sent after a row's text. Cloning it copies no bytes.
#[derive(Clone)]
pub struct Attachment {
    media_type: MediaType,
    bytes: Bytes,
    digest: [u8; 32],
    tokens: u64,
}

impl Attachment {
    /// `tokens` is what the file adds to the input, from [`MediaProfile`]. Budgets count it in place of the bytes.
    pub fn new(media_type: MediaType, bytes: impl Into<Bytes>, tokens: u64) -> Self {
        let bytes = bytes.into();
        Self {
            media_type,
            digest: Sha256::digest(&bytes).into(),
            bytes,
            tokens,
        }
    }

    /// Its kind.
    pub fn media_type(&self) -> MediaType {
        self.media_type
    }

    /// The SHA-256 of its bytes, which stands for them in a request's hash.
    pub fn digest(&self) -> &[u8; 32] {
        &self.digest
    }

    /// Its bytes.
    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    /// The input tokens that it is expected to take.
    pub fn tokens(&self) -> u64 {
        self.tokens
    }

    /// No less than the bytes that [`Self::write`] adds.
    pub(crate) fn written_size(&self) -> usize {
        self.bytes.len().div_ceil(3) * 4 + 128
    }

    /// Writes it as a part of a user message. Neither base64 nor a MIME type needs escaping.
    pub(crate) fn write(&self, dialect: Dialect, out: &mut Vec<u8>) {
        let (mime, is_pdf) = (self.media_type.as_str(), self.media_type == MediaType::Pdf);
        let (start, end) = match dialect {
            Dialect::Chat if is_pdf => (
                format!(
                    r#"{{"type":"file","file":{{"filename":"document.pdf","file_data":"data:{mime};base64,"#
                ),
                r#""}}"#,
            ),
            Dialect::Chat => (
                format!(r#"{{"type":"image_url","image_url":{{"url":"data:{mime};base64,"#),
                r#""}}"#,
            ),
            Dialect::Responses if is_pdf => (
                format!(
                    r#"{{"type":"input_file","filename":"document.pdf","file_data":"data:{mime};base64,"#
                ),
                r#""}"#,
            ),
            Dialect::Responses => (
                format!(
                    r#"{{"type":"input_image","detail":"auto","image_url":"data:{mime};base64,"#
                ),
                r#""}"#,
            ),
            Dialect::Anthropic => {
                let kind = if is_pdf { "document" } else { "image" };
                (
                    format!(
                        r#"{{"type":"{kind}","source":{{"type":"base64","media_type":"{mime}","data":""#
                    ),
                    r#""}}"#,
                )
            }
            Dialect::Gemini => (
                format!(r#"{{"inlineData":{{"mimeType":"{mime}","data":""#),
                r#""}}"#,
            ),
        };
        out.extend_from_slice(start.as_bytes());
        // In pieces of whole base64 groups, so that no second copy of the file is made.
        for piece in self.bytes.chunks(3 << 12) {
            out.extend_from_slice(BASE64_STANDARD.encode(piece).as_bytes());
        }
        out.extend_from_slice(end.as_bytes());
    }
}

impl fmt::Debug for Attachment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "Attachment({}, {} bytes)",
            self.media_type.as_str(),
            self.bytes.len()
        )
    }
}

/// What a provider does with attachments: the `media` table of its preset. Tokens are estimates that err high.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct MediaProfile {
    /// Whether it takes PDFs.
    pub pdf: bool,
    /// The longest side of a picture, in pixels, that is worth sending.
    pub max_side: u32,
    /// The tokens of a PDF's page, for its text and its picture.
    pub page_tokens: u64,
    /// A picture is cut into squares with this side, in pixels; 0 if every picture costs the same.
    patch_side: u32,
    patch_tokens: f64,
    max_picture_tokens: u64,
}

/// As open vision models have it.
impl Default for MediaProfile {
    fn default() -> Self {
        Self {
            pdf: false,
            max_side: 2048,
            page_tokens: 7000,
            patch_side: 28,
            patch_tokens: 1.0,
            max_picture_tokens: 16_384,
        }
    }
}

impl MediaProfile {
    /// The tokens of a picture that is sent at this size.
    pub fn picture_tokens(&self, width: u32, height: u32) -> u64 {
        if self.patch_side == 0 {
            return self.max_picture_tokens;
        }
        let patches = |side: u32| f64::from(side.div_ceil(self.patch_side));
        let tokens = (patches(width) * patches(height) * self.patch_tokens).ceil() as u64;
        tokens.min(self.max_picture_tokens)
    }
}

impl Endpoint {
    /// What this provider does with pictures and PDFs.
    pub fn media(&self) -> MediaProfile {
        self.preset.media
    }
}
