// The summary and the tables. Text from the model only ever goes into text nodes.
const byId = id => document.getElementById(id);

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  for (const child of children.flat()) element.append(child);
  return element;
}
const html = (tag, attributes = {}, ...children) =>
  filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS(byId("canvas").namespaceURI, tag), attributes, children);

const brief = x => (x === null ? "" : String(Number(x.toPrecision(3))));
// The compiler gives 200 dB for no noise at all.
const decibels = x => (x === null ? "" : x >= 200 ? "exact" : `${x.toFixed(1)} dB`);
const percent = share => `${brief(100 * share)}%`;
const sum = numbers => numbers.reduce((a, b) => a + b, 0);
const most = numbers => numbers.reduce((a, b) => Math.max(a, b), 0);
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

function byteSize(bytes) {
  const power = Math.min(4, Math.floor(Math.log10(Math.max(bytes, 1)) / 3));
  return power ? `${(bytes / 1000 ** power).toFixed(1)} ${" kMGT"[power]}B` : counted(bytes, "byte");
}

function tintOf(precision) {
  const tints = [["half", /^(b?float16|fp16)/], ["float", /^float/], ["int16", /int16/],
                 ["int8", /int[248]|dynamic/]];
  return `--tint: var(--${tints.find(([, form]) => form.test(precision))?.[0] ?? "other"})`;
}
const tag = precision => (precision ? html("span", {class: "tag", style: tintOf(precision)}, precision) : "");

function bar(share, label) {
  const width = `width: ${100 * Math.min(1, Math.max(0, share || 0))}%`;
  return [html("span", {class: "bar"}, html("i", {style: width})), label];
}

function histogram({histogram: counts, low, high}) {
  if (!counts.length) return "";
  const top = most(counts);
  // By the root of the count, so that rare outliers show beside a peak at zero.
  const heights = counts.map(count => (count ? Math.max(1, 20 * Math.sqrt(count / top)) : 0));
  const d = heights.map((height, i) => `M${i} 20v${-height}h.85v${height}z`).join("");
  const frame = {class: "histogram", viewBox: `0 0 ${counts.length} 20`, preserveAspectRatio: "none"};
  return [svg("svg", frame, svg("path", {d})), `${brief(low)} to ${brief(high)}`];
}

function layerLink({name}) {
  // The end of a long name tells it from its neighbours.
  const link = html("button", {class: "name", title: name}, shortened(name, 46));
  link.onclick = () => showInGraph(name);
  return link;
}
const shortened = (text, length) => (text.length > length ? "\u2026" + text.slice(1 - length) : text);

/** A column is [heading, the value to sort by, and perhaps how to show a row]. */
function addTable(section, rows, columns) {
  const entries = rows.map(row => ({
    row,
    line: html("tr", {}, columns.map(([, key, show = key]) => html("td", {}, show(row)))),
  }));
  const body = html("tbody", {}, entries.map(entry => entry.line));
  const headings = columns.map(([title, key]) => {
    const heading = html("th", {}, html("button", {}, title));
    heading.onclick = () => {
      const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
      for (const other of headings) other.removeAttribute("aria-sort");
      heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
      const valueOf = entry => key(entry.row) ?? sign * inf;
      entries.sort((a, b) => sign * ((valueOf(a) > valueOf(b)) - (valueOf(a) < valueOf(b))));
      for (const entry of entries) body.append(entry.line);
    };
    return heading;
  });
  const table = html("table", {}, html("thead", {}, html("tr", {}, headings)), body);
  byId(section).append(html("div", {class: "scroll"}, table));
  byId(section).hidden = !rows.length;
}

function addCard(headline, detail, mood = "") {
  byId("summary").append(html("div", {class: `card ${mood}`}, html("b", {}, headline), detail));
}

function listCounts(counts, limit) {
  const sorted = Object.entries(counts).sort((a, b) => b[1] - a[1]);
  const shown = sorted.slice(0, limit).map(([name, count]) => `${count} ${name}`);
  return shown.join(", ") + (sorted.length > limit ? ", \u2026" : "");
}

function showSummary({quantization}) {
  document.title = byId("title").textContent = report.output;
  byId("subtitle").textContent = `Converted by Tensorlathe from ${report.model} (${report.source_format})`;
  if (report.verified) {
    const against = quantization ? "the quantized graph" : "the source";
    addCard("Verified", `against ${against} on ${counted(report.runs, "run")}; largest error ` +
            brief(report.max_error), "good");
  } else {
    addCard("Not verified", report.not_verified_because, "bad");
  }
  addCard(byteSize(report.bytes), `${percent(report.bytes / report.source_bytes)} of the source's ` +
          byteSize(report.source_bytes));
  addCard(counted(sum(Object.values(report.operators)), "operator"), listCounts(report.operators, 2));
  if (quantization) addCard(quantization.mode, `ops by precision: ${listCounts(quantization.ops_by_mode, 7)}`);
  if (quantization?.repaired.length)
    addCard(`${counted(quantization.repaired.length, "layer")} repaired`,
            `without it ${quantization.repaired_because}`);
  const outputs = quantization?.outputs ?? [];
  const ratios = outputs.map(output => output.sqnr_db).filter(x => x !== null);
  const mood = outputs.some(output => output.collapsed) ? "bad" : "";
  const samples = () => `${counted(quantization.measured_samples, "sample")} of ${quantization.measured_on}`;
  if (ratios.length) addCard(decibels(Math.min(...ratios)), `worst output SQNR, on ${samples()}`, mood);
  if (quantization?.accuracy !== undefined)
    addCard(`${brief(quantization.accuracy)}%`, `accuracy, from ${brief(quantization.float_accuracy)}%`);
  byId("warnings").hidden = !report.warnings.length;
  filled(byId("warnings").lastElementChild, {}, report.warnings.map(text => html("li", {}, text)));
  addTable("outputs", outputs, [
    ["Output", o => o.name, o => html("span", {class: "name", title: o.name}, o.name)],
    ["Signature", o => o.signature],
    ["SQNR", o => o.sqnr_db, o => decibels(o.sqnr_db) + (o.collapsed ? ", ruined" : "")],
    ["Worst part", o => o.worst_part?.sqnr_db ?? null,
     o => (o.worst_part ? `${decibels(o.worst_part.sqnr_db)} in ${o.worst_part.part}` : "")],
    ["Worst sample", o => o.worst_samples[0]?.sqnr_db ?? null,
     o => o.worst_samples.slice(0, 1).map(s => `${decibels(s.sqnr_db)} in ${s.sample}`).join()],
    ["Cosine", o => o.cosine, o => o.cosine?.toFixed(4) ?? ""],
    ["KL divergence", o => o.kl_divergence, o => (o.kl_divergence === null ? "" : brief(o.kl_divergence))],
    ["Top-1 agreement", o => o.top1_agreement, o => (o.top1_agreement === null ? "" : percent(o.top1_agreement))],
  ]);
}

function showErrors(layers) {
  const noisiest = most(layers.map(layer => layer.added));
  addTable("errors", layers, [
    ["Layer", l => l.name, layerLink],
    ["Op", l => l.op],
    ["Precision", l => l.mode, l => [tag(l.mode), l.because && html("small", {}, `as ${l.because}`)]],
    ["SQNR", l => l.sqnr, l => decibels(l.sqnr)],
    ["Added noise", l => l.added, l => bar(l.added / noisiest, l.added > 0 ? percent(l.added) : "")],
    ["Values", l => l.high - l.low, histogram],
  ]);
}

function showSizes(nodes) {
  const largest = most(nodes.map(node => node.bytes));
  addTable("sizes", nodes.filter(node => node.bytes).sort((a, b) => b.bytes - a.bytes), [
    ["Layer", n => n.name, layerLink],
    ["Operator", n => n.op],
    ["Stored as", n => n.stored, n => tag(n.stored)],
    ["Size", n => n.bytes, n => bar(n.bytes / largest, byteSize(n.bytes))],
    ["Of the file", n => n.bytes, n => percent(n.bytes / report.bytes)],
  ]);
}

showSummary(report);
showErrors(report.layers ?? []);
showSizes(report.nodes);
