//! The files that cells name: where they may be, and what a model is sent of them.

use std::fs::{self, File};
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use labelmill_codebook::estimate_tokens;
use labelmill_documents::{Picture, PictureFormat, pdf_pages, pdf_text, picture_size, word_text};
use labelmill_providers::{Attachment, MediaProfile, MediaType};
use labelmill_tables::read_text_as;

use super::notice::quote;
use super::{Dataset, TableOptions};
use crate::figures::counted;

const MAX_FILE_BYTES: u64 = 50 << 20;
/// As base64 this is under 32 MB, the lowest limit among the providers that take PDFs.
const MAX_PDF_BYTES: u64 = 22 << 20;
/// How many faults a message lists.
const MAX_LISTED: usize = 20;

/// What a file holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileKind {
    Text,
    Word,
    Pdf,
    Picture,
}

impl FileKind {
    /// By the ending of a name.
    pub fn of_name(path: &Path) -> Option<Self> {
        match path.extension()?.to_str()?.to_lowercase().as_str() {
            "txt" | "text" | "md" | "markdown" => Some(Self::Text),
            "docx" => Some(Self::Word),
            "pdf" => Some(Self::Pdf),
            "png" | "jpg" | "jpeg" | "jfif" | "webp" | "gif" => Some(Self::Picture),
            _ => None,
        }
    }

    /// A file with any other name is taken for a PDF or a picture, by its start.
    fn of_file(path: &Path) -> Result<Self> {
        let mut start = Vec::new();
        File::open(path)?.take(4).read_to_end(&mut start)?;
        let by_start = if start == b"%PDF" {
            Self::Pdf
        } else {
            Self::Picture
        };
        Ok(Self::of_name(path).unwrap_or(by_start))
    }

    /// The text of a file of this kind.
    pub fn text(self, path: &Path, options: &TableOptions) -> Result<String> {
        match self {
            Self::Text => Ok(read_text_as(path, options)?),
            Self::Word => word_text(&fs::read(path)?),
            Self::Pdf => pdf_text(&fs::read(path)?),
            Self::Picture => bail!("it is a picture, which has no text"),
        }
    }
}

/// What a model is sent of a file.
pub enum Content {
    Attached(Attachment),
    Text(String),
}

/// The folders in which a table's files may be: its own, and that of `--file_root`.
#[derive(Clone, Debug)]
pub struct FileRoots(Vec<PathBuf>);

impl FileRoots {
    /// For a table, for a folder as the input, or with no `input` for rows in memory.
    pub fn new(input: Option<&Path>, file_root: Option<&Path>) -> Result<Self> {
        let own = input.and_then(|path| {
            if path.is_dir() {
                Some(path)
            } else {
                path.parent()
            }
        });
        let own = own.filter(|folder| !folder.as_os_str().is_empty());
        let resolve = |folder: &Path| {
            let real = folder.canonicalize();
            real.with_context(|| format!("cannot open the folder {}", folder.display()))
        };
        let folders = [Some(own.unwrap_or(Path::new("."))), file_root]
            .into_iter()
            .flatten();
        Ok(Self(folders.map(resolve).collect::<Result<_>>()?))
    }

    /// The file that a cell names, with links followed.
    pub fn find(&self, cell: &str) -> Result<PathBuf> {
        ensure!(
            !cell.contains("://") && !cell.starts_with("data:"),
            "it is an address, and nothing is fetched; download it, and name the file"
        );
        // A table made on Windows has backslashes.
        let name = cell.replace('\\', "/");
        let outside = "it is outside the table's folder; --file_root FOLDER allows another";
        // Windows would log in to a network share just to look at it.
        ensure!(!name.starts_with("//"), outside);
        let found = self
            .0
            .iter()
            .find_map(|root| root.join(&name).canonicalize().ok());
        let path = found.context("there is no such file")?;
        ensure!(self.0.iter().any(|root| path.starts_with(root)), outside);
        let facts = path.metadata()?;
        ensure!(facts.is_file(), "it is not a file");
        ensure!(
            facts.len() <= MAX_FILE_BYTES,
            "it is larger than the limit of 50 MiB"
        );
        Ok(path)
    }

    /// Reads a file, as it is to be sent.
    pub fn load(&self, cell: &str, media: &MediaProfile) -> Result<Content> {
        let path = self.find(cell)?;
        let attachment = match FileKind::of_file(&path)? {
            FileKind::Picture => {
                let Picture {
                    bytes,
                    format,
                    size,
                } = Picture::prepare(fs::read(path)?, media.max_side)?;
                let media_type = match format {
                    PictureFormat::Png => MediaType::Png,
                    PictureFormat::Jpeg => MediaType::Jpeg,
                    PictureFormat::Webp => MediaType::Webp,
                };
                Attachment::new(media_type, bytes, media.picture_tokens(size.0, size.1))
            }
            FileKind::Pdf if media.pdf => {
                let bytes = fs::read(path)?;
                ensure!(
                    bytes.len() as u64 <= MAX_PDF_BYTES,
                    "it is larger than the limit of 22 MiB for a PDF"
                );
                let tokens = pdf_pages(&bytes)? as u64 * media.page_tokens;
                Attachment::new(MediaType::Pdf, bytes, tokens)
            }
            kind => {
                return kind
                    .text(&path, &TableOptions::default())
                    .map(Content::Text);
            }
        };
        Ok(Content::Attached(attachment))
    }

    /// A hash of the bytes of the files that these cells name. Logs store it, so the formula is fixed.
    pub fn contents_hash(&self, cells: &[String]) -> Result<u64> {
        cells.iter().try_fold(0, |seed, cell| {
            let mut hash = xxhash_rust::xxh3::Xxh3::with_seed(seed);
            io::copy(&mut File::open(self.find(cell)?)?, &mut hash)?;
            Ok(hash.digest())
        })
    }

    /// The tokens of a file. Of a picture, only the header is read.
    fn tokens(&self, cell: &str, media: &MediaProfile) -> Result<u64> {
        let path = self.find(cell)?;
        if FileKind::of_file(&path)? == FileKind::Picture {
            let (width, height) = picture_size(BufReader::new(File::open(path)?), media.max_side)?;
            return Ok(media.picture_tokens(width, height));
        }
        Ok(match self.load(cell, media)? {
            Content::Attached(attachment) => attachment.tokens(),
            Content::Text(text) => estimate_tokens(&text),
        })
    }

    /// Lists the files of the `chosen` rows that cannot be sent, or else gives the mean tokens of a row's files.
    pub fn check(&self, dataset: &Dataset, chosen: &[bool], media: &MediaProfile) -> Result<u64> {
        let (mut tokens, mut rows, mut faults) = (0, 0, Faults::default());
        for example in dataset.examples()? {
            let example = example?;
            rows += u64::from(chosen[example.index]);
            for cell in example.files.iter().filter(|_| chosen[example.index]) {
                match self.tokens(cell, media) {
                    Ok(count) => tokens += count,
                    Err(error) => faults.add(format!("ID {}, {cell}: {error}", quote(&example.id))),
                }
            }
        }
        faults.refuse().map(|()| tokens / rows.max(1))
    }
}

/// The files that cannot be used.
#[derive(Default)]
pub(super) struct Faults {
    listed: Vec<String>,
    count: u64,
}

impl Faults {
    pub fn add(&mut self, fault: String) {
        self.count += 1;
        if self.listed.len() < MAX_LISTED {
            self.listed.push(fault);
        }
    }

    pub fn refuse(self) -> Result<()> {
        let more = if self.count > MAX_LISTED as u64 {
            "\n  …"
        } else {
            ""
        };
        ensure!(
            self.count == 0,
            "{} cannot be used, so nothing was sent. Correct or remove:\n  {}{more}",
            counted(self.count, "file"),
            self.listed.join("\n  ")
        );
        Ok(())
    }
}
