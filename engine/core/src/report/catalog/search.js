// The search. Its results take the place of the page's content.
{
  const MOST_RESULTS = 50;
  const [search, found, results, content] = ["search", "found", "results", "content"].map(byId);
  // Letter case and accents make no difference.
  const plain = (text) => text.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase();
  let entries = null;

  function entriesOf(node) {
    const entry = (column, name, about, tags) => ({
      node, column, about, tags,
      name: plain(name),
      own: plain([name, about, ...tags].join("\n")),
      within,
    });
    const within = plain(node.label);
    const about = [node.description, node.owner && `Owner: ${node.owner}`, node.domain && `Domain: ${node.domain}`];
    const table = entry(null, node.name, about.filter(Boolean).join(" · "), node.tags ?? []);
    table.own += `\n${within}`;
    // Control columns are in every table, and a source's columns are mostly those of its table.
    const columns = node.page ? node.columns.filter((column) => !column[NAME].startsWith("_")) : [];
    return [table, ...columns.map((column) => entry(column[NAME], column[NAME], column[DESCRIPTION] ?? "", column[TAGS]))];
  }

  /** Lower is better. A column is found by its own words, which its table's name may narrow. */
  function rank(entry, words) {
    const text = entry.column ? `${entry.within}.${entry.own}` : entry.own;
    if (!words.every((word) => text.includes(word)) || (entry.column && words.every((word) => !entry.own.includes(word) && entry.within.includes(word)))) return null;
    const place = (word) => (entry.name === word ? 0 : entry.name.startsWith(word) ? 1 : entry.name.includes(word) ? 2 : 3);
    return Math.min(...words.map(place)) * 3 + (entry.column ? 1 : entry.node.page ? 0 : 2);
  }

  function marked(text, words) {
    const pattern = new RegExp(`(${words.map((word) => word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")).join("|")})`, "i");
    return text.split(pattern).map((part, at) => (at % 2 ? make("mark", {}, part) : part));
  }

  function row({ node, column, about, tags }, words) {
    const before = column ? `${node.label}.` : node.kind === "table" ? `${node.group}.` : "";
    const name = column ?? (node.kind === "table" ? node.name : node.label);
    const title = make("span", {},
      make("span", { class: "muted" }, marked(before, words)),
      make("span", { class: "name" }, marked(name, words)),
      tags.flatMap((tag) => [" ", make("span", { class: "chip" }, marked(tag, words))]));
    const kind = make("span", { class: `badge ${column ? "plain" : hueOf(node)}` }, column ? "column" : node.kind);
    return make("li", {}, make("a", { href: addressOf(node, column) }, kind, title, about ? make("small", {}, marked(about, words)) : null));
  }

  function show() {
    const words = plain(search.value).split(/\s+/).filter(Boolean);
    if (words.length) entries ??= nodes.flatMap(entriesOf);
    const ranked = [];
    for (const entry of words.length ? entries : []) {
      const place = rank(entry, words);
      if (place !== null) (ranked[place] ??= []).push(entry);
    }
    const all = ranked.flat();
    results.replaceChildren(...all.slice(0, MOST_RESULTS).map((entry) => row(entry, words)));
    [content.hidden, results.hidden] = [words.length > 0, all.length === 0];
    const count = all.length > MOST_RESULTS ? `The first ${MOST_RESULTS} of ${counted(all.length, "result")}` : counted(all.length, "result");
    found.textContent = words.length ? (all.length ? `${count}.` : "Nothing matches.") : "";
    if (words.length) scrollTo(0, 0);
  }

  function ask(text) {
    search.value = text;
    show();
  }

  function step(by) {
    const stops = [search, ...results.querySelectorAll("a")];
    stops[Math.max(0, Math.min(stops.indexOf(document.activeElement) + by, stops.length - 1))].focus();
  }

  search.addEventListener("input", show);
  document.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.key === "Escape" && search.value) {
      ask("");
      search.focus();
    } else if (event.key === "Enter" && event.target === search) results.querySelector("a")?.click();
    else if (["ArrowDown", "ArrowUp"].includes(event.key) && !results.hidden) step(event.key === "ArrowDown" ? 1 : -1);
    else if (event.key === "/" && !event.target.matches("input")) search.select();
    else return;
    event.preventDefault();
  });
  document.addEventListener("click", (event) => {
    const [tag, result] = [event.target.closest("[data-search]"), event.target.closest("#results a")];
    // A result on this very page loads nothing, so the content has to come back.
    if (result?.pathname === location.pathname) ask("");
    if (!tag) return;
    event.preventDefault();
    ask(tag.textContent);
    search.focus();
  });
  // The browser brings the words back with its Back button.
  addEventListener("pageshow", show);
}
