// The third step: the model, the cost, and every run in the folder.

import { counted, dollars, plain } from "../../report/dashboard/page/format.js";
import { address, go, link } from "../../report/dashboard/page/state.js";
import { call, fileAddress, useAction, useCall } from "./api.js";
import { CountedShares } from "./charts.js";
import { ModelForm, OptionFields, optionsSaved, providerOf, useOptions } from "./model.js";
import {
  Field,
  TaskState,
  all,
  asNumber,
  button,
  card,
  command,
  fields,
  folded,
  next,
  notYet,
  note,
  problem,
  row,
  runFigures,
  runName,
  waiting,
} from "./parts.js";
import { useEffect, useState } from "./vendor/hooks.js";
import { h } from "./vendor/preact.js";

/** @import { RunState, StepProps, Task } from "./types" */

/** These have a place of their own. */
const PLACED = [
  "provider",
  "model",
  "base_url",
  "max_cost",
  "price",
  "input",
  "id_column",
  "text_column",
  "truth_column",
];

/** @param {StepProps} props */
export function RunStep(props) {
  const { study, update } = props;
  const { data, error, reload } = useCall("api/runs", null, { every: 1000 });
  const runs = data?.runs ?? [];
  const open = runs.find((run) => run.output === address().get("output")) ?? runs[0];
  // The list of steps shows whether there is a run.
  const written = runs.filter((run) => run.status).length;
  useEffect(() => {
    if (written > study.outputs.length) call("api/study").then(update, () => {});
  }, [written]);
  const isReady = study.options.input && study.has_codebook;
  return all(
    isReady
      ? h(NewRun, { ...props, reload, count: runs.length })
      : notYet(
          "A new run needs data and a codebook.",
          study.options.input ? "codebook" : "data",
          study.options.input ? "Write the codebook" : "Add data",
        ),
    problem(error),
    runs.map((run) => h(RunCard, { key: run.output, run, isOpen: run === open, reload })),
    data &&
      data.experiments.length > 0 &&
      card(
        "Experiments",
        "The YAML files in this study’s folder. Their runs appear above.",
        data.experiments.map((experiment) => h(Experiment, { key: experiment.name, ...experiment, reload })),
      ),
    runs.some((run) => run.status?.state === "finished") && next("coding", "Next: code a sample by hand"),
  );
}

/** @param {StepProps & { reload: () => void, count: number }} props */
function NewRun(props) {
  const { study, reload, count } = props;
  const [options, action] = [useOptions(props), useAction()];
  const { data: cost, error } = useCall("api/cost", null, { version: [study.options, study.key, count] });
  const isOffline = providerOf(study) === "baseline";
  const start = async () => {
    await optionsSaved();
    go({ output: await call("api/start"), started: "" });
    reload();
  };
  const price =
    cost &&
    (isOffline
      ? "at no cost"
      : cost.lacks_price || cost.usd === null
        ? "at a price that is not known: give it below to set a budget"
        : `for about ${dollars(cost.usd)}`);
  return card(
    "Model",
    "Who labels the rows. Each text is sent to this provider.",
    h(ModelForm, props),
    h("h2", null, "Cost"),
    problem(error) ||
      (cost
        ? h("p", { class: "lead" }, `${counted(cost.rows, "row")}, ${price}.`)
        : waiting("Checking every row…")),
    !isOffline &&
      fields(
        h(Field, {
          caption: "Budget, in dollars",
          type: "number",
          help: "The run never spends more. You can raise it later.",
          value: plain(study.options.max_cost),
          onChange: (usd) => options.set({ max_cost: asNumber(usd) }),
        }),
        h(Field, {
          caption: "Price",
          placeholder: "0.5,2",
          help: "Dollars for a million tokens, in and out, if labelmill does not know them.",
          value: plain(study.options.price),
          onChange: (price) => options.set({ price }),
        }),
      ),
    problem(action.error || options.error),
    row(
      button(count ? "Start another run" : "Start the run", () => action.run(start), {
        class: count ? "" : "primary",
        disabled: action.busy,
      }),
      note("It goes on if you close this tab."),
    ),
    folded(
      "More options",
      h(OptionFields, { ...props, headings: true, only: (field) => !PLACED.includes(field.name) }),
    ),
    cost?.request &&
      folded(
        "What the model is sent",
        note(cost.description),
        h("pre", { dir: "auto" }, cost.request.system),
        h("pre", { dir: "auto" }, cost.request.user),
      ),
    command(cost?.command),
  );
}

/** @param {RunState} run */
function stateOf({ task, status }) {
  if (task?.running || status?.state === "running") return "Running";
  if (!status) return "Failed";
  if (status.state === "finished") return "Finished";
  return status.reason === "limit" ? "Stopped at its budget" : "Stopped";
}

/** @param {{ run: RunState, isOpen: boolean, reload: () => void }} props */
function RunCard({ run, isOpen, reload }) {
  const { output, task, status } = run;
  const action = useAction();
  const [budget, setBudget] = useState("");
  const state = stateOf(run);
  const isRunning = state === "Running";
  const shown = status ?? task?.progress;
  const id = `run ${output}`;
  const isNew = isOpen && address().has("started") && address().get("output") === output;
  useEffect(() => {
    if (isNew) document.getElementById(id)?.focus();
  }, [isNew]);
  const resume = (/** @type {boolean} */ retry_errors) => () =>
    action.run(async () => {
      await call("api/resume", { output, retry_errors, max_cost: budget ? Number(budget) : null });
      reload();
    });
  return h(
    "section",
    { class: "card", id, tabindex: -1 },
    row(
      h(
        "h2",
        null,
        isOpen ? runName(output) : h("a", { href: link({ output, started: null }) }, runName(output)),
      ),
      h(
        "span",
        { class: state === "Finished" || isRunning ? "chip right" : "chip wrong", role: "status" },
        state,
      ),
    ),
    shown && runFigures(shown, isRunning),
    h(TaskState, { name: output, task, isRunning }),
    problem(action.error),
    status &&
      !isRunning &&
      state !== "Finished" &&
      all(
        status.reason === "limit" &&
          fields(
            h(Field, {
              caption: "New budget, in dollars",
              help: "For the whole run, with what it has spent.",
              type: "number",
              value: budget,
              live: true,
              onChange: setBudget,
            }),
          ),
        row(
          button("Resume", resume(false), { class: "primary", disabled: action.busy }),
          note("Every answer so far is saved, and none is paid for twice."),
        ),
      ),
    status &&
      state === "Finished" &&
      status.errors > 0 &&
      row(button("Ask the failed rows again", resume(true))),
    isOpen &&
      status &&
      status.done > 0 &&
      all(
        h(CountedShares, { output, isRunning }),
        h(
          "p",
          { class: "links" },
          h("a", { href: `#${new URLSearchParams({ step: "results", output })}` }, "Results"),
          h("a", { href: fileAddress(output) }, "Download the answers"),
        ),
        command(task?.command),
      ),
  );
}

/** @param {{ name: string, task: Task | null, reload: () => void }} props */
function Experiment({ name, task, reload }) {
  const action = useAction();
  const start = () => action.run(() => call("api/experiment", name).then(reload));
  return all(
    row(
      h("a", { href: fileAddress(name) }, name),
      !task?.running && button("Start", start, { "aria-label": `Start ${name}` }),
      h("span", { class: "note", role: "status" }, task && (task.running ? "Running" : "Ended")),
    ),
    problem(action.error),
    h(TaskState, { name, task }),
    command(task?.command),
  );
}
