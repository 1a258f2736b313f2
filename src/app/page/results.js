// The fifth step. Tables are the command line's own, and the views of accuracy are the dashboard's.

import { fill } from "../../report/dashboard/page/dom.js";
import { decimal, percent } from "../../report/dashboard/page/format.js";
import { runView } from "../../report/dashboard/page/run.js";
import { data as dashboard } from "../../report/dashboard/page/runs.js";
import { address, chosen, go, link } from "../../report/dashboard/page/state.js";
import { download, fileAddress, useAction, useCall } from "./api.js";
import { CountedShares, intervalChart, rowsOf, showRows } from "./charts.js";
import {
  Field,
  GOLD,
  INTERVAL,
  all,
  button,
  card,
  checkbox,
  command,
  fields,
  notYet,
  note,
  printed,
  problem,
  row,
  runName,
  waiting,
} from "./parts.js";
import { useLayoutEffect, useRef, useState } from "./vendor/hooks.js";
import { h } from "./vendor/preact.js";

/** @import { Data } from "../../report/dashboard/page/types" */
/** @import { Child, Query, Question, Regression, Shares, StepProps, Study } from "./types" */
/** @typedef {{ study: Study, questions: Question[], question: string | null, of: Pick<Query, "output" | "round"> }} ViewProps */

const VIEWS = {
  shares: { name: "Shares", view: SharesView },
  accuracy: { name: "Accuracy and mistakes", view: AccuracyView },
  regression: { name: "Regression", view: RegressionView },
  compare: { name: "Compare runs", view: CompareView },
  paper: { name: "Data set and methods", view: PaperView },
};
const TABLE_FORMATS = { Word: "docx", CSV: "csv", LaTeX: "tex" };
const CHART_FORMATS = { "Chart as PNG": "png", "Chart as SVG": "svg" };

/** @param {StepProps} props */
export function ResultsStep({ study }) {
  const latest = useCall("api/round");
  const output =
    address().get("output") ?? study.outputs.find((own) => own === latest.data?.output) ?? study.outputs[0];
  const asked = useCall("api/codebook_of", output);
  if (!study.outputs.length) return notYet("There are no results before a run.", "run", "Go to the run");
  if ([latest, asked].some((call) => call.data === undefined && !call.error)) return waiting();
  const questions = asked.data?.questions ?? [];
  const question = questions.find(({ name }) => name === address().get("question")) ?? questions[0];
  const gold = address().get("gold") ?? String(latest.data?.coded ? study.rounds : 0);
  const rounds = Array.from(
    { length: study.rounds },
    (_, place) => /** @type {[string, string]} */ ([String(place + 1), `Coded by hand, sample ${place + 1}`]),
  );
  const view = chosen("view", VIEWS);
  const tab = (/** @type {[string, { name: string }]} */ [key, { name }]) =>
    h("a", { href: link({ view: key }), "aria-current": key === view ? "page" : undefined }, name);
  return all(
    fields(
      h(Field, {
        caption: "Run",
        value: output,
        choices: study.outputs.map((path) => /** @type {[string, string]} */ ([path, runName(path)])),
        live: true,
        onChange: (output) => go({ output, with: null }),
      }),
      h(Field, {
        caption: "Gold labels",
        help: GOLD,
        value: gold,
        choices: [["0", "The table’s own"], ...rounds],
        live: true,
        onChange: (gold) => go({ gold }),
      }),
      questions.length > 1 &&
        ["shares", "accuracy", "compare"].includes(view) &&
        h(Field, {
          caption: "Question",
          value: question.name,
          choices: questions.map(({ name }) => name),
          live: true,
          onChange: (question) => go({ question }),
        }),
    ),
    h("nav", { class: "tabs", "aria-label": "Results" }, Object.entries(VIEWS).map(tab)),
    h(VIEWS[view].view, {
      study,
      questions,
      question: question?.name ?? null,
      of: { output, round: Number(gold) || null },
    }),
  );
}

/** @param {{ query: Query, name: string, formats: Record<string, string> }} props */
function Downloads({ query, name, formats }) {
  const action = useAction();
  const offer = (/** @type {[string, string]} */ [caption, ending]) =>
    button(caption, () => action.run(() => download(`${name}.${ending}`, query)), {
      disabled: action.busy,
      "aria-label": `Download ${name}: ${caption}`,
    });
  return all(row(note("Download"), Object.entries(formats).map(offer)), problem(action.error));
}

/**
 * One command's result: a chart of it, its tables, and the ways to take it away.
 * @param {{ query: Query, version?: unknown, chart?: (found: unknown) => Child, otherwise?: Child, formats?: Record<string, string> }} props
 */
export function Result({ query, version, chart, otherwise, formats = TABLE_FORMATS }) {
  const { data, error } = useCall("api/analysis", query, { version });
  if (!data) return error ? all(problem(error), otherwise) : waiting("Working it out…");
  return all(
    data.warnings.map((text) => h("p", { class: "warning" }, text)),
    chart?.(data.json),
    printed(data.blocks),
    h(Downloads, { query, name: query.kind, formats }),
    command(data.command),
  );
}

/** @param {ViewProps} props */
function SharesView({ of, question }) {
  const group_by = address().get("group_by");
  const table = useCall("api/table").data;
  const columns =
    table?.header.filter(
      (name) => !table.is_folder && name !== table.id && name !== table.gold && !table.text.includes(name),
    ) ?? [];
  /** @param {Shares} found @param {string} column @param {string} title */
  const charts = (found, column, title) =>
    [
      [title, found],
      ...Object.entries(found.by_group ?? {}).map(([group, own]) => [
        `${title}, where ${group_by} is ${group}`,
        own,
      ]),
    ].map((pair) => {
      const [heading, { shares, mean }] = /** @type {[string, Shares]} */ (pair);
      if (mean)
        return all(h("h3", { dir: "auto" }, heading), intervalChart([{ name: "mean", ...mean }], decimal));
      const items = Object.entries(shares ?? {}).map(([name, share]) => ({
        name,
        ...share,
        open: showRows(column, name),
      }));
      return items.length > 0 && all(h("h3", { dir: "auto" }, heading), intervalChart(items, percent));
    });
  const chart = (/** @type {unknown} */ json) => {
    const found = /** @type {Shares} */ (json);
    const own = found.questions?.[question ?? ""] ?? found;
    return all(
      charts(own, question ? `${question}_prediction` : "prediction", question ?? "Labels"),
      rowsOf(of.output),
    );
  };
  return card(
    "How common each label is",
    `The model’s count, corrected by the gold labels. ${INTERVAL}`,
    columns.length > 0 &&
      fields(
        h(Field, {
          caption: "Split by",
          value: group_by ?? "",
          choices: [["", "Nothing"], ...columns],
          live: true,
          onChange: (column) => go({ group_by: column || null }),
        }),
      ),
    h(Result, {
      query: { kind: "estimate", ...of, question, group_by },
      chart,
      formats: { ...TABLE_FORMATS, ...CHART_FORMATS },
      otherwise: all(
        h("p", null, h("a", { href: "#step=coding" }, "Code a sample by hand to correct the shares")),
        h(CountedShares, of),
      ),
    }),
  );
}

/** @param {ViewProps} props */
function AccuracyView({ of, question }) {
  const { data, error } = useCall("api/analysis", { kind: "views", ...of, question });
  const stage = useRef(/** @type {HTMLDivElement | null} */ (null));
  const found = /** @type {Data | undefined} */ (data?.json);
  useLayoutEffect(() => {
    if (!stage.current) return;
    const run = found?.runs[0];
    if (!run) return fill(stage.current);
    Object.assign(dashboard, found);
    // The first part is the dashboard's own heading.
    fill(
      stage.current,
      ...runView({ ...run, files: run.files.map((file) => ({ ...file, href: `files/${file.href}` })) }).slice(
        1,
      ),
    );
  }, [found, location.hash]);
  return all(
    note(`Accuracy is the share of gold labels that the model matched. ${INTERVAL}`),
    data
      ? data.warnings.map((text) => h("p", { class: "warning" }, text))
      : problem(error) || waiting("Working it out…"),
    h("div", { class: "stage", ref: stage }),
    data && h(Report, of),
  );
}

/** @param {ViewProps["of"]} of */
function Report(of) {
  const [isOpen, setOpen] = useState(false);
  return card(
    "The report",
    "Every score, as tables to download.",
    isOpen
      ? h(Result, { query: { kind: "report", ...of } })
      : row(button("Show the report", () => setOpen(true))),
  );
}

/** The regression that the address names. */
function regression() {
  const formula = address().get("formula");
  return { formula, logit: formula !== null && address().has("logit") };
}

/** @param {ViewProps} props */
function RegressionView({ of, questions }) {
  const given = regression();
  const [form, setForm] = useState({ formula: given.formula ?? "", logit: given.logit });
  const table = useCall("api/table").data;
  const columns =
    table?.header.filter((name) => name !== table.id && name !== table.gold && !table.text.includes(name)) ??
    [];
  const outcomes = questions.flatMap(({ name, type, labels }) =>
    type === "choice" || type === "many"
      ? labels.map((label) => `${name}[${label.name}]`)
      : type === "scale" || type === "number"
        ? [name]
        : [],
  );
  const suggestions = outcomes
    .flatMap((outcome) => columns.map((column) => `${outcome} ~ ${column}`))
    .slice(0, 200);
  const chart = (/** @type {unknown} */ json) =>
    intervalChart(
      Object.entries(/** @type {Regression} */ (json).terms).map(([name, term]) => ({
        name,
        ...term,
        naive: term.naive.estimate,
      })),
      decimal,
    );
  const onSubmit = (/** @type {Event} */ event) => {
    event.preventDefault();
    go({ formula: form.formula.trim() || null, logit: form.logit ? "" : null });
  };
  return card(
    "Regression",
    "How a label goes with other columns, corrected for the model’s mistakes.",
    h(
      "form",
      { class: "stage", onSubmit },
      h(Field, {
        caption: "Formula",
        help: `What to explain, then ~, then the columns that may explain it, joined by +. For example: ${suggestions[0] ?? "topic[billing] ~ region + age"}`,
        value: form.formula,
        suggestions,
        live: true,
        wide: true,
        onChange: (formula) => setForm({ ...form, formula }),
      }),
      row(
        h("button", { class: "primary" }, "Fit"),
        checkbox("Logistic, for an outcome that is yes or no", form.logit, (logit) =>
          setForm({ ...form, logit }),
        ),
      ),
    ),
    given.formula &&
      h(Result, {
        query: { kind: "regress", ...of, ...given },
        chart,
        formats: { ...TABLE_FORMATS, ...CHART_FORMATS },
      }),
  );
}

/** @param {ViewProps} props */
function CompareView({ study, of, question }) {
  const others = address().getAll("with");
  const candidates = study.outputs.filter((output) => output !== of.output);
  const toggle = (/** @type {string} */ output) =>
    checkbox(runName(output), others.includes(output), (on) =>
      go({ with: on ? [...others, output] : others.filter((other) => other !== output) }),
    );
  return card(
    "Does one run really beat another?",
    candidates.length
      ? `Choose the runs to compare with ${runName(of.output)}.`
      : "There is only one run. Start another with a different model or codebook.",
    row(candidates.map(toggle)),
    others.length > 0 && h(Result, { query: { kind: "compare", ...of, question, others } }),
    h(
      "p",
      null,
      h(
        "a",
        { href: "files/dashboard" },
        "Open the dashboard: all runs by their own gold, with costs and agreement",
      ),
    ),
  );
}

/** @param {ViewProps} props */
function PaperView({ of }) {
  return all(
    card(
      "The data set",
      "Every row with its final label: a person’s where there is one, and otherwise the model’s.",
      of.round
        ? h(Downloads, {
            query: { kind: "review", ...of },
            name: "final",
            formats: { Excel: "xlsx", CSV: "csv" },
          })
        : note("Code a sample by hand, and choose it above, to have people’s labels put in."),
      h("p", null, h("a", { href: fileAddress(of.output) }, "Download the model’s answers alone")),
    ),
    card(
      "Methods section",
      "Written from what the study did. Read it through before you use it.",
      h(Result, {
        query: { kind: "methods", ...of, ...regression() },
        formats: { Word: "docx", LaTeX: "tex", Markdown: "md" },
      }),
    ),
  );
}
