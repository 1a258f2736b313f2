// Charts of shares and coefficients. A label opens to its rows.

import { percent, shortened, whole } from "../../report/dashboard/page/format.js";
import { address, go } from "../../report/dashboard/page/state.js";
import { readable } from "./answers.js";
import { useCall } from "./api.js";
import { all, button, grid, note, problem, row, waiting } from "./parts.js";
import { useEffect, useRef, useState } from "./vendor/hooks.js";
import { h } from "./vendor/preact.js";

/** @import { Interval } from "./types" */

const PAGE_ROWS = 50;

/**
 * A line for each item: the model's own figure, and the corrected one with its interval.
 * @param {{ name: string, naive: number | null, estimate?: number | null, interval?: Interval | null, open?: () => void }[]} items
 * @param {(value: number) => string | null} format
 */
export function intervalChart(items, format) {
  const values = items.flatMap(({ naive, estimate, interval }) => [
    naive ?? 0,
    estimate ?? 0,
    ...(interval ?? []),
  ]);
  const [low, high] = [Math.min(0, ...values), Math.max(0, ...values)];
  const at = (/** @type {number} */ value) => `${(100 * (value - low)) / (high - low || 1)}%`;
  const stretch = (/** @type {string} */ kind, /** @type {number} */ from, /** @type {number} */ to) =>
    h("i", { class: kind, style: { "--from": at(Math.min(from, to)), "--to": at(Math.max(from, to)) } });
  const lines = items.map(({ name, naive, estimate, interval, open }) => {
    const figure = estimate ?? naive;
    return h(
      "li",
      null,
      h(
        "span",
        { dir: "auto" },
        open ? button(name, open, { class: "link", "aria-label": `Rows labelled ${name}` }) : name,
      ),
      h(
        "span",
        { class: "track", "aria-hidden": "true", onClick: open },
        naive !== null && stretch("naive", 0, naive),
        low < 0 && stretch("zero", 0, 0),
        interval && stretch("range", ...interval),
        typeof estimate === "number" && stretch("point", estimate, estimate),
      ),
      h(
        "span",
        { class: "number" },
        figure !== null && format(figure),
        interval && h("small", null, ` ${format(interval[0])} to ${format(interval[1])}`),
      ),
    );
  });
  return all(
    h("ul", { class: "bars" }, lines),
    items.some(({ interval }) => interval) &&
      h(
        "p",
        { class: "note key" },
        h("span", null, h("i", { class: "naive" }), "by the model alone"),
        h("span", null, h("i", { class: "range" }), "corrected, with its interval"),
      ),
  );
}

/**
 * @param {string} column
 * @param {string} label
 */
export const showRows = (column, label) => () => go({ column, label });

/** @param {{ output: string, isRunning?: boolean }} props */
export function CountedShares({ output, isRunning }) {
  const { data, error } = useCall("api/counts", output, { every: isRunning ? 1500 : undefined });
  if (!data) return note(error ?? "Counting the labels…");
  // Where most answers differ, they are free text or numbers.
  const columns = Object.entries(data.columns).filter(
    ([, counts]) => Object.keys(counts).length <= Math.max(12, data.rows / 4),
  );
  const charts = columns.map(([column, counts]) => {
    const items = Object.entries(counts).map(([name, count]) => ({
      name,
      naive: count / data.rows,
      open: showRows(column, name),
    }));
    return (
      items.length > 0 &&
      all(
        h("h3", null, column.replace(/_?prediction$/, "") || "Labels"),
        intervalChart(
          items.sort((a, b) => b.naive - a.naive),
          percent,
        ),
      )
    );
  });
  return all(
    charts,
    note(`The model’s own count in ${whole(data.rows)} rows, not corrected for its mistakes.`),
    rowsOf(output),
  );
}

/**
 * The rows that the address names, if it names any.
 * @param {string} output
 */
export function rowsOf(output) {
  const [column, label] = [address().get("column"), address().get("label")];
  return column !== null && label !== null && h(RowsDialog, { key: column + label, output, column, label });
}

/** @param {{ output: string, column: string, label: string }} props */
function RowsDialog({ output, column, label }) {
  const [skip, setSkip] = useState(0);
  const { data, error } = useCall("api/rows", { output, having: [column, label], skip });
  const dialog = useRef(/** @type {HTMLDialogElement | null} */ (null));
  useEffect(() => dialog.current?.showModal(), []);
  const end = data ? Math.max(data.header.indexOf("explanation"), data.header.indexOf(column)) + 1 : 0;
  return h(
    "dialog",
    {
      ref: dialog,
      class: "wide",
      "aria-label": `Rows labelled ${label}`,
      onClose: () => go({ column: null, label: null }),
    },
    h(
      "header",
      null,
      h("h2", { dir: "auto" }, `Rows that the model labelled ${label}`),
      button("Close", () => dialog.current?.close()),
    ),
    h(
      "section",
      null,
      data
        ? grid(
            "Rows",
            data.header.slice(0, end),
            data.rows.map((cells) => cells.slice(0, end).map((cell) => shortened(readable(cell), 600))),
          )
        : problem(error) || waiting(),
      data?.rows.length === 0 && note("The model gave no row this label."),
      row(
        button("Earlier rows", () => setSkip(skip - PAGE_ROWS), { disabled: skip === 0 }),
        button("Later rows", () => setSkip(skip + PAGE_ROWS), { disabled: !data?.has_more }),
      ),
    ),
  );
}
