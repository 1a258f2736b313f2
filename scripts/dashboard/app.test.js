// Walks the web app in headless Chromium. With $SCREENSHOTS naming a folder, each screen is also saved there.

import axe from "axe-core";
import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { after, before, test } from "node:test";
import { chromium } from "playwright-core";
import { MARKUP, provider, study, table, truthOf } from "./rig.js";

let browser;

before(async () => {
  const names = ["chromium", "chromium-browser", "google-chrome"];
  const places = process.env.PATH.split(path.delimiter).flatMap((place) =>
    names.map((name) => path.join(place, name)),
  );
  browser = await chromium.launch({ executablePath: process.env.CHROMIUM ?? places.find(fs.existsSync) });
});

after(() => browser?.close());

/** The test also fails on a script's error, a broken policy, or a request to anywhere else. */
async function open(t, link) {
  const page = await browser.newPage({ viewport: { width: 1200, height: 760 } });
  page.setDefaultTimeout(Number(process.env.PATIENCE_MS ?? 60_000));
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.stack));
  page.on(
    "console",
    (message) => /Content Security Policy/.test(message.text()) && faults.push(message.text()),
  );
  page.on("request", (request) => request.url().includes(new URL(link).host) || faults.push(request.url()));
  t.after(async () => {
    if (process.env.SCREENSHOTS)
      await page.screenshot({
        path: `${process.env.SCREENSHOTS}/end of ${t.name.slice(0, 12)}.png`,
        fullPage: true,
      });
    await page.close();
    assert.deepEqual(faults, []);
  });
  await page.goto(link);
  const role = (role, name) => page.getByRole(role, { name, exact: typeof name === "string" }).first();
  const user = {
    page,
    press: (name) => role("button", name).click(),
    follow: (name) => role("link", name).click(),
    field: (name) => page.getByLabel(name, { exact: true }),
    async type(name, text) {
      await user.field(name).last().fill(text);
      await user.field(name).last().blur();
    },
    sees: (text) => page.getByText(text).filter({ visible: true }).first().waitFor(),
    async download(name) {
      const [file] = await Promise.all([page.waitForEvent("download"), user.press(name)]);
      return fs.readFileSync(await file.path());
    },
    rowId: async () => (await page.locator(".coding .text").getAttribute("aria-label")).slice(4),
    /** The screen has no serious fault of access, wide and light or narrow and dark, and no markup has run. */
    async check(name) {
      if (!(await page.evaluate(() => "axe" in window))) await page.evaluate(axe.source);
      for (const [width, colorScheme] of [
        [400, "dark"],
        [1200, "light"],
      ]) {
        await page.setViewportSize({ width, height: 760 });
        await page.emulateMedia({ colorScheme });
        if (process.env.SCREENSHOTS)
          await page.screenshot({ path: `${process.env.SCREENSHOTS}/${name}-${width}.png`, fullPage: true });
        const { violations } = await page.evaluate(() =>
          window.axe.run({ resultTypes: ["violations"], preload: false }),
        );
        for (const { id, impact, nodes } of violations)
          if (["serious", "critical"].includes(impact)) faults.push(`${name}: ${id} ${nodes[0].html}`);
        if (await page.evaluate(() => document.documentElement.scrollWidth > innerWidth))
          faults.push(`${name} is wider than ${width}`);
      }
      assert.equal(await page.evaluate(() => window.ran), undefined);
    },
  };
  return user;
}

const file = (name, content) => ({
  name,
  mimeType: "application/octet-stream",
  buffer: Buffer.from(content),
});

test("five steps lead to the figures that the command line gives", async (t) => {
  const [app, model] = [await study(t), await provider(t)];
  const user = await open(t, app.link);
  const { page } = user;
  await user.sees("Drop a table");
  await user.check("data-empty");
  await user.field("Choose files").setInputFiles(file("messages.csv", table(120)));
  await user.sees(MARKUP);
  assert.equal(await user.field("Text column").inputValue(), "text");
  await user.check("data");

  await user.follow("Next: the codebook");
  await user.type("Short name", "topic");
  await user.press("Save");
  await page.getByRole("alert").waitFor();
  await user.check("codebook-failing");
  await user.type("Question", "What is the message about?");
  await user.type("Label 1", "billing");
  await user.type("Label 2", "delivery");
  await page.reload();
  await user.press("Save");
  await user.sees("Saved as version 1");

  await user.follow("Next: run it");
  model.key = "sk-right-0123456789abcdef";
  await user.field("Provider").selectOption("openai");
  await user.type("Address", model.url);
  await user.type("Model", "mock");
  await user.type("Key", "sk-wrong-0123456789abcdef");
  await user.press("Use and test the key");
  await user.sees("Incorrect API key");
  await user.check("run-failing");
  await user.type("Key", model.key);
  await user.press("Use and test the key");
  await user.sees("It works.");
  await user.type("Price", "1,10");
  await user.type("Budget, in dollars", "5");
  await user.sees("120 rows, for about $");

  await page.goBack();
  await user.press("Try 20 rows");
  await user.sees("20 rows answered.");
  await user.type("Definition 1", "charges and refunds");
  model.reply = () => ({ topic: "billing" });
  await user.press("Try 20 rows");
  await user.sees(/\d+ answers changed since the trial before/);
  await user.sees("Saved as version 2");
  await page.getByRole("button", { name: "Stop" }).waitFor({ state: "hidden" });
  await user.check("codebook");

  Object.assign(model, { reply: () => ({}), answered: [], limit: 20 });
  await user.follow("Next: run it");
  await user.press("Start the run");
  await user.sees(/\b[1-6]\d of 120/);
  await page.locator(".bars").waitFor();
  await user.check("run-live");
  await user.press("Stop");
  await user.sees("Stopping…");
  model.limit = Infinity;
  await user.press("Resume");
  await user.sees("Finished");
  assert.equal(model.answered.length, 120);

  await user.follow("Next: code a sample by hand");
  await user.type("Rows", "40");
  await user.type("Coders", "ann, bo");
  await user.type("Overlap, in percent", "25");
  await user.check("draw");
  await user.press("Draw the rows");
  await user.press("Make a link for bo");
  const bo = await open(t, await page.locator(".invitation code").textContent());
  await user.follow("Code here as ann");
  await user.sees("0 of 25 done");
  await user.check("coding");
  let slips = 0;
  const code = async (coder, slipsToo) => {
    for (let done = 0; done < 25; done++) {
      await coder.sees(` ${done} of 25 done`);
      const isSlip = slipsToo && done % 6 === 1 && ++slips;
      await coder.page.keyboard.press(
        (truthOf(await coder.rowId()) === "billing") !== Boolean(isSlip) ? "1" : "2",
      );
    }
    await coder.sees("All done");
  };
  await Promise.all([code(user, false), code(bo, true)]);
  await bo.sees("points");
  await bo.check("coding-done");
  await user.follow("← All coders");
  await user.sees("The coders differ on");
  await user.sees("The command that does the same");
  await user.check("coders");
  await user.follow("Adjudicate");
  const { disputed } = await app.call("api/round");
  assert.ok(disputed > 0 && disputed <= slips);
  for (let done = 0; done < disputed; done++) {
    await user.sees(` ${done} of ${disputed} done`);
    if (!done) await user.check("adjudicate");
    await page.locator(".coding .text").press(truthOf(await user.rowId()) === "billing" ? "1" : "2");
  }
  await user.sees("All done");

  /** Runs the command that the page shows, and looks for each figure of the page's tables in what it prints. */
  const matches = async (name) => {
    const shown = page.locator(".copyable code", { hasText: `labelmill ${name}` });
    const words = (await shown.textContent())
      .match(/"[^"]*"|\S+/g)
      .slice(1)
      .map((word) => word.replaceAll('"', ""));
    const printed = (await app.labelmill(...words)).replace(/\s+/g, " ");
    const lines = await page
      .locator(".rows-table tbody tr")
      .evaluateAll((rows) => rows.map((row) => [...row.cells].map((cell) => cell.textContent).join(" ")));
    assert.ok(lines.length > 1);
    for (const line of lines)
      assert.ok(printed.includes(line.replace(/\s+/g, " ").trim()), `${line} is not in ${printed}`);
    return JSON.parse(await app.labelmill(...words, "--format", "json"));
  };
  await user.follow("← All coders");
  await matches("agree");
  await user.follow("Results");
  const found = await matches("estimate");
  const { estimate } = (found.questions?.topic ?? found).shares.billing;
  assert.match(
    await page.locator(".bars li", { hasText: "billing" }).textContent(),
    new RegExp(`${(100 * estimate).toFixed(1)}%`),
  );
  await user.check("shares");
  assert.equal(String((await user.download("Download estimate: Chart as PNG")).subarray(1, 4)), "PNG");
  await user.press("Rows labelled billing");
  await page.getByRole("dialog").getByText("Message no. 3 about").waitFor();
  await user.check("rows");
  await page.goBack();
  await page.getByRole("dialog").waitFor({ state: "hidden" });

  await user.follow("Accuracy and mistakes");
  await user.press("Show the report");
  const { accuracy } = (await matches("report")).questions.topic;
  await page
    .locator(".stage")
    .getByText(`${(100 * accuracy).toFixed(1)}%`)
    .first()
    .waitFor();
  await user.check("accuracy");
  await page.locator(".matrix button").first().click();
  await page.getByRole("dialog").getByText("Message no.").first().waitFor();
  await page.keyboard.press("Escape");

  await user.follow("Regression");
  await user.type("Formula", "topic[billing] ~ age");
  await user.press("Fit");
  await page.getByRole("alert").waitFor();
  await user.type("Formula", "topic[billing] ~ region");
  await user.press("Fit");
  const { terms } = await matches("regress");
  assert.match(
    await page.locator(".bars li").first().textContent(),
    new RegExp(terms.intercept.estimate.toFixed(3)),
  );
  await user.check("regression");

  await app.run();
  await page.reload();
  await user.follow("Compare runs");
  await user.field("mock-2").check();
  await matches("compare");
  await user.check("compare");

  await user.follow("Data set and methods");
  const final = String(await user.download("Download final: CSV"));
  assert.deepEqual([final.match(/,person\b/g).length, final.match(/,model\b/g).length], [40, 80]);
  assert.equal(String((await user.download("Download methods: Word")).subarray(0, 2)), "PK");
  await user.check("methods");

  await app.kill();
  await user.follow("Shares");
  await user.sees("labelmill does not answer");
  await user.check("server-gone");
});

test("the sample study needs no key, and each empty step shows the way", async (t) => {
  const app = await study(t);
  const user = await open(t, app.link);
  for (const step of ["Codebook", "Run", "Code by hand", "Results"]) {
    await user.follow(step);
    await user.page.locator(".not-yet a").waitFor();
  }
  await user.check("results-empty");
  await user.follow("Data");
  await user.field("Choose files").setInputFiles(file("program.exe", "MZ"));
  await user.sees("is not a kind of file");
  await user.check("data-failing");
  await user.press("Try the sample study");
  await user.follow("Next: the codebook");
  await user.follow("Next: run it");
  await user.sees("210 rows, at no cost.");
  await user.press("Start the run");
  await user.sees("Finished");
  await user.page.locator(".bars").waitFor();
  await user.page.getByText("More options").click();
  await user.check("run");
  await user.follow("Results");
  await user.sees("corrected, with its interval");
  await user.check("sample-shares");
  await user.follow("Code by hand");
  await user.type("Rows", "50");
  await user.press("Draw the rows");
  await user.sees("0 of 50 done");
  await user.sees("rows drawn are coded");
  await user.check("sample-coding");
});

test("every type of question is imported, and answered by keyboard", async (t) => {
  const [app, model] = [await study(t), await provider(t)];
  model.reply = () => ({
    problems: ["late"],
    anger: 2,
    refund: 5,
    product: null,
    evidence: [{ quote: "my order", label: "complaint" }],
  });
  await app.prepare(model, 5);
  const user = await open(t, `${app.link}#step=codebook`);
  const { keyboard } = user.page;
  const codebook = `questions:
  - {name: topic, type: choice, labels: {billing: charges, delivery: parcels}}
  - {name: problems, type: many, labels: [late, broken], max: 2}
  - {name: anger, type: scale, labels: {2: annoyed, 1: calm}}
  - {name: refund, type: number, min: 0, only_if: {topic: billing}}
  - {name: product, type: text, optional: true}
  - {name: evidence, type: spans, labels: [complaint, threat]}`;
  await user.field("Import a file").setInputFiles(file("mine.yaml", codebook));
  await user.sees("Question 6");
  await user.press("Save");
  await user.sees("Saved as version 2");
  await user.check("codebook-types");
  await app.call("api/draw", {
    output: await app.run(),
    rows: 5,
    strategy: "random",
    coders: ["ann"],
    overlap: 1,
  });
  await user.page.goto(`${app.link}#step=coding&as=ann`);
  await user.page.reload();
  let passed = 0;
  for (await user.sees("0 of 5 done"); (await user.rowId()) !== "4"; await user.sees(`${++passed} of 5 done`))
    await keyboard.press("?");

  const keys = async (...names) => {
    for (const name of names) await keyboard.press(name, { delay: 30 });
  };
  await keys("1", "2", "1", "Tab", "Tab", "2");
  await keyboard.type("-3");
  await keys("Tab", "Tab", "Control+End", ...Array(6).fill("Shift+ArrowLeft"), "2", "x", "Enter");
  await user.sees("give at least 0");
  await user.check("coding-types");
  await user.type("refund", "20.5");
  await user.type("Note", "hard to say");
  await user.press(/Save and go on/);
  await user.sees(`${passed + 1} of 5 done`);
  const { answer } = JSON.parse(app.read("coding/1/answers.jsonl").trim().split("\n").at(-1));
  const evidence = JSON.stringify([{ start: 32, end: 38, label: "threat", quote: "thanks" }]);
  assert.deepEqual(answer, {
    cells: { topic: "billing", problems: "late;broken", anger: "1", refund: "20.5", evidence },
    cannot_tell: false,
    note: "hard to say",
  });
  await user.press(/Undo/);
  await user.sees(`${passed} of 5 done`);
  assert.equal(await user.field("refund").inputValue(), "20.5");
  await user.press(/Save and go on/);
  await user.sees(`${passed + 1} of 5 done`);
  await user.follow("Results");
  await user.follow("Accuracy and mistakes");
  await user.field("Question").selectOption("problems");
  await user.sees("Wrong answers");
  await user.check("accuracy-types");
});

test("dropped pictures are labelled, and shown to their coder alone", async (t) => {
  const [app, model] = [await study(t), await provider(t)];
  await app.prepare(model, 1);
  const user = await open(t, app.link);
  const picture = fs.readFileSync(new URL("../../docs/web-app.png", import.meta.url));
  await user.page.getByText("Use other data").click();
  await user.field("Choose files").setInputFiles([file("one.png", picture), file("two.png", picture)]);
  await user.sees("two.png");
  await user.check("data-files");
  await app.call("api/draw", {
    output: await app.run(),
    rows: 2,
    strategy: "random",
    coders: ["ann", "bo"],
    overlap: 0,
  });
  const ann = await app.call("api/invite", "ann");
  await user.page.goto(ann);
  await user.page.waitForFunction(() => document.querySelector(".coding img")?.naturalWidth > 0);
  await user.check("coding-picture");
  const other = (await user.rowId()) === "one.png" ? "two.png" : "one.png";
  assert.equal((await fetch(`${ann}attachment/0/${other}`)).status, 400);
});

test("tuning is a button, and its codebook goes in the form", async (t) => {
  const [app, model] = [await study(t), await provider(t)];
  await app.prepare(model, 1);
  const user = await open(t, `${app.link}#step=codebook`);
  await user.press("Tune");
  await user.page.getByRole("alert").waitFor();
  await user.check("tune-failing");
  const rows = Array.from({ length: 120 }, (_, id) => `${id},Message no. ${id},${truthOf(id)}\n`);
  await app.call("api/options", {
    input: await (await app.upload("gold.csv", `ID,text,topic\n${rows.join("")}`)).json(),
  });
  await user.press("Tune");
  await user.press("Put the tuned codebook in the form");
  await user.sees("Not saved yet");
  await user.check("tune");
  assert.ok(app.has("codebooks/1-tuned.yaml"));
});
