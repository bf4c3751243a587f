// The cards of a document, of a question or of the queue: their filter, and which one is selected.
const cardsIn = (selector = "") => all(`.item${selector}`, opened);
const shownCards = () => cardsIn(":not([hidden])");
const selectedCard = () => opened.querySelector(".item[aria-current]");
const isList = () => Boolean(opened.querySelector(".list"));

// A card's id is its own address. A list has a view of its own, so there the card's document is the `row`.
function selectionOf(card) {
  const own = parseAddress(card.id);
  const selection = { answer: own.answer, finding: own.finding, notice: own.notice };
  return isList() ? { ...selection, row: own.document } : selection;
}

function cardOfPlace() {
  const isSelected = (card) => Object.entries(selectionOf(card)).every(([key, value]) => place[key] === value);
  return cardsIn().find(isSelected);
}

function filterCards() {
  const view = opened.firstElementChild;
  if (!view.querySelector(".toolbar")) return;
  showControls(view);
  const search = parseSearch(place.search);
  const cards = cardsIn();
  for (const card of cards) {
    const name = card.querySelector(".owner")?.textContent ?? "";
    const hasStatus = !place.status || card.classList.contains(place.status);
    const hasValue = !place.value || valueKey(valueOf(card)) === valueKey(place.value);
    const isFound = !search.phrase || hasWords(search.words, searchedText(card), fold(name));
    card.hidden = !(hasStatus && hasValue && isFound);
  }
  const shown = shownCards();
  hideEmptyHeadings();
  highlight("found", rangesOf(search.anyWord, shown.flatMap((card) => all(`.owner, ${SEARCHED}`, card))));
  searchSource();

  const output = view.querySelector("output");
  const words = filterWords(view);
  output.textContent = words && `Showing ${shown.length} of ${counted(cards.length, "item")}: ${words}.`;
  if (search.phrase && !isList()) {
    const inText = `${counted(matches.length, "match", "matches")} in the text`;
    output.append(" ", matches.length ? make("button", { className: "in-text" }, inText) : `${inText}.`);
  }
  showPosition();
}

function hideEmptyHeadings() {
  for (const section of all(".items", opened)) {
    section.hidden = !section.querySelector(".item:not([hidden])");
    let hasCard = false;
    for (const child of [...section.children].reverse()) {
      if (child.matches(".item")) hasCard ||= !child.hidden;
      if (child.matches(".section")) [child.hidden, hasCard] = [!hasCard, false];
    }
  }
}

function showPosition() {
  const shown = shownCards();
  const index = shown.indexOf(selectedCard());
  const [position, previous, next] = opened.querySelector(".steps")?.children ?? [];
  if (!position) return;
  position.textContent = index < 0 ? "" : `${index + 1} of ${shown.length}`;
  previous.ariaDisabled = index <= 0;
  next.ariaDisabled = index === shown.length - 1;
}

// `link` is the quote or passage to light, if any.
async function selectCard(card, link = card.querySelector("[data-show]")) {
  selectedCard()?.removeAttribute("aria-current");
  card.setAttribute("aria-current", "true");
  amend(selectionOf(card));
  showPosition();
  if (isList()) await showSourceOf(place.row);
  if (card === selectedCard()) light(link);
}

function revealCard(card, block = "nearest") {
  card.focus({ preventScroll: true });
  card.scrollIntoView({ block: card.offsetHeight > innerHeight / 2 ? "start" : block });
  return selectCard(card);
}

function stepCard(step) {
  const cards = cardsIn();
  const index = cards.indexOf(selectedCard());
  const ahead = step > 0 ? cards.slice(index + 1) : cards.slice(0, Math.max(index, 0)).reverse();
  const next = ahead.find((card) => !card.hidden);
  if (next) revealCard(next);
}

async function clickCard(card, target) {
  const link = target.closest("[data-show], [data-block]");
  if (target.closest(".claimed")) return selectCard(card, null);
  if (!link) return selectCard(card, (target.closest(".entry") ?? card).querySelector("[data-show]"));
  await selectCard(card, link);
  openSource();
  if (!isNarrow()) return;
  card.scrollIntoView();
  light(link);
}

opened.addEventListener("click", (event) => {
  const { target } = event;
  const control = target.closest("a, button");
  const card = target.closest(".item");
  if (control?.matches("[data-step]")) stepCard(Number(control.dataset.step));
  else if (control?.matches("[data-match]")) stepMatch(Number(control.dataset.match));
  else if (control?.matches(".close")) closeSource();
  else if (control?.matches(".in-text")) showMatch(1);
  else if (control?.matches("[data-section]")) {
    event.preventDefault();
    opened.querySelector(control.hash).scrollIntoView();
  } else if (card && control?.matches("[data-show], [data-block]")) {
    event.preventDefault();
    clickCard(card, target);
  } else if (card && !target.closest("a, form, input, select, textarea")) {
    // A drag selects text, and a button is no wish to see the card's quote again.
    const isIdle = control || !getSelection().isCollapsed;
    if (!isIdle || card !== selectedCard()) clickCard(card, target);
  }
});

function showMatch(step) {
  if (!matches.length) return;
  openSource();
  stepMatch(step);
}
