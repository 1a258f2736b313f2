// The frame of the page: tabs, theme, and drawing the view that the address names.

import { agreementView } from "./agreement.js";
import { builderView } from "./builder.js";
import { empty, fill, h } from "./dom.js";
import { NO_FILTERS, filterBar, filteredRuns } from "./filters.js";
import { when } from "./format.js";
import { leaderboardView } from "./leaderboard.js";
import { chartWidth } from "./plot.js";
import { profilesView } from "./profiles.js";
import { runView } from "./run.js";
import { data, runName, runsById } from "./runs.js";
import { address, chosen, link, recall, remember } from "./state.js";
import { tradeoffsView } from "./tradeoffs.js";

const VIEWS = {
  leaderboard: { name: "Leaderboard", draw: leaderboardView },
  tradeoffs: { name: "Cost and time", draw: tradeoffsView },
  profiles: { name: "Profiles", draw: profilesView },
  agreement: { name: "Agreement", draw: agreementView },
  builder: { name: "Command builder", draw: builderView },
};
const THEMES = ["auto", "light", "dark"];

const [tabs, stage, filters] = [
  h("nav", { "aria-label": "Views" }),
  h("main", { tabindex: -1 }),
  filterBar(),
];
let [shownPage, drawnWidth] = ["", chartWidth()];

function drawPage() {
  const view = data.runs.length ? chosen("view", VIEWS) : "builder";
  const run = runsById.get(address().get("run") ?? "");
  const focused = document.activeElement?.id;
  const offered = Object.entries(VIEWS).filter(([key]) => data.runs.length || key === "builder");
  const tab = (/** @type {typeof offered[number]} */ [key, { name }]) =>
    h(
      "a",
      {
        id: `tab-${key}`,
        href: link({ view: key, run: null }),
        "aria-current": !run && key === view && "page",
      },
      name,
    );
  fill(tabs, offered.map(tab));
  document.querySelector("dialog")?.close();
  filters.element.hidden = Boolean(run) || view === "builder";
  filters.update();

  const runs = filteredRuns();
  if (run) fill(stage, ...runView(run));
  else if (runs.length || view === "builder")
    fill(stage, h("h1", { class: "unseen" }, VIEWS[view].name), VIEWS[view].draw(runs));
  else fill(stage, empty("No run matches. ", h("a", { href: link(NO_FILTERS) }, "Clear the filters")));
  if (!run && address().has("run")) {
    const missing = `The run “${address().get("run")}” is not in this page. It may have been moved or deleted.`;
    stage.prepend(h("p", { class: "warning", role: "status" }, missing));
  }
  document.title = `${run ? runName(run) : VIEWS[view].name} · labelmill`;

  const page = run ? `run ${run.id}` : view;
  const moved = shownPage !== "" && page !== shownPage;
  (
    document.getElementById(focused ?? "") ??
    (moved || (shownPage && document.activeElement === document.body) ? stage : null)
  )?.focus({ preventScroll: true });
  if (moved) scrollTo(0, 0);
  shownPage = page;
}

function themeButton() {
  let theme = THEMES.find((name) => name === recall("theme")) ?? "auto";
  const apply = () => {
    document.documentElement.dataset.theme = theme;
    fill(button, `Theme: ${theme}`);
  };
  const onclick = () => {
    theme = THEMES[(THEMES.indexOf(theme) + 1) % THEMES.length];
    remember("theme", theme);
    apply();
  };
  const button = h("button", { class: "quiet", onclick });
  apply();
  return button;
}

document.body.append(
  h("header", { class: "top" }, h("div", {}, h("strong", {}, "labelmill"), tabs, themeButton())),
  filters.element,
  stage,
  h(
    "footer",
    { class: "note" },
    `Made by labelmill ${data.version} on ${when(data.generated)} UTC. Intervals are 95%. This file works offline.`,
  ),
);
addEventListener("hashchange", drawPage);
addEventListener("resize", () => {
  if (
    Math.abs(chartWidth() - drawnWidth) < 60 ||
    !document.querySelector(".chart") ||
    document.querySelector("dialog")
  )
    return;
  drawnWidth = chartWidth();
  drawPage();
});
drawPage();
