// The address holds the view, its filter and its selection. Its entry in the history holds how far it was scrolled.
const VIEWS = ["question", "queue", "summary", "about", "document"];
const SAVE_DELAY = 150;
let shownView = corpus ? null : "document"; // What `opened` holds.
let lastGrid = { address: "#grid", state: null };
let lastList = null;
let visits = 0;
let saving = 0;

const parseAddress = (address) => Object.fromEntries(new URLSearchParams(address.replace(/^#/, "")));

function addressOf(fields) {
  const parts = Object.entries(fields).map(([key, value]) => {
    if (value) return `${key}=${encodeURIComponent(value.toWellFormed())}`;
    return key === viewOf(fields) ? key : "";
  });
  return `#${parts.filter(Boolean).join("&")}`;
}

function viewOf(fields) {
  const isThere = {
    question: headings.some((heading) => heading.dataset.id === fields.question),
    document: packs.has(fields.document),
    queue: corpus,
    summary: document.getElementById("summary"),
    about: true,
  };
  return VIEWS.find((view) => view in fields && isThere[view]) ?? (corpus ? "grid" : "document");
}

// Changes the address, with no new entry in the history.
function amend(changes) {
  Object.assign(place, changes);
  history.replaceState(history.state, "", addressOf(place));
}

function push(fields, state = null) {
  saveScroll();
  place = fields;
  history.pushState(state, "", addressOf(place));
}

function go(address) {
  const state = address === "#grid" ? lastGrid.state : null;
  push(parseAddress(address === "#grid" ? lastGrid.address : address), state);
  route();
}

function refine(changes) {
  amend(changes);
  if (viewOf(place) === "grid") {
    sheet.scrollTo(0, 0);
    return filterGrid();
  }
  showFiltered();
  if ("search" in changes && !isNarrow() && !isList()) stepMatch(1);
  // A shorter list would otherwise start out of sight.
  const first = shownCards()[0];
  if (first?.getBoundingClientRect().top < opened.querySelector(".toolbar").getBoundingClientRect().bottom) first.scrollIntoView();
}

function showFiltered() {
  if (viewOf(place) === "question") {
    sortCards();
    showValues();
  }
  filterCards();
}

function saveScroll() {
  clearTimeout(saving);
  const isGrid = viewOf(place) === "grid";
  const pane = isGrid ? sheet : paperOf();
  const state = { ...history.state, top: scrollY, pane: [pane?.scrollLeft ?? 0, pane?.scrollTop ?? 0] };
  history.replaceState(state, "");
  if (isGrid) lastGrid = { address: addressOf(place), state };
}

function restoreScroll(pane, state) {
  if (!state?.pane) return;
  scrollTo(0, state.top);
  pane?.scrollTo(...state.pane);
}

// Shows what the address names.
async function route() {
  clearTimeout(saving);
  const visit = ++visits;
  const { state } = history;
  const wasCovered = Boolean(opened.querySelector(".showing"));
  place = parseAddress(location.hash);
  const view = viewOf(place);
  const key = view === "queue" || !corpus ? view : `${view} ${place[view]}`;
  const hasCards = ["document", "question", "queue"].includes(view);
  const isNew = hasCards && key !== shownView;
  if (isNew) {
    document.body.ariaBusy = true;
    const element = await buildView(view);
    if (visit !== visits) return;
    opened.replaceChildren(element);
    shownView = key;
  }
  // The lists are built afresh each time, as marks may have changed them.
  if (corpus && !hasCards) shownView = null;
  showFrame(view);
  if (isNew) announce(opened);
  if (!state?.pane) scrollTo(0, 0);
  if (view === "grid") showGrid(state);
  else if (hasCards) await showCards(state);
  else restoreScroll(null, state);
  if (wasCovered && !isNew && !place.source) focusSourceOrigin();
}

async function buildView(view) {
  if (view === "document") return unpack(place.document);
  await readLibrary();
  return view === "queue" ? queueView() : questionView(place.question);
}

function showFrame(view) {
  document.body.dataset.view = view;
  document.body.ariaBusy = false;
  for (const tab of all(".masthead nav a")) tab.classList.toggle("chosen", tab.dataset.view === view);
  if (!corpus) return;
  if (view !== "document") lastList = ["question", "queue"].includes(view) ? place : null;
  document.querySelector(".crumb bdi").textContent = place.document ?? "";
  document.querySelector(".crumb a").href = lastList ? addressOf(lastList) : "#grid";
  if (view === "question") document.querySelector("a[data-view=question]").href = addressOf({ question: place.question });
  corpus.querySelector(".missing")?.remove();
  const missing = view === "grid" && (place.document || place.question);
  if (missing) corpus.prepend(make("p", { className: "gap missing" }, `“${missing}” is not in this review.`));
}

function showGrid(state) {
  const cell = cellOf(place.row, place.column);
  gridFilter = null;
  filterGrid();
  cell?.firstElementChild.focus({ preventScroll: Boolean(state?.pane) });
  restoreScroll(sheet, state);
}

async function showCards(state) {
  showFiltered();
  showSourceSheet();
  selectedCard()?.removeAttribute("aria-current");
  const card = cardOfPlace();
  const isStepping = isList() || place.status === "attention";
  const first = shownCards()[0];
  if (card?.hidden && !state?.pane) refine({ search: "", status: "", value: "" });
  if (card) await revealCard(card, "start");
  else if (first && isStepping) await selectCard(first);
  else light(null);
  if (!card) opened.firstElementChild.focus({ preventScroll: true });
  if (!card && !isList()) stepMatch(1);
  showPosition();
  restoreScroll(paperOf(), state);
  showPage();
}

function focusSearch() {
  all("[name=search]").find((input) => input.offsetParent)?.select();
}

const KEYS = {
  "/": focusSearch,
  g: () => corpus && go("#grid"),
  q: () => go(corpus ? "#queue" : "#document&status=attention"),
};
const CARD_KEYS = { j: () => stepCard(1), k: () => stepCard(-1), s: toggleSource };

document.addEventListener("keydown", (event) => {
  if (event.altKey || event.ctrlKey || event.metaKey || event.defaultPrevented) return;
  const { key, target } = event;
  const hasCards = Boolean(opened.offsetParent);
  let action = KEYS[key] ?? (hasCards && CARD_KEYS[key]);
  if (target.closest("input, select, textarea, dialog")) action = null;
  if (key === "Escape" && target.closest(".source")) action = closeSource;
  if (key === "Escape" && target.name === "search") action = () => target.closest(".review, .corpus").focus({ preventScroll: true });
  if (key === "Enter" && target.name === "search") action = () => (hasCards ? showMatch(event.shiftKey ? -1 : 1) : tabStop?.focus());
  if (!action) return;
  event.preventDefault();
  action();
});

document.addEventListener("input", ({ target }) => {
  if (target.matches(".list [name=question]")) go(addressOf({ question: target.value }));
  else if (target.closest(".toolbar")) refine({ [target.name]: target.value });
});

document.addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='#']");
  if (!link || event.defaultPrevented || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  if (link.closest("td")) selectCell(link.parentElement);
  go(link.getAttribute("href"));
});

function saveScrollSoon() {
  clearTimeout(saving);
  saving = setTimeout(saveScroll, SAVE_DELAY);
}

history.scrollRestoration = "manual";
addEventListener("scroll", saveScrollSoon, true);
addEventListener("beforeunload", saveScroll);
addEventListener("popstate", route);
addEventListener("DOMContentLoaded", () => {
  announce(document.querySelector("main"));
  route();
});
addEventListener("load", () => readLibrary().then(completeGrid));
