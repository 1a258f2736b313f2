// What the server sends. The Rust file of each step makes it.

import type { Interval, Json } from "../../report/dashboard/page/types";

export type { Interval, Json };
export type Child = import("preact").ComponentChildren;
export type Options = Record<string, Json>;

export interface Study {
  name: string;
  folder: string;
  key: "found" | "optional" | "missing";
  options: Options;
  tables: string[];
  table_endings: string[];
  outputs: string[];
  has_codebook: boolean;
  rounds: number;
  max_upload_bytes: number;
}

/** What every step is given. `update` takes the study as it now is. */
export interface StepProps {
  study: Study;
  update: (study: Study) => void;
}

export interface OptionField {
  name: string;
  caption: string;
  heading: string;
  help: string;
  schema: { type?: string | string[]; enum?: string[]; anyOf?: OptionField["schema"][] };
  default: Json;
}

export interface Rows {
  header: string[];
  rows: string[][];
  has_more?: boolean;
}

export interface TablePreview extends Rows {
  id: string | null;
  text: string[];
  gold: string | null;
  labels: string[];
  is_folder: boolean;
  problem: string | null;
}

export interface Label {
  name: string;
  definition: string;
  examples: string[];
}

export interface Question {
  name: string;
  type: "choice" | "many" | "scale" | "number" | "text" | "spans";
  question: string;
  labels: Label[];
  min: number | string | null;
  max: number | string | null;
  integer: boolean;
  optional: boolean;
  only_if: { question: string; labels: string[] } | null;
  gold: string | null;
  prediction: string | null;
}

export interface Codebook {
  instructions: string;
  questions: Question[];
}

export interface Codebooks {
  current: Codebook | null;
  problem: string | null;
  versions: { file: string; codebook: Codebook }[];
}

export interface Figures {
  done: number;
  total: number | null;
  errors: number;
  rows_per_second?: number | null;
  cost_usd: number | null;
}

export interface Task {
  running: boolean;
  stopping: boolean;
  progress: Figures | null;
  notices: string[];
  question: string | null;
  result: { summary: string; codebook: Codebook } | null;
  error: string | null;
  command: string;
}

export interface RunState {
  output: string;
  task: Task | null;
  status:
    (Figures & { state: "running" | "finished" | "stopped" | "crashed"; reason?: string | null }) | null;
}

export interface Answer {
  cells: Record<string, string>;
  cannot_tell: boolean;
  note: string;
}

export interface Span {
  start: number;
  end: number;
  label: string;
  quote: string;
}

export interface RowToCode {
  id: string;
  texts: [name: string, cell: string][];
  files: string[];
}

export interface Coding {
  round: number;
  codebook: Codebook;
  done: number;
  total: number;
  row: RowToCode | null;

  draft: Answer | null;
  others: [coder: string, answer: Answer][];
}

export interface Round {
  number: number;
  output: string;
  size: number;
  coded: number;
  coders: { name: string; done: number; cannot_tell: number; total: number }[];
  invited: string[];
  disputed: number;
  settled: number;
  notes: string[][];
  problem: string | null;
}

export interface Query {
  kind: "report" | "views" | "estimate" | "regress" | "compare" | "agree" | "methods" | "review";
  output: string;
  round: number | null;
  question?: string | null;
  others?: string[];
  group_by?: string | null;
  formula?: string | null;
  logit?: boolean;
}

export type Block = { heading: string } | { paragraph: string } | { table: Rows };

export interface Analysis<Found> {
  blocks: Block[];
  json: Found;
  command: string;
  warnings: string[];
}

export interface Figure {
  estimate: number | null;
  interval: Interval | null;
}

export interface Shares {
  shares?: Record<string, Figure & { naive: number }>;
  mean?: Figure & { naive: number };
  by_group?: Record<string, Shares>;
  questions?: Record<string, Shares>;
}

export interface Regression {
  terms: Record<string, Figure & { naive: Figure }>;
}

export interface Counts {
  rows: number;
  columns: Record<string, Record<string, number>>;
}

/** The answer to each call. */
export interface Calls {
  "api/study": Study;
  "api/options": Study;
  "api/sample": Study;
  "api/save_codebook": Study;
  "api/key": Study;
  "api/draw": Study;
  "api/form": { fields: OptionField[]; providers: { name: string; has_address: boolean }[] };
  "api/table": TablePreview;
  "api/codebook": Codebooks;
  "api/import_codebook": Codebook;
  "api/codebook_of": Codebook | null;
  "api/try": string;
  "api/trials": Rows[];
  "api/tune": string;
  "api/test": string[];
  "api/cost": {
    rows: number;
    usd: number | null;
    lacks_price: boolean;
    description: string;
    request: { system: string; user: string } | null;
    command: string;
  };
  "api/start": string;
  "api/resume": string;
  "api/experiment": string;
  "api/stop": null;
  "api/approve": null;
  "api/runs": { runs: RunState[]; experiments: { name: string; task: Task | null }[] };
  "api/task": Task | null;
  "api/counts": Counts;
  "api/rows": Rows;
  "api/round": Round;
  "api/invite": string;
  "api/revoke": null;
  "api/analysis": Analysis<unknown>;
  "coder/who": { coder: string | null };
  "coder/precision": { width: number | null; coded: number; size: number };
  "coder/step": Coding;
}
