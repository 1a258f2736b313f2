// The bar that narrows the runs by task, model, tag and date.

import { fill, h } from "./dom.js";
import { data } from "./runs.js";
import { address, go, link } from "./state.js";

/** @import { Run } from "./types" */

/** @type {Record<string, (run: Run) => string[]>} */
const FACETS = { task: (run) => [run.task], model: (run) => [run.model], tag: (run) => run.tags };
export const NO_FILTERS = { task: null, model: null, tag: null, from: null, to: null };

/** The runs that match any chosen value of each facet. */
export function filteredRuns() {
  const parts = address();
  const [from, to] = [parts.get("from"), parts.get("to")];
  return data.runs.filter((run) => {
    const day = run.started?.slice(0, 10);
    if ((from && !(day && day >= from)) || (to && !(day && day <= to))) return false;
    return Object.entries(FACETS).every(
      ([name, values]) => !parts.has(name) || values(run).some((value) => parts.has(name, value)),
    );
  });
}

/** Made once and then kept in step with the address, so that an open menu stays open. */
export function filterBar() {
  const controls = [...Object.keys(FACETS).map(facetMenu), dayField("from", "From"), dayField("to", "To")];
  const onclick = () => {
    // The button is about to be hidden.
    element.querySelector("summary")?.focus();
    go(NO_FILTERS);
  };
  const clear = h("button", { class: "quiet", onclick }, "Clear filters");
  const status = h("span", { class: "note", role: "status" });
  const elements = controls.map(({ element }) => element);
  /** @type {HTMLElement} */
  const element = h("search", { class: "filters", "aria-label": "Filters" }, elements, clear, status);
  const update = () => {
    for (const control of controls) control.update();
    clear.hidden = !Object.keys(NO_FILTERS).some((name) => address().has(name));
    fill(status, !clear.hidden && `${filteredRuns().length} of ${data.runs.length} runs`);
  };
  return { element, update };
}

/** @param {string} name */
function facetMenu(name) {
  const runsByValue = Map.groupBy(data.runs.flatMap(FACETS[name]), (value) => value);
  const values = [...runsByValue.keys()].sort((a, b) => a.localeCompare(b));
  const onchange = () => go({ [name]: values.filter((_, place) => boxes[place].checked) });
  const boxes = values.map(() => h("input", { type: "checkbox", onchange }));
  const options = values.map((value, place) =>
    h(
      "label",
      {},
      boxes[place],
      h("span", {}, value),
      h("small", {}, String(runsByValue.get(value)?.length)),
    ),
  );
  const summary = h("summary", { id: `filter-${name}` });
  const element = h(
    "details",
    { class: "menu", name: "filter", hidden: !values.length },
    summary,
    h("div", {}, options),
  );
  element.addEventListener("keydown", (event) => {
    if (event.key !== "Escape") return;
    element.open = false;
    summary.focus();
  });
  for (const leaving of ["pointerdown", "keyup"]) {
    document.addEventListener(leaving, (event) => {
      if (!event.composedPath().includes(element)) element.open = false;
    });
  }
  const update = () => {
    const picked = address().getAll(name);
    boxes.forEach((box, place) => (box.checked = picked.includes(values[place])));
    summary.classList.toggle("active", picked.length > 0);
    const shown = picked.length > 1 ? `${picked.length} chosen` : (picked[0] ?? "All");
    fill(
      summary,
      h("span", { class: "caption" }, name[0].toUpperCase() + name.slice(1)),
      h("span", {}, shown),
    );
  };
  return { element, update };
}

/**
 * @param {string} name
 * @param {string} caption
 */
function dayField(name, caption) {
  // Each digit of a year is a change, but all that is typed at one go is one step of the history.
  let typed = "";
  const onchange = () => {
    const next = link({ [name]: input.value || null });
    if (location.hash === typed) location.replace(next);
    else location.hash = next;
    typed = location.hash || "#";
  };
  const input = h("input", { type: "date", onchange, onblur: () => (typed = "") });
  const update = () => {
    const day = address().get(name) ?? "";
    if (input.value !== day) input.value = day;
  };
  return { element: h("label", { class: "day" }, h("span", { class: "caption" }, caption), input), update };
}
