// A harness without dependencies, whose run is the file of the first argument. It logs every frame that it gets.
import { appendFileSync, existsSync, readFileSync } from "node:fs";
import { createInterface } from "node:readline";

const [script, log, name = "puppet", state_version = "1"] = process.argv.slice(2);
const waiting = new Map();
let count = 0;
let cancel;

const write = (frame) => process.stdout.write(JSON.stringify({ jsonrpc: "2.0", ...frame }) + "\n");
const note = (value) => appendFileSync(log, JSON.stringify(value) + "\n");
const message = (role) => (text) => ({ role, content: [{ type: "text", text }] });

async function run({ session_id, sequence, input }) {
  const call = (method, input) =>
    new Promise((resolve, reject) => {
      waiting.set(`brain:${++count}`, { resolve, reject });
      write({ id: `brain:${count}`, method: "brain/call", params: { session_id, sequence, method, input } });
    });
  const helpers = {
    ctx: input,
    call,
    write,
    attempt: (method, input) => call(method, input).catch((error) => error),
    use: async (name, input, environment = "folder", call_id = `call-${count}`) =>
      (await call("dispatch", [{ call_id, name, environment, input }]))[0],
    see: (seen) => note({ seen }),
    user: message("user"),
    agent: message("assistant"),
    cancelled: new Promise((resolve) => (cancel = resolve)),
    forever: new Promise(() => setInterval(() => {}, 1000).unref()),
    appears: async (path) => {
      while (!existsSync(path)) await new Promise((resolve) => setTimeout(resolve, 10));
    },
  };
  const body = new run.constructor(...Object.keys(helpers), readFileSync(script, "utf8"));
  return { result: await body(...Object.values(helpers)) };
}

const methods = {
  initialize: () => ({ protocol: "brain/harness/v1", name, state_version }),
  "session/run": run,
  "session/cancel": () => void cancel(),
};

createInterface({ input: process.stdin }).on("line", async (line) => {
  const frame = JSON.parse(line);
  const { id, method, params, result, error } = frame;
  note({ frame, pid: process.pid });
  if (!method) return error ? waiting.get(id)?.reject(error) : waiting.get(id)?.resolve(result);
  try {
    write({ id, result: (await methods[method]?.(params)) ?? null });
  } catch ({ message }) {
    write({ id, error: { code: -32000, message } });
  }
});
