// Keeps the page as the server would render it now. Without this script, all but the log works with a reload.

const byId = (id) => document.getElementById(id);
const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
// A form's own id is hidden by a field of that name.
const keyOf = (node) => node.nodeName + (node.getAttribute?.("id") ?? "");

// patch changes only what differs, so that focus, selection and scrolling stay.
function patch(old, fresh) {
  if (old.isEqualNode(fresh) || old.hasAttribute?.("data-keep")) return;
  if (old.nodeType !== Node.ELEMENT_NODE) {
    old.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  const unused = new Map();
  for (const child of old.childNodes) unused.set(keyOf(child), [...(unused.get(keyOf(child)) ?? []), child]);
  const wanted = [...fresh.childNodes].map((child) => {
    const match = unused.get(keyOf(child))?.shift();
    if (match) patch(match, child);
    return match ?? child;
  });
  for (const child of [...unused.values()].flat()) child.remove();
  // Moving an element would blur it, so text gives way first.
  let next = old.firstChild;
  for (const child of wanted) {
    while (child.parentNode === old && next !== child && next.nodeType !== Node.ELEMENT_NODE) {
      const text = next;
      next = next.nextSibling;
      text.remove();
    }
    if (child === next) next = next.nextSibling;
    else old.insertBefore(child, next);
  }
}

let latest = 0;

async function refresh() {
  const own = ++latest;
  try {
    const response = await fetch(location.href, { signal: AbortSignal.timeout(30000) });
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    if (own !== latest) return;
    patch(byId("main"), page.getElementById("main"));
    byId("offline").hidden = true;
  } catch {
    byId("offline").hidden = false;
  }
}

let followed;

// followLog holds the agent's channel, so it lets go while nobody looks.
function followLog() {
  const box = document.hidden ? null : byId("log");
  if (followed?.box === box && followed.source.readyState !== EventSource.CLOSED) return;
  followed?.source.close();
  followed = box && { box, source: new EventSource(box.dataset.source) };
  if (!followed) return;
  let showsNotice = true;
  followed.source.addEventListener("notice", (event) => {
    box.textContent = JSON.parse(event.data);
    showsNotice = true;
  });
  followed.source.addEventListener("line", (event) => {
    if (showsNotice) box.textContent = "";
    showsNotice = false;
    const atEnd = box.scrollHeight - box.scrollTop - box.clientHeight < 24;
    box.append(JSON.parse(event.data) + "\n");
    if (box.childNodes.length > 3000) box.firstChild.remove();
    if (atEnd) box.scrollTop = box.scrollHeight;
  });
}

function refreshScreen() {
  const screen = byId("screen");
  if (screen?.complete) screen.src = screen.src.split("?")[0] + "?" + Date.now();
}

document.addEventListener("input", ({ target }) => {
  if (target !== byId("filter")) return;
  history.replaceState(null, "", location.pathname + (target.value && "?" + new URLSearchParams({ q: target.value })));
  refresh();
});

document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.matches("input") || !byId("filter")) return;
  event.preventDefault();
  byId("filter").focus();
});

document.addEventListener("visibilitychange", followLog);

for (let round = 1; ; round++) {
  followLog();
  await pause(1500);
  if (document.hidden) continue;
  await refresh();
  if (round % 2 === 0) refreshScreen();
}
