// Input, and the one function that redraws.
const video = $("video");

function draw() {
  if (view.time < view.from || view.time > view.from + view.span) view.from = clamp(view.time - view.span / 4, 0, length - view.span);
  const pairs = currentPairs();
  drawOverlay(pairs);
  drawGraph(pairs);
  drawTimeline();
  drawEvents();
  $("seek").value = view.time;
  $("clock").textContent = `${clock(view.time)} / ${clock(length)}`;
}

// The preview skips very long gaps. Each jump is a time of the source (0), and the same moment in the preview (1).
function across(time, from, to) {
  const index = Math.max(0, lastAt(data.jumps, time, from)), [jump, next] = [data.jumps[index], data.jumps[index + 1]];
  return Math.min(time - jump[from] + jump[to], next ? next[to] - 0.01 : Infinity);
}

function seek(time) {
  view.time = clamp(time, 0, length);
  video.currentTime = across(view.time, 0, 1) + 0.002; // a hair late, or rounding shows the frame before
  draw();
}

function step(items, direction) {
  const index = direction > 0 ? lastAt(items, view.time + 0.01) + 1 : lastAt(items, view.time - 0.01);
  video.pause();
  if (items[index]) seek(items[index].time);
}

function zoom(factor) {
  view.span = clamp(view.span * factor, Math.min(length, 8 * data.interval), length);
  view.from = clamp(view.time - view.span / 2, 0, length - view.span);
  draw();
}

function applyFilters() {
  view.confidence = Number($("confidence").value);
  view.words = spoken($("filter").value).toLowerCase().split(",").map((word) => word.trim()).filter(Boolean);
  const sure = data.lives.filter((life) => life.score >= view.confidence), ids = new Set(sure.map((life) => life.id));
  view.lives = sure.filter((life) => passes([life.object, ...life.families.flat().map((span) => predicateName(span[2]))]));
  view.events = data.events.filter((event) => ids.has(event.id) && passes([event.object, event.before, event.after]));
  $("confidence-value").textContent = view.confidence.toFixed(2);
  $("totals").textContent = `${frames.length} frames · ${view.lives.length} pairs · ${view.events.length} events`;
  draw();
}

function follow() {
  if (video.paused) return;
  view.time = Math.min(across(video.currentTime, 1, 0), length);
  draw();
  requestAnimationFrame(follow);
}

const toggle = () => (video.paused ? video.play().catch(() => {}) : video.pause());
video.onplay = video.onpause = () => {
  $("play").textContent = video.paused ? "Play" : "Pause";
  follow();
};
video.onloadedmetadata = draw;
video.onerror = () => ($("no-video").hidden = false);
$("no-video").hidden = !video.error;
$("play").onclick = $("overlay").onclick = toggle;
$("seek").max = length;
$("seek").oninput = () => seek(Number($("seek").value));
$("confidence").min = $("confidence").value = Math.floor(data.threshold * 100) / 100;
$("confidence").oninput = $("filter").oninput = applyFilters;
$("zoom-in").onclick = () => zoom(1 / 2);
$("zoom-out").onclick = () => zoom(2);
$("rows").onscroll = drawTimeline;
$("timeline").onclick = ({ offsetX }) => offsetX >= gutter() && seek(view.from + ((offsetX - gutter()) / plotWidth()) * view.span);
document.onkeydown = (event) => {
  const direction = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (event.target.matches("#filter, #confidence") || event.altKey || event.ctrlKey || event.metaKey) return;
  if (direction) step(event.shiftKey ? view.events : frames, direction);
  else if (event.key === " " && !event.target.matches("button")) toggle();
  else return;
  event.preventDefault();
};
view.span = data.jumps.length > 1 ? length : Math.min(length, 240 * data.interval);
new ResizeObserver(draw).observe($("rows"));
applyFilters();
