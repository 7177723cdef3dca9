// The lineage graph: what lies around one table, or the whole project, and the way of one column through it.
if (byId("graph")) {
  const SPACING = { across: 56, between: 16, margin: 28 };
  // A larger graph is cut to what is nearest; a trace keeps the other tables only in a small one.
  const [MOST_NODES, MOST_CONTEXT, LISTED_COLUMNS] = [120, 24, 8];
  const ICONS = {
    table: "M4 5h16v14H4zM4 10h16M10 10v9",
    files: "M6 3h8l5 5v13H6zM14 3v5h5",
    dashboard: "M5 20v-8M12 20V5M19 20V9",
    pipeline: "M3 12h16M13 6l6 6-6 6",
    database: "M5 6c0-3.5 14-3.5 14 0v12c0 3.5-14 3.5-14 0zM5 6c0 3.5 14 3.5 14 0M5 12c0 3.5 14 3.5 14 0",
  };
  const [graph, viewport, sheet, canvas, caption, steps, focusList, traceList, opener] =
    ["graph", "viewport", "sheet", "canvas", "caption", "steps", "focus", "trace", "open"].map(byId);
  const isOnPage = "table" in graph.dataset;

  // A spot is a node, or one of its columns, as one number.
  const ROOM = 2 ** 20;
  const spotOf = (node, column = WHOLE) => node * ROOM + column + 1;
  const [nodeOf, columnOf] = [(spot) => Math.floor(spot / ROOM), (spot) => (spot % ROOM) - 1];
  const all = links.map(([from, fromColumn, to, toColumn, words]) => ({ from: spotOf(from, fromColumn), to: spotOf(to, toColumn), words, isFaint: words !== "" }));
  const isOfTables = (link) => columnOf(link.from) === WHOLE;
  const SIDES = {
    up: { far: "from", next: Map.groupBy(all.filter((link) => isOfTables(link) || columnOf(link.to) !== WHOLE), (link) => link.to) },
    down: { far: "to", next: Map.groupBy(all, (link) => link.from) },
  };
  let [focus, column, listsAll, size, scale] = [null, WHOLE, false, null, 1];

  /** The links from a spot on, nearest first. A foreign key counts at the start only, and leads no further. */
  function walk(start, { far, next }) {
    const [distances, found] = [new Map([[start, 0]]), []];
    for (const [spot, distance] of distances) {
      for (const link of next.get(spot) ?? []) {
        const isKey = link.isFaint && isOfTables(link);
        if (!isKey || distance === 0) found.push({ ...link, far: link[far], distance });
        if (!isKey && !distances.has(link[far])) distances.set(link[far], distance + 1);
      }
    }
    return found;
  }

  const around = (start) => [...walk(start, SIDES.up), ...walk(start, SIDES.down)].sort((one, other) => one.distance - other.distance);
  const nodesOf = (found) => found.flatMap((link) => [nodeOf(link.from), nodeOf(link.to)]);

  /** The nodes to draw, the links between them, and how many nodes are left out. */
  function choose(traced) {
    const tables = focus === null ? all.filter(isOfTables) : around(spotOf(focus));
    const context = focus === null ? [...nodesOf(tables), ...nodes.keys()] : nodesOf(tables);
    const isCrowded = column !== WHOLE && new Set(context).size > MOST_CONTEXT;
    const wanted = [...new Set([focus ?? [], nodesOf(traced), isCrowded ? [] : context].flat())];
    const shown = new Set(wanted.slice(0, MOST_NODES));
    const isShown = (link) => shown.has(nodeOf(link.from)) && shown.has(nodeOf(link.to));
    return { shown, tables: tables.filter(isShown), traced: traced.filter(isShown), hidden: wanted.length - shown.size };
  }

  function card(at, onTrace) {
    const node = nodes[at];
    const icon = make("svg", { viewBox: "0 0 24 24", class: hueOf(node), "aria-hidden": "true" }, make("path", { d: ICONS[node.kind] ?? ICONS.database }));
    const health = node.tone && node.tone !== "quiet" ? make("span", { class: `dot ${node.tone}` }) : null;
    const head = make("a", { href: addressOf(node, null, isOnPage && node.page), title: node.label }, icon, make("b", {}, node.name), health, make("small", {}, node.group));
    const isTraced = (place) => onTrace.has(spotOf(at, place));
    const own = [...node.columns.keys()].filter((place) => !node.page || !node.columns[place][NAME].startsWith("_"));
    const listed = new Set(at !== focus ? [] : listsAll || own.length <= LISTED_COLUMNS + 1 ? own : own.slice(0, LISTED_COLUMNS));
    const rows = [...node.columns.keys()].filter((place) => listed.has(place) || isTraced(place)).map((place) => {
      const [name, isChosen] = [node.columns[place][NAME], at === focus && place === column];
      return make("button", { type: "button", title: name, class: isTraced(place) && "traced", "aria-pressed": String(isChosen), "data-spot": spotOf(at, place) }, name);
    });
    const unlisted = at === focus ? own.filter((place) => !listed.has(place) && !isTraced(place)).length : 0;
    const isAside = column !== WHOLE && !rows.length && !isTraced(WHOLE);
    return make("div", { class: `node${at === focus ? " focus" : ""}${isAside ? " aside" : ""}`, role: "group", "aria-label": node.label },
      head, rows, unlisted ? make("button", { type: "button", class: "more" }, `${unlisted} more`) : null);
  }

  /** A curve from one spot to another, by way of the places that the layout has kept free. */
  function curve(link, boxes, via, kind) {
    const [from, to] = [link.from, link.to].map((spot) => {
      const box = boxes.get(nodeOf(spot));
      const part = box.element.querySelector(`[data-spot="${spot}"]`) ?? box.element.firstChild;
      return { x: box.x, width: box.width, y: box.y + part.offsetTop + part.offsetHeight / 2 + 1 };
    });
    let [x, y] = [from.x + from.width, from.y];
    let path = `M${x} ${y}`;
    const bend = (place) => `C${(x + place.x) / 2} ${y} ${(x + place.x) / 2} ${place.y} ${place.x - 2} ${place.y}`;
    for (const place of via) [path, x, y] = [`${path}${bend(place)}h${place.width}`, place.x + place.width, place.y];
    path += nodeOf(link.from) === nodeOf(link.to) ? `C${x + 22} ${y} ${x + 26} ${to.y} ${x + 2} ${to.y}` : bend(to);
    return make("path", { d: path, class: `edge ${kind}${link.isFaint ? " dashed" : ""}` });
  }

  function draw() {
    const start = column === WHOLE ? null : spotOf(focus, column);
    const { shown, tables, traced, hidden } = choose(start === null ? [] : around(start));
    const onTrace = new Set([start, ...traced.flatMap((link) => [link.from, link.to])]);
    const boxes = new Map([...shown].map((at) => [at, { element: card(at, onTrace) }]));
    canvas.replaceChildren(...[...boxes.values()].map((box) => box.element));
    for (const box of boxes.values()) [box.width, box.height] = [box.element.offsetWidth + 1, box.element.offsetHeight];
    const pairOf = (link) => `${nodeOf(link.from)} ${nodeOf(link.to)}`;
    const between = [...tables, ...traced].filter((link) => nodeOf(link.from) !== nodeOf(link.to));
    const edges = new Map(between.map((link) => [pairOf(link), { from: boxes.get(nodeOf(link.from)), to: boxes.get(nodeOf(link.to)) }]));
    size = arrange([...boxes.values()], [...edges.values()], SPACING);
    const placed = [...boxes.values()].sort((one, other) => one.x - other.x || one.y - other.y);
    for (const { element, x, y, width } of placed) Object.assign(element.style, { left: `${x}px`, top: `${y}px`, width: `${width}px` });
    const arrow = (id) => make("marker", { id, viewBox: "0 0 8 8", refX: 6, refY: 4, markerWidth: 8, markerHeight: 8, markerUnits: "userSpaceOnUse", orient: "auto" }, make("path", { d: "M0 0l8 4-8 4z" }));
    const line = (kind) => (link) => curve(link, boxes, edges.get(pairOf(link))?.via ?? [], kind);
    const busy = new Set(traced.map(pairOf));
    const lines = [...tables.filter((link) => !busy.has(pairOf(link))).map(line(start === null ? "" : "aside")), ...traced.map(line("traced"))];
    // In the order of reading, so that Tab goes from left to right.
    canvas.replaceChildren(make("svg", { "aria-hidden": "true" }, arrow("arrow"), arrow("traced-arrow"), lines), ...placed.map((box) => box.element));
    zoom(Math.max(fitting(), 0.72), boxes.get(focus));
    explain(start, hidden, (start === null ? tables : traced).some((link) => link.isFaint));
  }

  const fitting = () => Math.min(1, viewport.clientWidth / size.width);

  function zoom(to, box) {
    const [left, top] = box
      ? [box.x + box.width / 2, box.y + (box.element.querySelector("[aria-pressed=true]")?.offsetTop ?? box.height / 2)]
      : [viewport.scrollLeft / scale, viewport.scrollTop / scale];
    scale = Math.max(0.1, Math.min(to, 1.6));
    Object.assign(canvas.style, { width: `${size.width}px`, height: `${size.height}px`, transform: `scale(${scale})` });
    Object.assign(sheet.style, { width: `${Math.floor(size.width * scale)}px`, height: `${Math.floor(size.height * scale)}px` });
    viewport.scrollTo(left * scale - (box ? viewport.clientWidth / 2 : 0), top * scale - (box ? viewport.clientHeight / 2 : 0));
  }

  function describe(spot, words) {
    const [node, fields] = [nodes[nodeOf(spot)], nodes[nodeOf(spot)].columns[columnOf(spot)]];
    const isConsumer = hueOf(node) === "other";
    const name = fields ? [make("span", { class: "muted" }, `${node.label} `), make("b", {}, fields[NAME])] : [make("span", { class: "muted" }, isConsumer ? `${node.kind} ` : "the rows of "), make("b", {}, node.label)];
    const how = fields?.[EXPRESSION] ? [" = ", make("code", {}, fields[EXPRESSION])] : [];
    return make("li", {}, name, how, words ? make("small", {}, ` (${words})`) : null);
  }

  /** The trace in words, for those who cannot see the lines, and for the expressions. */
  function explain(start, hidden, hasDashes) {
    const cut = hidden ? ` ${counted(hidden, "more node")} would not fit.` : "";
    steps.hidden = start === null;
    if (start === null) {
      const invitation = focus === null ? "Choose a table to see what is near it, and to trace its columns." : nodes[focus].columns.length ? "Choose a column to trace it." : "";
      caption.textContent = `${invitation}${hasDashes ? " A dashed line is a foreign key." : ""}${cut}`;
      return;
    }
    const list = (title, side, nothing) => {
      const reached = [...new Map(walk(start, side).map((link) => [link.far, link.words]))];
      const items = reached.slice(0, MOST_NODES).map(([spot, words]) => describe(spot, words));
      return make("div", {}, make("h3", {}, `${title} `, make("span", { class: "count" }, reached.length)), make("ul", {}, items.length ? items : make("li", { class: "muted" }, nothing)));
    };
    const [name, expression] = [NAME, EXPRESSION].map((field) => nodes[focus].columns[column][field]);
    caption.replaceChildren("Tracing ", make("code", {}, expression ? `${name} = ${expression}` : name), `.${hasDashes ? " A dashed line chooses rows or values, and passes none on." : ""}${cut}`);
    steps.replaceChildren(list("Comes from", SIDES.up, "No other column."), list("Goes to", SIDES.down, "Nothing in this catalog reads it."));
  }

  /** Shows what the address asks for. */
  function follow() {
    const [state, was] = [stateOf(), focus];
    const found = nodes.findIndex((node) => keyOf(node) === (graph.dataset.table ?? state.get("table")));
    focus = found < 0 ? null : found;
    const columns = nodes[focus]?.columns ?? [];
    column = columns.findIndex((fields) => fields[NAME] === state.get("column"));
    listsAll &&= was === focus;
    traceList.replaceChildren(make("option", { value: WHOLE }, "Trace a column…"), ...columns.map((fields, at) => make("option", { value: at }, fields[NAME])));
    [traceList.value, traceList.hidden] = [column, columns.length === 0];
    if (!isOnPage) [focusList.value, opener.hidden, opener.href] = [focus ?? "", !nodes[focus]?.page, nodes[focus]?.page ?? ""];
    for (const row of document.querySelectorAll("[data-column]")) row.classList.toggle("chosen", row.dataset.column === state.get("column"));
    const hadFocus = canvas.contains(document.activeElement) && document.activeElement.dataset.spot;
    draw();
    if (hadFocus !== false) (canvas.querySelector(`[data-spot="${hadFocus}"]`) ?? viewport).focus({ preventScroll: true });
  }

  function go(at, name) {
    const address = new URL(at === null ? "lineage.html" : addressOf(nodes[at], name, isOnPage && nodes[at].page), location.href);
    if (address.pathname === location.pathname) location.hash = address.hash;
    else location.assign(address);
  }

  const reveal = () => graph.scrollIntoView({ block: "nearest" });
  for (const [group, members] of isOnPage ? [] : Map.groupBy(nodes.keys(), (at) => (nodes[at].kind === "table" ? nodes[at].group : nodes[at].kind))) {
    focusList.append(make("optgroup", { label: group }, members.map((at) => make("option", { value: at }, nodes[at][nodes[at].kind === "table" ? "name" : "label"]))));
  }
  focusList?.prepend(make("option", { value: "" }, "The whole project"));
  focusList?.addEventListener("change", () => go(focusList.value === "" ? null : Number(focusList.value)));
  traceList.addEventListener("change", () => go(focus, nodes[focus].columns[traceList.value]?.[NAME]));
  document.addEventListener("click", ({ target }) => {
    const { spot, zoom: how, trace } = target.dataset;
    if (spot) go(nodeOf(spot), target.ariaPressed === "true" ? null : target.textContent);
    else if (how) zoom({ in: scale * 1.25, out: scale / 1.25, fit: fitting() }[how]);
    else if (trace !== undefined) {
      go(focus, target.closest("[data-column]").dataset.column);
      traceList.focus({ preventScroll: true });
      reveal();
    } else if (target.matches(".node .more")) {
      listsAll = true;
      follow();
    }
  });
  addEventListener("hashchange", () => (follow(), reveal()));
  follow();
  if (column !== WHOLE) reveal();
}
