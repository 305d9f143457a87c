// File names and labels are inserted only through textContent, never as markup.
const GOLDEN_ANGLE = 137.5;
const getColor = (emotion) =>
  emotion === null ? "#e4e4e4" : `oklch(0.87 0.09 ${25 + GOLDEN_ANGLE * labels.indexOf(emotion)})`;
const formatPercent = (fraction) => `${(100 * fraction).toFixed(0)}%`;
const formatTime = (seconds) => new Date(1000 * seconds).toISOString().slice(seconds < 3600 ? 14 : 11, 21);
const decodeBase64 = (base64) => {
  const text = atob(base64), result = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) result[i] = text.charCodeAt(i);
  return result;
};

function appendElement(parent, tag, className, text = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { className, textContent: text }));
}

function showDetails(table, span) {
  const appendRow = (tag, name, cells) => {
    const row = appendElement(table, "tr", "");
    appendElement(row, "th", "", name);
    for (const cell of cells) appendElement(row, tag, "", cell);
  };
  const formatProbabilities = (probabilities) => labels.map((label) => (probabilities?.[label] === undefined ? "-" : formatPercent(probabilities[label])));
  table.replaceChildren();
  appendRow("th", `${formatTime(span.start)} to ${formatTime(span.end)}`, ["weight", ...labels]);
  appendRow("td", "fused", ["", ...formatProbabilities(span.probabilities)]);
  for (const [name, channel] of Object.entries(span.channels)) {
    appendRow("td", name, [channel.probabilities ? formatPercent(channel.weight) : "abstains", ...formatProbabilities(channel.probabilities)]);
  }
}

function drawWaveform(canvas, peaks, peaksPerRow) {
  Object.assign(canvas, { width: Math.min(Math.ceil(peaksPerRow), 1200), height: 60 });
  const context = canvas.getContext("2d");
  context.fillStyle = "#44506a";
  peaks.forEach((peak, index) => {
    const height = Math.max((peak / 255) * canvas.height, 1);
    context.fillRect(Math.floor((index / peaksPerRow) * canvas.width), (canvas.height - height) / 2, 1, height);
  });
}

// Return a function that plays an item from its start to its end, with a cursor on the current row.
function createPlayer(audio, rows, rowSeconds) {
  const cursor = appendElement(rows[0], "div", "cursor");
  let stopTime = Infinity, pendingItem = null;
  const updateCursor = () => {
    if (!audio.seeking && audio.currentTime >= stopTime) audio.pause(), (stopTime = Infinity);
    const position = audio.currentTime / rowSeconds, index = Math.min(Math.floor(position), rows.length - 1);
    rows[index].append(cursor);
    cursor.style.left = `${100 * (position - index)}%`;
  };
  const animateCursor = () => (updateCursor(), audio.paused || requestAnimationFrame(animateCursor));
  audio.ontimeupdate = updateCursor;
  audio.onseeked = () => ((stopTime = pendingItem?.end ?? Infinity), (pendingItem = null));
  audio.onplay = () => {
    for (const other of document.querySelectorAll("audio")) if (other !== audio) other.pause();
    animateCursor();
  };
  return (item) => {
    [pendingItem, stopTime, audio.currentTime] = [item, item.end, item.start];
    audio.play();
  };
}

function showRecording(section) {
  const data = JSON.parse(section.querySelector("script").textContent), { rowSeconds } = data;
  const [audio, details, rowContainer] = ["audio", ".details", ".rows"].map((name) => section.querySelector(name));
  audio.src = URL.createObjectURL(new Blob([decodeBase64(data.audio)], { type: "audio/mpeg" }));
  // Each kind has a lane, since most events are too short to hold their name.
  const kinds = [...new Set(data.events.map((event) => event.kind))].sort();
  const rows = Array.from({ length: Math.ceil(data.duration / rowSeconds) }, (_, index) => {
    const line = appendElement(rowContainer, "div", "line"), margin = appendElement(line, "div", "margin");
    appendElement(margin, "div", "time", formatTime(index * rowSeconds));
    for (const kind of kinds) appendElement(margin, "div", "lane", kind);
    return appendElement(line, "div", "row");
  });
  const play = createPlayer(audio, rows, rowSeconds);

  // Create one button in each row that the item overlaps.
  const createButtons = (item, className, title) => {
    const [from, to] = [item.start / rowSeconds, item.end / rowSeconds];
    return rows.slice(Math.floor(from), Math.ceil(to)).map((row, offset) => {
      const index = Math.floor(from) + offset, left = Math.max(from - index, 0);
      const button = appendElement(row, "button", className);
      Object.assign(button.style, { left: `${100 * left}%`, width: `${100 * (Math.min(to - index, 1) - left)}%` });
      Object.assign(button.dataset, { start: item.start, end: item.end });
      button.title = `${title}, ${formatTime(item.start)} to ${formatTime(item.end)}`;
      button.addEventListener("click", () => play(item));
      return button;
    });
  };

  for (const span of data.spans) {
    const name = span.emotion === null ? "no prediction" : `${span.emotion} ${formatPercent(span.probabilities[span.emotion])}`;
    const spanButtons = createButtons(span, "span", name);
    for (const button of spanButtons) {
      button.style.background = getColor(span.emotion);
      appendElement(button, "span", "", name);
      const bar = appendElement(button, "span", "weights");
      for (const [channel, { weight }] of Object.entries(span.channels)) {
        appendElement(bar, "span", "", `${channel} ${formatPercent(weight)}`).style.width = `${100 * weight}%`;
      }
      button.addEventListener("click", () => {
        for (const other of section.querySelectorAll(".selected")) other.classList.remove("selected");
        for (const spanButton of spanButtons) spanButton.classList.add("selected");
        showDetails(details, span);
      });
    }
  }
  for (const event of data.events) {
    for (const button of createButtons(event, "event", event.kind)) button.style.setProperty("--lane", kinds.indexOf(event.kind));
  }
  const peaks = decodeBase64(data.peaks), peaksPerRow = rowSeconds * data.peaksPerSecond;
  rows.forEach((row, index) =>
    drawWaveform(appendElement(row, "canvas", ""), peaks.subarray(index * peaksPerRow, (index + 1) * peaksPerRow), peaksPerRow));
  if (data.spans.length) showDetails(details, data.spans[0]);
}

document.querySelectorAll("#legend li").forEach((item, index) => (item.style.background = getColor(labels[index])));
document.querySelectorAll("section").forEach(showRecording);
