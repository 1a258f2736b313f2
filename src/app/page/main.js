// The frame of the page: the five steps, or for a coder's link the coding screen alone.

import { address, chosen, recall, remember } from "../../report/dashboard/page/state.js";
import { useCall } from "./api.js";
import { CodebookStep } from "./codebook.js";
import { Coder } from "./coder.js";
import { CodingStep } from "./coding.js";
import { DataStep } from "./data.js";
import { all, button, problem, waiting } from "./parts.js";
import { ResultsStep } from "./results.js";
import { RunStep } from "./run.js";
import { useEffect, useLayoutEffect, useState } from "./vendor/hooks.js";
import { h, render } from "./vendor/preact.js";

/** @import { Child, Study } from "./types" */

const STEPS = {
  data: { name: "Data", view: DataStep },
  codebook: { name: "Codebook", view: CodebookStep },
  run: { name: "Run", view: RunStep },
  coding: { name: "Code by hand", view: CodingStep },
  results: { name: "Results", view: ResultsStep },
};
const THEMES = ["auto", "light", "dark"];

function ThemeButton() {
  const [theme, setTheme] = useState(THEMES.find((name) => name === recall("theme")) ?? "auto");
  useLayoutEffect(() => {
    document.documentElement.dataset.theme = theme;
    remember("theme", theme);
  }, [theme]);
  return button(`Theme: ${theme}`, () => setTheme(THEMES[(THEMES.indexOf(theme) + 1) % THEMES.length]), {
    class: "quiet",
  });
}

/**
 * @param {string} title
 * @param {Child} steps
 * @param {Child} content
 * @param {string} [footer]
 */
function frame(title, steps, content, footer) {
  document.title = `${title} · labelmill`;
  return all(
    h(
      "header",
      { class: "top" },
      h(
        "div",
        null,
        h("strong", null, "labelmill"),
        steps ?? h("span", { class: "gap" }),
        h(ThemeButton, null),
      ),
    ),
    h("main", { tabindex: -1 }, h("h1", { class: "unseen" }, title), content),
    h("footer", { class: "note" }, footer),
  );
}

/** @param {{ step: keyof typeof STEPS }} props */
function Steps({ step }) {
  const loaded = useCall("api/study", null, { version: step });
  const [changed, setChanged] = useState(/** @type {{ from?: Study, study: Study } | null} */ (null));
  const study = changed && changed.from === loaded.data ? changed.study : loaded.data;
  const update = (/** @type {Study} */ study) => setChanged({ from: loaded.data, study });
  const done = [study?.options.input, study?.has_codebook, study?.outputs.length, study?.rounds];
  const links = Object.entries(STEPS).map(([key, { name }], place) =>
    h(
      "a",
      { href: `#step=${key}`, "aria-current": key === step ? "step" : undefined },
      h("span", { class: done[place] ? "badge done" : "badge", "aria-hidden": "true" }, place + 1),
      name,
    ),
  );
  const content = study ? h(STEPS[step].view, { study, update }) : problem(loaded.error) || waiting();
  return frame(
    STEPS[step].name,
    h("nav", { "aria-label": "Steps" }, links),
    content,
    study && `This study is kept in ${study.folder}`,
  );
}

function App() {
  const who = useCall("coder/who");
  const [, setHash] = useState(location.hash);
  useEffect(() => {
    const follow = (/** @type {HashChangeEvent} */ event) => {
      const before = new URLSearchParams(new URL(event.oldURL).hash.slice(1));
      if (["step", "as", "adjudicate"].some((part) => before.get(part) !== address().get(part))) {
        document.querySelector("main")?.focus({ preventScroll: true });
        scrollTo(0, 0);
      }
      document.querySelector("dialog")?.close();
      setHash(location.hash);
    };
    addEventListener("hashchange", follow);
    return () => removeEventListener("hashchange", follow);
  }, []);
  if (!who.data) return frame("Opening", null, problem(who.error) || waiting());
  if (who.data.coder !== null) return frame("Code by hand", null, h(Coder, { coder: who.data.coder }));
  return h(Steps, { step: chosen("step", STEPS) });
}

// A file that is dropped beside its place would replace the page.
for (const name of ["dragover", "drop"]) addEventListener(name, (event) => event.preventDefault());
render(h(App, null), /** @type {HTMLElement} */ (document.getElementById("app")));
