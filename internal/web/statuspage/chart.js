// Shows a chart's values at the time that the pointer, a finger or the arrow keys pick.

// reading is null, or a chart with the clock time that is picked. Under a mouse it has a share of the width
// instead, since the chart moves on while the mouse does not.
let reading = null;

const valuesOf = (plot) => JSON.parse(plot.dataset.values);
const number = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

function read(picked) {
  reading = picked;
  showReading();
}

function showReading() {
  const readout = document.getElementById("readout");
  if (!reading?.plot.isConnected) reading = null;
  readout.hidden = !reading;
  document.body.classList.toggle("reading", Boolean(reading));
  if (!reading) return;

  const { start, length, names, points, marks } = valuesOf(reading.plot);
  const clock = (time) => new Date(start + time).toISOString().slice(11, 19);
  const at = Math.min(length, Math.max(0, reading.time ? reading.time - start : reading.share * length));
  const point = points.find(([from, to]) => from < at && at <= to);
  const lines = [`${clock(point ? point[1] : at)} UTC`];
  if (!point) lines.push("no data");
  else if (names.length === 0) lines.push("0");
  else lines.push(...names.map((name, i) => `${name}: ${number.format(point[2 + i])}`));
  // A mark is thinner than a finger.
  const isNear = (time) => Math.abs(time - at) <= length / 60 || (point && point[0] < time && time <= point[1]);
  lines.push(...marks.filter(([time]) => isNear(time)).map(([time, text]) => `${clock(time)} ${text}`));
  if (readout.textContent !== lines.join("\n")) readout.textContent = lines.join("\n");

  const box = reading.plot.getBoundingClientRect(), gap = 8;
  const left = box.left + (box.width * at) / length - readout.offsetWidth / 2;
  const above = box.top - readout.offsetHeight - gap;
  readout.style.left = `${scrollX + Math.max(gap, Math.min(left, document.documentElement.clientWidth - readout.offsetWidth - gap))}px`;
  readout.style.top = `${scrollY + (above >= 0 ? above : box.bottom + gap)}px`;
  document.body.style.setProperty("--at", `${(100 * at) / length}%`);
}

function point(event) {
  const plot = event.target.closest(".plot");
  if (!plot) {
    // What a finger or a key has picked stays until something else is touched.
    if (event.type === "pointerdown" || reading?.share !== undefined) read(null);
    return;
  }
  const box = plot.getBoundingClientRect(), share = (event.clientX - box.left) / box.width;
  const { start, length } = valuesOf(plot);
  read(event.pointerType === "mouse" ? { plot, share } : { plot, time: start + share * length });
}
document.addEventListener("pointermove", point);
document.addEventListener("pointerdown", point);

document.addEventListener("keydown", (event) => {
  const plot = event.target;
  if (event.key === "Escape") read(null);
  if (!plot.matches(".plot") || event.altKey || event.ctrlKey || event.metaKey) return;
  const { start, points } = valuesOf(plot);
  const times = points.map(([, to]) => start + to), now = (reading?.plot === plot && reading.time) || Infinity;
  // Times are rounded anew with each refresh.
  const slack = 10;
  const time = {
    ArrowLeft: times.findLast((t) => t < now - slack) ?? times[0],
    ArrowRight: times.find((t) => t > now + slack) ?? times.at(-1),
    Home: times[0],
    End: times.at(-1),
  }[event.key];
  if (!time) return;
  event.preventDefault();
  read({ plot, time: time - slack / 2 });
});
document.addEventListener("focusin", ({ target: plot }) => {
  if (!plot.matches(".plot")) read(null);
  else if (reading?.plot !== plot) plot.dispatchEvent(new KeyboardEvent("keydown", { key: "End", bubbles: true }));
});

