// The graph: rows in running order, which wrap into columns so that a deep model still fits a page.
const WIDTH = 176, HEIGHT = 38, STEP_X = 192, STEP_Y = 62, MOST_IN_ROW = 8, LEGIBLE = 0.4;
const nodes = report.nodes, canvas = byId("canvas"), scene = byId("scene");

/** Each node goes just below its last source. One that has none goes just above its first user. */
function rowsOf(members) {
  for (const node of members) node.depth = most(node.from.map(i => nodes[i].depth + 1));
  for (const node of members) {
    if (!node.from.length && node.users.length)
      node.depth = node.users.reduce((least, user) => Math.min(least, user.depth), inf) - 1;
  }
  const levels = [];
  for (const node of members) (levels[node.depth] ??= []).push(node);
  return levels.flatMap(level => {
    const middleOf = node => sum(node.from.map(i => nodes[i].offset)) / (node.from.length || 1);
    level.sort((a, b) => middleOf(a) - middleOf(b));
    const rows = [];
    for (let first = 0; first < level.length; first += MOST_IN_ROW)
      rows.push(level.slice(first, first + MOST_IN_ROW));
    for (const row of rows) row.forEach((node, i) => (node.offset = i - (row.length - 1) / 2));
    return rows;
  });
}

function layOut() {
  const members = report.graphs.map(() => []);
  for (const node of nodes) {
    node.users = [];
    for (const i of node.from) nodes[i].users.push(node);
    members[node.graph].push(node);
  }
  const graphs = members.map(rowsOf);
  const perColumn = Math.max(9, Math.ceil(Math.sqrt(3 * nodes.length)));
  const extent = {width: 0, height: 0};
  graphs.forEach((rows, graph) => {
    if (graphs.length > 1)
      scene.append(svg("text", {class: "heading", x: extent.width, y: -14}, shortened(report.graphs[graph], 26)));
    for (let first = 0; first < rows.length; first += perColumn) {
      const column = rows.slice(first, first + perColumn), across = most(column.map(row => row.length));
      column.forEach((row, y) => {
        for (const node of row) {
          node.x = extent.width + (node.offset + (across - 1) / 2) * STEP_X;
          node.y = y * STEP_Y;
          node.column = extent.width;
        }
      });
      extent.width += across * STEP_X + 56;
      extent.height = Math.max(extent.height, column.length * STEP_Y);
    }
  });
  return extent;
}

function edge(source, user) {
  const x = source.x + WIDTH / 2, y = source.y + HEIGHT, toX = user.x + WIDTH / 2, gap = user.y - y;
  if (source.column !== user.column) {
    const lane = user.column - 36;
    return `M${x} ${y}v12H${lane}V${user.y - 12}H${toX}v12`;
  }
  if (gap < STEP_Y) return `M${x} ${y}C${x} ${y + 14} ${toX} ${user.y - 14} ${toX} ${user.y}`;
  // An edge that skips rows goes around them.
  const side = Math.max(source.x, user.x) + WIDTH + 4 + Math.min(10, gap / STEP_Y);
  return `M${x} ${y}Q${side} ${y + 6} ${side} ${y + 24}V${user.y - 24}Q${side} ${user.y - 6} ${toX} ${user.y}`;
}

const extent = layOut();
const chosenEdges = svg("path", {class: "edges chosen"});
const view = {x: 0, y: 0, scale: 1};
let chosen = null, matches = [], dragged = 0;

function draw() {
  const near = [], far = [];
  for (const node of nodes) {
    for (const user of node.users) (user.column === node.column ? near : far).push(edge(node, user));
  }
  scene.append(svg("path", {class: "edges", d: near.join("")}),
               svg("path", {class: "edges far", d: far.join("")}), chosenEdges);
  for (const node of nodes) {
    node.box = svg("g", {class: "node", style: tintOf(node.dtype), transform: `translate(${node.x} ${node.y})`},
                   svg("rect", {width: WIDTH, height: HEIGHT, rx: 6}),
                   svg("text", {class: "op", x: 8, y: 16}, shortened(node.op, 20)),
                   svg("text", {x: 8, y: 31}, shortened(node.name, 25)));
    node.box.onclick = () => dragged < 5 && choose(node);
    scene.append(node.box);
  }
  filled(byId("legend"), {}, [...new Set(nodes.map(node => node.dtype))].sort().map(tag));
}

function moveTo(x, y, scale) {
  Object.assign(view, {x, y, scale});
  scene.setAttribute("transform", `translate(${x} ${y}) scale(${scale})`);
  scene.classList.toggle("distant", scale < LEGIBLE);
}

function zoom(factor, x = canvas.clientWidth / 2, y = canvas.clientHeight / 2) {
  const scale = Math.min(4, Math.max(fittingScale() / 2, view.scale * factor)), by = scale / view.scale;
  moveTo(x - (x - view.x) * by, y - (y - view.y) * by, scale);
}

const centre = (x, y, scale) =>
  moveTo(canvas.clientWidth / 2 - x * scale, canvas.clientHeight / 2 - y * scale, scale);
const fittingScale = () =>
  Math.min(1, canvas.clientWidth / (extent.width + 20), canvas.clientHeight / (extent.height + 50));
const fit = () => centre(extent.width / 2 - 30, extent.height / 2 - 20, fittingScale());

function choose(node) {
  chosen?.box.classList.remove("chosen");
  (chosen = node).box.classList.add("chosen");
  chosenEdges.setAttribute("d", node.from.map(i => edge(nodes[i], node)).join("") +
                                node.users.map(user => edge(node, user)).join(""));
  const facts = [node.op, node.dtype + node.shape, node.bytes && `${byteSize(node.bytes)} of constants`];
  byId("detail").replaceChildren(html("bdi", {}, html("b", {}, node.name)), html("br"), facts.filter(Boolean).join(", "));
}

function goToMatch(place) {
  byId("found").textContent = matches.length ? `${place + 1} of ${matches.length}`
                                             : byId("search").value ? "no match" : "";
  if (!matches.length) return;
  choose(matches[place]);
  centre(chosen.x + WIDTH / 2, chosen.y + HEIGHT / 2, Math.max(view.scale, 1));
}

function search() {
  const typed = byId("search").value, text = typed.toLowerCase();
  for (const node of matches) node.box.classList.remove("match");
  matches = nodes.filter(node => text && `${node.name}\n${node.op}`.toLowerCase().includes(text));
  for (const node of matches) node.box.classList.add("match");
  goToMatch(Math.max(0, matches.findIndex(node => node.name === typed)));
}

function showInGraph(name) {
  byId("search").value = name;
  search();
  byId("graph").scrollIntoView();
}

byId("search").oninput = search;
byId("search").onkeydown = event => {
  const step = event.shiftKey ? matches.length - 1 : 1;
  if (event.key === "Enter") goToMatch((matches.indexOf(chosen) + step) % matches.length);
};
byId("zoom-in").onclick = () => zoom(1.5);
byId("zoom-out").onclick = () => zoom(1 / 1.5);
byId("fit").onclick = fit;
canvas.onpointerdown = () => (dragged = 0);
canvas.onpointermove = event => {
  if (event.buttons !== 1) return;
  dragged += Math.abs(event.movementX) + Math.abs(event.movementY);
  moveTo(view.x + event.movementX, view.y + event.movementY, view.scale);
};
function zoomAt(event, factor) {
  const frame = canvas.getBoundingClientRect();
  event.preventDefault();
  zoom(factor, event.clientX - frame.left, event.clientY - frame.top);
}
canvas.ondblclick = event => zoomAt(event, 2.5);
canvas.addEventListener("wheel", event => {
  if (event.ctrlKey || event.metaKey) zoomAt(event, Math.exp(-Math.max(-50, Math.min(50, event.deltaY)) / 150));
}, {passive: false});

draw();
fit();
