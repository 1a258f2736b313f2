// The second step: writing the codebook, and its versions.

import { recall, remember } from "../../report/dashboard/page/state.js";
import { call, fileAddress, useAction, useCall } from "./api.js";
import {
  Field,
  all,
  button,
  card,
  filePicker,
  folded,
  grid,
  next,
  notYet,
  problem,
  row,
  waiting,
} from "./parts.js";
import { QuestionForm, newLabel, newQuestion, saveCodebook } from "./questions.js";
import { Trial, Tuning } from "./trial.js";
import { useState } from "./vendor/hooks.js";
import { h } from "./vendor/preact.js";

/** @import { Codebook, Codebooks, StepProps, TablePreview } from "./types" */

/** @param {StepProps} props */
export function CodebookStep(props) {
  const [stored, table] = [useCall("api/codebook"), useCall("api/table")];
  if (!props.study.options.input)
    return notYet("A codebook asks questions about your data, so that comes first.", "data", "Add data");
  if (!stored.data || !(table.data || table.error)) return problem(stored.error) || waiting();
  return h(Editor, { ...props, stored: stored.data, reload: stored.reload, table: table.data });
}

/**
 * A first codebook starts from the table's gold labels.
 * @param {TablePreview | undefined} table
 * @returns {Codebook}
 */
function firstCodebook(table) {
  const question = newQuestion(
    table?.header.includes("label") && table.gold !== "label" ? "answer" : "label",
  );
  if (table?.gold) question.gold = table.gold;
  if (table?.labels.length) question.labels = table.labels.map((name) => newLabel(name));
  return { instructions: "", questions: [question] };
}

/** @param {File} file */
async function imported(file) {
  const bytes = new Uint8Array(await file.arrayBuffer());
  return call("api/import_codebook", {
    name: file.name,
    base64: btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join("")),
  });
}

/** @param {StepProps & { stored: Codebooks, reload: () => void, table?: TablePreview }} props */
function Editor({ study, update, stored, reload, table }) {
  // Unsaved edits outlive a reload and a visit to another step.
  const draftKey = `draft ${study.folder}`;
  const [draft, setDraft] = useState(/** @type {Codebook | null} */ (recall(draftKey)));
  const [saved, setSaved] = useState(/** @type {Codebook | null} */ (null));
  const action = useAction();
  const codebook = draft ?? saved ?? stored.current ?? firstCodebook(table);
  const { questions } = codebook;
  const edit = (/** @type {Codebook | null} */ edited) => {
    remember(draftKey, edited);
    setDraft(edited);
  };
  const isSaved = !draft && study.has_codebook && !stored.problem;
  const save = async () => {
    if (isSaved) return;
    update(await saveCodebook(codebook));
    setSaved(codebook);
    edit(null);
    reload();
  };
  const setQuestions = (/** @type {Codebook["questions"]} */ questions) => edit({ ...codebook, questions });
  const forms = questions.map((question, place) =>
    h(QuestionForm, {
      question,
      earlier: questions.slice(0, place),
      onChange: (changed) => setQuestions(questions.with(place, changed)),
      onRemove: questions.length > 1 ? () => setQuestions(questions.toSpliced(place, 1)) : null,
      onMoveUp: () => setQuestions(questions.toSpliced(place - 1, 2, question, questions[place - 1])),
    }),
  );
  return all(
    card(
      "Codebook",
      "What is asked about each row. The model and your coders get the same questions and definitions.",
      problem(stored.problem),
      h(Field, {
        caption: "Instructions",
        lines: 2,
        wide: true,
        placeholder: "What the texts are, and any rule for all questions",
        value: codebook.instructions,
        live: true,
        onChange: (instructions) => edit({ ...codebook, instructions }),
      }),
      forms,
      problem(action.error),
      row(
        button("Save", () => action.run(save), { class: isSaved ? "" : "primary" }),
        button("Add a question", () => setQuestions([...questions, newQuestion()])),
        filePicker("Import a file", ([file]) => action.run(async () => edit(await imported(file)))),
        draft && study.has_codebook && button("Discard changes", () => edit(null), { class: "quiet" }),
        h(
          "span",
          { class: "note", role: "status" },
          isSaved ? `Saved as version ${Math.max(stored.versions.length, 1)}` : "Not saved yet",
        ),
      ),
      stored.versions.length > 0 && versions(stored.versions, edit),
    ),
    h(Trial, { study, update, save, table }),
    study.has_codebook &&
      h(Tuning, {
        save,
        onAccept: (tuned) => {
          edit(tuned);
          scrollTo(0, 0);
        },
      }),
    isSaved && next("run", "Next: run it"),
  );
}

/**
 * @param {Codebooks["versions"]} kept
 * @param {(codebook: Codebook) => void} restore
 */
function versions(kept, restore) {
  const rows = kept.map(({ file, codebook }, place) => [
    h("a", { href: fileAddress(file) }, file),
    place === 0 ? "The first" : changes(kept[place - 1].codebook, codebook),
    button("Put in the form", () => restore(codebook), { class: "link" }),
  ]);
  return folded(
    `Versions (${kept.length})`,
    grid("Versions", ["File", "What changed", "Restore"], rows.reverse()),
  );
}

/**
 * @param {Codebook} before
 * @param {Codebook} after
 */
function changes(before, after) {
  const names = new Set([...before.questions, ...after.questions].map(({ name }) => name));
  const found = [...names].map((name) => {
    const [old, now] = [before, after].map(({ questions }) =>
      questions.find((question) => question.name === name),
    );
    if (!old || !now) return `${name} ${now ? "added" : "removed"}`;
    return JSON.stringify(old) !== JSON.stringify(now) && `${name} edited`;
  });
  return (
    [before.instructions !== after.instructions && "instructions edited", ...found]
      .filter(Boolean)
      .join(", ") || "the order"
  );
}
