// The filter and the keys. The page is whole without them, and no data passes through here as code.
"use strict";
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const [tools, filter, severity, found, keys] = ["tools", "filter", "severity", "found", "keys"].map((id) =>
  document.getElementById(id),
);
const textOf = (elements) => elements.map((element) => element?.textContent ?? "").join(" ").toLowerCase();
const whyOf = (row) => (row.nextElementSibling?.matches(".why:not([data-row])") ? row.nextElementSibling : null);

// An item is a rule, a file or a message. Words may match its heading, or one of its rows.
const items = all("[data-item]").map((element) => {
  const rows = all("[data-row]", element).map((row) => {
    const parts = [row, whyOf(row)].filter(Boolean);
    const label = row.closest("[data-part]")?.querySelector("[data-label]");
    return { parts, text: textOf([...parts.flatMap((part) => [...part.children]), label]) };
  });
  const heading = rows.length ? all("summary, [data-about]", element) : [...element.children, element];
  const table = element.closest("[data-name]")?.dataset.name.toLowerCase();
  return { element, rows, text: `${table ?? ""} ${textOf(heading)}` };
});
const details = all("details");
let wereOpen = null;

/** Opens every part for a while, and later puts each back as it was. */
function openAll(wanted) {
  if (wanted) wereOpen ??= details.map((part) => part.open);
  if (wereOpen) details.forEach((part, at) => (part.open = wanted || wereOpen[at]));
  if (!wanted) wereOpen = null;
}

function applyFilter() {
  const words = filter.value.toLowerCase().split(/\s+/).filter(Boolean);
  const isOn = words.length > 0 || severity.value !== "";
  for (const { element, rows, text } of items) {
    const missing = words.filter((word) => !text.includes(word));
    for (const row of rows) {
      row.parts.forEach((part) => (part.hidden = !missing.every((word) => row.text.includes(word))));
    }
    const hasWords = missing.length === 0 || rows.some((row) => !row.parts[0].hidden);
    element.hidden = !hasWords || (severity.value !== "" && element.dataset.severity !== severity.value);
  }
  for (const part of all("[data-part]")) part.hidden = !part.querySelector("[data-row]:not([hidden])");
  for (const group of all("[data-group]")) group.hidden = isOn && !group.querySelector("[data-item]:not([hidden])");
  openAll(isOn);
  const shown = items.filter((item) => !item.element.hidden).length;
  const summary = shown ? `Showing ${shown} of ${items.length} rules, files and messages.` : "Nothing matches.";
  found.textContent = isOn ? `${summary} Only what this page holds is searched.` : "";
  if (isOn) showMarks();
}

function step(by) {
  const stops = all("summary").filter((summary) => summary.offsetParent);
  const at = stops.indexOf(document.activeElement.closest("details")?.querySelector("summary"));
  stops[Math.min(Math.max(at + by, 0), stops.length - 1)]?.focus();
}

/** Scrolls each wide row sideways until its failing cell is in sight. */
function showMarks() {
  for (const box of all(".samples")) {
    const [cell, frame] = [box.querySelector("tr:not([hidden]) mark"), box].map((one) => one?.getBoundingClientRect());
    if (cell && cell.right > frame.right) box.scrollLeft += cell.left - frame.left - frame.width / 3;
  }
}

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === "Escape") {
    filter.value = severity.value = "";
    applyFilter();
    if (event.target === filter) filter.blur();
  } else if (event.target === filter && event.key === "Enter") step(1);
  else if (event.target.matches("input, select")) return;
  else if (event.key === "/") filter.focus();
  else if (event.key === "j" || event.key === "k") step(event.key === "j" ? 1 : -1);
  else return;
  event.preventDefault();
}

if (tools) {
  tools.hidden = keys.hidden = false;
  tools.addEventListener("input", applyFilter);
  document.addEventListener("keydown", onKey);
  addEventListener("beforeprint", () => openAll(true));
  addEventListener("afterprint", applyFilter);
  showMarks();
}
