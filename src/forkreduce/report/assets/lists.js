// The two views that gather cards from all documents: one question, and what needs attention.
const SHOWN_VALUES = 6;
const UNANSWERED = ".NOT_FOUND, .PARTLY_READ, .NOT_APPLICABLE, .FAILED, .NOT_REVIEWED";
const collator = new Intl.Collator("en", { numeric: true });
const valueKey = (value = "") => value.toLowerCase().replace(/\.$/, "");
// A reviewer's correction takes the place of the model's answer.
const correctionOf = (card) => card.querySelector(".mark.corrected .mark-answer bdi")?.textContent;
const valueOf = (card) => correctionOf(card) ?? card.dataset.value;
const frameOf = (id) => document.getElementById(id).content.firstElementChild.cloneNode(true);

// A card as it stands in its document, under that document's name.
function listedCard(name, html) {
  const card = elementOf(html);
  card.querySelector("header").prepend(make("a", { className: "owner", href: `#${card.id}`, dir: "auto" }, name));
  return card;
}

function noticeCard(name, notices) {
  const address = addressOf({ document: name, notice: "all" });
  const owner = make("a", { className: "owner", href: name ? address : "#summary" }, name || "Summary across documents");
  const list = make("ul", { className: "notices" }, ...notices.map(elementOf));
  const properties = { id: address.slice(1), className: "item attention UNVERIFIED", tabIndex: -1 };
  return make("article", properties, make("header", {}, owner), list);
}

function questionView(id) {
  const view = frameOf("question-view");
  const option = all("[name=question] option", view).find((each) => each.value === id);
  const answers = [...packs.keys()].map((name) => [name, library.get(name).answers.get(id)]);
  const cards = answers.filter(([, answer]) => answer).map(([name, answer]) => listedCard(name, answer.html));
  cards.forEach((card, order) => (card.order = order));
  const { name, question } = option.dataset;
  const isLong = name && question.length > 140;
  const unasked = answers.length - cards.length;
  const notes = [isLong && question, unasked && `Not asked of ${counted(unasked, "document")}.`];
  view.querySelector("h1").textContent = isLong ? name : question;
  view.querySelector(".wording").textContent = notes.filter(Boolean).join(" ");
  view.querySelector(".items").append(...cards);
  return view;
}

function queueView() {
  const view = frameOf("queue-view");
  const ofSummary = all(".notices .whole", corpus).map((notice) => notice.outerHTML);
  const cards = ofSummary.length ? [noticeCard("", ofSummary)] : [];
  for (const name of packs.keys()) {
    const { notices, findings, answers, hasRun } = library.get(name);
    if (notices.length) cards.push(noticeCard(name, notices));
    // The grid's cell knows of a mark that was made since the page was written.
    const open = hasRun ? [...answers.values()].filter(({ id }) => cellOf(name, id).matches(".attention")) : [];
    for (const card of [...open, ...findings.filter((finding) => finding.needsAttention)]) {
      cards.push(listedCard(name, card.html));
    }
  }
  const words = `${counted(cards.length, "item")} to check, each with its reason.`;
  view.querySelector(".wording").textContent = cards.length ? words : "Nothing needs attention.";
  view.querySelector(".toolbar").hidden = !cards.length;
  cards.forEach((card) => view.querySelector(".items").append(card));
  return view;
}

function showValues() {
  const groups = new Map();
  for (const card of cardsIn()) {
    const key = valueKey(valueOf(card));
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(card);
  }
  const largestFirst = [...groups.values()].sort((one, other) => other.length - one.length);
  const buttons = largestFirst.map((cards) => valueButton(cards, cardsIn().length));
  const rest = buttons.splice(buttons.length > SHOWN_VALUES + 1 ? SHOWN_VALUES : buttons.length);
  const open = rest.some((button) => button.ariaPressed === "true");
  if (rest.length) buttons.push(make("details", { open }, make("summary", {}, `${rest.length} more values`), ...rest));
  const focused = document.activeElement.closest(".values button")?.value;
  opened.querySelector(".values").replaceChildren(...buttons);
  all(".values button", opened).find((button) => button.value === focused)?.focus();
}

function valueButton(cards, total) {
  const value = valueOf(cards[0]);
  const open = cards.filter((card) => card.matches(".attention")).length;
  const corrected = cards.filter(correctionOf).length;
  const notes = [open && `${open} to check`, corrected && `${corrected} by the reviewer`].filter(Boolean).join(", ");
  const isChosen = valueKey(value) === valueKey(place.value);
  const parts = [make("b", {}, cards.length), " ", make("bdi", {}, value), " ", make("small", {}, notes)];
  const button = make("button", { value, ariaPressed: isChosen }, ...parts);
  button.style.setProperty("--share", `${(100 * cards.length) / total}%`);
  button.addEventListener("click", () => refine({ value: isChosen ? "" : value }));
  return button;
}

function rankOf(card) {
  const plain = correctionOf(card) ?? card.dataset.rank;
  return /^\d{4}-/.test(plain) ? Date.parse(plain) : Number(plain.replaceAll(",", "") || NaN);
}

// Amounts and dates go by their size. Documents without an answer come last, whichever way the rest are sorted.
function sortCards() {
  const isEmpty = (card) => (correctionOf(card) ? valueOf(card) === "Not found" : card.matches(UNANSWERED));
  const byAnswer = (one, other) => rankOf(one) - rankOf(other) || collator.compare(valueOf(one), valueOf(other));
  const compare = {
    rising: (one, other) => isEmpty(one) - isEmpty(other) || byAnswer(one, other),
    falling: (one, other) => isEmpty(one) - isEmpty(other) || byAnswer(other, one),
    attention: (one, other) => other.matches(".attention") - one.matches(".attention"),
  }[place.sort];
  const cards = cardsIn();
  const sorted = cards.toSorted((one, other) => compare?.(one, other) || one.order - other.order);
  if (sorted.some((card, index) => card !== cards[index])) opened.querySelector(".items").append(...sorted);
}

// A mark that is made while a question is open changes its counts.
new MutationObserver((changes) => {
  const isMarked = changes.some(({ addedNodes }) => addedNodes[0]?.matches?.(".marks"));
  if (isMarked && opened.querySelector(".values")) showValues();
}).observe(opened, { childList: true, subtree: true });

async function showSourceOf(name) {
  const view = opened.firstElementChild;
  const shown = view.querySelector(".source");
  if (shown && nameOf(shown) === name) return;
  const source = packs.has(name) && (await unpack(name)).querySelector(".source");
  if (!view.isConnected || place.row !== name) return;
  view.querySelector(".source")?.remove();
  if (!source) return;
  view.append(source);
  searchSource();
  announce(source);
}
