//! A document as LaTeX that compiles as it is, with booktabs tables to copy into a paper.

use std::collections::BTreeSet;

use super::document::{Block, Grid, MAX_UNBROKEN, one_line};

const PREAMBLE: &str = r"\documentclass{article}
\usepackage[a4paper,margin=2cm]{geometry}
\usepackage{array,booktabs,longtable,iftex}
\setlength{\parindent}{0pt}
\setlength{\parskip}{0.6em}
\setlength{\emergencystretch}{3em}
\ifPDFTeX
  \usepackage[T1]{fontenc}
  \IfFileExists{lmodern.sty}{\usepackage{lmodern}}{}
";

pub fn latex(blocks: &[Block]) -> String {
    let block = |(place, block): (usize, &Block)| match block {
        Block::Heading(text) if place == 0 => format!("\\section*{{{}}}\n", escaped(text)),
        Block::Heading(text) => format!("\\subsection*{{{}}}\n", escaped(text)),
        Block::Paragraph(text) => escaped(text) + "\n",
        Block::Table(grid) => table(grid),
    };
    let body = blocks
        .iter()
        .enumerate()
        .map(block)
        .collect::<Vec<_>>()
        .join("\n");
    let mut text = PREAMBLE.to_owned();
    let foreign: BTreeSet<char> = body.chars().filter(|&c| !is_known_to_pdftex(c)).collect();
    if !foreign.is_empty() {
        text += "  % pdfLaTeX shows these by number. Use XeLaTeX or LuaLaTeX, and \\setmainfont a font that has them.\n";
    }
    for code in foreign.into_iter().map(u32::from) {
        text += &format!(
            "  \\DeclareUnicodeCharacter{{{code:04X}}}{{{{[U+{code:04X}]}}\\allowbreak}}\n"
        );
    }
    text + "\\else\n  \\usepackage{fontspec}\n\\fi\n\\begin{document}\n\n"
        + &body
        + "\n\\end{document}\n"
}

fn is_known_to_pdftex(c: char) -> bool {
    c <= 'ž' && !"ĦħĸĿŀŉŦŧ".contains(c) || "–—‘’‚“”„…€→←†•".contains(c)
}

fn table(grid: &Grid) -> String {
    let layout = grid.page_layout();
    // With stated widths, a long table's header lines up after a single run of LaTeX.
    let column = |(place, share): (usize, &f64)| {
        let ragged = if layout.is_figures[place] {
            "left"
        } else {
            "right"
        };
        format!(
            ">{{\\ragged{ragged}\\arraybackslash}}p{{\\dimexpr {share:.3}\\linewidth-2\\tabcolsep}}"
        )
    };
    let line = |row: &Vec<String>| {
        let cell = |(place, cell): (usize, &String)| match layout.is_figures[place] {
            true => escaped(cell).replace('-', "$-$"),
            false => escaped(cell),
        };
        let cells: Vec<String> = row.iter().enumerate().map(cell).collect();
        cells.join(" & ") + " \\\\\n"
    };
    let columns: String = layout.shares.iter().enumerate().map(column).collect();
    let size = layout.points;
    let mut text = format!(
        "{{\\fontsize{{{size}}}{{{}}}\\selectfont\\setlength{{\\tabcolsep}}{{4pt}}\n\\begin{{longtable}}[l]{{{columns}}}\n\\toprule\n",
        size + 2
    );
    if !grid.header.is_empty() {
        let names: Vec<String> = grid.header.iter().map(|name| escaped(name)).collect();
        text += &(names.join(" & ") + " \\\\\n\\midrule\n\\endhead\n");
    }
    text.extend(grid.rows.iter().map(line));
    text + "\\bottomrule\n\\end{longtable}}\n"
}

fn escaped(text: &str) -> String {
    let (mut escaped, mut previous, mut unbroken) = (String::new(), ' ', 0);
    for c in one_line(text).chars() {
        // TeX would join these into a dash or a quotation mark.
        if c == previous && "-,'".contains(c) {
            escaped += "\\kern0pt";
        }
        match c {
            '&' | '%' | '$' | '#' | '{' | '}' => escaped.extend(['\\', c]),
            // Names and paths have no spaces to break at.
            '_' => escaped += "\\_\\allowbreak{}",
            '/' if previous != 'n' => escaped += "/\\allowbreak{}",
            '\\' => escaped += "\\textbackslash{}",
            '~' => escaped += "\\textasciitilde{}",
            '^' => escaped += "\\textasciicircum{}",
            '<' => escaped += "\\textless{}",
            '>' => escaped += "\\textgreater{}",
            '|' => escaped += "\\textbar{}",
            '`' => escaped += "\\textasciigrave{}",
            '"' => escaped += "\\textquotedbl{}",
            // At the start of a row, these would be taken for an option of the line before.
            '[' | '*' | '(' if escaped.trim().is_empty() => escaped.extend(['{', c, '}']),
            _ => escaped.push(c),
        }
        unbroken = if c == ' ' { 0 } else { unbroken + 1 };
        if unbroken % MAX_UNBROKEN == MAX_UNBROKEN - 1 {
            escaped += "\\penalty9000{}";
        }
        previous = c;
    }
    escaped
}
