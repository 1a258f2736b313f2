// The controls with which a person answers each type of question. An answer is the cell of a sheet.

import { Field, button, note, row } from "./parts.js";
import { useId, useRef, useState } from "./vendor/hooks.js";
import { h } from "./vendor/preact.js";

/** @import { Question, Span } from "./types" */

/** The keys of a question's first labels. */
export const KEYS = "1234567890";

/**
 * @param {string} cell
 * @returns {(string | Span)[] | null} what it lists, if it is JSON
 */
function listed(cell) {
  try {
    const list = cell.startsWith("[") && JSON.parse(cell);
    return Array.isArray(list) &&
      list.every((item) => typeof item === "string" || typeof item?.quote === "string")
      ? list
      : null;
  } catch {
    return null;
  }
}

/** @param {string} cell */
export function readable(cell) {
  const items = listed(cell)?.map((item) =>
    typeof item === "string" ? item : `“${item.quote}” (${item.label})`,
  );
  return items ? items.join(", ") || "none" : cell;
}

/**
 * @param {Question} question
 * @param {string} cell
 */
export function labelsOf({ type }, cell) {
  if (!cell) return [];
  return type === "many" ? (listed(cell)?.map(String) ?? cell.split(";")) : [cell];
}

/**
 * The cell after a label is pressed.
 * @param {Question} question
 * @param {string} cell
 * @param {string} label
 */
export function pressed(question, cell, label) {
  if (question.type !== "many") return label;
  const given = labelsOf(question, cell);
  return JSON.stringify(given.includes(label) ? given.filter((other) => other !== label) : [...given, label]);
}

/** @param {{ question: Question, cell: string, text: string, onChange: (cell: string) => void }} props */
export function AnswerControl({ question, cell, text, onChange }) {
  const name = useId();
  const { type, min, max } = question;
  if (type === "spans") return h(Spans, { question, cell, text, onChange });
  if (type === "number" || type === "text") {
    const help = [
      min !== null && `At least ${min}.`,
      max !== null && `At most ${max}.`,
      question.optional && "May be left empty.",
    ]
      .filter(Boolean)
      .join(" ");
    return h(Field, { caption: question.name, type, help, value: cell, live: true, wide: true, onChange });
  }
  const given = labelsOf(question, cell);
  const options = question.labels.map((label, place) =>
    h(
      "label",
      { class: "option" },
      h(
        /** @type {string} */ ("input"),
        /** @type {object} */ ({
          type: type === "many" ? "checkbox" : "radio",
          name,
          checked: given.includes(label.name),
          onChange: () => onChange(pressed(question, cell, label.name)),
        }),
      ),
      h(
        "span",
        { dir: "auto" },
        h("strong", null, label.name),
        " ",
        h(
          "small",
          null,
          label.definition,
          label.examples.map((example) => ` “${example}”`),
        ),
      ),
      KEYS[place] && h("kbd", { "aria-hidden": "true" }, KEYS[place]),
    ),
  );
  return h(
    "div",
    { class: "options" },
    options,
    question.optional &&
      type !== "many" &&
      cell &&
      row(button("Clear", () => onChange(""), { class: "quiet" })),
  );
}

/**
 * The code points before a place in a text box, which counts UTF-16 units and reads CR LF as one.
 * @param {string} text
 * @param {number} place
 */
function codePointsBefore(text, place) {
  const points = [...text];
  let [count, units] = [0, 0];
  for (; count < points.length && units < place; count++) {
    if (points[count] !== "\r" || points[count + 1] !== "\n") units += points[count].length;
  }
  return count;
}

/** @param {{ question: Question, cell: string, text: string, onChange: (cell: string) => void }} props */
function Spans({ question, cell, text, onChange }) {
  const box = useRef(/** @type {HTMLTextAreaElement | null} */ (null));
  const [isEmpty, setEmpty] = useState(false);
  const spans = /** @type {Span[]} */ (listed(cell) ?? []);
  const mark = (/** @type {string} */ label) => {
    const points = [...text];
    let [start, end] = [box.current?.selectionStart, box.current?.selectionEnd].map((place) =>
      codePointsBefore(text, place ?? 0),
    );
    while (start < end && !points[start].trim()) start++;
    while (start < end && !points[end - 1].trim()) end--;
    setEmpty(start === end);
    const others = spans.filter((span) => span.start !== start || span.end !== end || span.label !== label);
    if (start < end)
      onChange(JSON.stringify([...others, { start, end, label, quote: points.slice(start, end).join("") }]));
  };
  const onKeyDown = (/** @type {KeyboardEvent} */ event) => {
    const label = !event.ctrlKey && !event.metaKey && question.labels[KEYS.indexOf(event.key)];
    if (label) mark(label.name);
  };
  return h(
    "div",
    { class: "options" },
    // A box that is read-only by its attribute has no caret, so nothing could be selected by keyboard.
    h("textarea", {
      ref: box,
      class: "marking",
      dir: "auto",
      value: text,
      inputmode: "none",
      spellcheck: false,
      "aria-label": `Select a passage for ${question.name}`,
      "aria-readonly": "true",
      onBeforeInput: (/** @type {Event} */ event) => event.preventDefault(),
      onInput: () => box.current && (box.current.value = text),
      onKeyDown,
    }),
    row(
      question.labels.map(({ name }, place) =>
        button([`Mark as ${name} `, KEYS[place] && h("kbd", { "aria-hidden": "true" }, KEYS[place])], () =>
          mark(name),
        ),
      ),
    ),
    question.labels.map(({ name, definition }) => definition && note(`${name}: ${definition}`)),
    h(
      "p",
      { class: isEmpty ? "warning" : "note", role: "status" },
      (isEmpty || !spans.length) && "Select a passage in the box, then choose its label.",
    ),
    spans.map((span, place) =>
      row(
        h("mark", { dir: "auto" }, span.quote),
        h("span", { class: "chip" }, span.label),
        button("✕", () => onChange(JSON.stringify(spans.toSpliced(place, 1))), {
          class: "quiet",
          "aria-label": `Remove “${span.quote}”`,
        }),
      ),
    ),
  );
}
