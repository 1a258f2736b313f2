//! The text of PDF and Word files.

use std::io::{Cursor, Read};

use anyhow::{Context, Result, ensure};

use crate::catch_panic;

const UNREADABLE_PDF: &str = "it is a damaged PDF, or needs a password";
/// The most XML that is unpacked from a Word file.
const MAX_XML_BYTES: u64 = 256 << 20;

/// How many pages a PDF has.
pub fn pdf_pages(bytes: &[u8]) -> Result<usize> {
    catch_panic(|| {
        let document = pdf_extract::Document::load_mem(bytes).ok();
        let pages = document.map_or(0, |document| document.get_pages().len());
        ensure!(pages > 0, UNREADABLE_PDF);
        Ok(pages)
    })
}

/// A PDF's text. A scan has none, which is an error.
pub fn pdf_text(bytes: &[u8]) -> Result<String> {
    let text = catch_panic(|| {
        pdf_extract::extract_text_from_mem(bytes)
            .ok()
            .context(UNREADABLE_PDF)
    })?;
    ensure!(
        !text.trim().is_empty(),
        "it is a PDF without text, such as a scan; use a provider that takes PDFs, or save its pages as pictures"
    );
    Ok(text.trim().to_owned())
}

/// The paragraphs of a `.docx` file, with blank lines between them. Tracked deletions are left out.
pub fn word_text(bytes: &[u8]) -> Result<String> {
    let not_word = "it is no Word file, or is damaged or protected";
    let mut archive = zip::ZipArchive::new(Cursor::new(bytes)).context(not_word)?;
    let (body, mut xml) = (
        archive.by_name("word/document.xml").context(not_word)?,
        String::new(),
    );
    ensure!(
        body.size() <= MAX_XML_BYTES,
        "it unpacks past the limit of 256 MiB"
    );
    body.take(MAX_XML_BYTES)
        .read_to_string(&mut xml)
        .context(not_word)?;
    let document = roxmltree::Document::parse(&xml).context(not_word)?;
    let mut text = String::new();
    for node in document.descendants() {
        let is_in_run = || {
            node.parent()
                .is_some_and(|parent| parent.tag_name().name() == "r")
        };
        // A text box is stored twice, for newer and for older readers.
        let is_copy = || {
            node.ancestors()
                .any(|above| ["Fallback", "moveFrom"].contains(&above.tag_name().name()))
        };
        match node.tag_name().name() {
            "p" if !text.ends_with("\n\n") => text += "\n\n",
            "t" if !is_copy() => text += node.text().unwrap_or_default(),
            "tab" if is_in_run() => text.push('\t'),
            "br" | "cr" => text.push('\n'),
            _ => {}
        }
    }
    Ok(text.trim().to_owned())
}
