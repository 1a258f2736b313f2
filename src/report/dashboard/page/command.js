// Settings as a command line, quoted for one shell.

import { flagsByName, isDefault } from "./runs.js";

/** @import { Flag } from "./types" */
/** @typedef {Record<string, string>} Values what is typed for each flag; a switch has "true" or "false" */

/** Words that mean nothing special to any of the shells. */
const BARE = /^(--[\w-]+|[\w./][\w./:-]*)$/;

/** Among the values, the folder that the paths are relative to. No flag has this name. */
export const FOLDER = "@folder";

export const SHELLS = {
  sh: { name: "macOS, Linux", quote: quoteForSh, continuation: "\\" },
  powershell: { name: "PowerShell 7", quote: quoteForPowerShell, continuation: "`" },
  windows: { name: "PowerShell 5", quote: quoteForOldPowerShell, continuation: "`" },
};

/** @param {string} word */
function quoteForSh(word) {
  return `'${word.replaceAll("'", "'\\''")}'`;
}

/**
 * PowerShell also ends a string at a curly single quote.
 * @param {string} word
 */
function quoteForPowerShell(word) {
  return `'${word.replace(/['‘’‚‛]/g, "$&$&")}'`;
}

/**
 * Before 7.3, PowerShell hands a word on unescaped, inside double quotes if it has a space. So the word
 * is escaped here, by the rules with which a Windows program splits its command line.
 * @param {string} word
 */
function quoteForOldPowerShell(word) {
  const wrapped = /\s/.test(word);
  const escaped = word.replace(/(\\*)"/g, wrapped ? '$1$1""' : '$1$1\\"');
  return quoteForPowerShell(wrapped ? escaped.replace(/\\+$/, "$&$&") : escaped);
}

/**
 * @param {Values} values
 * @param {keyof typeof SHELLS} shell
 */
export function commandLine(values, shell) {
  const { quote, continuation } = SHELLS[shell];
  const options = givenFlags(values).map((flag) =>
    words(flag, values[flag.name])
      .map((word) => (BARE.test(word) ? word : quote(word)))
      .join(" "),
  );
  const command = ["labelmill run", ...options].join(` ${continuation}\n  `);
  const folder = values[FOLDER];
  if (!folder) return command;
  return shell === "sh"
    ? `cd ${quoteForSh(folder)} &&\n${command}`
    : `Set-Location -ErrorAction Stop -LiteralPath ${quoteForPowerShell(folder)}; ${command}`;
}

/** @param {Values} values */
function givenFlags(values) {
  return [...flagsByName.values()].filter((flag) => {
    const value = values[flag.name]?.trim() ?? "";
    // A default that was typed stays: on resuming, it overrides what the run stored.
    return flag.kind === "switch" ? !isDefault(flag, value) : value !== "";
  });
}

/**
 * @param {Flag} flag
 * @param {string} value
 */
function words({ name, kind, opposite }, value) {
  if (kind === "switch") return [`--${value === "true" ? name : opposite}`];
  // --system_prompt reads backslashes as escapes, and a pasted line break is easily mangled.
  if (name === "system_prompt" && /[\n\r\t\\]/.test(value)) return ["--system_prompt_b64", base64(value)];
  const items =
    kind === "list"
      ? value
          .split("\n")
          .map((item) => item.trim())
          .filter(Boolean)
      : [value.trim()];
  const likeFlags = items.some((item) => item.startsWith("-"));
  return likeFlags ? items.map((item) => `--${name}=${item}`) : [`--${name}`, ...items];
}

/** @param {string} text */
function base64(text) {
  return btoa(Array.from(new TextEncoder().encode(text), (byte) => String.fromCharCode(byte)).join(""));
}

/**
 * What labelmill would refuse, as far as the flags' definitions tell.
 * @param {Values} values
 * @param {string[]} required
 */
export function problems(values, required) {
  const given = givenFlags(values);
  const names = given.map((flag) => flag.name);
  const found = required.filter((name) => !names.includes(name)).map((name) => `Fill in --${name}.`);
  for (const { name, kind, choices, conflicts } of given) {
    const value = values[name].trim();
    if (kind === "integer" && !/^-?\d+$/.test(value)) found.push(`--${name} takes a whole number.`);
    if (kind === "number" && !Number.isFinite(Number(value)))
      found.push(`--${name} takes a number, with a point for decimals.`);
    if (choices.length && !choices.includes(value))
      found.push(`--${name} takes one of ${choices.join(", ")}.`);
    for (const other of conflicts.filter((other) => names.includes(other))) {
      found.push(
        `${[name, other]
          .sort()
          .map((flag) => `--${flag}`)
          .join(" and ")} cannot be used together.`,
      );
    }
  }
  return [...new Set(found)];
}
