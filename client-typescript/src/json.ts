// JSON in which no integer is rounded: one that a number cannot hold is a bigint.

import { isInteger, parse, stringify } from "lossless-json";
import { XtimerError } from "./errors.js";
import type { Name } from "./types.js";

export function read(text: string): unknown {
  return parse(text, null, (digits) => {
    const number = Number(digits);
    return isInteger(digits) && !Number.isSafeInteger(number) ? BigInt(digits) : number;
  });
}

export function write(value: unknown): string | undefined {
  return stringify(value, (key, item) => {
    if (typeof item === "number" && !(Math.abs(item) <= Number.MAX_SAFE_INTEGER)) {
      throw new XtimerError(`${key}: ${item} is no exact number. Give a bigint or text.`);
    }
    if (
      item instanceof Map ||
      item instanceof Set ||
      (item instanceof Date && Number.isNaN(item.getTime()))
    ) {
      throw new XtimerError(`${key}: JSON would lose this ${item.constructor.name}.`);
    }
    return item;
  });
}

export function nameOf(name: Name): string {
  const isExact = typeof name === "string" || typeof name === "bigint" || Number.isSafeInteger(name);
  // Once the URL is normalised or unescaped, some of these would name another route.
  if (!isExact || /^\.{0,2}$|\//.test(String(name))) {
    throw new XtimerError(`"${name}" is no name or key. Give an exact integer, or text without a slash.`);
  }
  return String(name);
}
