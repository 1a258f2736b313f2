// The runs in the page, and what every view needs to know of them.

import { h } from "./dom.js";
import { counted, plain, shortened } from "./format.js";
import { link } from "./state.js";

/** @import { Board, Config, Data, Flag, Run } from "./types" */

/** @type {Data} */
export const data = JSON.parse(document.getElementById("data")?.textContent ?? "");
export const runsById = new Map(data.runs.map((run) => [run.id, run]));
export const flagsByName = new Map(data.flags.map((flag) => [flag.name, flag]));

/** Groups of flags that change the answers, and so tell two runs of one model apart. */
const TELLING = /prompt|sampling|validator|cascade|choosing/i;
const ALSO_TELLING = ["text_column", "template", "prompt_batch_size"];

/**
 * The settings of a stored run that are not at their defaults, as the command line spells their values.
 * @param {Config} config
 * @returns {Record<string, string>}
 */
export function departures(config) {
  const entries = data.flags.flatMap((flag) => {
    const value = config[flag.name];
    const text = flag.kind === "list" ? [value].flat().map(plain).join("\n") : plain(value);
    return isDefault(flag, text) ? [] : [[flag.name, text]];
  });
  return Object.fromEntries(entries);
}

/**
 * @param {Flag} flag
 * @param {string} value
 */
export function isDefault(flag, value) {
  if (value === "" || value === flag.default) return true;
  if (flag.kind === "switch") return value === "false" && !flag.opposite;
  return flag.kind === "number" && flag.default !== null && Number(value) === Number(flag.default);
}

/** For each run, what sets it apart from the others of its model and task. */
const variants = new Map(
  [...Map.groupBy(data.runs, (run) => JSON.stringify([run.task, run.model])).values()].flatMap(tellApart),
);

/**
 * @param {Run[]} siblings
 * @returns {[Run, string][]}
 */
function tellApart(siblings) {
  const settings = siblings.map((run) => departures(run.config));
  const telling = data.flags.filter((flag) => TELLING.test(flag.heading) || ALSO_TELLING.includes(flag.name));
  const differing = telling.filter(({ name }) => settings.some((own) => own[name] !== settings[0][name]));
  const phrases = settings.map((own) =>
    differing
      .filter(({ name }) => name in own)
      .map(({ name }) =>
        own[name] === "true"
          ? name
          : `${name} ${differingPart(
              own[name],
              settings.map((other) => other[name]),
            )}`,
      )
      .join(", "),
  );
  return siblings.map((run, place) => {
    const alike = siblings.filter((_, other) => phrases[other] === phrases[place]);
    alike.sort((a, b) => Date.parse(a.started ?? "") - Date.parse(b.started ?? "") || 0);
    // A stem without `__` is a name that the user chose.
    const name = run.stem.includes("__") ? `run ${alike.indexOf(run) + 1}` : run.id;
    const stamp = pathAmongNamesakes(run, siblings) || (alike.length > 1 && name);
    return [run, [phrases[place] || (differing.length > 0 && "defaults"), stamp].filter(Boolean).join(", ")];
  });
}

/**
 * A value from the word in which it first differs from the others.
 * @param {string} value
 * @param {(string | undefined)[]} all
 */
function differingPart(value, all) {
  const others = all.filter((other) => other !== undefined && other !== value);
  const words = value.split(" ");
  const first = words.findIndex((word, place) => others.some((other) => other?.split(" ")[place] !== word));
  const from = value.length <= 20 || !others.length ? 0 : first < 0 ? words.length - 1 : first;
  return (from > 0 ? "…" : "") + shortened(words.slice(from).join(" "), 20);
}

/**
 * Where another run's file has the same name: the end of the path that tells them apart.
 * @param {Run} run
 * @param {Run[]} siblings
 */
function pathAmongNamesakes(run, siblings) {
  const ending = (/** @type {Run} */ { folder, output }, /** @type {number} */ parts) =>
    `${folder}/${output}`.split("/").slice(-parts).join("/");
  const namesakes = siblings.filter(
    (other) => other !== run && run.output && ending(other, 1) === ending(run, 1),
  );
  const parts = [2, 3, 4].find((parts) =>
    namesakes.every((other) => ending(other, parts) !== ending(run, parts)),
  );
  return namesakes.length && parts ? ending(run, parts) : "";
}

/** @param {Run} run */
export function runName(run) {
  return [run.model, variants.get(run)].filter(Boolean).join(" · ");
}

/** @param {Run} run */
export function runLink(run) {
  const about = [
    run.provider !== run.model && run.provider,
    variants.get(run),
    run.configurations > 1 && "mixed settings",
  ]
    .filter(Boolean)
    .join(" · ");
  const name = h("a", { href: link({ run: run.id }) }, run.model);
  return h("span", { class: "run" }, name, about && h("small", { title: about }, about));
}

/** @param {Run} run */
export function costOf(run) {
  const usd = run.metrics.cost?.usd;
  return typeof usd === "number" ? usd : null;
}

/**
 * The boards that hold any of `runs`, each with those runs, the most accurate first.
 * @param {Run[]} runs
 * @returns {{ board: Board, runs: Run[], size: string }[]}
 */
export function boardsOf(runs) {
  return data.boards.flatMap((board) => {
    const own = runs.filter((run) => board.runs.includes(run.id));
    own.sort((a, b) => (b.metrics.accuracy ?? 0) - (a.metrics.accuracy ?? 0));
    return own.length
      ? [{ board, runs: own, size: counted(own[0].metrics.total_examples ?? 0, "gold row") }]
      : [];
  });
}
