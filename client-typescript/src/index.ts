export { type Call, sign, verify } from "./calls.js";
export { Client, type ClientOptions } from "./client.js";
export { ApiError, GiveUp, InvalidCall, type Problem, Unreachable, XtimerError } from "./errors.js";
export { Alarm, Handler, type HandlerOptions } from "./handler.js";
export { Handlers } from "./handlers.js";
export type * from "./types.js";
