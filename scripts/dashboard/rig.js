// What the web app's tests share: a study folder, its server, and a provider on loopback.

import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import os from "node:os";
import path from "node:path";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";

export const MARKUP = `<img src=x onerror="window.ran=1">`;
export const CODEBOOK = { questions: [{ name: "topic", type: "choice", labels: ["billing", "delivery"] }] };

const ENDINGS = ["", ` ${MARKUP}`, " لم يصل الطرد بعد", " 我的包裹还没有到", " 😀 thanks"];

/** The model is wrong about every seventh row. */
export const truthOf = (id) => (id % 3 ? "delivery" : "billing");
const answerTo = (id) => (id % 7 ? truthOf(id) : truthOf(id) === "billing" ? "delivery" : "billing");

export function table(rows) {
  const line = (_, id) =>
    `${id},${id % 2 ? "north" : "south"},"Message no. ${id} about my order.${ENDINGS[id % 5].replaceAll('"', '""')}"\n`;
  return `ID,region,text\n${Array.from({ length: rows }, line).join("")}`;
}

export async function until(check) {
  for (let tries = 0; tries < 1200; tries++) {
    const found = await check();
    if (found) return found;
    await sleep(50);
  }
  throw new Error(`timed out: ${check}`);
}

/** It keeps every request. Past `limit` answers, it holds the rest back until the limit is raised. */
export async function provider(t) {
  const state = { requests: [], answered: [], limit: Infinity, key: null, reply: () => ({}) };
  const server = http.createServer(async (request, response) => {
    const body = await text(request);
    const send = (json, status = 200) =>
      response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(json));
    state.requests.push({ headers: request.headers, body });
    if (state.key && request.headers.authorization !== `Bearer ${state.key}`)
      return send({ error: { message: "Incorrect API key provided", code: "invalid_api_key" } }, 401);
    if (request.method === "GET") return send({ data: [{ id: "mock" }] });
    const id = Number([...body.matchAll(/Message no\. (\d+)/g)].at(-1)?.[1]);
    while (state.answered.length >= state.limit && !request.socket.destroyed) await sleep(20);
    if (request.socket.destroyed) return;
    state.answered.push(id);
    const [label, explanation] = [answerTo(id), `The model's reason ${MARKUP}`];
    const content = JSON.stringify({
      label,
      confidence: 0.9,
      topic: label,
      topic_confidence: id % 7 ? 0.9 : 0.6,
      explanation,
      ...state.reply(id, body),
    });
    send({
      model: "mock",
      choices: [{ finish_reason: "stop", message: { content } }],
      usage: { prompt_tokens: 100, completion_tokens: 20 },
    });
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  return Object.assign(state, { url: `http://127.0.0.1:${server.address().port}/v1` });
}

/** An empty study with its server. `home` is the folder above it. */
export async function study(t, variables = {}) {
  const home = fs.mkdtempSync(path.join(os.tmpdir(), "labelmill-app-"));
  const [folder, env] = [path.join(home, "study"), { PATH: process.env.PATH, HOME: home, ...variables }];
  let server;
  const app = {
    home,
    folder,
    link: "",
    /** Every reply that `call` has had. */
    replies: [],
    async start() {
      server = spawn(process.env.LABELMILL, ["serve", folder, "--port", "0", "--no_browser"], {
        env,
        stdio: ["ignore", "pipe", "ignore"],
      });
      [app.link] = await once(createInterface(server.stdout), "line");
    },
    async kill(signal = "SIGKILL") {
      if (server.kill(signal)) await once(server, "exit");
    },
    async call(name, given = null, link = app.link) {
      const response = await fetch(link + name, { method: "POST", body: JSON.stringify(given) });
      const reply = await response.text();
      app.replies.push(reply);
      if (!response.ok) throw new Error(`${response.status} ${reply}`);
      return JSON.parse(reply);
    },
    upload: (name, body) => fetch(`${app.link}upload/${encodeURIComponent(name)}`, { method: "PUT", body }),
    read: (name) => fs.readFileSync(path.join(folder, name), "utf8"),
    write: (name, content) => fs.writeFileSync(path.join(folder, name), content),
    has: (name) => fs.existsSync(path.join(folder, name)),
    labelmill: async (...words) =>
      (await promisify(execFile)(process.env.LABELMILL, words, { cwd: folder, env })).stdout,
    async prepare(model, rows, codebook = CODEBOOK) {
      const input = await (await app.upload("messages.csv", table(rows))).json();
      await app.call("api/options", {
        input,
        provider: "openai",
        model: "mock",
        base_url: model.url,
        price: "1,10",
        threads: 4,
      });
      await app.call("api/save_codebook", codebook);
    },
    /** The run, once it is no longer under way. */
    ended: (output) =>
      until(async () =>
        (await app.call("api/runs")).runs.find((run) => run.output === output && !run.task?.running),
      ),
    async run() {
      const run = await app.ended(await app.call("api/start"));
      if (run.task.error) throw new Error(run.task.error);
      return run.output;
    },
  };
  await app.start();
  t.after(async () => {
    await app.kill();
    fs.rmSync(home, { recursive: true });
  });
  return app;
}
