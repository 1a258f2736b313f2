// The rows behind a figure, with what the model said of each.

import { empty, h } from "./dom.js";
import { counted, percent, whole } from "./format.js";
import { data, runsById } from "./runs.js";
import { address } from "./state.js";

/** @import { Row } from "./types" */

/**
 * Opens a panel, which gives the focus back when it closes.
 * @param {string} title
 * @param {Row[]} rows
 * @param {number} total how many there are in the run
 */
export function openRows(title, rows, total) {
  const close = h("button", { onclick: () => panel.close() }, "Close");
  const count =
    rows.length && rows.length < total
      ? `${whole(rows.length)} of ${counted(total, "row")}`
      : counted(total, "row");
  const header = h(
    "header",
    {},
    h("div", {}, h("h2", { id: "rows-title" }, title), h("p", { class: "note" }, count)),
    close,
  );
  const cap = (rows.length < total || !data.caps) && empty(capNote());
  const body = h("div", {}, header, h("ol", { class: "rows" }, rows.map(rowItem)), cap);
  /** @type {(event: Event) => unknown} */
  const onclick = (event) => event.target === panel && panel.close();
  const panel = h(
    "dialog",
    { "aria-labelledby": "rows-title", onclick, onclose: () => panel.remove() },
    body,
  );
  document.body.append(panel);
  panel.showModal();
}

export function capNote() {
  if (!data.caps) return "This page was made with --no_rows, so it holds no text.";
  if (runsById.get(address().get("run") ?? "")?.gone)
    return "The run’s CSV is gone, so its rows cannot be shown. The figures are those that were stored.";
  const { cell, run, characters } = data.caps;
  return `The page holds at most ${cell} rows of a cell of the matrix and ${whole(run)} of a run, with texts cut at ${whole(characters)} characters. The run’s CSV has them all.`;
}

/** @param {Row} row */
function rowItem(row) {
  const [left, node, right, info] = row.text;
  const text = left || right ? [`${left} `, h("mark", {}, node), ` ${right}`] : node;
  const verdict = row.right === null ? "" : row.right ? "right" : "wrong";
  const details = [
    h(
      "span",
      { class: `chip ${verdict}` },
      verdict === "wrong" && row.truth && `${row.truth} → `,
      row.prediction,
    ),
    row.confidence !== null && h("span", {}, `confidence ${percent(row.confidence)}`),
    row.status && h("span", {}, row.status.replaceAll("_", " ")),
    info && h("span", {}, info),
    h("span", {}, `ID ${row.id}`),
  ];
  return h(
    "li",
    {},
    h("p", { dir: "auto" }, text),
    row.explanation && h("blockquote", { dir: "auto" }, row.explanation),
    h("p", { class: "details" }, details),
  );
}
