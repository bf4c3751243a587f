"use strict";
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const corpus = document.querySelector(".corpus");
const opened = document.getElementById("opened");
let origin = null; // The link that led to the source text.
let gridLink = corpus?.querySelector("tbody a"); // The grid's one tab stop.
document.body.classList.add("scripted");
if (gridLink) gridLink.tabIndex = 0;

const announce = (element) => document.dispatchEvent(new CustomEvent("shown", { detail: element }));

function makeCurrent(elements) {
  all(".current").forEach((element) => element.classList.remove("current"));
  elements.forEach((element) => element.classList.add("current"));
  all("[aria-current]").forEach((element) => element.removeAttribute("aria-current"));
  elements[0].setAttribute("aria-current", "true");
}

// A quote lights its marks. A closest passage only outlines its block, as it is no evidence.
function showSource(link) {
  const review = link.closest(".review");
  const paper = review.querySelector(".paper");
  const marksOf = (number) => all(`mark[data-quotes~="${number}"]`, paper);
  const places = link.dataset.show?.split(" ").flatMap(marksOf) ?? [document.getElementById(link.hash.slice(1))];
  makeCurrent([link.closest(".item"), ...places]);
  review.classList.add("showing");
  const [first] = places;
  const page = first.closest(".block").dataset.page;
  review.querySelector(".where").textContent = page ? `Page ${page}` : "";
  paper.scrollTop += first.getBoundingClientRect().top - paper.getBoundingClientRect().top - paper.clientHeight / 4;
  origin = link;
}

function leaveSource() {
  document.querySelector(".showing")?.classList.remove("showing");
  origin?.focus();
}

const fold = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").replace(/[‘’]/g, "'").toLowerCase();
const searchable = (element) => (element.folded ??= fold(element.textContent));

function applyFilters(filters) {
  const words = fold(filters.querySelector("input").value).split(/\s+/).filter(Boolean);
  const status = filters.querySelector("select").value;
  const fits = (element, context = "") =>
    (!status || element.classList.contains(status)) &&
    words.every((word) => context.includes(word) || searchable(element).includes(word));
  const scope = filters.closest(".review, .corpus");
  const members = all(scope === corpus ? "tbody tr" : ".item", scope);
  for (const member of members) member.hidden = !(member.cells ? filterRow(member, fits) : fits(member));
  const shown = members.filter((member) => !member.hidden);
  const count = `Showing ${shown.length} of ${members.length} ${filters.dataset.unit}`;
  filters.querySelector("output").textContent = words.length || status ? count : "";
  if (scope === corpus && shown.length && gridLink.closest("tr").hidden) moveTabStop(shown[0].querySelector("a"));
}

function filterRow(row, fits) {
  const [name, ...cells] = row.cells;
  const fitting = cells.map((cell) => fits(cell, searchable(name)));
  cells.forEach((cell, index) => cell.classList.toggle("dim", !fitting[index]));
  return fitting.includes(true) || fits(name);
}

function moveTabStop(link) {
  gridLink.tabIndex = -1;
  gridLink = link;
  link.tabIndex = 0;
}

function moveInGrid(event) {
  const cell = event.target.closest("tbody td, tbody th");
  if (!cell || event.altKey || event.ctrlKey || event.metaKey) return;
  const rows = all("tbody tr:not([hidden])", corpus);
  const [row, column] = [rows.indexOf(cell.parentElement), cell.cellIndex];
  const [toRow, toColumn] = {
    ArrowLeft: [row, column - 1],
    ArrowRight: [row, column + 1],
    ArrowUp: [row - 1, column],
    ArrowDown: [row + 1, column],
    Home: [row, 0],
    End: [row, rows[row].cells.length - 1],
  }[event.key] ?? [];
  const link = rows[toRow]?.cells[toColumn]?.firstElementChild;
  if (!link) return;
  event.preventDefault();
  moveTabStop(link);
  link.focus();
}

async function unpack(name) {
  const packed = document.getElementById(`packed-${name}`);
  if (!packed || document.getElementById(name)) return;
  const bytes = Uint8Array.from(atob(packed.textContent), (character) => character.charCodeAt(0));
  const html = await new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).text();
  if (location.hash.slice(1).split("-")[0] !== name) return;
  opened.innerHTML = html; // Escaped when the page was written.
  announce(opened);
}

async function route() {
  const id = location.hash.slice(1);
  if (corpus) await unpack(id.split("-")[0]);
  const target = document.getElementById(id);
  const review = target?.closest(".review");
  if (corpus) {
    const isReturning = corpus.hidden && !review;
    corpus.hidden = Boolean(review);
    opened.hidden = !review;
    if (isReturning) gridLink?.focus();
  }
  if (review) reveal(target, review);
}

function reveal(target, review) {
  if (target.closest("[hidden]")) {
    all(".filters input, .filters select", review).forEach((control) => (control.value = ""));
    applyFilters(review.querySelector(".filters"));
  }
  target.focus({ preventScroll: true });
  if (target === review) scrollTo(0, 0);
  else target.scrollIntoView();
  if (!target.matches(".item")) return;
  makeCurrent([target]);
  const link = target.querySelector("[data-show]");
  if (link && !isNarrow()) showSource(link);
}

const isNarrow = () => matchMedia("(max-width: 860px)").matches;

document.addEventListener("click", (event) => {
  const link = event.target.closest("a, button");
  const inCard = !link && !isNarrow() && getSelection().isCollapsed && event.target.closest(".review .item");
  const quoteLink = inCard ? inCard.querySelector("[data-show]") : link?.matches("[data-show], [data-block]") && link;
  if (quoteLink) {
    event.preventDefault();
    showSource(quoteLink);
    if (!isNarrow()) return;
    quoteLink.closest(".item").scrollIntoView();
    document.querySelector(".paper").focus({ preventScroll: true });
  } else if (link?.matches(".close")) leaveSource();
  else if (link?.closest("tbody")) moveTabStop(link);
  else if (link?.hash && link.hash === location.hash) route();
});

document.addEventListener("keydown", (event) => {
  if (event.target.matches("input, select")) return;
  if (event.key === "Escape") leaveSource();
  else if (event.key === "/") {
    event.preventDefault();
    all(".filters input").find((input) => input.offsetParent)?.focus();
  } else moveInGrid(event);
});

document.addEventListener("input", (event) => applyFilters(event.target.closest(".filters")));
addEventListener("beforeprint", () => all("details").forEach((details) => (details.open = true)));
addEventListener("hashchange", route);
addEventListener("DOMContentLoaded", () => {
  announce(document.querySelector("main"));
  route();
});
