//! The text of PDF and Word files.

use std::io::{Cursor, Read};

use anyhow::{Context, Result, ensure};

use crate::catch_panic;

const UNREADABLE_PDF: &str = "it is a damaged PDF, or needs a password";
const NOT_WORD: &str = "it is no Word file, or is damaged or protected";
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

/// The paragraphs of a `.docx` file, with blank lines between them, and then those of its footnotes and endnotes.
/// Tracked deletions are left out.
pub fn word_text(bytes: &[u8]) -> Result<String> {
    let mut archive = zip::ZipArchive::new(Cursor::new(bytes)).context(NOT_WORD)?;
    let mut text = String::new();
    add_paragraphs(
        &mut text,
        archive.by_name("word/document.xml").context(NOT_WORD)?,
    )?;
    for notes in ["word/footnotes.xml", "word/endnotes.xml"] {
        if let Ok(notes) = archive.by_name(notes) {
            add_paragraphs(&mut text, notes)?;
        }
    }
    Ok(text.trim().to_owned())
}

fn add_paragraphs(text: &mut String, part: zip::read::ZipFile<'_, impl Read>) -> Result<()> {
    ensure!(
        part.size() <= MAX_XML_BYTES,
        "it unpacks past the limit of 256 MiB"
    );
    let xml = std::io::read_to_string(part.take(MAX_XML_BYTES)).context(NOT_WORD)?;
    let document = roxmltree::Document::parse(&xml).context(NOT_WORD)?;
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
            "t" | "noBreakHyphen" if is_copy() => {}
            "p" if !text.ends_with("\n\n") => *text += "\n\n",
            "t" => *text += node.text().unwrap_or_default(),
            "tab" if is_in_run() => text.push('\t'),
            "br" | "cr" => text.push('\n'),
            "noBreakHyphen" => text.push('-'),
            _ => {}
        }
    }
    Ok(())
}
