// The current frame: boxes on the video, and the graph beside it.
const MOST_DRAWN = 6;

function drawOverlay(pairs) {
  const { clientWidth: width, clientHeight: height } = $("stage");
  const pen = penFor($("overlay"), width, height);
  const aspect = $("video").videoWidth / $("video").videoHeight || 4 / 3;
  const w = Math.min(width, height * aspect), h = w / aspect, left = (width - w) / 2, top = (height - h) / 2;
  const place = ([x1, y1, x2, y2]) => [left + x1 * w, top + y1 * h, (x2 - x1) * w, (y2 - y1) * h];
  const people = new Map(pairs.toReversed().map((pair) => [pair.person, pair]));
  const boxes = [
    ...[...people.values()].map((pair) => [place(pair.boxes), "#ffffff", data.subject]),
    ...pairs.map((pair) => {
      const doing = pair.said.filter(([index]) => data.predicates[index].active).map(([index]) => predicateName(index));
      return [place(pair.boxes.slice(4)), colour(pair.id), [pair.name, ...doing.reverse()].join(" · ")];
    }),
  ];
  for (const [box, ink] of boxes) {
    rounded(pen, ...box, 5);
    for ([pen.strokeStyle, pen.lineWidth] of [["#0007", 4], [ink, 2]]) pen.stroke();
  }
  pen.font = `600 ${width < 500 ? 10 : 12}px system-ui, sans-serif`;
  const taken = [];
  for (const [box, ink, text] of boxes) {
    const wide = pen.measureText(text).width + 12, x = clamp(box[0] - 1, 0, width - wide);
    // A thing's tag goes under it, where it covers no face.
    let y = clamp(ink === "#ffffff" ? box[1] - 20 : box[1] + box[3] + 1, top, top + h - 19);
    while (taken.some((tag) => x < tag.x + tag.wide && tag.x < x + wide && Math.abs(y - tag.y) < 19)) y += box[1] + box[3] > top + h - 60 ? -4 : 4;
    taken.push({ x, y, wide });
    pen.fillStyle = ink;
    rounded(pen, x, y, wide, 19, 5);
    pen.fill();
    pen.fillStyle = "#14161f";
    pen.fillText(text, x + 6, y + 10);
  }
}

function svg(parent, tag, attributes, text = "") {
  const element = document.createElementNS($("graph").namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return parent.appendChild(element);
}

function drawNode(x, y, text, fill) {
  const label = svg($("graph"), "text", { x, y, fill: "#14161f", "font-weight": 650, "font-size": 15, class: "node" }, text);
  const half = label.getComputedTextLength() / 2 + 14;
  label.before(svg($("graph"), "rect", { x: x - half, y: y - 17, width: 2 * half, height: 34, rx: 17, fill }));
  return half;
}

// Subjects on the left, objects on the right, and between them an arrow for each family.
function drawGraph(all) {
  const weight = (pair) => pair.score + pair.said.some(([index]) => data.predicates[index].active);
  const pairs = all.toSorted((a, b) => weight(b) - weight(a)).slice(0, MOST_DRAWN).sort((a, b) => a.id - b.id);
  $("graph-note").textContent = all.length > pairs.length ? `${pairs.length} of ${all.length} pairs; filter for the others` : "";
  const graph = $("graph"), rowHeight = 20 * data.families.length + 34, width = 620;
  const height = Math.max(2, pairs.length) * rowHeight;
  graph.replaceChildren();
  graph.setAttribute("viewBox", `0 0 ${width} ${height}`);
  if (!pairs.length) svg(graph, "text", { x: width / 2, y: height / 2, fill: "#97a0b8" }, "No pair in this frame");
  const rows = pairs.toSorted((a, b) => a.person - b.person);
  const rowY = (pair) => height / 2 + (rows.indexOf(pair) - (rows.length - 1) / 2) * rowHeight;
  for (const person of new Set(rows.map((pair) => pair.person))) {
    const own = rows.filter((pair) => pair.person === person), y = (rowY(own[0]) + rowY(own.at(-1))) / 2;
    const start = 70 + drawNode(70, y, data.subject, "#f4f5fa") + 6;
    for (const pair of own) {
      const end = 520 - drawNode(520, rowY(pair), pair.name, colour(pair.id)) - 7;
      data.families.forEach((family, n) => {
        const said = pair.said.filter(([index]) => data.predicates[index].family === n).sort((a, b) => b[1] - a[1]);
        if (!said.length) return;
        const active = said.some(([index]) => data.predicates[index].active), ink = active ? colour(pair.id) : "#566080";
        const offset = n - (data.families.length - 1) / 2, lane = rowY(pair) + 21 * offset;
        const from = y + 5 * offset + 5 * Math.sign(rowY(pair) - y) * data.families.length / 2, to = rowY(pair) + 9 * offset;
        const d = `M${start},${from} C${start + 70},${from} 170,${lane} 240,${lane} H${end - 60} C${end - 30},${lane} ${end - 35},${to} ${end - 4},${to}`;
        graph.prepend(svg(graph, "path", { d, fill: "none", stroke: ink, "stroke-width": active ? 2.4 : 1.2 }));
        svg(graph, "path", { d: family.reversed ? `M${start - 4},${from} l9,-4 v8z` : `M${end + 3},${to} l-9,-4 v8z`, fill: ink });
        const text = `${said.map(([index]) => predicateName(index)).join(", ")} ${said[0][1].toFixed(2)}`;
        const label = svg(graph, "text", { x: 318, y: lane, fill: active ? ink : "#a5aec6", "font-weight": active ? 650 : 400, "font-size": 14.5 }, text);
        const half = label.getComputedTextLength() / 2 + 6;
        label.before(svg(graph, "rect", { x: 318 - half, y: lane - 8, width: 2 * half, height: 16, fill: "#181b26" }));
      });
    }
  }
}
