// A band for each pair and family, and the list of events. Both draw only what is in sight, so an hour is as quick as a minute.
const BAND = 19, GAP = 9, AXIS = 22, LISTED = 200;
const pairHeight = BAND * data.families.length + GAP;
const gutter = () => ($("rows").clientWidth < 560 ? 96 : 200);
const plotWidth = () => $("rows").clientWidth - gutter() - 14;
const xOf = (time) => gutter() + ((time - view.from) / view.span) * plotWidth();

function drawTimeline() {
  const { clientWidth: width, clientHeight: height, scrollTop } = $("rows");
  Object.assign($("timeline").style, { width: `${width}px`, height: `${height}px` });
  const lives = view.lives.filter(({ families: [spans] }) => spans[0][0] < view.from + view.span && spans.at(-1)[1] > view.from);
  $("rows-height").style.height = `${Math.max(0, AXIS + lives.length * pairHeight - height)}px`;
  const pen = penFor($("timeline"), width, height), left = gutter(), right = left + plotWidth();
  const first = Math.floor(scrollTop / pairHeight);
  lives.slice(first, first + Math.ceil(height / pairHeight) + 1).forEach((life, n) => {
    const top = AXIS + (first + n) * pairHeight - scrollTop;
    pen.font = "600 12px system-ui, sans-serif";
    pen.fillStyle = colour(life.id);
    pen.fillText(life.object, 14, top + BAND / 2, left > 100 ? 110 : 78);
    pen.font = "11px system-ui, sans-serif";
    pen.fillStyle = "#97a0b8";
    pen.fillText(`#${life.id}`, 14, top + BAND * 1.3);
    life.families.forEach((spans, family) => {
      const y = top + family * BAND;
      pen.fillStyle = "#97a0b8";
      if (left > 100) pen.fillText(data.families[family].name, 130, y + BAND / 2, 64);
      for (let at = Math.max(0, lastAt(spans, view.from, 0)); at < spans.length && xOf(spans[at][0]) < right; at++) {
        const [start, end, index] = spans[at], active = data.predicates[index].active;
        const x = Math.max(left, xOf(start)), wide = Math.min(right, xOf(end)) - x;
        if (wide <= 0) continue;
        pen.fillStyle = active ? colour(life.id) : at % 2 ? "#333a52" : "#272c3f";
        rounded(pen, x, y, Math.max(0.7, wide - 1.5), BAND - 2, 4);
        pen.fill();
        pen.fillStyle = active ? "#14161f" : "#b4bcd2";
        const text = predicateName(index), fits = Math.floor((text.length * (wide - 10)) / pen.measureText(text).width);
        if (fits > 3) pen.fillText(fits < text.length ? `${text.slice(0, fits - 1)}…` : text, x + 5, y + BAND / 2 - 0.5);
      }
    });
  });
  pen.fillStyle = "#181b26";
  pen.fillRect(0, 0, width, AXIS - 2);
  pen.fillStyle = "#97a0b8";
  pen.font = "11px system-ui, sans-serif";
  const step = [1, 2, 5, 10, 30, 60, 120, 300, 600, 1800].find((seconds) => (seconds / view.span) * plotWidth() > 55) ?? 3600 * Math.ceil((90 * view.span) / plotWidth() / 3600);
  for (let time = Math.ceil(view.from / step) * step; xOf(time) < right - 25; time += step) {
    pen.fillRect(xOf(time), 5, 1, 11);
    pen.fillText(clock(time).slice(0, -2), xOf(time) + 4, 10);
  }
  pen.fillStyle = "#ffffff";
  if (xOf(view.time) >= left) pen.fillRect(xOf(view.time) - 1, 2, 2, height);
}

function eventRow(event) {
  const row = document.createElement("li"), button = row.appendChild(document.createElement("button"));
  const add = (tag, textContent) => button.appendChild(Object.assign(document.createElement(tag), { textContent }));
  add("time", clock(event.time));
  add("b", event.object).style.color = colour(event.id);
  add("span", event.family === "pair" ? (event.after === "present" ? "appears" : "leaves") : `${spoken(event.before)} → ${spoken(event.after)}`);
  button.onclick = () => seek(event.time);
  return row;
}

let listed = {};
function drawEvents() {
  const now = lastAt(view.events, view.time), list = $("events");
  if (listed.events === view.events && listed.now === now) return;
  const from = Math.max(0, Math.floor(now / (LISTED / 2) - 0.5) * (LISTED / 2));
  if (listed.events !== view.events || listed.from !== from) list.replaceChildren(...view.events.slice(from, from + LISTED).map(eventRow));
  listed = { events: view.events, from, now };
  [...list.children].forEach((row, n) => row.firstChild.classList.toggle("now", view.events[from + n].time === view.events[now]?.time));
  const row = list.children[now - from];
  if (row && !list.matches(":hover")) list.scrollTop = row.offsetTop - list.clientHeight / 2;
}
