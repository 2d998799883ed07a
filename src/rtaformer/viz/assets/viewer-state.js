// The timeline, and the one filtered view of it that every panel draws.
const $ = (id) => document.getElementById(id);
const data = JSON.parse($("data").textContent);
const frames = JSON.parse($("frames").textContent).filter(Boolean).map(([time, aspect, pairs]) => ({ time, aspect, pairs }));
const length = frames.at(-1).time + data.interval;
const view = { time: 0, from: 0, span: length, spans: [], events: [], rows: [] };

const spoken = (name) => name.replaceAll("_", " ");
const clamp = (value, low, high) => Math.max(low, Math.min(high, value));
const element = (tag, className, textContent = "") => Object.assign(document.createElement(tag), { className, textContent });

const people = new Map(), pairs = new Map();
for (const [id, person, subject, objectId, object] of data.pairs) {
  const colour = data.palette[people.size % data.palette.length];
  if (!people.has(person)) people.set(person, { id: person, subject, name: `${subject} #${person}`, colour, sightings: [] });
  pairs.set(id, { id, person: people.get(person), objectId, object, name: `${object} #${objectId}`, sightings: [] });
}
for (const frame of frames) {
  for (const [id, person, boxes] of frame.pairs) {
    const own = people.get(person)?.sightings;
    if (own && own.at(-1)?.time !== frame.time) own.push({ time: frame.time, box: boxes.slice(0, 4) });
    pairs.get(id)?.sightings.push({ time: frame.time, box: boxes.slice(4) });
  }
}
const events = data.events.map(([time, id, , family, before, after, , , , action]) => ({ time, pair: pairs.get(id), family, before, after, action }));
const spans = data.spans.map(([id, predicate, start, end, confidence, active, reversed, ...ends]) => (
  { pair: pairs.get(id), predicate, start, end, confidence, active, reversed, ends: ends.map((index) => events[index]) }
));

// A phrase matches if it is made of these names, or their first words. Its last may still be being typed.
function madeOf(phrase, names) {
  return !phrase || names.some((name) => (
    (name.startsWith(phrase) && (phrase === name || !/\d$/.test(phrase)))
    || [name, name.split(" ")[0]].some((start) => phrase.startsWith(`${start} `) && madeOf(phrase.slice(start.length + 1), names))
  ));
}

function filter(text, least, idle) {
  const plain = (name) => spoken(name).toLowerCase();
  const phrases = plain(text).split(",").map((phrase) => phrase.trim().replace(/\s+/g, " ")).filter(Boolean);
  view.spans = spans.filter(({ pair: { person, object, objectId }, predicate, confidence, active, ends }) => {
    if (confidence < least) return false;
    if (!phrases.length) return active || idle;
    const ofPair = [`${person.subject} ${person.id}`, `#${person.id}`, `#${objectId}`, object, ...object.split("/")].map(plain);
    const ofSpan = [predicate, ...ends.map((event) => event.action).filter(Boolean)].map(plain);
    return phrases.some((phrase) => madeOf(phrase, [...ofPair, ...ofSpan]) && (active || idle || !madeOf(phrase, ofPair)));
  });
  const shown = new Set(view.spans.flatMap((span) => span.ends));
  view.events = events.filter((event) => shown.has(event));
  view.rows = [...Map.groupBy(view.spans, (span) => span.pair)].sort(([a], [b]) => a.person.id - b.person.id || a.id - b.id);
}

// Each pair with the spans that hold now.
function current() {
  const holds = ({ start, end }) => start <= view.time + 1e-3 && (view.time + 1e-3 < end || end >= length - 1e-3);
  return view.rows.map(([pair, own]) => [pair, own.filter(holds)]).filter(([, own]) => own.length);
}

function clock(time) {
  const tenths = Math.round(time * 10);
  return `${Math.floor(tenths / 600)}:${((tenths % 600) / 10).toFixed(1).padStart(4, "0")}`;
}

// The position of the last item at or before a time, or -1.
function lastAt(items, time, key = "time") {
  let low = 0, high = items.length;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (items[middle][key] <= time + 1e-3) low = middle + 1; else high = middle;
  }
  return low - 1;
}

// A canvas's pen, cleared, in CSS pixels at the screen's own resolution.
function penFor(canvas, width, height) {
  [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.textBaseline = "middle";
  return pen;
}

function rounded(pen, x, y, width, height, radius) {
  pen.beginPath();
  pen.roundRect(x, y, width, height, radius);
}
