// A tool loop that speaks the protocol itself: agent-tui --harness "node examples/harnesses/tool_loop.mjs"
import { createInterface } from "node:readline";

const waiting = new Map();
let callbacks = 0;

const write = (frame) => process.stdout.write(JSON.stringify({ jsonrpc: "2.0", ...frame }) + "\n");
const text = (text) => ({ type: "text", text });
const outputs = (events) => events.filter((e) => e.event_type === "tool_result_emitted").map((e) => e.data.result);

// After a cancel the host refuses every callback, and the error ends the run.
async function run({ session_id, sequence, input: { input, transcript, events, configuration } }) {
  const call = (method, input) =>
    new Promise((resolve, reject) => {
      const id = `brain:${++callbacks}`;
      waiting.set(id, { resolve, reject });
      write({ id, method: "brain/call", params: { session_id, sequence, method, input } });
    });
  const add = (message) => call("set_transcript", (transcript = [...transcript, message]));
  const environment = configuration.environment ?? "folder";

  let blocks = outputs(events).map((result) => text(`[A background command ended:]\n${result.output}`));
  if (input) blocks.push(text(input.message), ...(input.media ?? []));
  while (blocks.length) {
    await add({ role: "user", content: blocks });
    const { message } = await call("model", { messages: transcript });
    await add(message);
    const uses = message.content.filter((block) => block.type === "tool_use");
    const calls = uses.map(({ id, name, input }) => ({ call_id: id, name, environment, input }));
    blocks = (calls.length ? await call("dispatch", calls) : []).map((answer) => {
      const [{ call_id, output, is_error }] = outputs(answer.events);
      return { type: "tool_result", tool_use_id: call_id, content: output, is_error };
    });
  }
  return {};
}

const methods = {
  initialize: () => ({ protocol: "brain/harness/v1", name: "tool-loop-js", state_version: "1" }),
  "session/run": run,
};

createInterface({ input: process.stdin }).on("line", async (line) => {
  const { id, method, params, result, error } = JSON.parse(line);
  if (!method) {
    const { resolve, reject } = waiting.get(id);
    waiting.delete(id);
    return error ? reject(new Error(error.message)) : resolve(result);
  }
  try {
    write({ id, result: (await methods[method]?.(params)) ?? null });
  } catch ({ message }) {
    write({ id, error: { code: -32000, message } });
  }
});
