// Places boxes in layers from left to right, so that edges run one way and seldom cross.

/**
 * Gives each box, which has a `width` and a `height`, its `x` and `y` and the width of its layer. Each edge
 * between two boxes gets `via`: the places at which it passes the layers between them. Returns the whole size.
 */
function arrange(boxes, edges, { across, between, margin }) {
  for (const box of boxes) Object.assign(box, { before: [], after: [], layer: 0, y: 0 });
  rankLayers(boxes, edges);
  const layers = [];
  const put = (box) => (layers[box.layer] ??= []).push(box);
  boxes.forEach(put);
  for (const edge of edges) {
    edge.via = [];
    for (let layer = edge.from.layer + 1; layer < edge.to.layer; layer++) edge.via.push({ layer, width: 0, height: 0, y: 0, before: [], after: [] });
    edge.via.forEach(put);
    [edge.from, ...edge.via, edge.to].reduce((left, right) => (left.after.push(right), right.before.push(left), right));
  }
  const filled = layers.filter(Boolean);
  filled.forEach((layer) => stack(layer, between, () => null));
  for (let sweep = 0; sweep < 8; sweep++) {
    const [order, side] = sweep % 2 ? [filled.toReversed(), "after"] : [filled, "before"];
    order.forEach((layer) => stack(layer, between, (box) => box[side]));
  }
  for (const layer of [...filled, ...filled.toReversed()]) stack(layer, between, (box) => [...box.before, ...box.after]);
  const all = filled.flat();
  const top = all.reduce((least, box) => Math.min(least, box.y), Infinity);
  let x = margin;
  for (const layer of filled) {
    const width = Math.max(...layer.map((box) => box.width));
    layer.forEach((box) => Object.assign(box, { x, width, y: margin + box.y - top }));
    x += width + across;
  }
  const bottom = all.reduce((most, box) => Math.max(most, box.y + box.height), 0);
  return { width: x - across + margin, height: bottom + margin };
}

/** Each box comes after all that lead to it, and then moves up to the first that it leads to. */
function rankLayers(boxes, edges) {
  const next = Map.groupBy(edges, (edge) => edge.from);
  const [order, seen] = [[], new Set()];
  const visit = (box) => {
    if (seen.has(box)) return;
    seen.add(box);
    next.get(box)?.forEach((edge) => visit(edge.to));
    order.push(box);
  };
  boxes.forEach(visit);
  // An edge that closes a circle is left to run backwards.
  const place = new Map(order.map((box, at) => [box, at]));
  const ahead = (box) => (next.get(box) ?? []).map((edge) => edge.to).filter((to) => place.get(to) < place.get(box));
  for (const box of order.toReversed()) ahead(box).forEach((to) => (to.layer = Math.max(to.layer, box.layer + 1)));
  for (const box of order) if (ahead(box).length) box.layer = Math.min(...ahead(box).map((to) => to.layer)) - 1;
}

/** Orders a layer by where its boxes' neighbours are, and puts each as near to them as the others allow. */
function stack(layer, between, neighboursOf) {
  const middle = (box) => box.y + box.height / 2;
  for (const box of layer) {
    const neighbours = neighboursOf(box) ?? [];
    box.wish = neighbours.length ? neighbours.reduce((sum, other) => sum + middle(other), 0) / neighbours.length : middle(box);
  }
  layer.sort((one, other) => one.wish - other.wish);
  // Boxes that would overlap become one run, which lies where its members want it on average.
  const runs = [];
  for (const box of layer) {
    let run = { boxes: [box], top: box.wish - box.height / 2, height: box.height + between };
    while (runs.length && runs.at(-1).top + runs.at(-1).height > run.top) {
      const above = runs.pop();
      const joined = [...above.boxes, ...run.boxes];
      const top = (above.top * above.boxes.length + (run.top - above.height) * run.boxes.length) / joined.length;
      run = { boxes: joined, top, height: above.height + run.height };
    }
    runs.push(run);
  }
  for (const run of runs) run.boxes.reduce((y, box) => ((box.y = y), y + box.height + between), run.top);
}
