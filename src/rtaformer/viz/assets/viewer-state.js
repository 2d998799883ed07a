// The data, and what is shown of it.
const $ = (id) => document.getElementById(id);
const data = JSON.parse($("data").textContent);
const frames = JSON.parse($("frames").textContent).filter(Boolean).map(([time, pairs]) => ({
  time,
  pairs: pairs.map(([id, object, score, person, boxes, said]) => ({ id, name: data.objects[object], score, person, boxes, said })),
}));
const length = frames.at(-1).time + data.interval;
const view = { time: 0, confidence: data.threshold, words: [], from: 0, span: length, lives: [], events: [] };

const spoken = (name) => name.replaceAll("_", " ");
const colour = (id) => data.palette[id % data.palette.length];
const predicateName = (index) => spoken(data.predicates[index].name);
const clamp = (value, low, high) => Math.max(low, Math.min(high, value));

// A filter is phrases between commas, and any one of them may match.
const passes = (names) => !view.words.length || names.some((name) => view.words.some((word) => spoken(name).toLowerCase().includes(word)));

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

// The nearest sampled frame's pairs, their boxes moved towards the next or last frame's to follow the picture.
function currentPairs() {
  const index = Math.max(0, lastAt(frames, view.time));
  let [near, far] = [frames[index], frames[index + 1] ?? frames[index]];
  let share = far === near ? 0 : (view.time - near.time) / (far.time - near.time);
  if (share > 0.5) [near, far, share] = [far, near, 1 - share];
  return near.pairs
    .filter((pair) => pair.score >= view.confidence && passes([pair.name, ...pair.said.map(([index]) => predicateName(index))]))
    .map((pair) => {
      const other = far.pairs.find(({ id }) => id === pair.id) ?? pair;
      return { ...pair, boxes: pair.boxes.map((value, n) => value + share * (other.boxes[n] - value)) };
    })
    .sort((a, b) => a.id - b.id);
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
