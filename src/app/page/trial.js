// Trying a codebook on a few rows, and having a model improve it.

import { counted, shortened } from "../../report/dashboard/page/format.js";
import { call, useAction, useCall } from "./api.js";
import { readable } from "./answers.js";
import { ModelForm, modelName } from "./model.js";
import {
  Field,
  GOLD,
  TaskState,
  all,
  button,
  card,
  command,
  fields,
  folded,
  grid,
  note,
  problem,
  progress,
  row,
} from "./parts.js";
import { useState } from "./vendor/hooks.js";
import { h } from "./vendor/preact.js";

/** @import { Codebook, Rows, StepProps, TablePreview } from "./types" */

/** @param {StepProps & { save: () => Promise<void>, table?: TablePreview }} props */
export function Trial({ study, update, save, table }) {
  const action = useAction();
  const [starts, setStarts] = useState(0);
  const task = useCall("api/task", "trial", { every: 700, version: starts }).data;
  const trials =
    useCall("api/trials", null, { version: task && [task.running, task.progress, task.error] }).data ?? [];
  const start = async () => {
    await save();
    await call("api/try");
    setStarts(starts + 1);
  };
  return card(
    "Try it on 20 rows",
    "Read the answers, improve the definitions, and try again. It is the same rows each time, so you see what changed.",
    folded(`Model: ${modelName(study)}`, h(ModelForm, { study, update })),
    row(button("Try 20 rows", () => action.run(start), { disabled: action.busy || task?.running })),
    problem(action.error),
    task?.running && progress("Rows tried", task.progress?.done ?? 0, task.progress?.total ?? 20),
    h(TaskState, { name: "trial", task }),
    trials.length > 0 && answers(trials[0], trials[1], table?.text ?? []),
    command(task?.command),
  );
}

/**
 * @param {Rows} latest
 * @param {Rows | undefined} earlier
 * @param {string[]} textColumns
 */
function answers(latest, earlier, textColumns) {
  const records = (/** @type {Rows} */ { header, rows }) =>
    rows.map((cells) => new Map(header.map((name, column) => [name, cells[column]])));
  const textOf = (/** @type {Map<string, string>} */ record) =>
    textColumns.map((name) => record.get(name)).join(" ") || record.get("text") || record.get("ID") || "";
  const keyOf = (/** @type {Map<string, string>} */ record) =>
    JSON.stringify([record.get("ID"), textOf(record)]);
  const before = new Map((earlier ? records(earlier) : []).map((record) => [keyOf(record), record]));
  const columns = latest.header.filter((name) => name.endsWith("_prediction"));
  let changed = 0;
  const rows = records(latest).map((record) => {
    const cells = columns.map((column) => {
      const [old, now] = [before.get(keyOf(record))?.get(column), record.get(column) ?? ""];
      if (old === undefined || old === now) return readable(now);
      changed += 1;
      return all(
        h("mark", null, readable(now) || "nothing"),
        h("small", null, ` was ${readable(old) || "nothing"}`),
      );
    });
    return [shortened(textOf(record), 600), ...cells, record.get("explanation") ?? ""];
  });
  return all(
    h(
      "p",
      { role: "status" },
      before.size
        ? `${counted(changed, "answer")} changed since the trial before.`
        : `${counted(rows.length, "row")} answered.`,
    ),
    grid(
      "The trial’s answers",
      ["Text", ...columns.map((name) => name.replace(/_prediction$/, "")), "Explanation"],
      rows,
    ),
  );
}

/** @param {{ save: () => Promise<void>, onAccept: (codebook: Codebook) => void }} props */
export function Tuning({ save, onAccept }) {
  const action = useAction();
  const [budget, setBudget] = useState("1");
  const { data: task, reload } = useCall("api/task", "tune", { every: 1000 });
  const start = async () => {
    await save();
    await call("api/tune", { max_cost: Number(budget) });
    reload();
  };
  const result = task?.result;
  return card(
    "Let the model improve it",
    `The model reads its mistakes on your table’s gold labels, and rewrites the definitions. ${GOLD}`,
    fields(
      h(Field, {
        caption: "Budget for tuning, in dollars",
        type: "number",
        value: budget,
        live: true,
        onChange: setBudget,
      }),
    ),
    row(
      button("Tune", () => action.run(start), { disabled: action.busy || task?.running }),
      task?.running && note("Tuning… It goes on if you close this tab."),
    ),
    problem(action.error),
    h(TaskState, { name: "tune", task }),
    task &&
      !task.running &&
      !task.error &&
      !result &&
      problem("The budget ran out. Raise it and tune again; the answers so far are kept."),
    result &&
      all(
        h("pre", null, result.summary),
        row(button("Put the tuned codebook in the form", () => onAccept(result.codebook))),
      ),
    command(task?.command),
  );
}
