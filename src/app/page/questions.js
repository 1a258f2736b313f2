// The form for one question of a codebook.

import { call } from "./api.js";
import { Field, button, checkbox, fields, folded, note, row } from "./parts.js";
import { h } from "./vendor/preact.js";

/** @import { Codebook, Label, Question } from "./types" */

/** @type {[Question["type"], string][]} */
const TYPES = [
  ["choice", "One label"],
  ["many", "Any number of labels"],
  ["scale", "A step on a scale"],
  ["number", "A number"],
  ["text", "Free text"],
  ["spans", "Passages of the text"],
];

/** @param {Question} question */
const hasLabels = ({ type }) => type !== "number" && type !== "text";

/** @param {Question} question */
const hasBounds = ({ type }) => type === "number" || type === "many";

/** @returns {Label} */
export const newLabel = (name = "") => ({ name, definition: "", examples: [] });

/** @returns {Question} */
export function newQuestion(name = "") {
  const unset = { min: null, max: null, only_if: null, gold: null, prediction: null };
  return {
    name,
    type: "choice",
    question: "",
    labels: [newLabel(), newLabel()],
    integer: false,
    optional: false,
    ...unset,
  };
}

/**
 * Sends it with the keys of a codebook's file. Rows of the form that were left blank are dropped.
 * @param {Codebook} codebook
 */
export function saveCodebook({ instructions, questions }) {
  const label = (/** @type {Label} */ { name, definition, examples }) => ({
    [name]: { definition, examples: examples.filter((example) => example.trim()) },
  });
  const asFile = (/** @type {Question} */ question) => ({
    ...question,
    labels: hasLabels(question)
      ? question.labels.filter((own) => own.name || own.definition).map(label)
      : null,
    min: hasBounds(question) && question.min !== "" ? question.min : null,
    max: hasBounds(question) && question.max !== "" ? question.max : null,
    integer: (question.type === "number" && question.integer) || null,
    only_if: question.only_if && { [question.only_if.question]: question.only_if.labels },
  });
  return call("api/save_codebook", { instructions, questions: questions.map(asFile) });
}

/**
 * @param {{ question: Question, earlier: Question[], onChange: (question: Question) => void,
 *   onRemove: (() => void) | null, onMoveUp: () => void }} props
 */
export function QuestionForm({ question, earlier, onChange, onRemove, onMoveUp }) {
  const change = (/** @type {Partial<Question>} */ changes) => onChange({ ...question, ...changes });
  /** @param {"min" | "max"} key @param {string} caption */
  const bound = (key, caption) =>
    h(Field, {
      caption,
      type: "number",
      value: String(question[key] ?? ""),
      live: true,
      onChange: (value) => change({ [key]: value }),
    });
  const isMany = question.type === "many";
  return h(
    "fieldset",
    { class: "question" },
    h("legend", null, `Question ${earlier.length + 1}`),
    fields(
      h(Field, {
        caption: "Question",
        value: question.question,
        live: true,
        wide: true,
        placeholder: "What is the text mainly about?",
        onChange: (text) => change({ question: text }),
      }),
      h(Field, {
        caption: "Short name",
        help: "It names the columns, as in topic.",
        value: question.name,
        live: true,
        onChange: (name) => change({ name }),
      }),
      h(Field, {
        caption: "Kind of answer",
        value: question.type,
        choices: TYPES,
        live: true,
        onChange: (type) => change({ type: /** @type {Question["type"]} */ (type) }),
      }),
    ),
    hasLabels(question) && labelRows(question, (labels) => change({ labels })),
    hasBounds(question) &&
      fields(
        bound("min", isMany ? "Fewest labels" : "Lowest"),
        bound("max", isMany ? "Most labels" : "Highest"),
      ),
    question.type === "number" &&
      checkbox("Whole numbers only", question.integer, (integer) => change({ integer })),
    folded(
      "Examples, and when to ask it",
      checkbox("It may be left unanswered", question.optional, (optional) => change({ optional })),
      condition(question, earlier, (only_if) => change({ only_if })),
      hasLabels(question) &&
        fields(
          question.labels.map(
            (label, place) =>
              label.name &&
              h(Field, {
                caption: `Examples of ${label.name}`,
                placeholder: "One to a line",
                lines: 2,
                value: label.examples.join("\n"),
                live: true,
                onChange: (text) =>
                  change({
                    labels: question.labels.with(place, { ...label, examples: text ? text.split("\n") : [] }),
                  }),
              }),
          ),
        ),
    ),
    row(
      earlier.length > 0 && button("Move up", onMoveUp, { class: "quiet" }),
      onRemove && button("Remove this question", onRemove, { class: "quiet" }),
    ),
  );
}

/**
 * @param {Question} question
 * @param {(labels: Label[]) => void} onChange
 */
function labelRows({ labels, type }, onChange) {
  const rows = labels.map((label, place) => {
    const change = (/** @type {Partial<Label>} */ changes) =>
      onChange(labels.with(place, { ...label, ...changes }));
    return h(
      "div",
      { class: "label-row" },
      h(Field, {
        caption: `Label ${place + 1}`,
        placeholder: "Label",
        value: label.name,
        live: true,
        onChange: (name) => change({ name }),
      }),
      h(Field, {
        caption: `Definition ${place + 1}`,
        placeholder: "When it applies",
        lines: 1,
        value: label.definition,
        live: true,
        onChange: (definition) => change({ definition }),
      }),
      button("✕", () => onChange(labels.toSpliced(place, 1)), {
        class: "quiet",
        "aria-label": `Remove label ${place + 1}`,
      }),
    );
  });
  return h(
    "div",
    { class: "labels" },
    note(
      type === "scale" ? "The steps, lowest first, and what each means" : "The labels, and what each means",
    ),
    rows,
    row(button("Add a label", () => onChange([...labels, newLabel()]))),
  );
}

/**
 * @param {Question} question
 * @param {Question[]} earlier
 * @param {(condition: Question["only_if"]) => void} onChange
 */
function condition({ only_if: only }, earlier, onChange) {
  const closed = earlier.filter((other) => hasLabels(other) && other.type !== "spans");
  if (!closed.length && !only) return null;
  const labels = closed.find((other) => other.name === only?.question)?.labels ?? [];
  return [
    h(Field, {
      caption: "Ask it only after an answer to",
      value: only?.question ?? "",
      choices: [
        ["", "Always ask it"],
        ...new Set([...closed.map((other) => other.name), ...(only ? [only.question] : [])]),
      ],
      live: true,
      onChange: (question) => onChange(question ? { question, labels: [] } : null),
    }),
    only &&
      row(
        labels.map(({ name }) =>
          checkbox(name, only.labels.includes(name), (on) =>
            onChange({
              ...only,
              labels: on ? [...only.labels, name] : only.labels.filter((other) => other !== name),
            }),
          ),
        ),
      ),
  ];
}
