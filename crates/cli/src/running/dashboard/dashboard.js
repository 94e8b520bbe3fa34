// Keeps the page current, and sends the operator's answers. The server escapes all users' text.
"use strict";

const INTERVAL_MS = 1500;
const main = document.querySelector("main");
const stale = document.getElementById("stale");

// Each block's markup as the server sent it, which opening a <details> does not change.
const served = new WeakMap([...main.children].map((block) => [block, block.outerHTML]));

// Replaces only the blocks that changed, so that the others keep their focus and selection.
function update(page) {
  const opened = new Set([...main.querySelectorAll("details[open]")].map((details) => details.id));
  const shown = new Map([...main.children].map((block) => [served.get(block), block]));
  const blocks = [...page.querySelector("main").children].map((block) => {
    if (shown.has(block.outerHTML)) return shown.get(block.outerHTML);
    served.set(block, block.outerHTML);
    for (const details of block.querySelectorAll("details")) details.open = opened.has(details.id);
    return block;
  });
  for (const block of [...main.children]) if (!blocks.includes(block)) block.remove();
  blocks.forEach((block, index) => {
    if (main.children[index] !== block) main.insertBefore(block, main.children[index] ?? null);
  });
  document.title = page.title;
}

async function refresh() {
  try {
    const response = await fetch(".", { signal: AbortSignal.timeout(30000) });
    if (!response.ok) throw new Error(response.statusText);
    update(new DOMParser().parseFromString(await response.text(), "text/html"));
    stale.hidden = true;
  } catch {
    stale.hidden = false;
  }
}

async function keepRefreshing() {
  await refresh();
  setTimeout(keepRefreshing, INTERVAL_MS);
}

main.addEventListener("click", async ({ target }) => {
  const { action, question, asksReason } = target.dataset;
  if (!action) return;
  // The page may have moved just before the click, so the question names the request.
  const body = asksReason === undefined ? (confirm(question) ? "" : null) : prompt(question);
  if (body === null) return;
  try {
    const response = await fetch(action, { method: "POST", body });
    if (!response.ok) alert(await response.text());
  } catch {
    alert("The dashboard did not respond, so your answer may not have been recorded.");
  }
  await refresh();
});

setTimeout(keepRefreshing, INTERVAL_MS);
