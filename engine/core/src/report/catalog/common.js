// What the search and the graph share. Text from dictionaries only ever becomes a text node or an attribute.
const { nodes, links } = CATALOG;
const ROOT = document.body.dataset.root;
const byId = (id) => document.getElementById(id);
const WHOLE = -1;
const [NAME, TYPE, DESCRIPTION, TAGS, EXPRESSION] = [0, 1, 2, 3, 4];
const HUES = { table: "info", files: "skip", dashboard: "other", pipeline: "other" };
const hueOf = (node) => HUES[node.kind] ?? "good";
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

/** An element with these attributes and children. Those that are null or false are left out. */
function make(tag, attributes = {}, ...children) {
  const isDrawing = ["svg", "path", "marker"].includes(tag);
  const element = document.createElementNS(`http://www.w3.org/${isDrawing ? "2000/svg" : "1999/xhtml"}`, tag);
  const isGiven = (value) => value !== null && value !== undefined && value !== false;
  for (const [name, value] of Object.entries(attributes)) if (isGiven(value)) element.setAttribute(name, value);
  element.append(...children.flat().filter(isGiven));
  return element;
}

// Two databases may have a table of one name, and a dashboard may be named after its table.
const keyOf = (node) => (node.kind === "table" ? node.label : `${node.group}:${node.label}`);

/** The address of a node or one of its columns: on its own page, or else in the graph. */
function addressOf(node, column, onPage = node.page) {
  const state = new URLSearchParams(onPage ? {} : { table: keyOf(node) });
  if (column) state.set("column", column);
  return `${ROOT}${onPage ? node.page : "lineage.html"}${String(state) ? `#${state}` : ""}`;
}

const stateOf = () => new URLSearchParams(location.hash.slice(1));
