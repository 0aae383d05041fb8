// Refreshes the page, and calls the REST routes for its buttons and forms. It never inserts a message as HTML.

const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const chosen = (action) => all(action ? `[data-allows~=${action}]:checked` : "[data-allows]:checked");
const pulse = document.getElementById("pulse");

function tell(kind, lines) {
  const message = (text) => Object.assign(document.createElement("p"), { className: `message ${kind}`, textContent: text });
  const notice = document.getElementById("notice");
  notice.replaceChildren(...lines.map(message));
  if (lines.length) notice.scrollIntoView({ block: "nearest" });
}

// The origin leaves out the user name and password that a bookmark may hold, because fetch refuses them.
const absolute = (path) => location.origin + path;

// Live updates

// A part is not updated while someone uses it, so that no row moves away from under the pointer.
const isInUse = (part) =>
  part.querySelector("[data-allows]:checked, td button:hover, :focus-visible, :active") ||
  (!getSelection().isCollapsed && part.contains(getSelection().anchorNode));

let newest = 0;
async function refresh(force) {
  const mine = ++newest;
  const response = await fetch(absolute(location.pathname + location.search));
  if (!response.ok) throw new Error(response.statusText);
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  if (mine !== newest) return;
  for (const part of all("[data-live]")) {
    const next = fresh.getElementById(part.id);
    const content = (each) => each.dataset.version ?? each.innerHTML;
    if (next && content(next) !== content(part) && (force || !isInUse(part))) part.replaceWith(next);
  }
  showChoice();
}

async function keepFresh() {
  const started = performance.now();
  const isFresh = document.hidden || (await refresh().then(() => true, () => false));
  pulse.className = isFresh ? "live" : "stale";
  pulse.textContent = !isFresh ? "Not updating: no answer" : chosen().length ? "Held while selecting" : "Live";
  // A gateway that answers slowly is asked less often.
  setTimeout(keepFresh, Math.min(30_000, Math.max(2_000, 10 * (performance.now() - started))));
}

if (all("[data-live]").length) setTimeout(keepFresh, 1_000);

// Buttons

async function post(routes) {
  const problems = [];
  for (const route of routes) {
    try {
      const response = await fetch(absolute(route), { method: "POST" });
      if (!response.ok) problems.push((await response.json()).detail);
    } catch {
      problems.push("The gateway did not answer.");
      break;
    }
  }
  for (const box of all("input[type=checkbox]")) box.checked = false;
  tell("bad", problems.slice(0, 10));
  await refresh(true).catch(() => {});
  return problems.length === 0;
}

function showChoice() {
  for (const button of all("[data-bulk]")) {
    const count = chosen(button.dataset.bulk).length;
    button.disabled = count === 0;
    button.textContent = button.textContent.split(" ")[0] + (count ? ` ${count}` : "");
  }
}

document.addEventListener("change", ({ target }) => {
  if (target.id === "all") for (const box of all("[data-allows]")) box.checked = target.checked;
  if (target.matches(".filters select")) target.form.requestSubmit();
  showChoice();
});

document.addEventListener("click", async ({ target }) => {
  const { post: route, bulk, confirm: question } = target.dataset ?? {};
  if (route && (!question || confirm(question))) {
    target.disabled = true;
    await post([route]);
    target.disabled = false;
  } else if (bulk && confirm(`${target.textContent} of the tasks?`)) {
    // Retry the oldest task first, because loads apply in the order of their retries.
    const routes = chosen(bulk).reverse().map((box) => `${box.value}/${bulk}`);
    target.disabled = true;
    if (await post(routes)) tell("good", [`${bulk === "retry" ? "Retried" : "Cancelled"} ${routes.length} of the tasks.`]);
  }
});

// Submitting

function loadRequest(name) {
  const text = new XMLSerializer().serializeToString(new Text(name));
  const parameter = (name, value) => `<taskParameter><name>${name}</name><value>${value}</value></taskParameter>`;
  return [
    '<EagleML xmlns="http://www.eagleinvsys.com/2011/EagleML-2-0" eaglemlVersion="2-0" eaglemlType="RunTaskRequest">' +
      "<taskIdentifier><correlationId>LOAD_{GUID}</correlationId></taskIdentifier><taskParameters>" +
      parameter("WorkflowName", "eagle_wrf_generic_load") + parameter("WorkflowData", text) +
      "<taskParameter><name>Data</name><value>",
    "</value></taskParameter></taskParameters></EagleML>",
  ];
}

// An archive is sent as an MTOM attachment, which the browser streams from the disk.
async function bodyOf(file) {
  const [head, tail] = loadRequest(file.name);
  if (/\.(base64|b64)$/i.test(file.name)) return ["text/xml", new Blob([head, file, tail])];
  const magic = new Uint8Array(await file.slice(0, 2).arrayBuffer()).join();
  if (magic !== "80,75" && magic !== "31,139") return ["text/xml", file];
  const boundary = crypto.getRandomValues(new Uint32Array(4)).join("-");
  const include = '<Include xmlns="http://www.w3.org/2004/08/xop/include" href="cid:file"/>';
  const part = (id) => `--${boundary}\r\nContent-ID: <${id}>\r\n\r\n`;
  const body = new Blob([part("root"), head, include, tail, "\r\n", part("file"), file, `\r\n--${boundary}--\r\n`]);
  return [`multipart/related; boundary=${boundary}`, body];
}

// XMLHttpRequest reports the progress of an upload, which fetch does not.
const send = (type, body, fileName, progress) =>
  new Promise((resolve, reject) => {
    const request = Object.assign(new XMLHttpRequest(), { responseType: "json", onload: () => resolve(request.response), onerror: reject });
    request.upload.onprogress = ({ loaded, total }) => (progress.value = loaded / total);
    request.open("POST", absolute(`/eagle/v2/tasks?${new URLSearchParams({ fileName })}`));
    request.setRequestHeader("Content-Type", type);
    request.setRequestHeader("Accept", "application/json");
    request.send(body);
  });

for (const form of all("form.send")) {
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    const [button, progress] = [form.querySelector("button"), form.querySelector("progress")];
    [button.disabled, progress.hidden] = [true, false];
    try {
      // Pasted text is already decoded, whatever encoding it declares.
      const pasted = () => ["text/xml; charset=utf-8", form.elements.message.value.replace(/^\s*(<\?xml[^>]*>)?/, "")];
      const file = form.elements.file?.files[0];
      const reply = await send(...(file ? await bodyOf(file) : pasted()), file?.name ?? "", progress);
      const errors = reply.reasons?.filter((reason) => reason.reasonTypeEnum === "ERROR") ?? [{ description: reply.detail }];
      if (errors.length) tell("bad", errors.map((reason) => reason.description));
      else location.href = absolute(`/console/tasks/${encodeURIComponent(reply.correlationId)}`);
    } catch {
      tell("bad", ["No answer came. Look in the list of tasks before you send it again."]);
    }
    [button.disabled, progress.hidden] = [false, true];
  });
}
