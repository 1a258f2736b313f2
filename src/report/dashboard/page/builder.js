// A form that writes a labelmill command.

import { FOLDER, SHELLS, commandLine, problems } from "./command.js";
import { card, fill, h, segmented } from "./dom.js";
import { field, suggestions } from "./fields.js";
import { data, departures, flagsByName, runName, runsById } from "./runs.js";
import { address, chosen, go, link, recall, remember } from "./state.js";

/** @import { Values } from "./command.js" */
/** @import { Config, Flag, Run } from "./types" */

const USUAL = [
  "input",
  "provider",
  "model",
  "system_prompt",
  "label_set",
  "task_name",
  "output",
  "sample",
  "max_cost",
  "dry_run",
];

/** `first` are shown at the top; `form` names the values that a mode keeps, and `adds` is its own switch. */
const MODES = {
  run: { name: "Run", form: "run", first: USUAL, required: ["input"], adds: {} },
  validate: {
    name: "Run and validate",
    form: "run",
    first: [...USUAL, "validator_cmd", "validator_args"],
    required: ["input", "validator_cmd"],
    adds: {},
  },
  resume: {
    name: "Resume",
    form: "resume",
    first: ["output", "retry_errors", "unclassified", "max_cost", "threads"],
    required: ["output"],
    adds: { resume: "true" },
  },
  score: {
    name: "Score again",
    form: "score",
    first: ["input", "labels", "group_by", "cluster_by", "calibration"],
    required: ["input"],
    adds: { metrics_only: "true" },
  },
};
const MODE_SWITCHES = Object.values(MODES).flatMap(({ adds }) => Object.keys(adds));

/** @type {Record<string, Values>} */
const forms = { run: recalledForm("run"), resume: recalledForm("resume"), score: recalledForm("score") };

/** @param {string} form */
function recalledForm(form) {
  const stored = Object.entries(recall(`form.${form}`) ?? {});
  return Object.fromEntries(
    stored.filter(([name, value]) => (name === FOLDER || flagsByName.has(name)) && typeof value === "string"),
  );
}

/** @returns {HTMLElement} */
export function builderView() {
  const origin = runsById.get(address().get("start") ?? "");
  if (origin) {
    startFrom(origin.config, origin.output, origin.folder);
    history.replaceState(null, "", link({ start: null }));
  }
  const key = chosen("mode", MODES);
  const mode = MODES[key];
  const values = forms[mode.form];
  const output = commandPanel(() => ({ ...values, ...mode.adds }), mode.required);
  const fieldFor = (/** @type {Flag} */ flag) =>
    field(flag, values[flag.name] ?? "", (value) => {
      values[flag.name] = value;
      remember(`form.${mode.form}`, values);
      output.update();
    });
  const first = mode.first.flatMap((name) => flagsByName.get(name) ?? []);
  const rest = data.flags.filter((flag) => !first.includes(flag) && !MODE_SWITCHES.includes(flag.name));
  const modes = Object.fromEntries(Object.entries(MODES).map(([key, { name }]) => [key, name]));
  const redraw = () => view.replaceWith(builderView());
  const form = h(
    "div",
    { class: "form" },
    card(
      "Build a command",
      !data.runs.length &&
        "There are no runs yet. Make one with this command, then run labelmill dashboard again.",
      h(
        "div",
        { class: "controls" },
        segmented("Mode", modes, key, (value) => go({ mode: value })),
      ),
      origins(origin, redraw),
      h("div", { class: "fields" }, first.map(fieldFor)),
    ),
    reference(rest, fieldFor, values),
  );
  const view = h("div", { class: "builder" }, form, output.element, suggestions());
  return view;
}

/**
 * @param {Config} config
 * @param {string} output
 * @param {string} [folder] what the paths are relative to
 */
function startFrom(config, output, folder = "") {
  forms.run = departures(config);
  delete forms.run.load_params;
  // dhAIBench stores the name of the cache that a run made, which is gone by now.
  if (forms.run.create_gemini_cache) delete forms.run.gemini_cached_content;
  [forms.resume, forms.score] = [{ output }, { input: output }];
  for (const [form, values] of Object.entries(forms)) {
    values[FOLDER] = folder;
    remember(`form.${form}`, values);
  }
}

/**
 * Ways to fill the form at once.
 * @param {Run | undefined} origin
 * @param {() => void} redraw
 */
function origins(origin, redraw) {
  const byTask = [...Map.groupBy(data.runs, (run) => run.task)];
  const option = (/** @type {Run} */ run) =>
    h("option", { value: run.id, selected: run === origin }, `${runName(run)} on ${run.task}`);
  const groups = byTask.map(([task, runs]) => h("optgroup", { label: task }, runs.map(option)));
  const earlier = h("select", { id: "earlier", "aria-label": "Earlier run" }, groups);
  const start = h(
    "button",
    {
      id: "start",
      onclick: () =>
        go({
          start: earlier.value,
          mode: runsById.get(earlier.value)?.finished ? "run" : chosen("mode", MODES),
        }),
    },
    "Start from this run",
  );
  const fault = h("span", { class: "problem", role: "alert" });
  const file = h("input", { type: "file", accept: ".json", hidden: true });
  file.addEventListener("change", async () => {
    try {
      const metrics = JSON.parse((await file.files?.[0].text()) ?? "");
      startFrom(metrics.run_config, String(metrics.source_output_csv ?? ""));
      redraw();
    } catch {
      fill(fault, "That is not a metrics file with a run_config. Choose a file that ends in __metrics.json.");
    }
  });
  const clear = () => {
    startFrom({}, "");
    redraw();
  };
  return h(
    "div",
    { class: "controls origins" },
    byTask.length > 0 && [earlier, start],
    h("button", { onclick: () => file.click() }, "Load a metrics file"),
    h("button", { class: "quiet", onclick: clear }, "Clear"),
    file,
    fault,
  );
}

/**
 * Every other flag, under its heading in --help.
 * @param {Flag[]} flags
 * @param {(flag: Flag) => HTMLElement} fieldFor
 * @param {Values} values
 */
function reference(flags, fieldFor, values) {
  const groups = [...Map.groupBy(flags, (flag) => flag.heading)].map(([heading, own]) => {
    const fields = own.map(fieldFor);
    const open = own.some(({ name }) => values[name]);
    const element = h(
      "details",
      { class: "group", open },
      h("summary", {}, heading),
      h("div", { class: "fields" }, fields),
    );
    return { element, fields };
  });
  const oninput = () => {
    const wanted = search.value.trim().toLowerCase();
    for (const { element, fields } of groups) {
      for (const one of fields) one.hidden = !one.dataset.search?.includes(wanted);
      element.hidden = fields.every((one) => one.hidden);
      element.open = wanted !== "";
    }
  };
  const search = h("input", {
    type: "search",
    placeholder: "Find a flag",
    "aria-label": "Find a flag",
    oninput,
  });
  return card(
    "All other flags",
    null,
    search,
    groups.map(({ element }) => element),
  );
}

/**
 * @param {() => Values} current
 * @param {string[]} required
 */
function commandPanel(current, required) {
  const shells = /** @type {(keyof typeof SHELLS)[]} */ (Object.keys(SHELLS));
  let shell =
    shells.find((name) => name === recall("shell")) ??
    (navigator.userAgent.includes("Windows") ? "windows" : "sh");
  const [text, faults] = [
    h("pre", { id: "command", tabindex: 0 }),
    h("ul", { class: "problem", "aria-live": "polite" }),
  ];
  const copied = h("span", { class: "note", role: "status" });
  const update = () => {
    fill(text, commandLine(current(), shell));
    fill(
      faults,
      problems(current(), required).map((problem) => h("li", {}, problem)),
    );
    fill(copied);
  };
  const copy = async () => {
    try {
      await navigator.clipboard.writeText(text.textContent);
      fill(copied, "Copied.");
    } catch {
      getSelection()?.selectAllChildren(text);
      fill(copied, "Selected: press Ctrl+C or ⌘C.");
    }
  };
  const picker = segmented(
    "Shell",
    Object.fromEntries(shells.map((key) => [key, SHELLS[key].name])),
    shell,
    (value) => {
      shell = shells.find((name) => name === value) ?? shell;
      remember("shell", shell);
      update();
    },
  );
  const hint =
    "Paths are relative to the folder in which you paste it, unless it starts by going to another. With --dry_run, the command shows the exact prompt, its tokens and the likely cost, and sends nothing. Keys go in the environment or in .env, never here.";
  const actions = h(
    "div",
    { class: "controls" },
    h("button", { class: "primary", onclick: copy }, "Copy"),
    copied,
  );
  update();
  return {
    element: card("Your command", null, picker, actions, text, faults, h("p", { class: "note" }, hint)),
    update,
  };
}
