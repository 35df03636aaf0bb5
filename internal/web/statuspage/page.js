// Fetches the page again and changes only what differs, so that scrolling, focus, selection and open details stay.

const byId = (id) => document.getElementById(id);
const period = Number(document.body.dataset.refresh);
const patience = 8000;
// This leaves out a user and password in the address, which fetch refuses.
const address = location.origin + location.pathname;

// A proxy may serve the page at /prefix, without the slash that relative links need.
function resolveLinks(page) {
  for (const link of page.querySelectorAll('a:not([href^="#"])')) {
    link.setAttribute("href", address.replace(/\/?$/, "/") + link.getAttribute("href"));
  }
}
resolveLinks(document);

// The verdict is always refreshed: it must not be held green by a selection.
function isSelected(node) {
  const selection = getSelection();
  return !selection.isCollapsed && selection.containsNode(node, true) && !byId("verdict").contains(node);
}

const readersOwn = ["open", "data-outcome"];

function patch(old, fresh) {
  if (old.nodeType === Node.TEXT_NODE) {
    if (old.data === fresh.data) return;
    if (isSelected(old)) byId("paused").hidden = false;
    else old.data = fresh.data;
    return;
  }
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (readersOwn.includes(name) || value === old.getAttribute(name)) continue;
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

function onScreen(selector) {
  return [...document.querySelectorAll(selector)].filter((block) => {
    const box = block.getBoundingClientRect();
    return box.bottom > 0 && box.top < innerHeight && !block.parentNode.closest("details:not([open])");
  });
}

// kvscope sends the worst first. This puts the cards that are on screen back in their order, and keeps newcomers from between them.
// At the page's top nothing can be scrolled away, so there a newcomer goes after them too, unless their faults are over.
function keepPlaces(page) {
  const lastIn = new Map();
  for (const card of document.hidden ? [] : onScreen(".entry, .fault, .engine, .pool, .gap")) {
    const fresh = page.getElementById(card.id), list = page.getElementById(card.parentNode.id);
    if (!fresh || !list) continue;
    if (lastIn.has(list)) lastIn.get(list).after(fresh);
    else if (fresh.parentNode !== list || (scrollY === 0 && !card.matches(".entry:not(.urgent)"))) putFirst(list, fresh);
    lastIn.set(list, fresh);
  }
}

function putFirst(list, card) {
  const first = list.querySelector(":scope > [id]");
  if (first !== card) list.insertBefore(card, first);
}

// Keeps what the reader looks at in its place, while what is above it grows and shrinks.
function holdStill(change) {
  const visible = onScreen(".fault, .engine, .gap");
  const inUse = visible.find(isSelected) ?? visible.find((card) => card.contains(document.activeElement));
  const anchor = scrollY > 0 ? (inUse ?? visible.find((card) => card.getBoundingClientRect().top >= 0) ?? visible[0]) : null;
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
    resolveLinks(page);
    keepPlaces(page);
    holdStill(() => patch(byId("status"), page.getElementById("status")));
    showReading();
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
