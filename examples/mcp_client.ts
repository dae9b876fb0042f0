// Memory for a service that is not in Python, with nothing but fetch.
// It names its customers, so start `memcon mcp memory.db --http --any-user`.

const url = process.env.MEMCON_URL ?? "http://127.0.0.1:8765/mcp";

async function memcon<T>(name: string, args: object): Promise<T> {
  const response = await fetch(url, {
    method: "POST",
    headers: {
      "Content-Type": "application/json",
      Accept: "application/json",
      Authorization: `Bearer ${process.env.MEMCON_TOKEN}`,
    },
    body: JSON.stringify({
      jsonrpc: "2.0",
      id: 1,
      method: "tools/call",
      params: { name, arguments: args },
    }),
  });
  if (!response.ok) throw new Error(`memcon answered ${response.status}`);
  const { result, error } = await response.json();
  if (error || result.isError) throw new Error(error?.message ?? result.content[0].text);
  return result.structuredContent;
}

async function main() {
  const task = { task: "Refund order 17", user: "c-1041" };
  const { episode_id } = await memcon<{ episode_id: string }>("begin", task);
  const memory = await memcon<{ text: string }>("recall", { episode_id });
  console.log(memory.text); // Your agent goes here, with this in its prompt.
  const steps = [{ action: 'refund({"order": 17})', observation: "Refunded." }];
  console.log(await memcon("finish", { episode_id, success: true, steps }));
}

main();
