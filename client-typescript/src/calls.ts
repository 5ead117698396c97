import { randomUUID } from "node:crypto";
import { Webhook } from "standardwebhooks";
import { InvalidCall } from "./errors.js";

/** One request from xtimer. */
export interface Call {
  /** The same on every retry and repeat of one execution. */
  id: string;
  timer: string;
  scheduledFor: Date;
  attempt: number;
  part?: { index: number; count: number; name?: string };
}

/** Those of a `Request`, or of Node's own. */
export type AnyHeaders = Headers | Record<string, string | string[] | undefined>;

/** The call in a request, given its raw body and the app's signing secret. */
export function verify(body: Uint8Array | string, headers: AnyHeaders, secret: string): Call {
  const entries = typeof headers.entries === "function" ? [...headers.entries()] : Object.entries(headers);
  const found = Object.fromEntries(entries.map(([name, value]) => [name.toLowerCase(), String(value)]));
  const header = (name: string): string => {
    if (found[name] === undefined) throw new Error(`The header ${name} is missing.`);
    return found[name];
  };
  const webhook = new Webhook(secret);
  try {
    webhook.verify(Buffer.from(body), found, { jsonParse: false });
    const call: Call = {
      id: header("webhook-id"),
      timer: decodeURIComponent(header("xtimer-timer")),
      scheduledFor: new Date(header("xtimer-scheduled-for")),
      attempt: Number(header("xtimer-attempt")),
    };
    if (Number.isNaN(call.attempt + call.scheduledFor.getTime())) throw new Error("A header is malformed.");
    if ("xtimer-part-index" in found) {
      call.part = { index: Number(header("xtimer-part-index")), count: Number(header("xtimer-part-count")) };
      if (found["xtimer-part"]) call.part.name = decodeURIComponent(found["xtimer-part"]);
    }
    return call;
  } catch (error) {
    throw new InvalidCall((error as Error).message);
  }
}

/** For tests: the headers with which xtimer would send this body. They pass `verify` for five minutes. */
export function sign(body: string, secret: string, call: Partial<Call> = {}): Record<string, string> {
  const now = new Date();
  const { id = randomUUID(), timer = "test", scheduledFor = now, attempt = 1, part } = call;
  return {
    "webhook-id": id,
    "webhook-timestamp": String(Math.floor(now.getTime() / 1000)),
    "webhook-signature": new Webhook(secret).sign(id, now, body),
    "xtimer-timer": encodeURIComponent(timer),
    "xtimer-scheduled-for": scheduledFor.toISOString(),
    "xtimer-attempt": String(attempt),
    ...(part && { "xtimer-part-index": String(part.index), "xtimer-part-count": String(part.count) }),
    ...(part?.name && { "xtimer-part": encodeURIComponent(part.name) }),
  };
}
