// Keeps the page current, and changes its view without loading it anew. The server has escaped all text.
// Without this script every link and form still works.

import { patch } from "./patch.js";

const EVERY_MS = 2000;
/** While a part of the page has yet to be read from the cluster, or is old. */
const SOON_MS = 500;
const PATIENCE_MS = 8000;
const TYPING_MS = 250;

/** @type {ReturnType<typeof setTimeout> | undefined} */
let timer;
/** Counts the requests, so that a late answer cannot replace a newer one. */
let latestRequest = 0;
/** The URL without its fragment that the page shows, or is about to. */
let shownView = viewOf(location);

/**
 * @param {Location | URL} url
 * @returns {string}
 */
function viewOf(url) {
  return url.pathname + url.search;
}

/** @returns {boolean} */
function isTextSelected() {
  return Boolean(getSelection()?.toString());
}

/**
 * @param {() => void} action
 * @param {number} milliseconds
 * @returns {void}
 */
function schedule(action, milliseconds) {
  clearTimeout(timer);
  timer = setTimeout(action, milliseconds);
}

/** @returns {void} */
function scheduleRefresh() {
  schedule(refresh, document.body.hasAttribute("data-awaited") ? SOON_MS : EVERY_MS);
}

/** @returns {Promise<Document | null>} Null if thorq dashboard does not answer. */
async function fetchPage() {
  try {
    const response = await fetch(shownView, { signal: AbortSignal.timeout(PATIENCE_MS) });
    const isPage = response.headers.get("content-type")?.startsWith("text/html");
    return isPage ? new DOMParser().parseFromString(await response.text(), "text/html") : null;
  } catch {
    return null;
  }
}

/** @returns {Promise<boolean>} False if the user has asked for something else meanwhile. */
async function update() {
  clearTimeout(timer);
  const request = ++latestRequest;
  const page = await fetchPage();
  if (request !== latestRequest) return false;
  document.documentElement.classList.toggle("offline", !page);
  // Selected text might change or go, so the page stands still until the selection ends, and says so.
  document.documentElement.classList.toggle("paused", isTextSelected());
  if (page && !isTextSelected()) {
    document.title = page.title;
    patch(document.body, page.body);
  }
  scheduleRefresh();
  return true;
}

/** @returns {void} */
function refresh() {
  // A hidden tab need not trouble the cluster.
  if (!document.hidden) update();
}

/**
 * Shows another view of this page. The focus and the scroll stay where they are.
 * @param {URL} url
 * @param {"pushState" | "replaceState"} change
 * @returns {Promise<boolean>} As `update` does.
 */
function show(url, change) {
  if (viewOf(url) !== viewOf(location)) history[change](null, "", url);
  shownView = viewOf(url);
  if (isTextSelected()) getSelection()?.removeAllRanges();
  return update();
}

/**
 * The same for a link or the Back button, after which the fields have to follow the URL.
 * @param {URL} url
 * @param {"pushState" | "replaceState"} change
 * @returns {Promise<void>}
 */
async function showWithFields(url, change) {
  if (await show(url, change)) for (const form of document.forms) form.reset();
}

/**
 * @param {HTMLFormElement} form
 * @returns {URL} Without the fields that are empty.
 */
function urlOf(form) {
  const url = new URL(form.action);
  for (const [name, value] of new FormData(form)) if (value) url.searchParams.set(name, String(value));
  return url;
}

/**
 * @param {HTMLButtonElement} button
 * @returns {Promise<void>}
 */
async function copyCommand(button) {
  await navigator.clipboard.writeText(button.parentElement?.querySelector("code")?.textContent ?? "");
  button.textContent = "Copied";
}

document.addEventListener("click", (event) => {
  if (!(event.target instanceof Element)) return;
  const button = event.target.closest(".command button");
  if (button instanceof HTMLButtonElement) copyCommand(button);
  const link = event.target.closest("a");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  const url = new URL(link.getAttribute("href") ?? "", location.href);
  // Another job's page is a new page, and should begin at its top.
  const isAnotherView = url.pathname === location.pathname && !url.hash && !url.pathname.endsWith("/job");
  if (link.ariaDisabled) {
    event.preventDefault();
  } else if (isAnotherView) {
    event.preventDefault();
    showWithFields(url, "pushState");
  }
});

document.addEventListener("submit", (event) => {
  if (event.target instanceof HTMLFormElement && event.target.id === "view") {
    event.preventDefault();
    show(urlOf(event.target), "pushState");
  }
});

document.addEventListener("change", ({ target }) => {
  const isField = target instanceof HTMLSelectElement || target instanceof HTMLInputElement;
  if (isField && target.form?.id === "view" && target.type !== "search") target.form.requestSubmit();
});

document.addEventListener("input", ({ target }) => {
  const form = target instanceof HTMLInputElement && target.type === "search" ? target.form : null;
  if (form?.id !== "view") return;
  // An answer that is on its way knows nothing of this text, and must not erase it.
  latestRequest++;
  schedule(() => show(urlOf(form), "replaceState"), TYPING_MS);
});

document.addEventListener("keydown", (event) => {
  const search = document.querySelector("input[type=search]");
  if (event.key === "/" && !(event.target instanceof HTMLInputElement) && search instanceof HTMLElement) {
    event.preventDefault();
    search.focus();
  }
});

addEventListener("popstate", () => {
  if (viewOf(location) !== shownView) showWithFields(new URL(location.href), "replaceState");
});
document.addEventListener("visibilitychange", refresh);
scheduleRefresh();
