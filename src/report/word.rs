//! A document as a Word file, with tables ruled as in a journal.

use std::io::{self, Cursor, Write};

use zip::write::{SimpleFileOptions, ZipWriter};

use super::document::{Block, Grid, one_line};

const DECLARATION: &str = r#"<?xml version="1.0" encoding="UTF-8" standalone="yes"?>"#;
const NAMESPACE: &str = r#"xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main""#;
const CONTENT_TYPES: &str = r#"<Types xmlns="http://schemas.openxmlformats.org/package/2006/content-types">
<Default Extension="rels" ContentType="application/vnd.openxmlformats-package.relationships+xml"/>
<Default Extension="xml" ContentType="application/xml"/>
<Override PartName="/word/document.xml" ContentType="application/vnd.openxmlformats-officedocument.wordprocessingml.document.main+xml"/>
<Override PartName="/word/styles.xml" ContentType="application/vnd.openxmlformats-officedocument.wordprocessingml.styles+xml"/>
</Types>"#;
const STYLES: &str = r#"<w:docDefaults><w:rPrDefault><w:rPr><w:rFonts w:ascii="Times New Roman" w:hAnsi="Times New Roman" w:cs="Times New Roman"/><w:sz w:val="22"/></w:rPr></w:rPrDefault></w:docDefaults>
<w:style w:type="paragraph" w:default="1" w:styleId="Normal"><w:name w:val="Normal"/><w:pPr><w:spacing w:before="120" w:after="120"/></w:pPr></w:style>
<w:style w:type="paragraph" w:styleId="Heading1"><w:name w:val="heading 1"/><w:basedOn w:val="Normal"/><w:pPr><w:keepNext/><w:outlineLvl w:val="0"/></w:pPr><w:rPr><w:b/><w:sz w:val="28"/></w:rPr></w:style>
<w:style w:type="paragraph" w:styleId="Heading2"><w:name w:val="heading 2"/><w:basedOn w:val="Normal"/><w:pPr><w:keepNext/><w:spacing w:before="280"/><w:outlineLvl w:val="1"/></w:pPr><w:rPr><w:b/><w:sz w:val="24"/></w:rPr></w:style>
<w:style w:type="paragraph" w:styleId="Cell"><w:name w:val="Cell"/><w:basedOn w:val="Normal"/><w:pPr><w:spacing w:before="30" w:after="30"/></w:pPr></w:style>"#;
/// A4 with margins of 2 cm, in twentieths of a point.
const PAGE: &str = r#"<w:sectPr><w:pgSz w:w="11906" w:h="16838"/><w:pgMar w:top="1134" w:right="1134" w:bottom="1134" w:left="1134" w:header="0" w:footer="0" w:gutter="0"/></w:sectPr>"#;
const LINE_WIDTH: f64 = 9638.0;

pub fn word(blocks: &[Block]) -> io::Result<Vec<u8>> {
    let mut body = String::new();
    for (place, block) in blocks.iter().enumerate() {
        body += &match block {
            Block::Heading(text) => paragraph(
                if place == 0 { "Heading1" } else { "Heading2" },
                "",
                "",
                text,
            ),
            Block::Paragraph(text) => paragraph("Normal", "", "", text),
            Block::Table(grid) => table(grid),
        };
        // Word joins two tables that touch, and wants a paragraph after the last.
        if let (Block::Table(_), None | Some(Block::Table(_))) = (block, blocks.get(place + 1)) {
            body += "<w:p/>";
        }
    }
    let parts = [
        ("[Content_Types].xml", CONTENT_TYPES.to_owned()),
        (
            "_rels/.rels",
            relationship("officeDocument", "word/document.xml"),
        ),
        (
            "word/_rels/document.xml.rels",
            relationship("styles", "styles.xml"),
        ),
        (
            "word/styles.xml",
            format!("<w:styles {NAMESPACE}>{STYLES}</w:styles>"),
        ),
        (
            "word/document.xml",
            format!("<w:document {NAMESPACE}><w:body>{body}{PAGE}</w:body></w:document>"),
        ),
    ];
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, xml) in parts {
        zip.start_file(name, SimpleFileOptions::default())?;
        write!(zip, "{DECLARATION}{xml}")?;
    }
    Ok(zip.finish()?.into_inner())
}

fn relationship(kind: &str, target: &str) -> String {
    format!(
        r#"<Relationships xmlns="http://schemas.openxmlformats.org/package/2006/relationships"><Relationship Id="rId1" Type="http://schemas.openxmlformats.org/officeDocument/2006/relationships/{kind}" Target="{target}"/></Relationships>"#
    )
}

/// `alignment` and `font` are XML.
fn paragraph(style: &str, alignment: &str, font: &str, text: &str) -> String {
    let text = one_line(text).replace(['\u{fffe}', '\u{ffff}'], "");
    let text = text
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;");
    format!(
        r#"<w:p><w:pPr><w:pStyle w:val="{style}"/>{alignment}</w:pPr><w:r><w:rPr>{font}</w:rPr><w:t xml:space="preserve">{text}</w:t></w:r></w:p>"#
    )
}

fn table(grid: &Grid) -> String {
    let layout = grid.page_layout();
    let widths: Vec<u32> = layout
        .shares
        .iter()
        .map(|share| (share * LINE_WIDTH) as u32)
        .collect();
    let rule = |side: &str, size: u8| {
        format!(r#"<w:{side} w:val="single" w:sz="{size}" w:color="000000"/>"#)
    };
    let font = format!(r#"<w:sz w:val="{}"/>"#, 2 * layout.points);
    let row = |cells: &[String], is_header: bool| {
        let (repeated, border) = match is_header {
            true => (
                "<w:tblHeader/>",
                format!("<w:tcBorders>{}</w:tcBorders>", rule("bottom", 4)),
            ),
            false => ("", String::new()),
        };
        let mut xml = format!("<w:tr><w:trPr><w:cantSplit/>{repeated}</w:trPr>");
        for (place, width) in widths.iter().enumerate() {
            let alignment = if layout.is_figures[place] {
                r#"<w:jc w:val="right"/>"#
            } else {
                ""
            };
            let text = paragraph(
                "Cell",
                alignment,
                &font,
                cells.get(place).map_or("", String::as_str),
            );
            xml += &format!(
                r#"<w:tc><w:tcPr><w:tcW w:w="{width}" w:type="dxa"/>{border}</w:tcPr>{text}</w:tc>"#
            );
        }
        xml + "</w:tr>"
    };
    let mut xml = format!(
        r#"<w:tbl><w:tblPr><w:tblW w:w="{}" w:type="dxa"/><w:tblBorders>{}{}</w:tblBorders><w:tblLayout w:type="fixed"/><w:tblCellMar><w:left w:w="80" w:type="dxa"/><w:right w:w="80" w:type="dxa"/></w:tblCellMar></w:tblPr><w:tblGrid>"#,
        widths.iter().sum::<u32>(),
        rule("top", 8),
        rule("bottom", 8)
    );
    xml.extend(
        widths
            .iter()
            .map(|width| format!(r#"<w:gridCol w:w="{width}"/>"#)),
    );
    xml += "</w:tblGrid>";
    xml.extend((!grid.header.is_empty()).then(|| row(&grid.header, true)));
    xml.extend(grid.rows.iter().map(|cells| row(cells, false)));
    xml + "</w:tbl>"
}
