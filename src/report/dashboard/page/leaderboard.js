// Which run is best at each task, and which cannot be told from it.

import { card, figures, folded, h, segmented } from "./dom.js";
import {
  CHIEF_SCORES,
  SCORE_NAMES,
  counted,
  decimal,
  dollars,
  duration,
  range,
  scoreFormat,
  when,
  whole,
} from "./format.js";
import { linear, roundPercent, ruler, whisker } from "./plot.js";
import { answerBoards } from "./questions.js";
import { boardsOf, costOf, data, runLink, runName } from "./runs.js";
import { chosen, go } from "./state.js";
import { naming, numeric, table } from "./table.js";

/** @import { Column } from "./table.js" */
/** @import { Board, Run, Score } from "./types" */

const SIGNIFICANCE = 0.05;
const GROUPINGS = { task: "Task", model: "Model" };

/** @param {Run[]} runs */
export function leaderboardView(runs) {
  const [score, grouping] = [chosen("score", CHIEF_SCORES), chosen("by", GROUPINGS)];
  const boards = boardsOf(runs);
  const controls = h(
    "div",
    { class: "controls" },
    segmented("Score", CHIEF_SCORES, score, (value) => go({ score: value })),
    segmented("Group by", GROUPINGS, grouping, (value) => go({ by: value })),
  );
  const others = runs.filter((run) => !data.boards.some((board) => board.runs.includes(run.id)));
  const answered = others.filter((run) => run.finished && run.answers?.scores.length);
  const unranked = others.filter((run) => !answered.includes(run));
  return [
    h("div", { class: "spread" }, totals(runs), boards.length > 0 && controls),
    grouping === "task" ? boards.map((own) => boardCard(own, score)) : modelCards(boards, score),
    answerBoards(answered),
    apart(
      "Unfinished runs",
      "Never ranked: the rows done so far need not be like the rest.",
      unranked.filter((run) => !run.finished),
    ),
    apart(
      "Runs without gold labels",
      "There is nothing to score them against.",
      unranked.filter((run) => run.finished),
    ),
  ];
}

/**
 * One more than the number of runs that are shown to be better. Runs that share a rank are tied.
 * @param {Board} board
 * @param {Run[]} runs
 */
function ranks(board, runs) {
  const beaten = new Map(runs.map((run) => [run.id, 0]));
  for (const { winner, loser, p } of board.pairs) {
    const before = beaten.get(loser);
    if (p < SIGNIFICANCE && beaten.has(winner) && before !== undefined) beaten.set(loser, before + 1);
  }
  const counts = [...beaten.values()];
  return (/** @type {Run} */ run) => {
    const better = beaten.get(run.id) ?? 0;
    return { rank: better + 1, tied: counts.indexOf(better) !== counts.lastIndexOf(better) };
  };
}

/** @param {{ rank: number, tied: boolean }} standing */
function rankBadge({ rank, tied }) {
  return h(
    "span",
    { class: rank === 1 ? "rank first" : "rank" },
    String(rank),
    tied && h("small", {}, " tie"),
  );
}

/**
 * @param {ReturnType<typeof boardsOf>[number]} own
 * @param {Score} score
 */
function boardCard({ board, runs, size }, score) {
  const standing = ranks(board, runs);
  const leaders = runs.filter((run) => standing(run).rank === 1);
  const beats = (/** @type {Run} */ other) =>
    board.pairs.some(
      ({ winner, loser, p }) => winner === leaders[0]?.id && loser === other.id && p < SIGNIFICANCE,
    );
  const verdict =
    leaders.length > 1
      ? `These rows cannot tell the ${leaders.length === runs.length ? "" : "best "}${leaders.length} runs apart.`
      : runs.length > 1 &&
        runs.slice(1).every(beats) &&
        `${runName(runs[0])} beats every other run by more than chance.`;
  const ordered = runs.toSorted((a, b) => (b.metrics[score] ?? -1) - (a.metrics[score] ?? -1));
  /** @type {Column<Run>} */
  const rank = {
    name: score === "accuracy" ? "Rank" : "Accuracy rank",
    show: (run) => rankBadge(standing(run)),
    order: (run) => standing(run).rank,
    class: "tight",
  };
  const columns = [
    rank,
    naming("Run", runName, runLink),
    ...scoreColumns(runs, score, (run) => leaders.includes(run)),
  ];
  return card(
    board.task,
    [
      `${size}. `,
      verdict,
      runs.some(failedRows) && " Some requests failed; resuming with --retry_errors asks them again.",
    ],
    table(`Leaderboard for ${board.task}`, ordered, columns),
    runs.length > 1 && folded("How ties are decided", () => tests(board, runs)),
  );
}

/**
 * @param {Run[]} runs
 * @param {Score} score
 * @param {(run: Run) => boolean} leads
 * @returns {Column<Run>[]}
 */
function scoreColumns(runs, score, leads) {
  const format = scoreFormat(score);
  const interval = (/** @type {Run} */ run) => run.metrics.intervals?.[score];
  const scale = linear(
    runs.flatMap((run) => interval(run) ?? run.metrics[score] ?? 0),
    1,
  );
  const other = score === "accuracy" ? "macro_f1" : "accuracy";
  /** @type {Column<Run>[]} */
  const extras = [
    numeric(SCORE_NAMES[other], (run) => run.metrics[other], scoreFormat(other), "wide"),
    numeric("ECE", (run) => run.metrics.calibration_metrics?.ece, decimal, "wide"),
    numeric("Failed", failedRows, whole, "wide"),
    numeric("Cost", costOf, dollars, "wide"),
    numeric("Time", (run) => run.metrics.elapsed_seconds, duration, "wide"),
  ];
  const known = extras.filter((column) => runs.some((run) => column.order?.(run) != null));
  return [
    {
      name: SCORE_NAMES[score],
      show: (run) => [
        h("b", {}, format(run.metrics[score]) ?? "–"),
        h("small", {}, range(interval(run), format)),
      ],
      order: (run) => run.metrics[score],
      class: "number stacked",
    },
    {
      name: ruler(scale, score === "accuracy" ? roundPercent : String),
      show: (run) => whisker(scale, run.metrics[score], interval(run), leads(run)),
      class: "drawn",
    },
    ...known,
  ];
}

/**
 * Rows whose request failed through no fault of the model's; null for none.
 * @param {Run} run
 */
function failedRows(run) {
  return Object.values(run.metrics.outcomes?.errors ?? {}).reduce((sum, rows) => sum + rows, 0) || null;
}

/**
 * @param {Board} board
 * @param {Run[]} runs
 */
function tests(board, runs) {
  const shown = new Map(runs.map((run) => [run.id, run]));
  const pairs = board.pairs.flatMap(({ winner, loser, p }) => {
    const [ahead, behind] = [shown.get(winner), shown.get(loser)];
    return ahead && behind ? [{ ahead, behind, p }] : [];
  });
  pairs.sort(
    (a, b) =>
      runs.indexOf(a.ahead) - runs.indexOf(b.ahead) || runs.indexOf(a.behind) - runs.indexOf(b.behind),
  );
  const method = `A run’s rank is one more than the number of runs shown that beat it in accuracy at p < ${SIGNIFICANCE}.
    The test is ${board.test}, with Holm’s correction over the ${counted(board.pairs.length, "pair")} of runs on this
    board, filtered out or not. A tie means that the rows cannot tell, not that the runs are equal. Lines are 95%
    intervals for one run; two can overlap and still differ, because the test compares the runs row by row.`;
  return [
    h("p", { class: "note" }, method),
    table("Tests between runs", pairs, [
      naming("Ahead", (pair) => runName(pair.ahead)),
      naming("Behind", (pair) => runName(pair.behind)),
      numeric(
        "Gap in points",
        (pair) => (pair.ahead.metrics.accuracy ?? 0) - (pair.behind.metrics.accuracy ?? 0),
        (gap) => (100 * (gap ?? 0)).toFixed(1),
      ),
      numeric(
        "Corrected p",
        (pair) => pair.p,
        (p) => ((p ?? 1) < 0.001 ? "< 0.001" : decimal(p)),
      ),
      { name: "Verdict", show: (pair) => (pair.p < SIGNIFICANCE ? "Better" : "Cannot tell") },
    ]),
  ];
}

/**
 * @param {ReturnType<typeof boardsOf>} boards
 * @param {Score} score
 */
function modelCards(boards, score) {
  const standings = new Map(
    boards.flatMap(({ board, runs }) => {
      const standing = ranks(board, runs);
      return runs.map((run) => [run, standing(run)]);
    }),
  );
  const standing = (/** @type {Run} */ run) => standings.get(run) ?? { rank: 0, tied: false };
  const byModel = [...Map.groupBy(standings.keys(), (run) => run.model)].sort(([a], [b]) =>
    a.localeCompare(b),
  );
  return byModel.map(([model, runs]) =>
    card(
      model,
      "Each rank is within its own task.",
      table(`Runs of ${model}`, runs, [
        { name: "Rank", show: (run) => rankBadge(standing(run)), class: "tight" },
        naming("Task", (run) => run.task),
        naming("Run", runName, runLink),
        ...scoreColumns(runs, score, (run) => standing(run).rank === 1),
      ]),
    ),
  );
}

/**
 * @param {string} title
 * @param {string} note
 * @param {Run[]} runs
 */
function apart(title, note, runs) {
  if (!runs.length) return null;
  const done = (/** @type {Run} */ { metrics }) =>
    [metrics.prediction_count, metrics.rows_total].map(whole).filter(Boolean).join(" of ");
  const list = table(title, runs, [
    naming("Run", runName, runLink),
    naming("Task", (run) => run.task),
    { name: "Rows done", show: done, order: (run) => run.metrics.prediction_count, class: "number" },
    numeric("Cost", costOf, dollars, "wide"),
    {
      name: "Started (UTC)",
      show: (run) => when(run.started) ?? "–",
      order: (run) => run.started,
      class: "number wide",
    },
  ]);
  return card(title, note, list);
}

/** @param {Run[]} shown a run of a codebook is there once for each question */
function totals(shown) {
  const runs = [...new Map(shown.map((run) => [run.whole, run])).values()];
  const sum = (/** @type {(run: Run) => number | null | undefined} */ value) =>
    runs.some((run) => value(run) != null) ? runs.reduce((total, run) => total + (value(run) ?? 0), 0) : null;
  const unpriced = runs.filter((run) => costOf(run) === null).length;
  return figures([
    ["Runs", whole(runs.length)],
    ["Tasks", whole(new Set(shown.map((run) => run.task)).size)],
    ["Models", whole(new Set(runs.map((run) => run.model)).size)],
    ["Rows labelled", whole(sum((run) => run.metrics.prediction_count))],
    [unpriced ? `Cost (${unpriced} unpriced)` : "Cost", dollars(sum(costOf))],
  ]);
}
