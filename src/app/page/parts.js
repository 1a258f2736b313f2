// The parts that every step is made of. Strings become text nodes, so a user's text can never become markup.

import { dollars, duration, whole } from "../../report/dashboard/page/format.js";
import { call, useAction } from "./api.js";
import { useId, useState } from "./vendor/hooks.js";
import { Fragment, h } from "./vendor/preact.js";

/** @import { Block, Child, Figures, Task } from "./types" */

export const GOLD = "Gold labels are answers that people gave. The model is measured against them.";
export const INTERVAL =
  "An interval is the range in which the true figure very likely lies: 95 of 100 such ranges hold it. More rows coded by hand make it narrower.";

/** @param {Child[]} content */
export const all = (...content) => h(Fragment, null, ...content);

/** @param {Child[]} content */
export const note = (...content) => h("p", { class: "note" }, ...content);

/** @param {Child[]} content */
export const row = (...content) => h("div", { class: "row" }, ...content);

/** @param {Child[]} content */
export const fields = (...content) => h("div", { class: "fields" }, ...content);

/** @param {string | null | undefined} text */
export const problem = (text) => text && h("p", { class: "warning", role: "alert" }, text);

/** @param {string} text */
export const waiting = (text = "Reading…") => h("p", { class: "empty", role: "status" }, text);

/** @param {string} path */
export const fileName = (path) => path.slice(path.lastIndexOf("/") + 1);

/** @param {string} path */
export const runName = (path) => path.replace(/^data\/output\/|\.csv$/g, "");

/**
 * A number's text goes as it is if it is none, so that the server refuses it.
 * @param {string} text
 */
export const asNumber = (text) => (text === "" ? null : Number.isFinite(Number(text)) ? Number(text) : text);

/** @param {Event} event */
export const valueOf = (event) => /** @type {HTMLInputElement} */ (event.currentTarget).value;

/**
 * @param {string} title
 * @param {Child} about
 * @param {Child[]} content
 */
export function card(title, about, ...content) {
  return h(
    "section",
    { class: "card" },
    h("header", null, h("h2", null, title), about && note(about)),
    ...content,
  );
}

/**
 * @param {string} summary
 * @param {Child[]} content
 */
export function folded(summary, ...content) {
  return h("details", { class: "folded" }, h("summary", null, summary), h("div", null, ...content));
}

/**
 * @param {Child} caption
 * @param {() => void} onClick
 * @param {{ class?: string, disabled?: boolean, "aria-label"?: string }} [more]
 */
export function button(caption, onClick, more = {}) {
  return h("button", { type: "button", onClick, ...more }, caption);
}

/**
 * The way on.
 * @param {string} step
 * @param {string} caption
 */
export function next(step, caption) {
  return h("p", { class: "next" }, h("a", { class: "button primary", href: `#step=${step}` }, caption));
}

/**
 * What a step shows when an earlier one is not done.
 * @param {string} why
 * @param {string} step
 * @param {string} caption
 */
export function notYet(why, step, caption) {
  return h("section", { class: "card not-yet" }, h("p", null, why), next(step, caption));
}

/**
 * A control with its caption. It is a list given `choices`, and a box of text given `lines`.
 * `onChange` comes when it is left, or with `live` at each key.
 * @param {{ caption: string, help?: Child, value: string, onChange: (value: string) => void, live?: boolean,
 *   choices?: (string | [value: string, caption: string])[], suggestions?: string[], lines?: number,
 *   type?: "text" | "number" | "password", placeholder?: string, wide?: boolean }} props
 */
export function Field({
  caption,
  help,
  value,
  onChange,
  live,
  choices,
  suggestions,
  lines,
  type = "text",
  placeholder,
  wide,
}) {
  const id = useId();
  // What is being typed stays until the value that it was typed over changes.
  const [typed, setTyped] = useState(/** @type {{ over: string, text: string } | null} */ (null));
  if (typed && typed.over !== value) setTyped(null);
  const common = {
    id,
    value: typed?.over === value ? typed.text : value,
    "aria-describedby": help ? `${id}-help` : undefined,
    onInput: (/** @type {Event} */ event) =>
      live ? onChange(valueOf(event)) : setTyped({ over: value, text: valueOf(event) }),
    // The browser gives "" for a number that it cannot read, which would pass for no budget.
    onChange: (/** @type {Event} */ event) =>
      live ||
      onChange(
        /** @type {HTMLInputElement} */ (event.currentTarget).validity.badInput ? "?" : valueOf(event),
      ),
  };
  const option = (/** @type {string | [string, string]} */ choice) =>
    typeof choice === "string"
      ? h("option", { value: choice }, choice)
      : h("option", { value: choice[0] }, choice[1]);
  const typing = { ...common, placeholder, dir: "auto", autocomplete: "off" };
  const input = {
    ...typing,
    type,
    step: type === "number" ? "any" : undefined,
    list: suggestions && `${id}-list`,
  };
  /** @type {[string, object]} */
  const [tag, attributes] = choices
    ? ["select", common]
    : lines
      ? ["textarea", { ...typing, rows: lines }]
      : ["input", input];
  return h(
    "div",
    { class: wide ? "field wide" : "field" },
    h("label", { for: id }, caption),
    h(tag, attributes, choices?.map(option)),
    suggestions && h("datalist", { id: `${id}-list` }, suggestions.map(option)),
    help && h("small", { id: `${id}-help` }, help),
  );
}

/**
 * @param {Child} caption
 * @param {boolean} checked
 * @param {(checked: boolean) => void} onChange
 */
export function checkbox(caption, checked, onChange) {
  return h(
    "label",
    { class: "check" },
    h("input", { type: "checkbox", checked, onChange: () => onChange(!checked) }),
    h("span", null, caption),
  );
}

/**
 * @param {string} caption
 * @param {(files: File[]) => void} onFiles
 * @param {boolean} [multiple]
 */
export function filePicker(caption, onFiles, multiple = false) {
  const onChange = (/** @type {Event} */ event) => {
    const input = /** @type {HTMLInputElement} */ (event.currentTarget);
    if (input.files?.length) onFiles([...input.files]);
    input.value = "";
  };
  return h("label", { class: "button picker" }, caption, h("input", { type: "file", multiple, onChange }));
}

/**
 * @param {string} caption for screen readers
 * @param {Child[]} header
 * @param {Child[][]} rows
 */
export function grid(caption, header, rows) {
  const isFigure = (/** @type {Child} */ cell) =>
    typeof cell === "string" && /^(n\/a|[-−+<$\d.,% ]*)$/.test(cell);
  const kinds = (rows[0] ?? []).map((_, column) => {
    if (column > 0 && header.length > 0 && rows.every((cells) => isFigure(cells[column]))) return "number";
    return rows.some((cells) => typeof cells[column] === "string" && cells[column].length > 40)
      ? "long"
      : undefined;
  });
  const name = (/** @type {Child} */ text, /** @type {number} */ column) =>
    h(text ? "th" : "td", { class: kinds[column] }, text);
  const cell = (/** @type {Child} */ content, /** @type {number} */ column) =>
    h("td", { class: kinds[column], dir: kinds[column] === "number" ? undefined : "auto" }, content);
  return h(
    "div",
    { class: "scroll rows-table", tabindex: 0, role: "group", "aria-label": caption },
    h(
      "table",
      null,
      header.length > 0 && h("thead", null, h("tr", null, header.map(name))),
      h(
        "tbody",
        null,
        rows.map((cells) => h("tr", null, cells.map(cell))),
      ),
    ),
  );
}

/**
 * A result as the command line prints it.
 * @param {Block[]} blocks
 */
export function printed(blocks) {
  return blocks.map((block) => {
    if ("heading" in block) return h("h3", null, block.heading);
    if ("paragraph" in block) return h("p", { class: "prose" }, block.paragraph);
    return grid("Figures", block.table.header, block.table.rows);
  });
}

/** @param {{ text: string, label: string }} props */
export function Copyable({ text, label }) {
  const [copied, setCopied] = useState("");
  const copy = () => navigator.clipboard.writeText(text).then(() => setCopied(text));
  return h(
    "div",
    { class: "copyable" },
    h("code", null, text),
    // There is no clipboard over plain HTTP to another machine.
    navigator.clipboard &&
      button(copied === text ? "Copied" : "Copy", copy, { "aria-label": `Copy ${label}` }),
  );
}

/** @param {string | undefined} text */
export function command(text) {
  return (
    text &&
    folded(
      "The command that does the same",
      h(Copyable, { text, label: "the command" }),
      note("Run it in the study’s folder."),
    )
  );
}

/** @param {[name: string, value: string | null | false][]} entries */
export function figures(entries) {
  const shown = entries.filter(([, value]) => value);
  return h(
    "dl",
    { class: "figures" },
    shown.map(([name, value]) => h("div", null, h("dt", null, name), h("dd", null, value))),
  );
}

/**
 * @param {string} label
 * @param {number} value
 * @param {number} total
 */
export function progress(label, value, total) {
  return h("progress", { "aria-label": label, value, max: Math.max(total, 1) });
}

/**
 * @param {Figures} state
 * @param {boolean} isRunning
 */
export function runFigures({ done, total, errors, rows_per_second: rate, cost_usd: cost }, isRunning) {
  return all(
    total !== null && progress("Rows done", done, total),
    figures([
      ["Rows", total === null ? whole(done) : `${whole(done)} of ${whole(total)}`],
      ["Spent", dollars(cost)],
      ["Errors", whole(errors)],
      ["Time left", isRunning && total && rate ? duration((total - done) / rate) : null],
    ]),
  );
}

/**
 * What work under way has to say or to ask, and the way to stop it.
 * @param {{ name: string, task: Task | null | undefined, isRunning?: boolean }} props
 */
export function TaskState({ name, task, isRunning = task?.running }) {
  const action = useAction();
  const answer = (/** @type {boolean} */ yes) => () => action.run(() => call("api/approve", { name, yes }));
  const stopping = Boolean(task?.running && task.stopping);
  return all(
    task?.question &&
      h(
        "div",
        { class: "warning", role: "alert" },
        h("p", null, task.question),
        row(button("Go on", answer(true)), button("Do not spend this", answer(false))),
      ),
    problem(task?.error),
    problem(action.error),
    task &&
      task.notices.length > 0 &&
      folded(
        `Notices (${task.notices.length})`,
        task.notices.map((text) => note(text)),
      ),
    isRunning &&
      row(
        button(stopping ? "Stopping…" : "Stop", () => action.run(() => call("api/stop", name)), {
          disabled: stopping,
        }),
      ),
  );
}
