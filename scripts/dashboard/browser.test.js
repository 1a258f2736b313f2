// Drives the dashboard in headless Chromium, over real runs of the offline baseline.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { after, before, test } from "node:test";
import { fileURLToPath, pathToFileURL } from "node:url";
import { chromium } from "playwright-core";

const MARKUP = `</script><img src=x onerror="window.ran=1">`;
const TICKETS = fileURLToPath(new URL("../../data/input/support_tickets.csv", import.meta.url));
const folder = fs.mkdtempSync(path.join(os.tmpdir(), "labelmill-dashboard-"));
const binary = process.env.LABELMILL;
const env = { PATH: `${path.dirname(binary)}${path.delimiter}${process.env.PATH}`, HOME: folder };
let browser;

const execute = (program, ...args) => execFileSync(program, args, { cwd: folder, env, stdio: "pipe" });
const labelmill = (...args) => execute(binary, ...args);
const write = (name, text) => fs.writeFileSync(path.join(folder, name), text);
const csv = (rows) =>
  rows.map((row) => row.map((cell) => `"${String(cell).replaceAll('"', '""')}"`).join(",")).join("\n");
const installed = (...names) =>
  process.env.PATH.split(path.delimiter)
    .flatMap((place) => names.map((name) => path.join(place, name)))
    .find(fs.existsSync);

/** A finished run of 100 rows, of which the first `right` are right. */
function scored(name, right) {
  const rows = Array.from({ length: 100 }, (_, i) => [
    i,
    `text ${i}`,
    "ab"[i % 2],
    "ab"[(i + (i >= right)) % 2],
    `reason ${i} ${MARKUP}`,
    0.5 + (i % 5) / 10,
  ]);
  write(
    `data/output/ties__test__${name}__2026-01-05-10-00.csv`,
    csv([["ID", "text", "truth", "prediction", "explanation", "confidence"], ...rows]),
  );
}

before(async () => {
  labelmill("dashboard", "--output", "empty.html");
  const labels = [MARKUP, "__proto__", "řeč λόγος"];
  const rows = Array.from({ length: 36 }, (_, i) => [
    `${i}${MARKUP}`,
    `word${i % 3} ${MARKUP} ${i}`,
    labels[i % 3],
  ]);
  write("markup.csv", csv([["ID", "text", "truth"], ...rows]));
  const baseline = (name, ...more) =>
    labelmill("--provider", "baseline", "--output", `data/output/${name}.csv`, ...more);
  baseline("markup", "--input", "markup.csv", "--task_name", MARKUP, "--tags", MARKUP, "-k", "2");
  baseline("tickets", "--input", TICKETS, "--task_name", "tickets", "--tags", "demo", "--random_seed", "7");
  baseline("half", "--input", TICKETS, "--task_name", "tickets", "--max_new", "50");
  scored("best", 90);
  scored("close", 88);
  scored("worst", 60);
  labelmill("dashboard", "--output", "all.html");
  for (const tone of ["politely", "briefly"]) {
    const cwd = path.join(folder, "it's a study", tone);
    fs.mkdirSync(cwd, { recursive: true });
    const flags = ["--provider", "baseline", "--input", "../../markup.csv", "--output", "same.csv"];
    execFileSync(binary, [...flags, "--system_prompt", `You label each of these texts ${tone}`], {
      cwd,
      env,
      stdio: "pipe",
    });
  }
  fs.rmSync(path.join(folder, "it's a study/briefly/same.csv"));
  labelmill("dashboard", "it's a study", "--output", "study.html");
  labelmill("dashboard", "--output", "public.html", "--no_rows");
  browser = await chromium.launch({
    executablePath: process.env.CHROMIUM ?? installed("chromium", "chromium-browser", "google-chrome"),
  });
});

after(async () => {
  await browser?.close();
  fs.rmSync(folder, { recursive: true });
});

/** Every test also fails on a console error, a request for anything but the page, or markup that ran. */
function visit(name, file, steps, options = {}) {
  test(name, async () => {
    const [base, hash = ""] = file.split(/(?=#)/);
    const url = pathToFileURL(path.join(folder, base)).href;
    const page = await browser.newPage({ offline: true, ...options });
    const faults = [];
    page.on(
      "console",
      (message) => ["error", "warning"].includes(message.type()) && faults.push(message.text()),
    );
    page.on("pageerror", (error) => faults.push(error.stack));
    page.on(
      "request",
      (request) =>
        request.url().split("#")[0] !== url &&
        !request.url().startsWith("data:") &&
        faults.push(request.url()),
    );
    try {
      await page.goto(url + hash);
      await steps(page);
      assert.deepEqual(await page.evaluate(() => [window.ran, document.images.length]), [undefined, 0]);
    } finally {
      await page.close();
      assert.deepEqual(faults, []);
    }
  });
}

/** Does something that changes the address, and waits until the page has followed. */
async function moving(page, action) {
  await page.evaluate(() => {
    window.moved = new Promise((resolve) => addEventListener("hashchange", () => resolve(), { once: true }));
  });
  await action();
  await page.evaluate(() => window.moved);
}
const follow = (page, locator) => moving(page, () => locator.click());
const tab = (page, name) => follow(page, page.getByRole("navigation").getByRole("link", { name }));
const headings = (page) => page.locator("main h2").allTextContents();
const board = (page, task) => page.getByRole("table", { name: `Leaderboard for ${task}` });

visit("ties are marked, and an unfinished run is not ranked", "all.html", async (page) => {
  assert.deepEqual(await board(page, "ties").locator(".rank").allTextContents(), ["1 tie", "1 tie", "3"]);
  assert.deepEqual(await board(page, "ties").getByRole("link").allTextContents(), ["best", "close", "worst"]);
  assert.equal(await board(page, "tickets").locator("tbody tr").count(), 1);
  assert.match(await page.getByRole("table", { name: "Unfinished runs" }).textContent(), /50 of 210/);
});

visit("filters narrow the runs and are kept in the address", "all.html", async (page) => {
  await page.locator("#filter-model").click();
  await follow(page, page.getByRole("checkbox", { name: "close" }));
  await follow(page, page.getByRole("checkbox", { name: "worst" }));
  await page.reload();
  assert.deepEqual(await board(page, "ties").locator(".rank").allTextContents(), ["1", "2"]);
  await follow(page, page.getByRole("button", { name: "Clear filters" }));
  await moving(page, () => page.getByLabel("To", { exact: true }).fill("2026-01-05"));
  assert.deepEqual(await headings(page), ["ties"]);
  await page.locator("#filter-tag").click();
  await follow(page, page.getByRole("checkbox", { name: "demo" }));
  assert.match(await page.locator("main").textContent(), /No run matches/);
  await moving(page, () => page.getByLabel("To", { exact: true }).fill(""));
  assert.deepEqual(await headings(page), ["tickets"]);
});

visit("a cell opens its rows, by keyboard alone", "all.html", async (page) => {
  await follow(page, board(page, "ties").getByRole("link", { name: "best" }));
  await page.locator(".matrix [tabindex='0']").focus();
  await page.keyboard.press("ArrowRight");
  await page.keyboard.press("Enter");
  const panel = page.getByRole("dialog", { name: "Gold a, predicted b" });
  const reasons = [90, 92, 94, 96, 98].map((row) => `reason ${row} ${MARKUP}`);
  assert.deepEqual(await panel.locator("blockquote").allTextContents(), reasons);
  await page.keyboard.press("Escape");
  await panel.waitFor({ state: "detached" });
  await page.keyboard.press("ArrowLeft");
  await page.keyboard.press("Enter");
  assert.match(await page.getByRole("dialog").textContent(), /25 of 45 rows.*at most 25 rows of a cell/);
});

visit("labels, texts and names that look like markup stay text", "all.html", async (page) => {
  await follow(page, board(page, MARKUP).getByRole("link"));
  assert.deepEqual(await page.locator(".matrix tbody th").allTextContents(), [
    MARKUP,
    "__proto__",
    "řeč λόγος",
  ]);
  assert.equal(await page.locator(".waffle i").count(), 72);
  await page.locator(".matrix button").first().click();
  assert.ok((await page.locator(".rows li").first().textContent()).includes(MARKUP));
});

visit("a page for publishing says why it has no rows", "public.html", async (page) => {
  await follow(page, board(page, "ties").getByRole("link", { name: "best" }));
  await page.locator(".matrix button").first().click();
  assert.match(await page.getByRole("dialog").textContent(), /45 rows.*--no_rows/);
});

for (const [name, options] of [
  ["light", { colorScheme: "light" }],
  ["dark and narrow", { colorScheme: "dark", viewport: { width: 360, height: 740 } }],
]) {
  const steps = async (page) => {
    const inspect = async () => {
      for (const summary of await page.locator("main .folded > summary").all()) await summary.click();
      await page.waitForFunction(() => !document.querySelector(".folded > div:empty"));
      assert.doesNotMatch(await page.locator("main").innerHTML(), /NaN|undefined|Infinity|\bnull\b|\[object/);
      assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), page.url());
    };
    for (const view of ["Cost and time", "Profiles", "Agreement", "Command builder", "Leaderboard"]) {
      await tab(page, view);
      await inspect();
    }
    const runs = await page.locator("main .run a").evaluateAll((links) => links.map((link) => link.hash));
    assert.equal(runs.length, 6);
    for (const hash of runs) {
      await moving(page, () => page.evaluate((hash) => (location.hash = hash), hash));
      await inspect();
    }
  };
  visit(`every view draws and fits the screen: ${name}`, "all.html", steps, options);
}

const [pwsh, bash, zsh] = ["pwsh", "bash", "zsh"].map((name) => installed(name));
const SHELLS = [
  ["macOS, Linux", (script) => execute("sh", script)],
  ["PowerShell 7", pwsh && ((script) => execute(pwsh, "-NoProfile", "-File", script))],
  [
    "PowerShell 5",
    pwsh &&
      ((script) =>
        execute(pwsh, "-NoProfile", "-Command", `$PSNativeCommandArgumentPassing = 'Legacy'; . ./${script}`)),
  ],
];

for (const [shell, run] of SHELLS) {
  const name = `before any run exists, the builder writes a command that labelmill accepts: ${shell}`;
  if (!run) {
    test(name, { skip: "pwsh is not installed" });
    continue;
  }
  visit(name, "empty.html", async (page) => {
    const typed = {
      system_prompt: `Line one,\nC:\\new "quoted" řeč`,
      task_name: `-it's ‘a’ $(echo no) \`x\` "b c" \\"d; 100% @e`,
      tags: `a"b;{c,d}*\\`,
      task_description: "@list,007",
    };
    assert.match(await page.locator("ul.problem").textContent(), /Fill in --input/);
    await page.getByText(shell, { exact: true }).click();
    const form = { input: "markup.csv", provider: "baseline", output: `built/${shell}.csv`, ...typed };
    for (const [flag, value] of Object.entries(form)) {
      await page.getByRole("searchbox").fill(flag);
      await page.locator(`#flag-${flag}`).fill(value);
    }
    await page.getByRole("searchbox").fill("heatmap");
    await page.locator("#flag-confusion_heatmap").uncheck();
    assert.equal(await page.locator("ul.problem").textContent(), "");
    await page.reload();
    write("command.ps1", await page.locator("#command").textContent());
    run("command.ps1");
    const { run_config: config } = JSON.parse(labelmill("report", form.output, "--format", "json"));
    assert.deepEqual(config, { ...config, ...typed, confusion_heatmap: false });
  });
}

for (const [name, shell, run] of [
  ["bash", "macOS, Linux", bash && ((script) => execute(bash, script))],
  ["zsh", "macOS, Linux", zsh && ((script) => execute(zsh, "-f", script))],
  ["PowerShell", ...SHELLS[1]],
]) {
  const title = `a command made from a run in a subfolder works from anywhere: ${name}`;
  if (!run) {
    test(title, { skip: `${name} is not installed` });
    continue;
  }
  visit(title, "study.html#view=builder&mode=resume", async (page) => {
    const value = await page.locator("#earlier option", { hasText: "politely" }).getAttribute("value");
    await page.locator("#earlier").selectOption(value);
    await page.locator("#start").click();
    await page.locator("#command", { hasText: "markup.csv" }).waitFor();
    await page.getByText(shell, { exact: true }).click();
    await page.locator("#flag-output").fill(`${name}.csv`);
    const command = await page.locator("#command").textContent();
    assert.doesNotMatch(command, /--resume/);
    write("again.ps1", command);
    run("again.ps1");
    assert.ok(fs.existsSync(path.join(folder, "it's a study/politely", `${name}.csv`)));
  });
}

visit(
  "runs of one name are told apart, and a lost CSV or run is named",
  "study.html#run=nowhere",
  async (page) => {
    assert.match(await page.locator("main .warning").first().textContent(), /“nowhere” is not in this page/);
    await page.locator("main .run", { hasText: "…politely, politely/same.csv" }).first().waitFor();
    await page.locator("main .run", { hasText: "…briefly, briefly/same.csv" }).first().locator("a").click();
    await page.locator(".matrix button").first().click();
    assert.match(await page.locator("dialog").textContent(), /CSV is gone/);
  },
);

visit(
  "a typed date is one step back, and clearing keeps the focus near",
  "all.html#task=ties",
  async (page) => {
    await page.locator("input[type=date]").first().focus();
    await page.keyboard.type("01012026", { delay: 30 });
    assert.match(page.url(), /from=2026-01-01/);
    await page.goBack();
    assert.match(page.url(), /#task=ties$/);
    await page.getByRole("button", { name: "Clear filters" }).press("Enter");
    await page.getByRole("button", { name: "Clear filters" }).waitFor({ state: "hidden" });
    assert.equal(await page.locator("search :focus").count(), 1);
  },
);

visit(
  "no figure of the labels table is cut on a phone",
  "all.html#run=tickets",
  async (page) => {
    const table = page.locator(".tall-tables .scroll").first();
    assert.ok(await table.evaluate((frame) => frame.scrollWidth <= frame.clientWidth));
  },
  { viewport: { width: 360, height: 740 } },
);

visit("the builder starts from an earlier run, and resumes an unfinished one", "all.html", async (page) => {
  const command = () => page.locator("#command").textContent();
  await follow(page, board(page, "tickets").getByRole("link"));
  await follow(page, page.getByRole("link", { name: "Start from this run" }));
  await page.locator("#flag-output").fill("built/again.csv");
  execute("sh", "-c", await command());
  const stored = (output) => JSON.parse(labelmill("report", output, "--format", "json"));
  assert.deepEqual(stored("built/again.csv").run_config, stored("data/output/tickets.csv").run_config);

  await page.getByRole("button", { name: "Clear" }).click();
  await page.locator("[type=file]").setInputFiles(path.join(folder, "data/metrics/tickets__metrics.json"));
  await page.locator("#command", { hasText: "--random_seed 7" }).waitFor();

  await tab(page, "Leaderboard");
  await follow(page, page.getByRole("table", { name: "Unfinished runs" }).getByRole("link"));
  await follow(page, page.getByRole("link", { name: "Resume this run" }));
  execute("sh", "-c", await command());
  assert.equal(stored("data/output/half.csv").prediction_count, 210);
});
