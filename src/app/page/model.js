// The forms for a run's options. The rare ones are made from the schema of a job.

import { counted, plain } from "../../report/dashboard/page/format.js";
import { call, useAction, useCall } from "./api.js";
import { Field, all, asNumber, button, checkbox, fields, problem, row } from "./parts.js";
import { useState } from "./vendor/hooks.js";
import { h } from "./vendor/preact.js";

/** @import { OptionField, Options, StepProps, Study } from "./types" */

/** Changes are sent in order, and whatever starts a run waits for them. */
let pending = Promise.resolve();

/** Fails if the last change was refused, so that no run starts without a budget that was typed. */
export const optionsSaved = () => pending;

/** @param {StepProps} props */
export function useOptions({ update }) {
  const action = useAction();
  const set = (/** @type {Options} */ changes) => {
    const send = async () => update(await call("api/options", changes));
    const sent = (pending = pending.then(send, send));
    action.run(() => sent);
  };
  return { set, error: action.error };
}

/** @param {Study} study */
export function providerOf({ options }) {
  return plain(options.provider) || (options.model || options.base_url ? "openai" : "baseline");
}

/** @param {Study} study */
export function modelName(study) {
  return providerOf(study) === "baseline"
    ? "the offline baseline"
    : plain(study.options.model) || "none chosen yet";
}

/** @param {StepProps} props */
export function ModelForm(props) {
  const { study, update } = props;
  const [options, action] = [useOptions(props), useAction()];
  const providers = useCall("api/form").data?.providers ?? [];
  const [pasted, setPasted] = useState({ key: "", save: false });
  const [tested, setTested] = useState({ of: "", models: /** @type {string[]} */ ([]) });
  const [provider, model, address] = [
    providerOf(study),
    plain(study.options.model),
    plain(study.options.base_url),
  ];
  const models = tested.of === provider + address ? tested.models : null;
  const test = async () => {
    await optionsSaved();
    setTested({ of: "", models: [] });
    if (pasted.key) update(await call("api/key", pasted));
    setPasted({ ...pasted, key: "" });
    setTested({ of: provider + address, models: await call("api/test") });
  };
  const isOffline = provider === "baseline";
  const keyHelp = {
    found: "A key is in place. Paste another to replace it.",
    optional: "Leave it empty if the server needs none.",
    missing: "Your provider’s site gives you one.",
  };
  const unlisted = models?.length && model && !models.includes(model) ? `, but none called ${model}` : "";
  return all(
    fields(
      h(Field, {
        caption: "Provider",
        help:
          isOffline &&
          "The baseline learns from your gold labels on this computer, and does not read the definitions.",
        value: provider,
        choices: [
          ["baseline", "Offline baseline (no key)"],
          ...new Set([...providers.map(({ name }) => name), ...(isOffline ? [] : [provider])]),
        ],
        live: true,
        onChange: (provider) => options.set({ provider, model: null, base_url: null, price: null }),
      }),
      !isOffline && [
        h(Field, {
          caption: "Model",
          help: "Test the key to get a list.",
          value: model,
          suggestions: models ?? [],
          onChange: (model) => options.set({ model }),
        }),
        h(Field, {
          caption: "Address",
          help: providers.find(({ name }) => name === provider)?.has_address
            ? "Only if it is not the provider’s usual one."
            : "Where the server is, as in http://localhost:11434/v1.",
          value: address,
          onChange: (base_url) => options.set({ base_url }),
        }),
        h(Field, {
          caption: "Key",
          type: "password",
          help: keyHelp[study.key],
          value: pasted.key,
          live: true,
          onChange: (key) => setPasted({ ...pasted, key }),
        }),
      ],
    ),
    !isOffline &&
      row(
        button(pasted.key ? "Use and test the key" : "Test the connection", () => action.run(test), {
          disabled: action.busy,
          class: pasted.key ? "primary" : "",
        }),
        pasted.key &&
          checkbox("Save it in the study’s folder (.env)", pasted.save, (save) =>
            setPasted({ ...pasted, save }),
          ),
        h(
          "span",
          { role: "status" },
          models && `It works. The provider lists ${counted(models.length, "model")}${unlisted}.`,
        ),
      ),
    problem(options.error || action.error),
  );
}

/** @param {StepProps & { only: (field: OptionField) => boolean, headings?: boolean }} props */
export function OptionFields(props) {
  const options = useOptions(props);
  const offered = useCall("api/form").data?.fields.filter(props.only) ?? [];
  const control = (/** @type {OptionField} */ { name, caption, help, schema, default: usual }) => {
    const own = schema.anyOf?.[0] ?? schema;
    const types = [own.type].flat();
    const isSwitch = types.includes("boolean");
    const isNumber = types.includes("number") || types.includes("integer");
    /** @type {(string | [string, string])[] | undefined} */
    const choices = isSwitch
      ? [
          ["true", "yes"],
          ["false", "no"],
        ]
      : own.enum?.filter(Boolean);
    const read = (/** @type {string} */ text) =>
      isSwitch ? text === "true" : isNumber ? asNumber(text) : text;
    const value = props.study.options[name] ?? (choices ? usual : null);
    return h(Field, {
      key: name,
      caption,
      help,
      type: isNumber ? "number" : "text",
      value: String(value ?? ""),
      placeholder: plain(usual),
      choices: choices && (usual === null ? [["", "default"], ...choices] : choices),
      onChange: (text) => options.set({ [name]: text === "" ? null : read(text) }),
    });
  };
  const groups = [...Map.groupBy(offered, (field) => field.heading)];
  return all(
    problem(options.error),
    groups.map(([heading, own]) => all(props.headings && h("h3", null, heading), fields(own.map(control)))),
  );
}
