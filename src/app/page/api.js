// Calls to the server. Addresses are relative, so each carries the token that the page's own starts with.

import { useEffect, useRef, useState } from "./vendor/hooks.js";

/** @import { Calls, Query } from "./types" */

const UNREACHABLE =
  "labelmill does not answer. If its window was closed, start it again and open the link that it prints. All that was saved is kept.";

/**
 * @param {string} address
 * @param {RequestInit} request
 */
async function send(address, request) {
  const response = await fetch(address, request).catch(() => Promise.reject(new Error(UNREACHABLE)));
  if (response.ok) return response;
  const isJson = response.headers.get("content-type") === "application/json";
  throw new Error(isJson ? (await response.json()).error : await response.text());
}

/**
 * @template {keyof Calls} Name
 * @param {Name} name
 * @param {unknown} [given]
 * @returns {Promise<Calls[Name]>}
 */
export async function call(name, given = null) {
  return (await send(name, { method: "POST", body: JSON.stringify(given) })).json();
}

/**
 * @param {string} name
 * @param {File} file
 * @returns {Promise<string>} its path in the study
 */
export async function upload(name, file) {
  return (await send(`upload/${encodeURIComponent(name)}`, { method: "PUT", body: file })).json();
}

/**
 * @param {string} name whose ending says the format
 * @param {Query} query
 */
export async function download(name, query) {
  const response = await send(`download/${name}`, { method: "POST", body: JSON.stringify(query) });
  const href = URL.createObjectURL(await response.blob());
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** @param {string} path in the study */
export function fileAddress(path) {
  return `files/${path.split("/").map(encodeURIComponent).join("/")}`;
}

/** @param {unknown} error */
function messageOf(error) {
  return error instanceof Error ? error.message : String(error);
}

/**
 * The answer to a call. It is asked again when `given` or `version` changes, and `every` so many ms.
 * @template {keyof Calls} Name
 * @param {Name} name
 * @param {unknown} [given]
 * @param {{ every?: number, version?: unknown }} [when]
 * @returns {{ data?: Calls[Name], error?: string, reload: () => void }}
 */
export function useCall(name, given = null, { every, version } = {}) {
  const question = JSON.stringify([name, given]);
  const [state, setState] = useState(
    /** @type {{ question?: string, data?: Calls[Name], error?: string }} */ ({}),
  );
  const [turn, setTurn] = useState(0);
  useEffect(() => {
    let [isWanted, timer] = [true, 0];
    const ask = async () => {
      const start = performance.now();
      const answer = await call(name, given).then(
        (data) => ({ data }),
        (error) => ({ error: messageOf(error) }),
      );
      if (!isWanted) return;
      setState({ question, ...answer });
      // A slow answer is asked for less often, so that watching never takes much from a run.
      if (every) timer = setTimeout(ask, Math.max(every, 4 * (performance.now() - start)));
    };
    ask();
    return () => {
      isWanted = false;
      clearTimeout(timer);
    };
  }, [question, JSON.stringify(version), every, turn]);
  return { ...(state.question === question && state), reload: () => setTurn((turn) => turn + 1) };
}

/** Runs what a person asks for, one thing after another, and keeps the error to show. */
export function useAction() {
  const [state, setState] = useState({ waiting: 0, error: "" });
  const queue = useRef(Promise.resolve());
  /** @param {() => unknown} work */
  const run = (work) => {
    setState(({ waiting }) => ({ waiting: waiting + 1, error: "" }));
    const end = (error = "") => setState(({ waiting }) => ({ waiting: waiting - 1, error }));
    queue.current = queue.current.then(work).then(
      () => end(),
      (error) => end(messageOf(error)),
    );
  };
  return { busy: state.waiting > 0, error: state.error, run };
}
