// Small loads on graphile-worker, with its batching on. It prints its port, and finds Postgres by the PG* variables.
// A request is answered once its job is committed. Requests that arrive during one commit share the next.
const http = require("node:http");
const { XMLParser } = require("fast-xml-parser");
const { strFromU8, unzipSync } = require("fflate");
const { Logger, makeWorkerUtils, run } = require("graphile-worker");
const { Pool } = require("pg");

const parser = new XMLParser({ parseTagValue: false });
const pgPool = new Pool({ max: 16 }).on("error", () => {}).on("connect", (client) => client.on("error", () => {}));
const upsert = "INSERT INTO peer_records VALUES ($1, $2) ON CONFLICT (key) DO UPDATE SET body = excluded.body";

async function load({ data }) {
  const [file] = Object.values(unzipSync(Buffer.from(data, "base64")));
  const record = parser.parse(strFromU8(file)).EagleML.referenceTransaction.genericSMF;
  await pgPool.query({ name: "upsert", text: upsert, values: [record.primaryAssetId, JSON.stringify(record)] });
}

async function main() {
  const worker = { localQueue: { size: 500 }, completeJobBatchDelay: 0, failJobBatchDelay: 0 };
  const logger = new Logger(() => () => {});
  await run({ pgPool, logger, concurrency: 24, taskList: { load }, preset: { worker } });
  const queue = await makeWorkerUtils({ pgPool, logger });
  const waiting = [];
  let isCommitting = false;
  async function commit() {
    for (isCommitting = true; waiting.length > 0; ) {
      const batch = waiting.splice(0);
      await queue.addJobs(batch.map(({ job }) => job));
      batch.forEach(({ response }) => response.end("<EagleML><isNegative>false</isNegative></EagleML>"));
    }
    isCommitting = false;
  }
  const server = http.createServer((request, response) => {
    const chunks = [];
    request.on("data", (chunk) => chunks.push(chunk)).on("end", () => {
      const message = parser.parse(Buffer.concat(chunks)).Envelope.Body.runTaskRequest.EagleML;
      const data = message.taskParameters.taskParameter.find(({ name }) => name === "Data").value;
      const job = { identifier: "load", payload: { data }, jobKey: message.taskIdentifier.correlationId };
      waiting.push({ job, response });
      if (!isCommitting) commit();
    });
  });
  server.listen(0, "127.0.0.1", () => console.log(server.address().port));
}

main();
