// Input, and the one function that redraws.
const video = $("video");

function draw() {
  const now = current();
  drawOverlay(now);
  drawGraph(now);
  drawTimeline();
  drawEvents();
  $("seek").value = view.time;
  $("clock").textContent = `${clock(view.time)} / ${clock(length)}`;
}

function pan(from) {
  view.from = clamp(from, 0, length - view.span);
  draw();
}

function show(time) {
  view.time = clamp(time, 0, length);
  pan(view.time < view.from || view.time > view.from + view.span ? view.time - view.span / 4 : view.from);
}

// The preview skips very long gaps. Each jump is a time of the source (0), and the same moment in the preview (1).
function across(time, from, to) {
  const index = Math.max(0, lastAt(data.jumps, time, from)), [jump, next] = [data.jumps[index], data.jumps[index + 1]];
  return Math.min(time - jump[from] + jump[to], next ? next[to] - 0.01 : Infinity);
}

function seek(time) {
  show(time);
  video.currentTime = across(view.time, 0, 1) + 0.002; // a hair late, or rounding shows the frame before
}

function step(items, direction) {
  const index = direction > 0 ? lastAt(items, view.time + 0.01) + 1 : lastAt(items, view.time - 0.01);
  video.pause();
  if (items[index]) seek(items[index].time);
}

function zoom(factor) {
  view.span = clamp(view.span * factor, Math.min(length, 8 * data.interval), length);
  pan(view.time - view.span / 2);
}

const counted = (count, word) => `${count} ${word}${count === 1 ? "" : "s"}`;

function applyFilters() {
  filter($("filter").value, Number($("confidence").value), $("idle").checked);
  $("confidence-value").textContent = Number($("confidence").value).toFixed(2);
  const totals = [counted(view.rows.length, "pair"), counted(view.events.length, "event"), counted(frames.length, "frame")];
  $("totals").textContent = (frames.length > 1 ? totals : totals.slice(0, 1)).join(" · ");
  draw();
}

function follow() {
  if (video.paused) return;
  show(across(video.currentTime, 1, 0));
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
$("confidence").oninput = $("filter").oninput = $("idle").oninput = applyFilters;
window.onpageshow = () => setTimeout(applyFilters); // Going back, a browser refills the controls after this event.
$("zoom-in").onclick = () => zoom(1 / 2);
$("zoom-out").onclick = () => zoom(2);
$("pan").oninput = () => pan(Number($("pan").value));
$("rows").onscroll = drawTimeline;
$("rows").onwheel = ({ deltaX }) => deltaX && pan(view.from + (deltaX / plotWidth()) * view.span);
$("events").parentNode.onscroll = drawEvents;
$("timeline").onclick = ({ offsetX }) => offsetX >= gutter() && seek(view.from + ((offsetX - gutter()) / plotWidth()) * view.span);
document.onkeydown = (event) => {
  const direction = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (event.target.matches("header input, #pan") || event.altKey || event.ctrlKey || event.metaKey) return;
  if (direction) step(event.shiftKey ? view.events : frames, direction);
  else if (event.key === " " && !event.target.matches("#play, h2 button")) toggle();
  else return;
  event.preventDefault();
};
document.onkeyup = (event) => event.key === " " && event.target.matches("#events button") && event.preventDefault();
document.body.classList.toggle("still", frames.length === 1);
view.span = data.jumps.length > 1 ? length : Math.min(length, 240 * data.interval);
applyFilters();
new ResizeObserver(draw).observe($("stage"));
