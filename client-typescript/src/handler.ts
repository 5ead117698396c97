import type { StandardSchemaV1 } from "@standard-schema/spec";
import type { Client } from "./client.js";
import { ifNotFound, XtimerError } from "./errors.js";
import { nameOf, read, write } from "./json.js";
import type * as api from "./types.js";

/** A schema for each argument, from Zod or another library that follows Standard Schema. */
export type Shape = Record<string, StandardSchemaV1>;
export type Received<S extends Shape> = { [K in keyof S]: StandardSchemaV1.InferOutput<S[K]> };

// A schema that coerces takes anything, so there its result says what to give.
type Input<S extends StandardSchemaV1> =
  unknown extends StandardSchemaV1.InferInput<S>
    ? StandardSchemaV1.InferOutput<S>
    : StandardSchemaV1.InferInput<S>;
export type Given<S extends Shape> = {
  [K in keyof S as undefined extends Input<S[K]> ? never : K]: Input<S[K]>;
} & {
  [K in keyof S]?: Input<S[K]>;
};

export interface HandlerOptions extends api.TimerOptions {
  timeout?: api.Duration;
  /** Makes it a long job. */
  complete_within?: api.Duration;
}

export class Handler<Args extends object> {
  constructor(
    readonly owner: { readonly client: Client },
    readonly endpoint: string,
    readonly name: string,
    readonly options: HandlerOptions,
    /** Another service's handler has none. */
    readonly shape?: Shape,
  ) {
    if (!/^[^:/]+$/.test(name)) {
      throw new XtimerError(`A handler's name is not empty, and has no ':' or '/': "${name}".`);
    }
  }

  /** This handler's timer for an order, a user or the like. */
  key(key: api.Name): Alarm<Args> {
    return new Alarm(this, `${this.name}:${nameOf(key)}`);
  }

  /** A timer that calls it. Arguments that do not fit are refused now, rather than when it is due. */
  async definition(schedule: api.Schedule, args: object): Promise<api.Definition> {
    const json = { handler: this.name, args };
    await this.arguments(read(write(args) ?? "{}") as object);
    const { timeout, complete_within, ...options } = this.options;
    return { ...options, schedule, target: { endpoint: this.endpoint, json, timeout, complete_within } };
  }

  /** What came as JSON, as its schemas read it. */
  async arguments(sent: object): Promise<object> {
    if (!this.shape) return sent;
    const left = new Map(Object.entries(sent));
    const received: Record<string, unknown> = {};
    for (const [name, schema] of Object.entries(this.shape)) {
      const result = await schema["~standard"].validate(left.get(name));
      if (result.issues) throw new XtimerError(`${this.name}: ${name}: ${result.issues[0]?.message}`);
      received[name] = result.value;
      left.delete(name);
    }
    if (left.size)
      throw new XtimerError(`${this.name}: there is no argument ${[...left.keys()].join(", ")}.`);
    return received;
  }
}

/** The timer that a handler has for one key. Setting it again replaces it. */
export class Alarm<Args extends object> {
  constructor(
    readonly handler: Handler<Args>,
    readonly name: string,
  ) {}

  after(delay: api.Duration, args: Args): Promise<api.Timer> {
    return this.set({ after: delay }, args);
  }

  at(instant: api.Instant, args: Args): Promise<api.Timer> {
    return this.set({ at: instant }, args);
  }

  async set(schedule: api.Schedule, args: Args): Promise<api.Timer> {
    return this.handler.owner.client.set(this.name, await this.handler.definition(schedule, args));
  }

  /** Only "cancelled" says that the handler has not run or has thrown, and will not run again. */
  async cancel(): Promise<api.DeleteOutcome | "not_found"> {
    return this.handler.owner.client.delete(this.name).catch(ifNotFound("not_found"));
  }
}
