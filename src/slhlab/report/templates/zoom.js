// Replaces the still t-plot around this script by one that zooms. zoom.py describes the data.
(async (figure) => {
  const data = JSON.parse(figure.dataset.plot);
  const INK = "#1c2430", MUTED = "#5b6675", GRID = "#e6eaf0", BLUE = "#2563a8", RED = "#c2362b";
  const TINTS = ["#dfe7f3", "#f3e9d6"];
  const LEFT = 52, RIGHT = 20, BOTTOM = 40, ROW = 20, HEIGHT = 340, FEWEST = 4;

  async function unpack(text) {
    const letters = atob(text), packed = new Uint8Array(letters.length);
    for (let i = 0; i < packed.length; i++) packed[i] = letters.charCodeAt(i);
    const stream = new Response(packed).body.pipeThrough(new DecompressionStream("deflate"));
    const bytes = new Uint8Array(await new Response(stream).arrayBuffer());
    const n = bytes.length / 4, values = new Int32Array(n);
    for (let i = 0; i < n; i++) {
      const word = bytes[i] | (bytes[n + i] << 8) | (bytes[2 * n + i] << 16) | (bytes[3 * n + i] << 24);
      values[i] = (word >>> 1) ^ -(word & 1);
    }
    return values;
  }

  const codes = await unpack(data.t);
  const columns = await Promise.all(data.calls.map(unpack));
  for (const column of columns) for (let i = 1; i < column.length; i++) column[i] += column[i - 1];
  const [callStarts = [], callLengths, callFormats, ...callNumbers] = columns;

  const tOf = (code) => (Math.abs(code) === data.infinite ? code * Infinity : code * data.step);
  const count = (value) => value.toLocaleString("en-US");
  const callName = (i) => data.formats[callFormats[i]].replace(/\{(\d)\}/g, (_, k) => callNumbers[k][i]);

  // The last call that starts at or before a sample, or -1.
  function callIndex(sample) {
    let low = -1, high = callStarts.length;
    while (high - low > 1) {
      const middle = (low + high) >> 1;
      if (callStarts[middle] <= sample) low = middle;
      else high = middle;
    }
    return low;
  }

  function ticks(low, high, wanted, least) {
    const rough = Math.max((high - low) / wanted, least), power = 10 ** Math.floor(Math.log10(rough));
    const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough), found = [];
    for (let k = Math.ceil(low / step); k * step <= high; k++) found.push(k * step + 0);
    return found;
  }

  const canvas = document.createElement("canvas"), pen = canvas.getContext("2d");
  const bar = document.createElement("div"), readout = document.createElement("p");
  const top = 6 + (!data.bands.length ? 0 : callStarts.length ? 2 * ROW : ROW), bottom = HEIGHT - BOTTOM;
  let from = 0, to = data.length, width = 0, leak = -1;
  const grabbed = new Map(); // the sample under each finger, or under the mouse's button, and where that is now

  // Sample i covers i to i + 1, and is drawn in the middle.
  const xOf = (sample) => LEFT + ((sample - from) / (to - from)) * width;
  const sampleAt = (x) => from + ((x - LEFT) / width) * (to - from);

  // The lowest and highest point of each pixel column. Every point in view counts, so no peak is lost.
  function extremes() {
    const first = Math.floor(from / data.stride), last = Math.min(codes.length, Math.ceil(to / data.stride));
    const size = Math.max(1, Math.floor((last - first) / width)), points = [];
    for (let start = first; start < last; start += size) {
      let low = start, high = start;
      for (let i = start, end = Math.min(last, start + size); i < end; i++) {
        if (codes[i] < codes[low]) low = i;
        if (codes[i] > codes[high]) high = i;
      }
      points.push(...(low === high ? [low] : [Math.min(low, high), Math.max(low, high)]));
    }
    return points;
  }

  function write(text, x, y, align, colour = MUTED) {
    Object.assign(pen, { fillStyle: colour, textAlign: align });
    pen.fillText(text, x, y);
  }

  function line(x0, y0, x1, y1, colour, dashes = []) {
    pen.beginPath();
    pen.setLineDash(dashes);
    pen.strokeStyle = colour;
    pen.moveTo(x0, y0);
    pen.lineTo(x1, y1);
    pen.stroke();
    pen.setLineDash([]);
  }

  // Draws the longest of `names` that fits.
  function band(start, stop, row, tint, names, shade) {
    const x0 = Math.max(LEFT, xOf(start)), x1 = Math.min(LEFT + width, xOf(stop)), y = 2 + row * ROW;
    if (x1 <= x0) return;
    pen.fillStyle = TINTS[tint % 2];
    pen.fillRect(x0, y, Math.max(1, x1 - x0), ROW - 2);
    pen.globalAlpha = shade ? 0.3 : 0;
    pen.fillRect(x0, top, x1 - x0, bottom - top);
    pen.globalAlpha = 1;
    const name = names.find((text) => pen.measureText(text).width + 2 < x1 - x0);
    if (name) write(name, (x0 + x1) / 2, y + ROW / 2, "center", INK);
  }

  function drawBands() {
    const first = Math.max(0, callIndex(from)), last = callIndex(to), detailed = last - first < width / 4;
    data.bands.forEach(([name, start, stop], i) => {
      band(start, stop, 0, i, [name, name.replace("Layer ", "")], !detailed || !callStarts.length);
    });
    for (let i = first; detailed && i <= last; i++) {
      const name = callName(i);
      band(callStarts[i], callStarts[i] + callLengths[i], 1, i, [name, name.split(" ")[0]], true);
    }
    if (!detailed) write("Zoom in to see each hash call", LEFT + width / 2, 2 + 1.5 * ROW, "center");
  }

  function draw() {
    if (!canvas.clientWidth) return;
    const ratio = window.devicePixelRatio || 1;
    width = Math.max(1, canvas.clientWidth - LEFT - RIGHT);
    Object.assign(canvas, { width: canvas.clientWidth * ratio, height: HEIGHT * ratio });
    pen.scale(ratio, ratio);
    Object.assign(pen, { font: "12px system-ui, sans-serif", textBaseline: "middle", lineJoin: "round" });
    const points = extremes(), sizes = points.map((i) => Math.abs(tOf(codes[i]))).filter(Number.isFinite);
    const ceiling = 1.15 * Math.max(data.critical, ...sizes);
    const yOf = (t) => (top + bottom - (Math.max(-1, Math.min(1, t / ceiling)) * (bottom - top)) / 1.05) / 2;

    drawBands();
    for (const t of ticks(-ceiling, ceiling, 8, 1)) {
      line(LEFT, yOf(t), LEFT + width, yOf(t), GRID);
      write(Math.abs(t) < 1e5 ? count(t) : t.toExponential(0), LEFT - 6, yOf(t), "right");
    }
    for (const sample of ticks(from - 0.5, to - 0.5, width / 100, 1)) {
      line(xOf(sample + 0.5), bottom, xOf(sample + 0.5), bottom + 4, MUTED);
      write(count(sample), xOf(sample + 0.5), bottom + 13, "center");
    }
    line(LEFT, bottom, LEFT + width, bottom, MUTED);
    write(data.label, LEFT + width / 2, HEIGHT - 8, "center");
    write("t", 6, yOf(0), "center");
    for (const t of [-data.critical, data.critical]) line(LEFT, yOf(t), LEFT + width, yOf(t), RED, [5, 4]);

    pen.beginPath();
    pen.rect(LEFT, top - 4, width, bottom - top + 8);
    pen.clip();
    const places = points.map((i) => [xOf((i + 0.5) * data.stride), yOf(tOf(codes[i])), tOf(codes[i])]);
    pen.beginPath();
    for (const [x, y] of places) pen.lineTo(x, y);
    pen.strokeStyle = BLUE;
    pen.stroke();
    for (const [x, y, t] of places) {
      const over = Math.abs(t) > data.critical;
      if (!over && points.length > width / 6) continue;
      pen.beginPath();
      pen.arc(x, y, Number.isFinite(t) ? 2.5 : 4.5, 0, 2 * Math.PI);
      pen.fillStyle = over ? RED : BLUE;
      pen.fill();
    }
    const peak = points.reduce((a, b) => (Math.abs(codes[b]) > Math.abs(codes[a]) ? b : a));
    describe("Largest in view, at", peak * data.stride);
  }

  function describe(opening, sample) {
    const t = tOf(codes[Math.floor(sample / data.stride)]), call = callIndex(sample);
    const phase = data.bands.find(([, start, stop]) => start <= sample && sample < stop)?.[0];
    const name = call >= 0 && sample < callStarts[call] + callLengths[call] ? callName(call) : null;
    const value = t.toFixed(data.step < 0.1 ? 2 : 1).replace("Infinity", "∞");
    const parts = new Set([`${opening} ${count(sample)}: t = ${value}`, phase, name].filter(Boolean));
    readout.textContent = [...parts].join(" · ");
  }

  function show(start, stop) {
    const span = Math.min(data.length, Math.max(FEWEST, stop - start));
    from = Math.max(0, Math.min(data.length - span, (start + stop - span) / 2));
    to = from + span;
    draw();
  }

  function zoom(factor, centre = (from + to) / 2) {
    const bounded = Math.max(factor, FEWEST / (to - from));
    show(centre - (centre - from) * bounded, centre + (to - centre) * bounded);
  }

  // Keeps the samples that were grabbed under their fingers. One finger moves the view, and two also zoom it.
  function follow(moved) {
    const other = [...grabbed.values()].find((each) => each !== moved);
    const pinched = other && (width * (other.sample - moved.sample)) / (other.x - moved.x);
    const span = pinched > 0 ? Math.min(data.length, Math.max(FEWEST, pinched)) : to - from;
    const start = moved.sample - ((moved.x - LEFT) / width) * span;
    show(start, start + span);
  }

  function nextLeak() {
    leak = (leak + 1) % data.leaks.length;
    show(data.leaks[leak][0] - 40, data.leaks[leak][1] + 40);
  }

  // A link such as report.html#100:200 opens that view.
  function followLink() {
    const wanted = /^#(\d+):(\d+)$/.exec(location.hash);
    if (wanted) show(Number(wanted[1]), Number(wanted[2]));
    else draw();
  }

  const buttons = { "Zoom in": () => zoom(0.25), "Zoom out": () => zoom(4), All: () => show(0, data.length) };
  if (data.leaks.length) buttons["Next leak"] = nextLeak;
  for (const [name, onclick] of Object.entries(buttons))
    bar.append(Object.assign(document.createElement("button"), { textContent: name, onclick }));
  bar.append("Scroll, pinch or double-click to zoom, and drag to move.");

  canvas.addEventListener("wheel", (event) => {
    if (event.deltaY > 0 && to - from === data.length) return; // let the page scroll past
    event.preventDefault();
    zoom(event.deltaY > 0 ? 1.4 : 1 / 1.4, sampleAt(event.offsetX));
  });
  canvas.ondblclick = (event) => zoom(0.125, sampleAt(event.offsetX));
  canvas.onpointerdown = (event) => {
    grabbed.set(event.pointerId, { sample: sampleAt(event.offsetX), x: event.offsetX });
    canvas.setPointerCapture(event.pointerId);
  };
  canvas.onpointerup = canvas.onpointercancel = (event) => grabbed.delete(event.pointerId);
  canvas.onpointermove = (event) => {
    const sample = sampleAt(event.offsetX);
    if (grabbed.has(event.pointerId)) follow(Object.assign(grabbed.get(event.pointerId), { x: event.offsetX }));
    else if (sample >= from && sample < to) describe("At", Math.floor(sample));
  };
  canvas.onpointerleave = draw;

  canvas.style.height = `${HEIGHT}px`;
  canvas.setAttribute("role", "img");
  canvas.setAttribute("aria-label", figure.querySelector("img").alt);
  figure.querySelector("img").replaceWith(bar, canvas, readout);
  new ResizeObserver(draw).observe(canvas); // a notebook also hides cells, and has side bars
  window.addEventListener("hashchange", followLink);
  followLink();
})(document.currentScript.parentElement);
