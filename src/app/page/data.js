// The first step: the table, and which of its columns are what.

import { counted, plain, shortened } from "../../report/dashboard/page/format.js";
import { call, upload, useAction, useCall } from "./api.js";
import { OptionFields, useOptions } from "./model.js";
import {
  Field,
  GOLD,
  all,
  button,
  card,
  fields,
  fileName,
  filePicker,
  folded,
  grid,
  next,
  note,
  problem,
  row,
  waiting,
} from "./parts.js";
import { saveCodebook } from "./questions.js";
import { useState } from "./vendor/hooks.js";
import { h } from "./vendor/preact.js";

/** @import { StepProps, TablePreview } from "./types" */

/** The options that describe one table, and so are cleared with it. */
const OF_TABLE = [
  "id_column",
  "text_column",
  "truth_column",
  "file_column",
  "split",
  "template",
  "encoding",
  "sheet",
  "header_line",
  "delimiter",
];

/** @param {StepProps} props */
export function DataStep(props) {
  const { input } = props.study.options;
  if (!input) return h(Source, props);
  return all(h(Columns, props), folded("Use other data", h(Source, props)));
}

/** @param {StepProps} props */
function Source({ study, update }) {
  const action = useAction();
  const [status, setStatus] = useState("");
  const use = async (/** @type {string} */ input) =>
    update(await call("api/options", { ...Object.fromEntries(OF_TABLE.map((name) => [name, null])), input }));

  /** @param {File[]} files */
  async function add(files) {
    const tables = files.filter((file) =>
      study.table_endings.some((ending) => file.name.toLowerCase().endsWith(`.${ending}`)),
    );
    const large = files.find((file) => file.size > study.max_upload_bytes);
    if (large)
      throw new Error(
        `${large.name} is larger than 1 GiB. Copy it into ${study.folder}, and reload this page.`,
      );
    if (tables.length > 1)
      throw new Error("A study has one table. Add one, with any files that its rows name.");
    // Files that come together get a folder of their own, where they keep the names that a table knows them by.
    const folder =
      files.length === tables.length
        ? ""
        : `files-${new Date().toISOString().replace(/\D/g, "").slice(0, 14)}/`;
    let input = `data/input/${folder.slice(0, -1)}`;
    for (const [place, file] of files.entries()) {
      setStatus(`Adding file ${place + 1} of ${files.length}…`);
      const path = await upload(folder + file.name, file);
      if (file === tables[0]) input = path;
    }
    await use(input);
  }

  const onFiles = (/** @type {File[]} */ files) => files.length > 0 && action.run(() => add(files));
  const onDrop = (/** @type {DragEvent} */ event) => onFiles([...(event.dataTransfer?.files ?? [])]);
  const others = study.tables.filter((table) => table !== study.options.input);
  return card(
    "Add your data",
    "A table with a row for each text, or documents and pictures. They stay on this computer until you start a run.",
    h(
      "div",
      { class: "drop", onDrop },
      h("p", { role: "status" }, action.busy ? status : "Drop a table or files here"),
      filePicker("Choose files", onFiles, true),
      note("CSV, Excel, JSON or Parquet; text, Word, PDF or pictures. Up to 1 GiB each."),
    ),
    problem(action.error),
    others.length > 0 &&
      h(Field, {
        caption: "Or a table in the study’s folder",
        value: "",
        choices: [["", "Choose…"], ...others],
        live: true,
        onChange: (input) => input && action.run(() => use(input)),
      }),
    !study.options.input &&
      row(
        button("Try the sample study", () => action.run(async () => update(await call("api/sample")))),
        note("210 invented messages to a shop, half of them model-labelled. It needs no key."),
      ),
  );
}

/** @param {StepProps} props */
function Columns(props) {
  const { study } = props;
  const { data: table, error } = useCall("api/table", null, { version: study.options });
  const options = useOptions(props);
  const columns = table?.header ?? [];
  const shown = (/** @type {string} */ name, /** @type {string | null | undefined} */ found) =>
    plain(study.options[name]) || found || "none";
  const texts = table?.text ?? [];
  return all(
    card(
      fileName(plain(study.options.input)),
      table &&
        `The first ${counted(table.rows.length, "row")} as labelmill reads them. Check that the columns are right.`,
      problem(error ?? table?.problem),
      problem(options.error),
      table &&
        !table.is_folder &&
        fields(
          h(Field, {
            caption: "Text column",
            help: "What the model reads.",
            value: texts.length === 1 ? texts[0] : "",
            choices: [
              ...(texts.length === 1
                ? []
                : [/** @type {[string, string]} */ (["", texts.join(", ") || "Choose…"])]),
              ...columns,
            ],
            live: true,
            onChange: (text_column) => options.set({ text_column, template: null }),
          }),
          h(Field, {
            caption: "ID column",
            help: "Tells the rows apart.",
            value: shown("id_column", table.id),
            choices: [["none", "None: number the rows"], ...columns],
            live: true,
            onChange: (id_column) => options.set({ id_column }),
          }),
          study.has_codebook
            ? h(GoldOfQuestions, { ...props, table })
            : h(Field, {
                caption: "Gold column",
                help: GOLD,
                value: shown("truth_column", table.gold),
                choices: [["none", "None"], ...columns],
                live: true,
                onChange: (truth_column) => options.set({ truth_column }),
              }),
        ),
      table
        ? grid(
            "The first rows",
            columns,
            table.rows.map((cells) => cells.map((cell) => shortened(cell, 400))),
          )
        : !error && waiting(),
      folded(
        "More: rows that name files, long texts to split, or rows that look wrong",
        h(OptionFields, { ...props, only: (field) => OF_TABLE.slice(3).includes(field.name) }),
      ),
    ),
    table && !table.problem && next("codebook", "Next: the codebook"),
  );
}

/**
 * Once there is a codebook, each question has its own gold.
 * @param {StepProps & { table: TablePreview }} props
 */
function GoldOfQuestions({ update, table }) {
  const { data, reload } = useCall("api/codebook");
  const action = useAction();
  const codebook = data?.current;
  if (!codebook) return null;
  const selects = codebook.questions.map((question, place) => {
    const column = question.gold ?? question.name;
    const onChange = (/** @type {string} */ chosen) => {
      // With no column named, the column of the question's own name would be its gold.
      const none = table.header.includes(question.name) ? `${question.name}_gold` : null;
      const questions = codebook.questions.with(place, { ...question, gold: chosen || none });
      action.run(async () => {
        update(await saveCodebook({ ...codebook, questions }));
        reload();
      });
    };
    return h(Field, {
      caption: `Gold column for ${question.name}`,
      help: place === 0 && GOLD,
      value: table.header.includes(column) ? column : "",
      choices: [["", "None"], ...table.header],
      live: true,
      onChange,
    });
  });
  return all(selects, problem(action.error));
}
