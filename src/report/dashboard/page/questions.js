// The questions of a codebook. Each is in the page as a run of its own.

import { card, h } from "./dom.js";
import { counted, decimal, range, whole } from "./format.js";
import { data, runLink, runName } from "./runs.js";
import { link } from "./state.js";
import { naming, numeric, table } from "./table.js";

/** @import { Column } from "./table.js" */
/** @import { Part, Run, Shown } from "./types" */

/**
 * Links to the other questions that the same run answered.
 * @param {Run} run
 */
export function questionLinks(run) {
  const siblings = data.runs.filter((other) => run.question && other.whole === run.whole);
  const item = (/** @type {Run} */ other) =>
    other === run
      ? h("strong", { "aria-current": "page" }, other.question)
      : h("a", { href: link({ run: other.id }) }, other.question);
  return siblings.length > 1 && h("p", { class: "links" }, h("span", {}, "Questions:"), siblings.map(item));
}

/**
 * @template Item
 * @param {Item[]} items
 * @param {(item: Item) => Shown[]} scoresOf
 * @returns {Column<Item>[]}
 */
function measureColumns(items, scoresOf) {
  return scoresOf(items[0]).map(({ name }, place) => ({
    name,
    show: (item) => {
      const score = scoresOf(item).at(place);
      return [decimal(score?.value) ?? "–", h("small", {}, range(score?.interval, decimal))];
    },
    order: (item) => scoresOf(item).at(place)?.value,
    class: place === 0 ? "number stacked" : "number stacked wide",
  }));
}

/**
 * The scores of each label and each group, for a question that is no choice.
 * @param {Run} run
 */
export function partCards({ answers, metrics }) {
  /** @type {[string, string, string, Part[] | undefined][]} */
  const kinds = [
    ["Labels", "Label", "In the gold", answers?.labels],
    [`By ${metrics.group_by}`, "Group", "Rows", answers?.groups],
  ];
  return kinds.map(([title, name, size, parts]) => {
    if (!parts?.length) return null;
    const columns = [
      naming(name, (/** @type {Part} */ part) => part.name),
      numeric(size, (/** @type {Part} */ part) => part.rows, whole),
      ...measureColumns(parts, (part) => part.scores),
    ];
    return card(title, null, table(title, parts, columns));
  });
}

/**
 * A table for each question that is no choice, of the runs that have the same gold.
 * @param {Run[]} runs scored and finished
 */
export function answerBoards(runs) {
  const boards = Map.groupBy(runs, (run) =>
    JSON.stringify([run.task, run.gold, run.answers?.scores[0].name]),
  );
  const scoresOf = (/** @type {Run} */ run) => run.answers?.scores ?? [];
  const merit = (/** @type {Run} */ run) =>
    (run.answers?.lower_is_better ? -1 : 1) * (scoresOf(run)[0].value ?? NaN);
  return [...boards.values()].map((own) => {
    const ordered = own.toSorted((a, b) => merit(b) - merit(a) || 0);
    const note = [
      `${counted(own[0].metrics.total_examples ?? 0, "gold row")}. `,
      own.length > 1 && "Best first; labelmill compare says whether a gap is more than chance.",
    ];
    const columns = [naming("Run", runName, runLink), ...measureColumns(ordered, scoresOf)];
    return card(own[0].task, note, table(`Scores for ${own[0].task}`, ordered, columns));
  });
}
