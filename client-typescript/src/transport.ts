// One request and its retries.

import { setTimeout as sleep } from "node:timers/promises";
import { ApiError, type Problem, Unreachable, XtimerError } from "./errors.js";
import { read, write } from "./json.js";

export interface ClientOptions {
  /** XTIMER_URL by default. */
  url?: string;
  /** XTIMER_API_KEY by default. */
  apiKey?: string;
  /** For a call on a single timer, with all its tries. 5,000 by default. */
  deadlineMs?: number;
  retries?: number;
}

export interface Exchange {
  method: string;
  path: string;
  body?: unknown;
  /** Whether the service may receive it twice. If not, it is resent only when it surely had no effect. */
  repeatable: boolean;
  hasDeadline?: boolean;
  /** The result when a resent request finds that its first copy removed the thing. */
  ifGone?: unknown;
}

type Reply = { status: number; text: string; retryAfter: string };

const TRY_MS = 30_000;
const FIRST_PAUSE_MS = 250;
const LONGEST_PAUSE_MS = 10_000;
const SHORTEST_TRY_MS = 100;
const PASSING_FAULTS = [500, 502, 503, 504];

export class Transport {
  readonly #url: string;
  readonly #headers: Headers;
  readonly #deadlineMs: number;
  readonly #retries: number;

  constructor({ url, apiKey, deadlineMs = 5000, retries = 4 }: ClientOptions) {
    const key = (apiKey || process.env.XTIMER_API_KEY || "").trim();
    if (!/^[!-~]+$/.test(key)) throw new XtimerError("Pass a valid apiKey, or set XTIMER_API_KEY.");
    const root = (url || process.env.XTIMER_URL || "http://localhost:8000").trim();
    if (!/^https?:\/\//i.test(root)) throw new XtimerError("xtimer's URL begins with http:// or https://.");
    this.#url = `${root.replace(/(\/api\/v1)?\/*$/, "")}/api/v1`;
    this.#headers = new Headers({ Authorization: `Bearer ${key}`, "Content-Type": "application/json" });
    this.#deadlineMs = deadlineMs;
    this.#retries = retries;
  }

  async send<T>(exchange: Exchange): Promise<T> {
    const body = write(exchange.body);
    const endsAt = exchange.hasDeadline ? performance.now() + this.#deadlineMs : Number.POSITIVE_INFINITY;
    const left = () => Math.max(Math.ceil(endsAt - performance.now()), 0);
    let mayHaveLanded = false;
    for (let retried = 0; ; retried++) {
      const reply = await this.#try(exchange, body, Math.min(left(), TRY_MS));
      const failed = reply instanceof Error;
      const noEffect = failed ? wasNeverSent(reply) : reply.status === 429;
      const unsure = !noEffect && (failed || PASSING_FAULTS.includes(reply.status));
      const asked = !failed && /^\d+$/.test(reply.retryAfter) ? Number(reply.retryAfter) * 1000 : undefined;
      const usual = FIRST_PAUSE_MS * 2 ** retried * (1 - Math.random() / 2);
      const pause = Math.min(asked ?? usual, LONGEST_PAUSE_MS);
      const isSafe = noEffect || (unsure && exchange.repeatable);
      if (!isSafe || retried >= this.#retries || pause + SHORTEST_TRY_MS > left()) {
        return result(exchange, reply, mayHaveLanded) as T;
      }
      mayHaveLanded ||= unsure;
      await sleep(pause);
    }
  }

  async #try({ method, path }: Exchange, body: string | undefined, ms: number): Promise<Reply | Error> {
    const options = { method, body, headers: this.#headers, signal: AbortSignal.timeout(ms) };
    try {
      const response = await fetch(this.#url + path, { ...options, redirect: "manual" });
      const retryAfter = response.headers.get("Retry-After") ?? "";
      return { status: response.status, text: await response.text(), retryAfter };
    } catch (cause) {
      return new Error(String((cause as Error).cause ?? cause), { cause: (cause as Error).cause });
    }
  }
}

function wasNeverSent({ cause }: Error): boolean {
  // A host with several addresses fails once for each.
  const first = (cause instanceof AggregateError ? cause.errors[0] : cause) as
    | NodeJS.ErrnoException
    | undefined;
  return (
    ["connect", "getaddrinfo"].includes(first?.syscall ?? "") || first?.code === "UND_ERR_CONNECT_TIMEOUT"
  );
}

function result({ method, path, ifGone }: Exchange, reply: Reply | Error, mayHaveLanded: boolean): unknown {
  if (reply instanceof Error) {
    throw new Unreachable(`No answer to ${method} ${path}: ${reply.message}`, { cause: reply.cause });
  }
  let problems: Problem[];
  try {
    const data = reply.status === 204 ? undefined : read(reply.text);
    if (reply.status < 300) return data;
    problems = (data as { errors: Problem[] }).errors.slice();
  } catch {
    const detail = `The answer is not from xtimer's API: ${reply.text.slice(0, 200)}`;
    problems = [{ attr: null, code: "not_xtimer", detail }];
  }
  const error = new ApiError(reply.status, problems);
  if (error.isNotFound && mayHaveLanded && ifGone) return ifGone;
  throw error;
}
