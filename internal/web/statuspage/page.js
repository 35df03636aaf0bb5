// Fetches the page again and changes only what differs, so that scrolling, focus, selection and open details stay.

const byId = (id) => document.getElementById(id);
const period = Number(document.body.dataset.refresh);
const patience = 8000;
// This leaves out a user and password in the address, which fetch refuses.
const address = location.origin + location.pathname;

// A proxy may serve the page at /prefix, without the slash that relative links need.
for (const link of document.querySelectorAll("nav a")) {
  link.href = address.replace(/\/?$/, "/") + link.getAttribute("href");
}

// The verdict is always refreshed: it must not be held green by a selection.
function isSelected(node) {
  const selection = getSelection();
  return !selection.isCollapsed && selection.containsNode(node, true) && !byId("verdict").contains(node);
}

function patch(old, fresh) {
  if (old.nodeType === Node.TEXT_NODE) {
    if (old.data === fresh.data) return;
    if (isSelected(old)) byId("paused").hidden = false;
    else old.data = fresh.data;
    return;
  }
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }

  // Children are paired by id, or else in order among their like.
  const spare = [...old.childNodes];
  const pairs = [...fresh.childNodes].map((child) => {
    const at = spare.findIndex((other) => other.nodeName === child.nodeName && other.id === child.id);
    return [at < 0 ? null : spare.splice(at, 1)[0], child];
  });
  for (const child of spare) child.remove();
  // Moving an element would drop its selection and focus, so what is in the way is moved instead.
  let last = null;
  for (const [kept, child] of pairs) {
    const next = () => (last ? last.nextSibling : old.firstChild);
    const pinned = kept?.nodeType === Node.ELEMENT_NODE && (isSelected(kept) || kept.contains(document.activeElement));
    while (pinned && next() !== kept) old.append(next());
    if (next() !== kept || !kept) old.insertBefore(kept ?? child, next());
    if (kept) patch(kept, child);
    last = kept ?? child;
  }
}

// Keeps what the reader looks at in its place, while findings come and go above it.
function holdStill(change) {
  const visible = [...document.querySelectorAll(".fault, .engine, .gap")].filter((block) => {
    const box = block.getBoundingClientRect();
    return scrollY > 0 && box.bottom > 0 && box.top < innerHeight && !block.parentNode.closest("details:not([open])");
  });
  const anchor = visible.find(isSelected) ?? visible[0];
  const before = anchor?.getBoundingClientRect().top;
  change();
  if (anchor?.isConnected) scrollBy(0, anchor.getBoundingClientRect().top - before);
}

async function load() {
  const reply = await fetch(address + location.search, { cache: "no-store", signal: AbortSignal.timeout(patience) })
    .catch(() => { throw new Error("It cannot be reached"); });
  if (!reply.ok) throw new Error(`The reply is HTTP ${reply.status}`);
  const page = new DOMParser().parseFromString(await reply.text(), "text/html");
  if (!page.querySelector("#status > #verdict")) throw new Error("Something else answers in its place");
  return page;
}

async function refresh() {
  let lost = false;
  try {
    const page = await load();
    byId("paused").hidden = true;
    holdStill(() => patch(byId("status"), page.getElementById("status")));
    document.title = page.title;
  } catch (error) {
    lost = true;
    const asOf = document.querySelector("#as-of time")?.textContent;
    const why = `${error.message}.${asOf ? ` All below is as of ${asOf}, and may no longer be true.` : ""} This page keeps trying.`;
    if (byId("lost-why").textContent !== why) byId("lost-why").textContent = why;
    document.title = "? No answer · kvscope";
  }
  byId("lost").hidden = !lost;
  document.body.classList.toggle("lost", lost);
}

// A hidden tab's timers are slowed, so coming back to it ends the wait.
let wake = () => {};
document.addEventListener("visibilitychange", () => wake());
(async () => {
  for (;;) {
    await new Promise((resolve) => setTimeout((wake = resolve), period));
    await refresh();
  }
})();
