// The fourth step, as whoever leads the study sees it: the draw, the coders, and their agreement.

import { counted, whole } from "../../report/dashboard/page/format.js";
import { address, go, link } from "../../report/dashboard/page/state.js";
import { call, fileAddress, useAction, useCall } from "./api.js";
import { Coder, Precision } from "./coder.js";
import {
  Copyable,
  Field,
  GOLD,
  all,
  button,
  card,
  fields,
  folded,
  grid,
  next,
  notYet,
  note,
  problem,
  progress,
  row,
  runName,
  waiting,
} from "./parts.js";
import { Result } from "./results.js";
import { useState } from "./vendor/hooks.js";
import { h } from "./vendor/preact.js";

/** @import { Round, StepProps } from "./types" */

/** @param {StepProps} props */
export function CodingStep(props) {
  const { study } = props;
  const coder = address().get("as");
  const back = h("a", { href: "#step=coding" }, "← All coders");
  if (study.rounds && (coder !== null || address().has("adjudicate")))
    return h(Coder, { key: coder, coder, back });
  if (study.rounds)
    return all(h(Overview, { key: study.rounds }), folded("Draw a new sample", h(Draw, props)));
  if (!study.outputs.length)
    return notYet(
      "The rows to code are drawn from a finished run, and there is none yet.",
      "run",
      "Go to the run",
    );
  return h(Draw, props);
}

/** @param {StepProps} props */
function Draw({ study, update }) {
  const action = useAction();
  const [form, setForm] = useState({
    output: "",
    rows: "200",
    strategy: "random",
    coders: "me",
    overlap: "30",
  });
  const output = form.output || study.outputs[0];
  const coders = form.coders
    .split(/[,،，]/)
    .map((name) => name.trim())
    .filter(Boolean);
  const bound = (/** @type {keyof typeof form} */ name) => ({
    value: form[name],
    live: true,
    onChange: (/** @type {string} */ value) => setForm({ ...form, [name]: value }),
  });
  const draw = async () => {
    const [rows, overlap] = [Number(form.rows), Number(form.overlap)];
    if (!Number.isInteger(rows) || rows < 1) throw new Error("Give a whole number of rows, such as 200.");
    if (!(overlap >= 0 && overlap <= 100)) throw new Error("Give an overlap from 0 to 100.");
    update(await call("api/draw", { output, rows, strategy: form.strategy, coders, overlap: overlap / 100 }));
    go({ as: coders.length === 1 ? coders[0] : null });
  };
  return card(
    "Draw rows to code by hand",
    `People code a random sample without seeing the model’s answers. That shows how good the model is, and corrects its figures. ${GOLD}`,
    fields(
      h(Field, {
        caption: "Run",
        ...bound("output"),
        value: output,
        choices: study.outputs.map((path) => /** @type {[string, string]} */ ([path, runName(path)])),
      }),
      h(Field, {
        caption: "Rows",
        type: "number",
        help: "Fixed beforehand. 200 rows give a share to within about 7 points at worst.",
        ...bound("rows"),
      }),
      h(Field, {
        caption: "Which rows",
        ...bound("strategy"),
        choices: [
          ["random", "All with the same chance"],
          ["uncertain", "More where the model is unsure"],
        ],
      }),
      h(Field, { caption: "Coders", help: "Their names, with commas between.", ...bound("coders") }),
      coders.length > 1 &&
        h(Field, {
          caption: "Overlap, in percent",
          type: "number",
          help: "The rows that everybody codes, to measure agreement.",
          ...bound("overlap"),
        }),
    ),
    study.rounds > 0 &&
      note("Coders move on to the new sample. The answers so far are kept, and can be chosen under Results."),
    problem(action.error),
    row(
      button(action.busy ? "Drawing…" : "Draw the rows", () => action.run(draw), {
        class: "primary",
        disabled: action.busy,
      }),
    ),
  );
}

function Overview() {
  const { data: round, error, reload } = useCall("api/round", null, { every: 3000 });
  if (!round) return problem(error) || waiting();
  const { coders, disputed, settled } = round;
  return all(
    card(
      `${counted(round.size, "row")} drawn from ${runName(round.output)}`,
      "Coders see neither the model’s answers nor each other’s. A link lets one person code, and do nothing else.",
      problem(round.problem),
      coders.map((coder) =>
        h(CoderLine, { key: coder.name, coder, isInvited: round.invited.includes(coder.name), reload }),
      ),
      round.invited
        .filter((name) => coders.every((coder) => coder.name !== name))
        .map((name) =>
          row(
            note(`${name} has a link from an earlier sample.`),
            button("Revoke", () => call("api/revoke", name).finally(reload), {
              "aria-label": `Revoke the link of ${name}`,
            }),
          ),
        ),
      h(Precision, { version: round.coded }),
      round.notes.length > 0 &&
        folded(`Notes (${round.notes.length})`, grid("Notes", ["Row", "Coder", "Note"], round.notes)),
      h(
        "p",
        null,
        h(
          "a",
          { href: fileAddress(`coding/${round.number}/answers.jsonl`) },
          "Download every answer, with its coder and time",
        ),
      ),
    ),
    coders.length > 1 &&
      card(
        "Agreement",
        "On the rows that more than one person coded. Alpha is 1 where they always agree, and 0 where they do no better than chance.",
        disputed > 0 &&
          row(
            h("p", null, `The coders differ on ${counted(disputed, "row")}; ${whole(settled)} settled.`),
            h(
              "a",
              { class: settled < disputed ? "button primary" : "button", href: link({ adjudicate: "" }) },
              "Adjudicate",
            ),
          ),
        coders.filter(({ done }) => done > 0).length > 1
          ? h(Result, {
              query: { kind: "agree", output: round.output, round: round.number },
              version: coders,
            })
          : note("It shows once two coders have begun."),
      ),
    round.coded > 0 && next("results", "Next: the results"),
  );
}

/** @param {{ coder: Round["coders"][number], isInvited: boolean, reload: () => void }} props */
function CoderLine({ coder: { name, done, total, cannot_tell: passed }, isInvited, reload }) {
  const action = useAction();
  const [invitation, setInvitation] = useState("");
  const change = (/** @type {"api/invite" | "api/revoke"} */ what) => () =>
    action.run(async () => {
      setInvitation((await call(what, name)) ?? "");
      reload();
    });
  const isLocal = /\/\/(localhost|127\.0\.0\.1|\[::1\]):/.test(invitation);
  return h(
    "div",
    { class: "coder-line" },
    h(
      "p",
      null,
      h("strong", null, h("bdi", null, name)),
      h(
        "small",
        null,
        ` ${whole(done)} of ${whole(total)}`,
        passed > 0 && `, ${whole(passed)} “cannot tell”`,
      ),
    ),
    progress(`Rows done by ${name}`, done, total),
    row(
      h(
        "a",
        { class: "button", href: link({ as: name }), "aria-label": `Code here as ${name}` },
        "Code here",
      ),
      button(isInvited ? "New link" : "Make a link", change("api/invite"), {
        "aria-label": `${isInvited ? "New link" : "Make a link"} for ${name}`,
      }),
      isInvited && button("Revoke", change("api/revoke"), { "aria-label": `Revoke the link of ${name}` }),
    ),
    problem(action.error),
    invitation &&
      h(
        "div",
        { class: "invitation" },
        h(Copyable, { text: invitation, label: "the link" }),
        note(
          "It is shown only now.",
          isLocal &&
            " It works on this computer alone; for others, start labelmill serve with --host and --server_name.",
        ),
      ),
  );
}
