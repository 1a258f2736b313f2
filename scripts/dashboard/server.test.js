// The web app's server: who gets in, what a page can make it do, and what outlives it.

import assert from "node:assert/strict";
import { once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import path from "node:path";
import { test } from "node:test";
import { provider, study, table, truthOf, until } from "./rig.js";

/** Unlike fetch, this sends the path and the headers as they are given. */
async function status(link, rest, { method = "GET", headers = {} } = {}) {
  const { hostname, port, pathname } = new URL(link);
  const request = http.request({ hostname, port, path: pathname + rest, method, headers, agent: false });
  request.on("error", () => {}).flushHeaders();
  const [response] = await once(request, "response");
  request.destroy();
  return response.statusCode;
}

async function drawn(t, coders, rows = 20) {
  const [app, model] = [await study(t), await provider(t)];
  await app.prepare(model, 40);
  const output = await app.run();
  await app.call("api/draw", { output, rows, strategy: "random", coders, overlap: 1 });
  return { app, output };
}

const answer = (id, topic = truthOf(id)) => ({ step: "answer", round: 1, id, answer: { cells: { topic } } });

test("every request needs the token, the server's own name and its own origin", async (t) => {
  const app = await study(t);
  const { origin } = new URL(app.link);
  for (const rest of ["", "app/page/main.js", "api/study", "files/study.json"]) {
    assert.equal(await status(`${origin}/`, rest), 401);
    assert.equal(await status(`${origin}/${"0".repeat(32)}/`, rest), 401);
  }
  assert.equal(await status(app.link, ""), 200);
  assert.equal(await status(app.link, "", { headers: { host: "other.example" } }), 403);
  assert.equal(
    await status(app.link, "api/study", { method: "POST", headers: { origin: "http://other.example" } }),
    403,
  );
  assert.match(
    (await fetch(app.link)).headers.get("content-security-policy"),
    /default-src 'none'; script-src 'self';/,
  );
  await assert.rejects(app.labelmill("serve", "--host", "0.0.0.0", "--no_browser"), /--allow_insecure_http/);
  await assert.rejects(app.labelmill("serve", "--port", "0", "--no_browser"), /another `labelmill serve`/);

  const old = new URL(app.link).pathname;
  await app.kill();
  await app.start();
  assert.equal(await status(new URL(old, app.link).href, ""), 401);
});

test("no path leaves the folder, and uploads are bounded", async (t) => {
  const app = await study(t);
  const outside = path.join(app.home, "outside.csv");
  fs.writeFileSync(outside, table(3));
  fs.symlinkSync(outside, path.join(app.folder, "link.csv"));
  fs.symlinkSync(app.home, path.join(app.folder, "up"));
  app.write(".env", "A=b\n");
  fs.symlinkSync(".env", path.join(app.folder, "settings.csv"));
  for (const name of [
    "../outside.csv",
    outside,
    "link.csv",
    "up/outside.csv",
    "..\\outside.csv",
    ".env",
    "settings.csv",
    ".labelmill/lock",
  ]) {
    assert.equal(await status(app.link, `files/${encodeURIComponent(name)}`), 400, name);
    for (const option of ["input", "labels", "few_shot_file", "prices"])
      await assert.rejects(app.call("api/options", { [option]: name }), /not a file of this study/);
    await assert.rejects(app.call("api/rows", { output: name, skip: 0 }), /not a file of this study/);
  }
  for (const input of ["-", "~/outside.csv", [outside]])
    await assert.rejects(app.call("api/options", { input }), /one file of the study/);
  assert.equal(await status(app.link, "app/../../Cargo.toml"), 404);
  for (const name of [
    "../../../out.csv",
    ".hidden.csv",
    "job.yaml",
    "run.log",
    "page.html",
    "x_metrics.json",
  ])
    assert.equal((await app.upload(name, "a")).status, 400, name);
  assert.equal(
    await status(app.link, "upload/large.csv", { method: "PUT", headers: { "content-length": 2 ** 30 + 1 } }),
    413,
  );

  const names = [];
  for (const rows of [3, 3, 4]) names.push(await (await app.upload("t.csv", table(rows))).json());
  assert.equal(names[0], names[1]);
  assert.deepEqual([app.read(names[0]), app.read(names[2])], [table(3), table(4)]);
  assert.equal(
    (await fetch(`${app.link}files/${names[0]}`)).headers.get("content-disposition"),
    "attachment",
  );
});

test("the page can start no program but those of a config in the folder", async (t) => {
  const [app, model] = [await study(t), await provider(t)];
  const closed = [
    "validator_cmd",
    "agent_command",
    "scorer_command",
    "scorer",
    "load_params",
    "providers",
    "output",
    "data_root",
    "response_cache",
    "label_set",
    "escalate_option",
    "system_prompt_file",
  ];
  for (const name of closed)
    await assert.rejects(app.call("api/options", { [name]: "x" }), /cannot be set in the browser/, name);
  const forged = await (
    await app.upload("forged.csv", "ID,text,prediction,validatorStatus\n1,a,b,accept\n")
  ).json();
  await assert.rejects(app.call("api/resume", { output: forged }), /not a run of this study/);
  await assert.rejects(app.call("api/experiment", forged), /not an experiment/);

  app.write("t.csv", table(5));
  app.write(
    "trial.yaml",
    `run_id: trial\nagent:\n  name: direct_llm\n  config: {model: mock, api_base: "${model.url}", api_key: none, label_set: [billing, delivery]}\nbenchmark:\n  name: table\n  config: {path: t.csv, columns: {id: ID, text: text}}\n`,
  );
  await app.call("api/experiment", "trial.yaml");
  const { runs, experiments } = await until(() =>
    app.call("api/runs").then((all) => !all.experiments[0].task.running && all),
  );
  assert.equal(experiments[0].task.error, null);
  assert.deepEqual(
    runs.map((run) => [run.status.state, run.status.done]),
    [["finished", 5]],
  );
});

test("a key goes only to its own address, never back to the page, and to disk only if asked", async (t) => {
  const [own, other] = [await provider(t), await provider(t)];
  const [stored, pasted] = ["sk-stored-0123456789abcdef", "sk-pasted-0123456789abcdef"];
  const app = await study(t, { OPENAI_API_KEY: stored, OPENAI_BASE_URL: own.url });
  const keysAt = (model) => [
    ...new Set(model.requests.splice(0).map(({ headers }) => headers.authorization)),
  ];
  await app.prepare(other, 3);
  await app.call("api/test");
  const output = await app.run();
  await app.call("api/resume", { output, retry_errors: true });
  await app.ended(output);
  assert.deepEqual(keysAt(other), [undefined]);
  for (const name of ["api_key_var", "api_base_var", "api_key_file", "escalate_base_url", "judge_base_url"])
    await assert.rejects(
      app.call("api/options", { [name]: "OPENAI_API_KEY" }),
      /cannot be set in the browser/,
    );

  await assert.rejects(app.call("api/key", { key: "a\nOPENAI_BASE_URL=b", save: true }), /paste it again/);
  await app.call("api/key", { key: pasted, save: false });
  await app.run();
  assert.deepEqual(keysAt(other), [`Bearer ${pasted}`]);
  await app.call("api/options", { base_url: null });
  await app.run();
  assert.deepEqual(keysAt(own), [`Bearer ${stored}`]);
  const holders = () =>
    fs
      .readdirSync(app.folder, { recursive: true })
      .filter(
        (name) =>
          fs.statSync(path.join(app.folder, name)).isFile() && /sk-(stored|pasted)/.test(app.read(name)),
      );
  assert.deepEqual(holders(), []);

  await app.call("api/options", { base_url: other.url });
  await app.call("api/key", { key: pasted, save: true });
  assert.deepEqual(holders(), [".env"]);
  await app.kill();
  await app.start();
  await app.call("api/test");
  assert.deepEqual(keysAt(other), [`Bearer ${pasted}`]);
  assert.doesNotMatch(app.replies.join(), /sk-(stored|pasted)/);
});

test("a coder's link allows blind coding and nothing else, until it is revoked", async (t) => {
  const { app, output } = await drawn(t, ["ann", "bo"]);
  const [ann, bo] = [await app.call("api/invite", "ann"), await app.call("api/invite", "bo")];
  for (const name of ["api/study", "api/rows", "api/invite", "download/final.csv"])
    await assert.rejects(app.call(name, null, ann), /403/);
  for (const name of [`files/${output}`, "files/dashboard", "files/coding/1/answers.jsonl"])
    assert.equal(await status(ann, name), 403);
  assert.equal(await status(ann, "upload/t.csv", { method: "PUT" }), 403);

  const first = await app.call("coder/step", { step: "next" }, ann);
  assert.doesNotMatch(JSON.stringify(first.row), /billing|delivery|reason/);
  await assert.rejects(
    app.call("coder/step", answer(first.row.id, "other"), ann),
    /not an answer that the codebook allows/,
  );
  await assert.rejects(app.call("coder/step", answer("no such row"), ann), /not yours/);
  await app.call("coder/step", { ...answer(first.row.id, "billing"), coder: "bo" }, ann);
  assert.deepEqual(await app.call("coder/step", { step: "next", coder: "ann" }, bo), first);
  await app.call("coder/step", answer(first.row.id, "delivery"), bo);
  assert.deepEqual((await app.call("coder/step", { step: "next", coder: null }, bo)).others, []);
  assert.equal((await app.call("coder/step", { step: "next", coder: null })).others.length, 2);
  assert.deepEqual(Object.keys(await app.call("coder/precision", null, bo)), ["width", "coded", "size"]);

  await app.call("api/revoke", "ann");
  assert.deepEqual([await status(ann, ""), await status(bo, "")], [401, 200]);
});

test("a run goes on after the server is killed, and no answer that it had is asked again", async (t) => {
  const [app, model] = [await study(t), await provider(t)];
  await app.prepare(model, 60);
  model.limit = 25;
  const output = await app.call("api/start");
  await until(async () => (await app.call("api/runs")).runs[0].task.progress?.done === 25);
  await app.kill();
  await app.start();
  model.limit = Infinity;
  const run = await app.ended(output);
  assert.deepEqual([run.task.error, run.status.state, run.status.done], [null, "finished", 60]);
  assert.deepEqual(
    model.answered.toSorted((a, b) => a - b),
    [...Array(60).keys()],
  );
});

test("a run stops at its budget, and the command line goes on with it", async (t) => {
  const [app, model] = [await study(t), await provider(t)];
  await app.prepare(model, 200);
  await app.call("api/options", { max_cost: 0.03, max_output_tokens: 100 });
  const { status } = await app.ended(await app.call("api/start"));
  assert.deepEqual([status.state, status.reason], ["stopped", "limit"]);
  assert.ok(status.done > 0 && status.cost_usd <= 0.03);
  const output = "data/output/mock-1.csv";
  await assert.rejects(
    app.call("api/draw", { output, rows: 5, strategy: "random", coders: ["ann"], overlap: 1 }),
    /not finished/,
  );
  await app.labelmill("--resume", "--output", output, "--max_cost", "1");
  assert.deepEqual([(await app.ended(output)).status.state, model.answered.length], ["finished", 200]);
  const plan = await app.labelmill("--load_params", "study.json", "--dry_run", "--format", "json");
  assert.equal(JSON.parse(plan).rows, 200);
});

test("every acknowledged answer outlives a killed server, and a sheet can be filled in elsewhere", async (t) => {
  const { app } = await drawn(t, ["ann"]);
  const step = (given) => app.call("coder/step", { coder: "ann", ...given });
  let shown = await step({ step: "next" });
  const ids = [];
  while (ids.length < 7) {
    ids.push(shown.row.id);
    shown = await step(answer(shown.row.id));
  }
  await app.kill();
  fs.appendFileSync(path.join(app.folder, "coding/1/answers.jsonl"), '{"time":"20');
  await app.start();
  assert.deepEqual(await step({ step: "next" }), shown);
  const undone = await step({ step: "undo", round: 1 });
  assert.deepEqual([undone.done, undone.row.id, undone.draft.cells.topic], [6, ids[6], truthOf(ids[6])]);
  const log = app
    .read("coding/1/answers.jsonl")
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
  assert.deepEqual(
    log.map(({ id }) => id),
    [...ids, ids[6]],
  );
  assert.ok(log.every(({ coder, time }) => coder === "ann" && Date.parse(time) > 0));

  await app.call("api/round");
  const sheet = app.read("coding/1/sheet_ann.csv");
  const fill = (label) => app.write("coding/1/sheet_ann.csv", sheet.replace(/(?=;[\d.]+\s*$)/, label));
  fill("biling");
  assert.match((await app.call("api/round")).problem, /biling/);
  assert.match(app.read("coding/1/sheet_ann.csv"), /biling/);
  fill("Billing");
  const round = await app.call("api/round");
  assert.deepEqual([round.problem, round.coded], [null, 7]);
});

test("a run that halts for want of a key goes on once one is pasted", async (t) => {
  const [app, model] = [await study(t), await provider(t)];
  await app.prepare(model, 30);
  model.limit = 10;
  const output = await app.call("api/start");
  await until(() => model.answered.length === 10);
  Object.assign(model, { key: "sk-late-0123456789abcdef", limit: Infinity });
  assert.match((await app.ended(output)).task.error, /Incorrect API key/);
  await app.call("api/key", { key: model.key, save: false });
  await app.call("api/resume", { output });
  const run = await app.ended(output);
  assert.deepEqual([run.task.error, run.status.done, model.answered.length], [null, 30, 30]);
});
