// Coding one row at a time. The next row comes in the reply that says that the answer is on disk.

import { whole } from "../../report/dashboard/page/format.js";
import { AnswerControl, KEYS, labelsOf, pressed, readable } from "./answers.js";
import { call, useAction, useCall } from "./api.js";
import {
  Field,
  INTERVAL,
  all,
  button,
  card,
  folded,
  grid,
  note,
  problem,
  progress,
  row,
  waiting,
} from "./parts.js";
import { useLayoutEffect, useRef, useState } from "./vendor/hooks.js";
import { h } from "./vendor/preact.js";

/** @import { Answer, Child, Coding, Question, RowToCode } from "./types" */

/** @param {{ coder: string | null, back?: Child }} props `coder` is null for the adjudicator */
export function Coder({ coder, back }) {
  const first = useCall("coder/step", { coder, step: "next" });
  const [later, setLater] = useState(/** @type {{ turn: number, coding?: Coding }} */ ({ turn: 0 }));
  const action = useAction();
  // Set at once, so that a second key cannot answer a row that was never seen.
  const isSending = useRef(false);
  const coding = later.coding ?? first.data;
  if (!coding) return all(problem(first.error) || waiting(), back);
  const step = (/** @type {object} */ given) => {
    if (isSending.current) return;
    isSending.current = true;
    action.run(async () => {
      try {
        setLater({
          turn: later.turn + 1,
          coding: await call("coder/step", { coder, round: coding.round, ...given }),
        });
      } finally {
        isSending.current = false;
      }
    });
  };
  const undo = () => coding.done > 0 && step({ step: "undo" });
  const { row: shown, done, total } = coding;
  return all(
    h(
      "div",
      { class: "spread" },
      h(
        "p",
        { role: "status" },
        h("strong", null, coder === null ? "Adjudicating" : `Coding as ${coder}`),
        ` · ${whole(done)} of ${whole(total)} done`,
      ),
      back,
    ),
    progress("Rows done", done, total),
    shown
      ? h(RowForm, {
          key: later.turn,
          coding,
          shown,
          error: action.error,
          undo,
          save: (answer) => step({ step: "answer", id: shown.id, answer }),
        })
      : card(
          total ? "All done" : "Nothing to do",
          total ? "Every answer is saved. Thank you." : "There are no rows for you yet.",
          problem(action.error),
          done > 0 && row(button("Undo the last answer", undo)),
        ),
    coder !== null && h(Precision, { version: null }),
  );
}

/**
 * The questions that apply, given the answers so far.
 * @param {Question[]} questions
 * @param {Answer["cells"]} cells
 */
function applying(questions, cells) {
  /** @type {Question[]} */
  const asked = [];
  for (const question of questions) {
    const only = question.only_if;
    const earlier = asked.find(({ name }) => name === only?.question);
    if (
      !only ||
      (earlier && labelsOf(earlier, cells[earlier.name]).some((label) => only.labels.includes(label)))
    )
      asked.push(question);
  }
  return asked;
}

/** @param {{ coding: Coding, shown: RowToCode, error: string, save: (answer: Answer) => void, undo: () => void }} props */
function RowForm({ coding, shown, error, save, undo }) {
  const { questions, instructions } = coding.codebook;
  const blank = (/** @type {Question} */ { name, type }) => {
    // The adjudicator starts from what the coders agree on.
    const given = new Set(
      coding.others.filter(([, answer]) => !answer.cannot_tell).map(([, answer]) => answer.cells[name]),
    );
    return [
      name,
      coding.draft?.cells[name] ??
        (given.size === 1 ? [...given][0] : null) ??
        (type === "many" || type === "spans" ? "[]" : ""),
    ];
  };
  /** @type {[Answer["cells"], (cells: Answer["cells"]) => void]} */
  const [cells, setCells] = useState(Object.fromEntries(questions.map(blank)));
  const [remark, setRemark] = useState(coding.draft?.note ?? "");
  const [active, setActive] = useState(0);
  const form = useRef(/** @type {HTMLFormElement | null} */ (null));
  const find = (/** @type {string} */ selector) =>
    /** @type {HTMLElement | null | undefined} */ (form.current?.querySelector(selector));
  useLayoutEffect(() => find(".text")?.focus(), []);
  // After a key has answered one question, the next gets the focus once it is drawn.
  const [advances, setAdvances] = useState(0);
  useLayoutEffect(() => {
    if (advances) find("fieldset.active :is(input, textarea)")?.focus();
  }, [advances]);

  const asked = applying(questions, cells);
  const send = (cannot_tell = false, given = cells) => save({ cells: given, cannot_tell, note: remark });

  /** @param {number} place of the label in the active question */
  function press(place) {
    const question = asked[active];
    const label = question?.type !== "spans" && question?.labels[place];
    if (!label) return;
    const changed = { ...cells, [question.name]: pressed(question, cells[question.name], label.name) };
    setCells(changed);
    if (question.type === "many") return;
    if (questions.length === 1) return send(false, changed);
    if (active + 1 < applying(questions, changed).length) {
      setActive(active + 1);
      setAdvances(advances + 1);
    }
  }

  /** @param {KeyboardEvent} event */
  function onKeyDown(event) {
    const target = /** @type {HTMLElement} */ (event.target);
    if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
    const isTyping = target.matches("input[type=text], input[type=number]");
    /** @type {Record<string, (() => void) | false>} */
    const actions = {
      Enter: !target.matches("button, summary, a") && (() => send()),
      ...(!isTyping && { "?": () => send(true), u: undo, n: () => find(".remark input")?.focus() }),
    };
    const act =
      actions[event.key] || (!isTyping && KEYS.includes(event.key) && (() => press(KEYS.indexOf(event.key))));
    if (!act) return;
    event.preventDefault();
    if (!event.repeat) act();
  }

  const text =
    (shown.texts.find(([name]) => name === "text" || name === "node") ?? shown.texts[0])?.[1] ?? "";
  const controls = asked.map((question, place) =>
    h(
      "fieldset",
      { key: question.name, class: place === active ? "active" : "", onFocusIn: () => setActive(place) },
      h("legend", { dir: "auto" }, question.question || question.name),
      h(AnswerControl, {
        question,
        cell: cells[question.name],
        text,
        onChange: (cell) => setCells({ ...cells, [question.name]: cell }),
      }),
    ),
  );
  const key = (/** @type {string} */ name) => h("kbd", { "aria-hidden": "true" }, name);
  return h(
    "form",
    {
      class: "coding",
      ref: form,
      onKeyDown,
      onSubmit: (/** @type {Event} */ event) => event.preventDefault(),
    },
    h(
      "section",
      { class: "card text", tabindex: -1, "aria-label": `Row ${shown.id}` },
      note(`Row ${shown.id}`),
      rowText(shown),
      shown.files.map((name, place) => {
        const href = `attachment/${place}/${encodeURIComponent(shown.id)}`;
        return /\.(png|jpe?g|gif|webp)$/i.test(name)
          ? h("img", { src: href, alt: `The picture to code, ${name}` })
          : h("a", { href, download: name }, `Open ${name}`);
      }),
      coding.others.length > 0 &&
        grid(
          "The coders’ answers",
          ["Coder", ...questions.map(({ name }) => name), "Note"],
          coding.others.map(([coder, answer]) => [
            coder,
            ...questions.map(({ name }) =>
              answer.cannot_tell ? "cannot tell" : readable(answer.cells[name] ?? ""),
            ),
            answer.note,
          ]),
        ),
      instructions && folded("Instructions", h("p", { class: "prose", dir: "auto" }, instructions)),
    ),
    h(
      "section",
      { class: "card" },
      controls,
      h(
        "div",
        { class: "remark" },
        h(Field, {
          caption: "Note",
          placeholder: "Optional (N)",
          value: remark,
          live: true,
          wide: true,
          onChange: setRemark,
        }),
      ),
      problem(error),
      row(
        button(["Save and go on ", key("Enter")], () => send(), { class: "primary" }),
        button(["Cannot tell ", key("?")], () => send(true)),
        button(["Undo ", key("U")], undo, { disabled: coding.done === 0 }),
      ),
      note(
        questions.length === 1 && ["choice", "scale"].includes(questions[0].type)
          ? "A number key chooses its label, saves and goes on."
          : "Number keys choose labels, and Tab moves between questions.",
        " U undoes, N writes a note, and ? is “cannot tell”.",
      ),
    ),
  );
}

/**
 * In a concordance, the word to code is marked in its context.
 * @param {RowToCode} shown
 */
function rowText({ texts }) {
  const cells = new Map(texts);
  if (!cells.has("node")) return texts.map(([, cell]) => h("p", { class: "reading", dir: "auto" }, cell));
  return [
    h(
      "p",
      { class: "reading", dir: "auto" },
      cells.get("leftContext"),
      " ",
      h("mark", null, cells.get("node")),
      " ",
      cells.get("rightContext"),
    ),
    note(cells.get("info")),
  ];
}

/** @param {{ version: unknown }} props */
export function Precision({ version }) {
  const { data } = useCall("coder/precision", null, { every: 3000, version });
  if (!data) return null;
  const points = (/** @type {number} */ width) => (100 * width).toFixed(1);
  const { width, coded, size } = data;
  // An interval narrows with the square root of the rows.
  const atEnd =
    width && coded < size && ` Expect about ${points(width * Math.sqrt(coded / size))} when all are coded.`;
  return h(
    "section",
    { class: "precision", "aria-label": "Precision" },
    h(
      "p",
      null,
      `${whole(coded)} of the ${whole(size)} rows drawn are coded. `,
      width
        ? all(
            "The widest interval of a share is ",
            h("strong", null, `${points(width)} points`),
            " wide.",
            atEnd,
          )
        : "There are too few for an interval.",
    ),
    note(INTERVAL, " Code them all: stopping when a result looks good makes the interval wrong."),
  );
}
