// The source text beside the answers: what is lit in it, the matches of a search, and the page in view.
const paperOf = () => opened.querySelector(".paper");
let matches = [];
let matchNumber = 0;
let lit = null; // The block that was last scrolled to, with a way to measure the passage in it.

function scrollSourceTo(block, measure) {
  const paper = paperOf();
  lit = { block, measure };
  paper.scrollTop += measure().top - paper.getBoundingClientRect().top - paper.clientHeight / 4;
  showPage();
}

// A quote lights its marks. A closest passage only outlines its block, as it is no evidence. Without a link, nothing is lit.
function light(link) {
  const paper = paperOf();
  if (!paper) return;
  all(".current", paper).forEach((element) => element.classList.remove("current"));
  lit = null;
  paper.classList.toggle("unlit", Boolean(selectedCard()) && !link?.dataset.show);
  if (!link) return showPage();
  const marksOf = (number) => all(`mark[data-quotes~="${number}"]`, paper);
  const passages = link.dataset.show?.split(" ").flatMap(marksOf) ?? all(link.hash, paper);
  passages.forEach((element) => element.classList.add("current"));
  scrollSourceTo(passages[0].closest(".block"), () => passages[0].getBoundingClientRect());
}

// The label names the page of the lit passage while that is in view, and otherwise the page near the top.
function showPage() {
  const paper = paperOf();
  if (!paper?.offsetParent) return;
  const { top, bottom } = paper.getBoundingClientRect();
  const passage = lit?.block.isConnected && lit.measure();
  let block = lit?.block;
  if (!passage || passage.bottom < top || passage.top > bottom) {
    const blocks = all(".block", paper);
    const isAtEnd = paper.scrollTop > 0 && paper.scrollHeight - paper.scrollTop - paper.clientHeight < 2;
    const line = isAtEnd ? bottom : top + paper.clientHeight / 4;
    block = blocks[Math.max(0, lastIndex(blocks, (each) => each.getBoundingClientRect().top <= line))];
  }
  const parts = [block?.parentElement.dataset.file, block?.dataset.page && `Page ${block.dataset.page}`];
  opened.querySelector(".where").textContent = parts.filter(Boolean).join(", ");
}

function searchSource() {
  const paper = paperOf();
  const { phrase } = parseSearch(place.search);
  matches = paper ? rangesOf(phrase, all(".block", paper)) : [];
  matchNumber = -1;
  highlight("in-source", matches);
  highlight("match", []);
  if (!paper) return;
  const label = opened.querySelector(".matches");
  label.hidden = !matches.length;
  label.firstElementChild.textContent = counted(matches.length, "match", "matches");
}

function stepMatch(step) {
  if (!matches.length) return;
  matchNumber = (Math.max(matchNumber, step < 0 ? 0 : -1) + step + matches.length) % matches.length;
  const match = matches[matchNumber];
  highlight("match", [match], 1);
  opened.querySelector(".matches span").textContent = `${matchNumber + 1} of ${matches.length}`;
  scrollSourceTo(match.startContainer.parentElement.closest(".block"), () => boxOf(match));
}

// On a narrow screen the source covers the answers. It then has its own entry in the history, so that Back closes it.
let sourceOrigin = null;

function openSource() {
  if (!paperOf()) return;
  sourceOrigin = document.activeElement;
  if (!isNarrow()) return;
  if (!place.source) push({ ...place, source: "open" }, { coversAnswers: true });
  showSourceSheet();
  paperOf().focus({ preventScroll: true });
}

function closeSource() {
  if (history.state?.coversAnswers) return history.back();
  amend({ source: "" });
  showSourceSheet();
  focusSourceOrigin();
}

function focusSourceOrigin() {
  const isThere = sourceOrigin?.isConnected && sourceOrigin !== document.body;
  (isThere ? sourceOrigin : selectedCard())?.focus({ preventScroll: true });
}

function showSourceSheet() {
  opened.firstElementChild?.classList.toggle("showing", Boolean(place.source));
}

function toggleSource() {
  const paper = paperOf();
  if (!paper) return;
  if (paper.closest(".source").contains(document.activeElement)) return closeSource();
  openSource();
  if (isNarrow()) light(selectedCard()?.querySelector("[data-show]"));
  paper.focus({ preventScroll: true });
}

opened.addEventListener("scroll", showPage, true);
