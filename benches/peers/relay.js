// A plain relay that keeps everything in memory. Arguments: "batch" or "message", the topic's URL, the consumers' URLs.
// It passes a batch on as the bytes that came, and parses it only to see whether there is a message in it.
const http = require("node:http");

const [delivery, topic, ...targets] = process.argv.slice(2);
const agent = new http.Agent({ keepAlive: true });

function call(url, method, headers, body) {
  return new Promise((resolve, reject) => {
    const request = http.request(url, { agent, method, headers }, (response) => {
      const chunks = [];
      response.on("data", (chunk) => chunks.push(chunk)).on("end", () => resolve(Buffer.concat(chunks)));
    });
    request.on("error", reject).end(body);
  });
}

async function send(url, bodies) {
  const headers = { "Content-Type": delivery === "batch" ? "application/json" : "text/plain" };
  for (const body of bodies) {
    await call(url, "POST", headers, body).catch(() => {});
  }
}

async function relay(url, consumers) {
  for (;;) {
    const reply = await call(url, "GET", {});
    const messages = JSON.parse(reply);
    if (messages.length > 0) {
      const bodies = delivery === "batch" ? [reply] : messages;
      for (const consumer of consumers) {
        consumer.queue = consumer.queue.then(() => send(consumer.url, bodies));
      }
    }
  }
}

relay(new URL(topic), targets.map((url) => ({ url: new URL(url), queue: Promise.resolve() })));
