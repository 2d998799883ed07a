// The present moment: boxes on the video, and the graph beside it.
const TAG = 19;

// Between its sightings a box moves evenly, so it follows the picture, and bridges frames that missed it.
function boxAt({ sightings }) {
  const index = Math.max(0, lastAt(sightings, view.time)), [early, late] = [sightings[index], sightings[index + 1] ?? sightings[index]];
  const share = early === late ? 0 : clamp((view.time - early.time) / (late.time - early.time), 0, 1);
  return early.box.map((value, n) => value + share * (late.box[n] - value));
}

function fitted([left, top, width, height], aspect) {
  const w = Math.min(width, height * aspect), h = w / aspect;
  return [left + (width - w) / 2, top + (height - h) / 2, w, h];
}

// The free place within the stage that is nearest to the wanted one, if there is any.
function placeTag(x, y, wide, taken, width, height) {
  const places = [];
  for (let top = y % TAG; top + TAG <= height; top += TAG) {
    for (const left of [x, ...taken.flatMap((tag) => [tag.x + tag.wide + 1, tag.x - wide - 1])]) places.push({ x: clamp(left, 0, width - wide), y: top, wide });
  }
  const isFree = (one) => !taken.some((tag) => one.x < tag.x + tag.wide && tag.x < one.x + wide && Math.abs(one.y - tag.y) < TAG - 0.01);
  return places.sort((a, b) => Math.hypot(a.x - x, a.y - y) - Math.hypot(b.x - x, b.y - y)).find(isFree);
}

function drawOverlay(now) {
  const { clientWidth: width, clientHeight: height } = $("stage"), pen = penFor($("overlay"), width, height);
  const { aspect } = frames[Math.max(0, lastAt(frames, view.time))];
  const [left, top, w, h] = fitted(fitted([0, 0, width, height], $("video").videoWidth / $("video").videoHeight || aspect), aspect);
  const place = (one) => boxAt(one).map((share, n) => (n % 2 ? top + share * h : left + share * w));
  const centre = ([x1, y1, x2, y2]) => [(x1 + x2) / 2, (y1 + y2) / 2];
  const stroke = (ink, thick) => { for ([pen.strokeStyle, pen.lineWidth] of [["#0007", thick + 2], [ink, thick]]) pen.stroke(); };
  const outline = ([x1, y1, x2, y2], ink, thick) => { rounded(pen, x1, y1, x2 - x1, y2 - y1, 5); stroke(ink, thick); };

  const tags = [];
  for (const person of new Set(now.map(([pair]) => pair.person))) {
    const box = place(person);
    outline(box, person.colour, 3);
    tags.push([box[0], box[1] - TAG, person.name, person.colour, "#14161f"]);
  }
  for (const [pair, own] of now) {
    const box = place(pair), doing = own.filter((span) => span.active).map((span) => spoken(span.predicate)), ink = pair.person.colour;
    outline(box, ink, 1.5);
    if (doing.length) {
      pen.beginPath();
      pen.moveTo(...centre(place(pair.person)));
      pen.lineTo(...centre(box));
      pen.arc(...centre(box), 2, 0, 7);
      stroke(ink, 2);
    }
    tags.push([box[0], box[3], [pair.object, ...doing].join(" · "), "#14161fd9", ink]); // under it, where it covers no face
  }
  pen.font = `600 ${width < 500 ? 11 : 12}px system-ui, sans-serif`;
  const taken = [];
  for (const [x, y, text, paper, ink] of tags) {
    const wide = Math.min(width, pen.measureText(text).width + 12), tag = placeTag(x, clamp(y, 0, height - TAG), wide, taken, width, height);
    if (!tag) continue;
    taken.push(tag);
    pen.fillStyle = paper;
    rounded(pen, tag.x, tag.y, wide, TAG - 1, 5);
    pen.fill();
    pen.fillStyle = ink;
    pen.fillText(text, tag.x + 6, tag.y + TAG / 2, wide - 12);
  }
  view.tags = taken;
}

// People on the left, things on the right, and between them an arrow for each predicate.
let graphed = null;
function drawGraph(now) {
  const holding = now.flatMap(([, own]) => own);
  if (graphed?.length === holding.length && graphed.every((span, n) => span === holding[n])) return;
  graphed = holding;
  const groups = [...Map.groupBy(now, ([pair]) => pair.person)].map(([person, theirs]) => {
    const group = element("div", "person");
    group.style.setProperty("--ink", person.colour);
    group.append(element("span", "node subject", person.name));
    group.firstChild.style.gridRow = `span ${theirs.length}`;
    for (const [pair, own] of theirs) {
      const edges = element("div", "edges");
      for (const { predicate, confidence, active, reversed } of own) {
        edges.append(element("div", `edge${active ? "" : " idle"}${reversed ? " reversed" : ""}`, `${spoken(predicate)} ${confidence.toFixed(2)}`));
      }
      group.append(edges, element("span", "node", pair.name));
    }
    return group;
  });
  $("graph").replaceChildren(...(groups.length ? groups : [element("p", "quiet", "Nothing to show at this moment")]));
}
