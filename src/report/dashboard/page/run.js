// Everything about one run.

import { cascadeCard } from "./cascade.js";
import { confidenceCards } from "./confidence.js";
import { confusionCards } from "./confusion.js";
import { card, figures, folded, h } from "./dom.js";
import {
  SCORE_NAMES,
  counted,
  decimal,
  dollars,
  duration,
  percent,
  plain,
  range,
  scoreFormat,
  when,
  whole,
} from "./format.js";
import { linear, roundPercent, ruler, whisker } from "./plot.js";
import { partCards, questionLinks } from "./questions.js";
import { openRows } from "./rows.js";
import { costOf, data, departures, runName } from "./runs.js";
import { link } from "./state.js";
import { facts, naming, numeric, table } from "./table.js";
import { trialsCard } from "./trials.js";

/** @import { Json, Metrics, Run, Score } from "./types" */

/** @type {Score[]} */
const HEADLINE = ["accuracy", "macro_f1", "cohen_kappa", "mcc"];

/** @param {Run} run */
export function runView(run) {
  const { metrics } = run;
  const confusion = confusionCards(run);
  return [
    runHeader(run),
    questionLinks(run),
    !run.finished &&
      h(
        "p",
        { class: "warning" },
        "This run is unfinished. Its figures cover only the rows done so far, and it is not ranked.",
      ),
    run.configurations > 1 &&
      h(
        "p",
        { class: "warning" },
        `This run was resumed with changes: its rows come from ${run.configurations} different models or settings, and the last is shown.`,
      ),
    (metrics.warnings ?? []).map((warning) => h("p", { class: "warning" }, warning)),
    h("section", { class: "card" }, headline(run)),
    cascadeCard(metrics),
    partCards(run),
    trialsCard(run),
    confusion.length ? confusion : answersCard(run),
    confidenceCards(metrics),
    groupCard(metrics),
    h("div", { class: "pair" }, settingsCard(run), usageCard(run)),
  ];
}

/** @param {Run} run */
function runHeader(run) {
  const about = [
    run.task,
    run.provider !== run.model && run.provider,
    run.started && `${when(run.started)} UTC`,
  ]
    .filter(Boolean)
    .join(" · ");
  const start = link({ view: "builder", run: null, start: run.id, mode: run.finished ? "run" : "resume" });
  return h(
    "div",
    { class: "spread" },
    h(
      "div",
      { class: "run-title" },
      h("a", { href: link({ run: null }) }, "← All runs"),
      h("h1", {}, runName(run)),
      h(
        "p",
        { class: "note" },
        about,
        run.tags.map((tag) => h("span", { class: "chip" }, tag)),
      ),
      h("p", {}, plain(run.config.task_description)),
    ),
    h("a", { class: "button", href: start }, run.finished ? "Start from this run" : "Resume this run"),
  );
}

/** @param {Run} run */
function headline(run) {
  const { metrics } = run;
  /** @type {Parameters<typeof figures>[0]} */
  const scores = HEADLINE.map((score) => {
    const format = scoreFormat(score);
    return [SCORE_NAMES[score], format(metrics[score]), range(metrics.intervals?.[score], format)];
  });
  for (const { name, value, interval } of run.answers?.scores ?? []) {
    scores.push([name, decimal(value), range(interval, decimal)]);
  }
  return figures([
    ...scores,
    ["avg@k", run.trials && percent(metrics.avg_at_k), range(metrics.intervals?.avg_at_k, percent)],
    ["Mean score", metrics.scored_by === "scorer" ? decimal(metrics.mean_score) : null],
    ["Rows", whole(metrics.prediction_count), `${whole(metrics.total_examples ?? 0)} with gold`],
    ["Cost", dollars(costOf(run))],
    ["Time", duration(metrics.elapsed_seconds)],
  ]);
}

/**
 * The way to the rows where no confusion matrix leads there: free answers, or no gold labels.
 * @param {Run} run
 */
function answersCard({ rows, metrics, right }) {
  if (!rows.length) return null;
  const [all, scored] = [metrics.prediction_count ?? 0, metrics.total_examples ?? 0];
  /** @type {[string, boolean | null, number][]} */
  const kinds = [
    ["Wrong answers", false, scored - right],
    ["Right answers", true, right],
    ["Rows without gold", null, all - scored],
  ];
  const buttons = kinds.map(([name, verdict, total]) => {
    const own = rows.filter((row) => row.right === verdict);
    return (
      own.length > 0 && h("button", { onclick: () => openRows(name, own, Math.max(total, own.length)) }, name)
    );
  });
  return card(
    "Rows",
    "The first of each kind, with long texts cut short.",
    h("div", { class: "controls" }, buttons),
  );
}

/** @param {Metrics} metrics */
function groupCard({ by_group: byGroup, group_by: column = "Group" }) {
  const groups = Object.entries(byGroup ?? {});
  if (!groups.length) return null;
  const scale = linear(
    groups.flatMap(([, scores]) => scores.intervals?.accuracy ?? scores.accuracy ?? 0),
    1,
  );
  const list = table(`Scores by ${column}`, groups, [
    naming(column, ([name]) => name),
    numeric("Rows", ([, scores]) => scores.total_examples, whole),
    {
      name: "Accuracy",
      show: ([, scores]) => [
        percent(scores.accuracy),
        h("small", {}, range(scores.intervals?.accuracy, percent)),
      ],
      order: ([, scores]) => scores.accuracy,
      class: "number stacked",
    },
    {
      name: ruler(scale, roundPercent),
      show: ([, scores]) => whisker(scale, scores.accuracy, scores.intervals?.accuracy),
      class: "drawn",
    },
    numeric("Macro-F1", ([, scores]) => scores.macro_f1, decimal, "wide"),
  ]);
  return card(`By ${column}`, null, list);
}

/** @param {Run} run */
function settingsCard({ config }) {
  const all = Object.entries(config).filter(([, value]) => plain(value) !== "");
  if (!all.length) return card("Settings", "This run’s settings were not stored.");
  const everything = () => facts(all.map(([name, value]) => [name, plain(value)]));
  return card(
    "Settings",
    [
      "Those that differ from the defaults.",
      !data.caps && " The prompt and all paths were left out by --no_rows.",
    ],
    facts(Object.entries(departures(config))),
    folded("All settings", everything),
  );
}

/** @param {Run} run */
function usageCard({ metrics, files }) {
  const tokens = (/** @type {string} */ kind) =>
    whole(metrics.token_usage_totals?.[`${kind}_tokens_total`] || null);
  const failures = Object.entries({ ...metrics.outcomes?.errors, ...metrics.outcomes?.unusable });
  const answered = Object.keys(metrics.outcomes?.errors ?? {}).length > 0 ? metrics.answered_only : null;
  const latency = Object.entries(metrics.latency_seconds ?? {}).flatMap(([name, seconds]) =>
    typeof seconds === "number" ? `${name} ${duration(seconds)}` : [],
  );
  /** @type {[string, string | null][]} */
  const entries = [
    ["Input tokens", tokens("input")],
    ["Of those, cached", tokens("cached_input")],
    ["Output tokens", tokens("output")],
    ["Of those, thinking", tokens("thinking")],
    ["Latency", latency.join(", ")],
    ...flattened({ ...metrics.cost, usd: null }, "Cost"),
    ...flattened(metrics.served_models, "Served by"),
    ["Accuracy where the request did not fail", percent(answered?.accuracy)],
  ];
  for (const [status, count] of failures) {
    entries.push([
      `Ended in ${status.replace("accepted_after_", "").replaceAll("_", " ")}`,
      counted(count, "row"),
    ]);
  }
  const links = files.map(({ name, href }) => h("a", { href }, name));
  return card(
    "Usage and files",
    null,
    facts(entries.filter(([, value]) => value)),
    h("p", { class: "links" }, links),
  );
}

/**
 * Nested figures as a list of names and values.
 * @param {Json | undefined} value
 * @returns {[string, string][]}
 */
function flattened(value, name = "") {
  if (value == null) return [];
  if (typeof value === "number") {
    const number = value.toLocaleString("en", { maximumFractionDigits: 4 });
    return [[name, /usd$/.test(name) ? (dollars(value) ?? "") : number]];
  }
  const simple =
    typeof value !== "object" || (Array.isArray(value) && value.every((item) => typeof item !== "object"));
  if (simple) return [[name, plain(value)]];
  return Object.entries(value).flatMap(([key, inner]) => {
    const part = Array.isArray(value) ? String(Number(key) + 1) : key.replaceAll("_", " ");
    return flattened(inner, name ? `${name}: ${part}` : part);
  });
}
