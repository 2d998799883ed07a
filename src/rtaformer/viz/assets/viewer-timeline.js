// A row of bands for each pair, and the list of events. Both draw only what is in sight, so an hour is as quick as a minute.
const BAND = 20, GAP = 6, AXIS = 22, LINE = 28;
const gutter = () => ($("rows").clientWidth < 560 ? 120 : 200);
const plotWidth = () => $("rows").clientWidth - gutter() - 14;
const xOf = (time) => gutter() + ((time - view.from) / view.span) * plotWidth();

// Spans that overlap in time go in lanes of their own.
function inLanes(own) {
  const lanes = [];
  for (const span of own) (lanes.find((lane) => lane.at(-1).end <= span.start) ?? lanes[lanes.push([]) - 1]).push(span);
  return lanes;
}

function drawBand(pen, { pair, predicate, start, end, active }, y) {
  const x = Math.max(gutter(), xOf(start)), wide = Math.min(gutter() + plotWidth(), xOf(end)) - x, text = spoken(predicate);
  pen.fillStyle = active ? pair.person.colour : "#30374e";
  rounded(pen, x, y, Math.max(1, wide - 1.5), BAND - 2, 4);
  pen.fill();
  pen.fillStyle = active ? "#14161f" : "#b4bcd2";
  const fits = Math.floor((text.length * (wide - 10)) / pen.measureText(text).width);
  if (fits > 3) pen.fillText(fits < text.length ? `${text.slice(0, fits - 1)}…` : text, x + 5, y + BAND / 2 - 0.5);
}

function drawTimeline() {
  const { clientWidth: width, clientHeight: height, scrollTop } = $("rows"), pen = penFor($("timeline"), width, height);
  Object.assign($("timeline").style, { width: `${width}px`, height: `${height}px` });
  pen.font = "12px system-ui, sans-serif";
  let top = AXIS - scrollTop;
  for (const [pair, own] of view.rows) {
    const lanes = inLanes(own.filter(({ start, end }) => start < view.from + view.span && end > view.from));
    if (!lanes.length) continue;
    if (top < height && top + lanes.length * BAND > 0) {
      pen.fillStyle = pair.person.colour;
      pen.fillText(`#${pair.person.id} · ${pair.name}`, 12, top + BAND / 2, gutter() - 18);
      lanes.forEach((lane, n) => lane.forEach((span) => drawBand(pen, span, top + n * BAND)));
    }
    top += lanes.length * BAND + GAP;
  }
  $("rows-height").style.height = `${Math.max(0, top + scrollTop - height)}px`;
  pen.fillStyle = "#181b26";
  pen.fillRect(0, 0, width, AXIS - 2);
  pen.fillStyle = "#97a0b8";
  const step = [1, 2, 5, 10, 30, 60, 120, 300, 600, 1800].find((seconds) => (seconds / view.span) * plotWidth() > 55) ?? 3600 * Math.ceil((90 * view.span) / plotWidth() / 3600);
  for (let time = Math.ceil(view.from / step) * step; xOf(time) < width - 45; time += step) {
    pen.fillRect(xOf(time), 5, 1, 11);
    pen.fillText(clock(time).slice(0, -2), xOf(time) + 4, 10);
  }
  pen.fillStyle = "#ffffff";
  if (xOf(view.time) >= gutter()) pen.fillRect(xOf(view.time) - 1, 2, 2, height);
  Object.assign($("pan"), { hidden: view.span >= length, max: length - view.span, value: view.from });
}

function eventRow({ time, pair, before, after, action }, isNow) {
  const row = element("li", ""), button = row.appendChild(element("button", `${action ? "action" : ""} ${isNow ? "now" : ""}`));
  const change = after === "absent" ? `stops ${before}` : before === "absent" ? after : `${before} → ${after}`;
  button.append(element("time", "", clock(time)), element("i", "", `#${pair.person.id}`), element("span", "", spoken(action || change)), element("b", "", pair.object));
  button.style.setProperty("--ink", pair.person.colour);
  button.title = `${pair.person.name} ${spoken(action || change)} ${pair.name}`;
  button.onclick = () => seek(time);
  return row;
}

let listed = {};
function drawEvents() {
  const list = $("events"), scroller = list.parentNode, now = lastAt(view.events, view.time);
  const moved = listed.now !== now || listed.events !== view.events;
  list.style.height = `${view.events.length * LINE}px`;
  if (moved && !scroller.matches(":hover")) scroller.scrollTop = now * LINE - scroller.clientHeight / 2;
  const from = Math.max(0, 20 * Math.floor(scroller.scrollTop / LINE / 20) - 20), count = Math.ceil(scroller.clientHeight / LINE) + 60;
  if (!moved && listed.from === from && listed.count === count) return;
  listed = { events: view.events, now, from, count };
  list.style.paddingTop = `${from * LINE}px`;
  list.replaceChildren(...view.events.slice(from, from + count).map((event) => eventRow(event, event.time === view.events[now]?.time)));
}
