// The grid of documents by questions: its filter, its keys, and the strip that shows a whole answer.
const sheet = corpus?.querySelector(".sheet");
const gridToolbar = corpus?.querySelector(".toolbar");
const headings = corpus ? all("thead th[data-id]", corpus) : [];
const rows = new Map(corpus ? all("tbody tr", corpus).map((row) => [nameOf(row), row]) : []);
const questionIds = headings.map((heading) => heading.dataset.id);
const MOST_PRINTED_COLUMNS = 6;
const HIGHLIGHTED_CELLS = 100;
let tabStop = null;
let gridFilter = null; // The one that is applied.

function cellOf(name, id) {
  return rows.get(name)?.cells[questionIds.indexOf(id) + 1];
}

// One letter stands in every text, and counting it in them all would hold up the next key.
const isCountedInText = (search) => search.phrase && !/^\w$/.test(search.phrase.source);

function filterGrid() {
  showControls(gridToolbar);
  const search = parseSearch(place.search);
  const isPartial = search.words.length > 0 && !isLibraryRead();
  const filter = JSON.stringify([place.search, place.status, isPartial]);
  if (filter === gridFilter) return;
  gridFilter = filter;
  corpus.ariaBusy = isPartial;

  const isFiltered = search.words.length > 0 || Boolean(place.status);
  const columns = new Set();
  const results = [...rows].map(([name, row]) => filterRow(name, row, search, columns));
  const cells = results.flatMap((result) => result.cells);
  const shownColumns = isFiltered && cells.length ? columns : null;
  showColumns(shownColumns);
  const links = cells.slice(0, HIGHLIGHTED_CELLS).map((cell) => cell.firstElementChild);
  const shown = [...rows.values()].filter((row) => !row.hidden);
  for (const row of shown) dimCells(row, shownColumns);
  const names = shown.slice(0, HIGHLIGHTED_CELLS).map((row) => row.cells[0].firstElementChild);
  highlight("found", rangesOf(search.anyWord, [...headings, ...names, ...links]));

  const inText = results.reduce((sum, result) => sum + result.inText, 0);
  let words = `Showing ${shown.length} of ${counted(rows.size, "document")}: ${filterWords(corpus)}.`;
  if (isPartial) words += " Still searching…";
  else if (isCountedInText(search)) words += ` In ${counted(cells.length, "answer")}, and ${counted(inText, "time")} in the text.`;
  corpus.querySelector("output").textContent = isFiltered ? words : "";
  if (isFiltered && cells.length) peekAt(cells[0]);
  else corpus.querySelector(".peek").replaceChildren(peekHint);
  const first = (isFiltered && cells[0]) || shown[0]?.cells[0];
  if (first) moveTabStop(first.firstElementChild);
}

// The columns of the cells that fit are added to `columns`.
function filterRow(name, row, search, columns) {
  const entry = library.get(name);
  const [heading, ...cells] = (row.listedCells ??= [...row.cells]);
  const foldedName = fold(name);
  // The rest of the words must be in a cell, so a name and a question can be searched together.
  const words = search.words.filter((word) => !word.test(foldedName));
  const fitting = cells.filter((cell, column) => {
    let fits = !place.status || cell.classList.contains(place.status);
    if (fits && words.length) {
      const text = entry ? entry.answers.get(questionIds[column])?.words : fold(cell.firstChild.lastChild?.data ?? "");
      fits = hasWords(words, text ?? "", "");
    }
    cell.fits = fits;
    if (fits) columns.add(column);
    return fits;
  });
  const inText = (isCountedInText(search) && entry?.words.match(search.phrase)?.length) || 0;
  const inSummary = words.length > 0 && entry?.findings.some((card) => hasWords(words, card.words, ""));
  heading.querySelector(".in-text")?.remove();
  if (inText || inSummary) {
    const href = addressOf({ document: name, search: place.search, source: inText && "open" });
    heading.append(make("a", { className: "in-text", href }, inText ? `${inText} in the text` : "In its summary"));
  }
  const fitsAsWhole = (!place.status || row.classList.contains(place.status)) && (!words.length || inText || inSummary);
  row.hidden = !fitting.length && !fitsAsWhole;
  return { cells: fitting, inText: row.hidden ? 0 : inText };
}

// A hidden cell is left as it is, since most are hidden in a search and changing them all is slow.
function dimCells(row, columns) {
  for (const column of columns ?? questionIds.keys()) {
    const cell = row.listedCells[column + 1];
    if (Boolean(cell.isDim) === cell.fits) cell.isDim = cell.classList.toggle("dim", !cell.fits);
  }
}

// On screen a variable hides a column, since a new rule would be tried on every cell. In print, a rule also gives each
// cell its question.
const screenRules = new CSSStyleSheet({ media: "screen" });
const printRules = new CSSStyleSheet({ media: "print" });
const screenRule = ({ cellIndex }) => `td:nth-child(${cellIndex + 1}) { display: var(--column-${cellIndex}, block) }`;
screenRules.replaceSync(headings.map(screenRule).join("\n"));
document.adoptedStyleSheets = [screenRules, printRules];

function showColumns(wanted) {
  const isShown = (heading) => !wanted || wanted.has(heading.cellIndex - 1);
  const rules = headings.map((heading) => {
    heading.hidden = !isShown(heading);
    sheet.style.setProperty(`--column-${heading.cellIndex}`, heading.hidden ? "none" : "");
    const label = heading.querySelector("b, span").textContent.slice(0, 120);
    const style = heading.hidden ? "display: none !important" : `--question: "${CSS.escape(label)}"`;
    return `td:nth-child(${heading.cellIndex + 1}) { ${style} }`;
  });
  const text = rules.join("\n");
  if (text !== printRules.text) printRules.replaceSync((printRules.text = text));
  sheet.classList.toggle("few", headings.filter(isShown).length <= MOST_PRINTED_COLUMNS);
}

const peekHint = corpus?.querySelector(".hint");
let peeked = null;

function peekAt(cell) {
  peeked = cell;
  const name = nameOf(cell);
  const answer = library.get(name)?.answers.get(questionIds[cell.cellIndex - 1]);
  const card = answer && elementOf(answer.html);
  const title = `${name} · ${headings[cell.cellIndex - 1].querySelector("b, span").textContent}`;
  const parts = card ? all(".note, .line, .quote > span, .claimed, .mark-note", card) : [];
  const lines = parts.map((part) => make("p", { className: part.className || "cited", dir: part.dir }, part.textContent));
  if (!lines.length) lines.push(make("p", {}, cell.firstChild.textContent));
  const mark = cell.querySelector(".mark-badge");
  if (mark) lines.unshift(mark.cloneNode(true));
  const peek = corpus.querySelector(".peek");
  peek.replaceChildren(make("b", {}, title), ...lines);
  const matches = rangesOf(parseSearch(place.search).anyWord, lines);
  highlight("peeked", matches);
  peek.scrollTop = 0;
  if (matches.length) peek.scrollTop = boxOf(matches[0]).bottom - peek.getBoundingClientRect().bottom + 12;
}

function moveTabStop(link) {
  if (tabStop) tabStop.tabIndex = -1;
  tabStop = link;
  link.tabIndex = 0;
}

function selectCell(cell) {
  moveTabStop(cell.firstElementChild);
  if (!cell.matches("td")) return;
  peekAt(cell);
  amend({ row: nameOf(cell), column: questionIds[cell.cellIndex - 1] });
}

function moveInGrid(event) {
  const cell = event.target.closest("td, th");
  if (!cell) return;
  const shownRows = all("tr:not([hidden])", sheet);
  const columns = [0, ...headings.filter((heading) => !heading.hidden).map((heading) => heading.cellIndex)];
  const [row, column] = [shownRows.indexOf(cell.parentElement), columns.indexOf(cell.cellIndex)];
  const [toRow, toColumn] = {
    ArrowLeft: [row, column - 1],
    ArrowRight: [row, column + 1],
    ArrowUp: [row - 1, column],
    ArrowDown: [row + 1, column],
    Home: [row, 0],
    End: [row, columns.length - 1],
  }[event.key] ?? [];
  const link = shownRows[toRow]?.cells[columns[toColumn]]?.firstElementChild;
  if (!link) return;
  event.preventDefault();
  link.focus({ preventScroll: true });
  link.parentElement.scrollIntoView({ block: "nearest", inline: "nearest" });
}

// Once all the documents are read, a search and the strip have more to go on.
function completeGrid() {
  if (document.body.dataset.view !== "grid") return;
  filterGrid();
  if (peeked && !peekHint.isConnected) peekAt(peeked);
}

sheet?.addEventListener("keydown", moveInGrid);
sheet?.addEventListener("focusin", (event) => {
  if (event.target.matches("a")) selectCell(event.target.closest("td, th"));
});
sheet?.addEventListener("mousemove", (event) => {
  const cell = event.target.closest("td");
  if (cell && cell !== peeked) peekAt(cell);
});
