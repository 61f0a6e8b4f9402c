// Keeps the page up to date: fetches it again and changes only what differs, so that focus,
// scroll, selection and half-typed text stay where they are.

const PAUSE_MS = 2000;
const PATIENCE_MS = 20000;

const button = document.getElementById("live");
const alarm = document.getElementById("lost");
let isPaused = false;
let isAsking = false;
let heardAt = new Date();
let timer;

const keyOf = (node) => node.id || node.dataset?.key || "";
const isAlike = (a, b) => a.nodeName === b.nodeName && keyOf(a) === keyOf(b);

function morph(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (fresh.data.startsWith(old.data)) old.appendData(fresh.data.slice(old.length));
    else old.data = fresh.data;
    return;
  }
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  morphChildren(old, fresh);
}

function morphChildren(old, fresh) {
  const wanted = [...fresh.childNodes];
  const unused = new Set(old.childNodes);
  const kept = wanted.map((node) => {
    for (const candidate of unused) {
      if (isAlike(candidate, node) && unused.delete(candidate)) return candidate;
    }
    return null;
  });
  unused.forEach((node) => node.remove());
  let place = old.firstChild;
  wanted.forEach((node, index) => {
    const match = kept[index];
    if (match && match === place) place = place.nextSibling;
    else old.insertBefore(match ?? node, place);
    if (match && !match.isEqualNode(node)) morph(match, node);
  });
}

function show(page) {
  const focused = document.activeElement;
  document.dispatchEvent(new CustomEvent("live:before", { detail: page }));
  document.title = page.title;
  for (const id of ["daemon", "main"]) morph(document.getElementById(id), page.getElementById(id));
  // Moving an element takes its focus away.
  if (focused?.isConnected && focused !== document.activeElement) {
    focused.focus({ preventScroll: true });
  }
  document.dispatchEvent(new Event("live:after"));
}

function report(problem) {
  const state = problem ? "lost" : isPaused ? "paused" : "live";
  button.dataset.state = state;
  button.textContent = { lost: "Offline", paused: "Paused", live: "Live" }[state];
  button.title = isPaused ? "Resume updates" : "Pause updates";
  button.setAttribute("aria-label", `${button.textContent}. ${button.title}`);
  const since = heardAt.toLocaleTimeString([], { hour: "2-digit", minute: "2-digit" });
  const words = problem ? `${problem} This page shows how things stood at ${since}.` : "";
  // Setting the same words again would have a screen reader say them again.
  if (alarm.textContent !== words) alarm.textContent = words;
}

/** Gives the problem, if there is one. */
async function update() {
  try {
    const reply = await fetch(location.href, { signal: AbortSignal.timeout(PATIENCE_MS) });
    if (reply.status === 401) {
      return "The server has a new token: open the address that offpeak web printed.";
    }
    const page = new DOMParser().parseFromString(await reply.text(), "text/html");
    if (!page.getElementById("main")) return `The server answered ${reply.status}. Trying again.`;
    if (!isPaused) show(page);
    heardAt = new Date();
    return null;
  } catch {
    return "Lost contact with offpeak web. Trying again.";
  }
}

async function tick() {
  clearTimeout(timer);
  if (isAsking || isPaused || document.hidden) return;
  isAsking = true;
  const began = performance.now();
  const problem = await update();
  isAsking = false;
  report(problem);
  // A page that is slow to make is asked for less often.
  const took = performance.now() - began;
  timer = setTimeout(tick, Math.min(Math.max(PAUSE_MS, took * 10), 15000));
}

button.addEventListener("click", () => {
  isPaused = !isPaused;
  report(null);
  tick();
});
document.addEventListener("visibilitychange", tick);
document.addEventListener("live:ask", tick);

button.hidden = false;
report(null);
timer = setTimeout(tick, PAUSE_MS);
