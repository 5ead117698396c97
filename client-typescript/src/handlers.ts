import type { IncomingMessage, ServerResponse } from "node:http";
import { type AnyHeaders, type Call, verify } from "./calls.js";
import { Client, type ClientOptions } from "./client.js";
import { GiveUp, InvalidCall, ifNotFound, XtimerError } from "./errors.js";
import { type Given, Handler, type HandlerOptions, type Received, type Shape } from "./handler.js";
import { read } from "./json.js";
import type { Recurring } from "./types.js";

interface Declared {
  handler: Handler<object>;
  run(args: object, call: Call): unknown;
  schedule?: Recurring;
}

type Answer = [status: number, text: string];

// xtimer sends less. What is cut off here fails the signature's check.
const LARGEST_BODY = 2 ** 20;
const TEXT = { "Content-Type": "text/plain; charset=utf-8" };

/** A service's handlers. No setting is read before it is needed. */
export class Handlers {
  readonly #declared = new Map<string, Declared>();
  readonly #options;
  #client?: Client;

  /** `endpoint` names the one whose URL is this service's route. The secret is XTIMER_SIGNING_SECRET by default. */
  constructor(
    readonly endpoint: string,
    options: ClientOptions & { signingSecret?: string } = {},
  ) {
    this.#options = options;
  }

  get client(): Client {
    this.#client ??= new Client(this.#options);
    return this.#client;
  }

  /** Declares a function. With a `schedule` it recurs, once `sync` has set it. */
  handler<S extends Shape>(
    name: string,
    shape: S,
    run: (args: Received<S>, call: Call) => unknown,
    { schedule, ...options }: HandlerOptions & { schedule?: Recurring } = {},
  ): Handler<Given<S>> {
    if (this.#declared.has(name)) throw new XtimerError(`Two handlers are named ${name}.`);
    if (schedule?.at !== undefined || schedule?.after !== undefined) {
      throw new XtimerError(`${name}: a declared schedule recurs. Set a single time by key.`);
    }
    const handler = new Handler<Given<S>>(this, this.endpoint, name, options, shape);
    this.#declared.set(name, { handler, run, schedule });
    return handler;
  }

  /** A handler of another service in the same app. Its arguments are checked only there. */
  remote<Args extends object = object>(
    endpoint: string,
    name: string,
    options: HandlerOptions = {},
  ): Handler<Args> {
    return new Handler(this, endpoint, name, options);
  }

  /** Sets the recurring handlers' timers, and removes those no longer declared. Gives each outcome. */
  async sync(): Promise<Map<string, string>> {
    if (!this.#declared.size) {
      throw new XtimerError("No handler is declared, so nothing was removed. Import their modules first.");
    }
    const source = `handlers:${this.endpoint}`;
    const gone = new Set<string>();
    for await (const timer of this.client.timers({ source })) gone.add(timer.name);
    const put = [];
    for (const [name, { handler, schedule }] of this.#declared) {
      if (!schedule) continue;
      const other = gone.delete(name) ? undefined : await this.client.get(name).catch(ifNotFound(undefined));
      if (other && other.source !== source) {
        throw new XtimerError(
          `The timer ${name} belongs to ${other.source ?? "no source"}. Nothing was changed.`,
        );
      }
      // One that has run its course is kept, or a later deployment would start it anew.
      put.push({ ...(await handler.definition(schedule, {})), name, source, keep_finished: true });
    }
    const outcomes = await this.client.batch(put, [...gone]);
    for (const name of gone) outcomes.set(name, "removed");
    return outcomes;
  }

  /** The route, for a framework that is built on `Request` and `Response`. */
  readonly fetch = async (request: Request): Promise<Response> => {
    const [status, text] = await this.#answer(request.body ?? [], request.headers);
    return new Response(text || null, { status, headers: TEXT });
  };

  /** The route, for Express or `node:http`. */
  readonly express = async (
    request: IncomingMessage & { body?: unknown },
    response: ServerResponse,
  ): Promise<void> => {
    const body = Buffer.isBuffer(request.body) ? [request.body] : request;
    const [status, text] =
      body === request && request.readableEnded
        ? [500, "The signature needs the raw body. Mount this route before express.json()."]
        : await this.#answer(body, request.headers);
    response.writeHead(status, TEXT).end(text);
  };

  async #answer(chunks: AsyncIterable<Uint8Array> | Uint8Array[], headers: AnyHeaders): Promise<Answer> {
    try {
      const secret = (this.#options.signingSecret || process.env.XTIMER_SIGNING_SECRET)?.trim();
      if (!secret) throw new XtimerError("Pass signingSecret, or set XTIMER_SIGNING_SECRET.");
      const body = await gather(chunks);
      return await this.#run(verify(body, headers, secret), body.toString());
    } catch (error) {
      if (error instanceof InvalidCall) return [401, "The signature is missing, wrong or too old."];
      console.error("The route for xtimer failed.", error); // Express 4 would end the process
      return [500, "The route failed. See the service's log."];
    }
  }

  async #run(call: Call, body: string): Promise<Answer> {
    let declared: Declared | undefined;
    let received: object;
    try {
      const { handler, args = {} } = read(body) as { handler: unknown; args: unknown };
      if (typeof handler !== "string" || typeof args !== "object" || !args || Array.isArray(args)) {
        return [422, "The body is an object with a handler and its args."];
      }
      declared = this.#declared.get(handler);
      if (!declared) return [404, `There is no handler ${handler}.`];
      received = await declared.handler.arguments(args);
    } catch (error) {
      return [422, (error as Error).message];
    }
    try {
      await declared.run(received, call);
      return [declared.handler.options.complete_within === undefined ? 204 : 202, ""];
    } catch (error) {
      if (error instanceof GiveUp) return [410, error.message];
      console.error(`The handler ${declared.handler.name} failed.`, error);
      // Its message may hold a secret, and xtimer would keep it.
      return [500, `The handler threw ${error instanceof Error ? error.name : typeof error}.`];
    }
  }
}

async function gather(chunks: AsyncIterable<Uint8Array> | Uint8Array[]): Promise<Buffer> {
  const kept = [];
  let size = 0;
  for await (const chunk of chunks) {
    size += chunk.length;
    if (size <= LARGEST_BODY) kept.push(chunk);
  }
  return Buffer.concat(kept);
}
